use std::time::Duration;

use anyhow::Result;
use kelson_model::Plan;
use kelson_ops::change::{DeleteCluster, DeleteOptions, Extent, KeptBackups};
use kelson_store::Backups;
use kelson_text::duration;

use super::Status;
use crate::context::Context;
use crate::failure::hinted;
use crate::output::{Table, counted};

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// Delete it; without this, what would go is only shown
    #[arg(short, long)]
    yes: bool,
    /// Delete only the state, keys included, and leave what is in the account
    #[arg(long, conflicts_with = "external")]
    unregister: bool,
    /// Delete what has the cluster's tags in --region, and use no state
    #[arg(long, requires = "region")]
    external: bool,
    /// The region to look in, if there is no manifest to tell
    #[arg(long)]
    region: Option<String>,
    /// Delete etcd's backups too
    #[arg(long, conflicts_with = "external")]
    delete_backups: bool,
    /// How long to keep trying [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    wait: Option<Duration>,
    /// The longest pause between two tries [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    interval: Option<Duration>,
    /// Give up after this many tries in a row that remove nothing
    #[arg(long)]
    count: Option<u32>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    // Never the cluster of kubectl's context: that is too easily another than the one in mind.
    let name = context.named(args.cluster.as_deref())?;
    let name = name.ok_or_else(|| {
        hinted("no cluster is named", "for safety, delete needs the name or --name")
    })?;
    let usual = DeleteOptions::default();
    let options = DeleteOptions {
        extent: match args {
            Args { unregister: true, .. } => Extent::State,
            Args { external: true, .. } => Extent::Account,
            _ => Extent::Whole,
        },
        region: args.region,
        backups: if args.delete_backups { Backups::Delete } else { Backups::Keep },
        // As in kOps, zero sets no limit.
        wait: args.wait.or(usual.wait).filter(|wait| !wait.is_zero()),
        interval: args.interval.unwrap_or(usual.interval),
        count: args.count.filter(|count| *count > 0),
    };
    delete(name, options, args.yes, context).await
}

pub(super) async fn delete(
    name: String,
    options: DeleteOptions,
    yes: bool,
    context: &Context,
) -> Result<Status> {
    let printer = &context.printer;
    let verb = if options.extent == Extent::State { "unregister the" } else { "delete" };
    let deletion = DeleteCluster::new(&context.opener, name.clone(), options).await?;
    let show = |plan: &Option<Plan>| {
        if let Some(plan) = plan {
            printer.out(doomed_resources(plan));
        }
        Ok(())
    };
    let Some(kept) = context.perform(deletion, yes, show).await? else {
        printer.out(format_args!("\nMust specify --yes to {verb} cluster"));
        return Ok(Status::Success);
    };
    if let Some(KeptBackups { files, folder }) = kept {
        let files = counted(files, "file");
        printer.note(format_args!(
            "Kept {files} of backups in {folder}; --delete-backups removes them."
        ));
    }
    printer.out(format_args!("\nDeleted cluster: {name:?}"));
    Ok(Status::Success)
}

fn doomed_resources(plan: &Plan) -> String {
    if plan.changes.is_empty() {
        return "No cloud resources to delete".to_owned();
    }
    let rows = plan.changes.iter().map(|change| {
        let id = change.found.as_ref().map(|found| found.handle().to_owned()).unwrap_or_default();
        [change.key.kind.to_string(), change.key.name.clone(), id]
    });
    Table::new(["TYPE", "NAME", "ID"], rows).to_string()
}
