use anyhow::Result;
use kelson_ops::cluster::{AgentSources, UNNAMED_BUCKET};
use kelson_ops::review::operator_policy;

use super::Status;
use super::flags::ManifestArgs;
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// The policy for check, plan and get, which reads no key, secret or backup
    #[arg(long)]
    read_only: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let source = args.manifest.source(context)?;
    let draft = context.opener.draft_offline(source, &AgentSources::default()).await?.draft;
    let bucket = &draft.model.state.bucket;
    if bucket == UNNAMED_BUCKET {
        context.printer.warn(format_args!(
            "no state store is named, so the policy has {bucket} for its bucket"
        ));
    }
    let policy = operator_policy(&draft.model, args.read_only);
    context.printer.out(serde_json::to_string_pretty(&policy)?);
    Ok(Status::Success)
}
