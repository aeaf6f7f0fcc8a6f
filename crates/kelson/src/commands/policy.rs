use anyhow::Result;
use kelson_ops::view::policy;

use super::Status;
use super::flags::ManifestArgs;
use crate::context::Context;

const POLICIES_OF_A_ROLE: usize = 10;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// The policy for check, plan and get, which reads no key, secret or backup; a kOps cluster has only this one
    #[arg(long)]
    read_only: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let source = args.manifest.source(context).await?;
    let documents = policy(&context.session, &context.opener, source, args.read_only).await?;
    if let [only] = &documents[..] {
        context.printer.out(serde_json::to_string_pretty(only)?);
        return Ok(Status::Success);
    }
    let count = documents.len();
    context.printer.out(serde_json::to_string_pretty(&documents)?);
    context.printer.note(format_args!(
        "These are {count} documents, to fit IAM's limit. Attach each as a managed policy."
    ));
    if count > POLICIES_OF_A_ROLE {
        context.printer.warn(format_args!(
            "a role takes {POLICIES_OF_A_ROLE} managed policies, unless that quota is raised"
        ));
    }
    Ok(Status::Success)
}
