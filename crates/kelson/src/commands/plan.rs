use anyhow::Result;
use kelson_ops::cluster::ApiAccess;

use super::Status;
use super::apply_flags::PlanArgs;
use super::applying::{open_for_review, preview};
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    plan: PlanArgs,
    /// Exit with 2 if there are changes
    #[arg(long)]
    detailed_exitcode: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let (options, view) = (args.plan.options(), args.plan.view(context));
    let source = args.plan.manifest.source(context).await?;
    let opened = open_for_review(context, source, ApiAccess::default(), &options, view).await?;
    let Some(cluster) = opened else { return Ok(Status::Found) };
    let review = cluster.review(&context.session, &options).await?;
    Ok(match preview(context, review, &args.plan.delete_group, view)? {
        Some(has_changes) if !(has_changes && args.detailed_exitcode) => Status::Success,
        _ => Status::Found,
    })
}
