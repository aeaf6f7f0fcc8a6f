use anyhow::Result;
use kelson_ops::inspect::{History, ListedRevision};
use serde::Serialize;

use super::Status;
use crate::context::Context;
use crate::output::{Format, Table, listed};

const SHOWN: usize = 20;
const CHANGES_WIDTH: usize = 60;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// Print this revision's manifest, as it was stored
    #[arg(short, long, value_name = "NUMBER", conflicts_with_all = ["all", "output"])]
    revision: Option<u32>,
    /// List every revision, and not just the last 20
    #[arg(long)]
    all: bool,
    /// The form of the list
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
struct Document<'a> {
    revisions: &'a [ListedRevision],
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let name = context.cluster_name(args.cluster.as_deref())?;
    let history = History::of(&context.opener, &name).await?;
    if let Some(number) = args.revision {
        let manifest = history.manifest(number).await?;
        context.printer.out(manifest.strip_suffix('\n').unwrap_or(&manifest));
        return Ok(Status::Success);
    }
    let revisions = history.list(if args.all { usize::MAX } else { SHOWN }).await?;
    if revisions.len() < history.count() {
        context
            .printer
            .note(format_args!("These are the last {SHOWN}; --all lists the others too."));
    }
    context.printer.data(args.output, &Document { revisions: &revisions }, || {
        Table::new(["REVISION", "STORED", "BY", "COMMAND", "CHANGES"], revisions.iter().map(row))
    })?;
    Ok(Status::Success)
}

fn row(ListedRevision { revision, author, changes, applied }: &ListedRevision) -> [String; 5] {
    let known =
        author.as_ref().map(|it| [format!("{:.0}", it.time), it.who.clone(), it.command.clone()]);
    let [time, who, command] = known.unwrap_or_else(|| ["unknown"; 3].map(str::to_owned));
    let number = format!("{revision}{}", if *applied { " (applied)" } else { "" });
    [number, time, who, command, listed(changes, CHANGES_WIDTH)]
}
