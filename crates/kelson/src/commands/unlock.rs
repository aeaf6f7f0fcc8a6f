use anyhow::Result;

use super::Status;
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let name = context.cluster_name(args.cluster.as_deref())?;
    context.printer.out(match context.opener.unlock(&name).await? {
        Some(holder) => format!("Unlocked {name}, which was locked by {holder}."),
        None => format!("{name} is not locked."),
    });
    Ok(Status::Success)
}
