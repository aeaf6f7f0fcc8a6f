use anyhow::Result;
use kelson_model::cost::LEFT_OUT;
use kelson_ops::review::{Cost, Effort};
use kelson_ops::view::cost;
use serde::Serialize;

use super::Status;
use super::flags::ManifestArgs;
use crate::context::Context;
use crate::output::Format;
use crate::output::cost::CostTable;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// Ask AWS for no price, and use those that are cached
    #[arg(long)]
    offline: bool,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(flatten)]
    cost: &'a Cost,
    left_out: &'a [&'a str],
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let effort = if args.offline { Effort::Offline } else { Effort::Full };
    let source = args.manifest.source(context).await?;
    let cost = cost(&context.session, &context.opener, source, effort).await?;
    context.printer.data(args.output, &Document { cost: &cost, left_out: &LEFT_OUT }, || {
        format!("{}\nThis leaves out:\n- {}", CostTable(&cost), LEFT_OUT.join("\n- "))
    })?;
    Ok(Status::Success)
}
