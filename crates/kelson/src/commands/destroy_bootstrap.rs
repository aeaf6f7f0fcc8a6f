use anyhow::Result;
use kelson_ops::change::DestroyBootstrap;

use super::Status;
use super::flags::{ApiArgs, ManifestArgs};
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    #[command(flatten)]
    api: ApiArgs,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let cluster = context.open(args.manifest.source(context).await?, args.api.access()).await?;
    context.run(DestroyBootstrap { cluster }).await?;
    Ok(Status::Success)
}
