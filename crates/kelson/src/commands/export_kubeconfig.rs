use anyhow::Result;
use kelson_ops::cluster::ApiAccess;

use super::Status;
use super::flags::KubeconfigArgs;
use crate::context::Context;
use crate::failure::hinted;

#[derive(Debug, clap::Args)]
#[command(mut_arg("use_kubeconfig", |flag| flag.hide(true)))]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// Export every cluster of the state store that has been applied
    #[arg(long, conflicts_with_all = ["cluster", "api_server"])]
    all: bool,
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
    #[arg(long, hide = true)]
    auth_plugin: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    if args.auth_plugin {
        return Err(hinted(
            "kelson has no authentication plugin",
            "pass --admin, and export again when it expires",
        ));
    }
    let clusters = if args.all {
        context.opener.open_applied(&context.session).await?
    } else {
        vec![context.stored(args.cluster.as_deref(), ApiAccess::default()).await?]
    };
    for mut cluster in clusters {
        cluster.access = args.kubeconfig.access();
        cluster.export(&context.session, &args.kubeconfig.options(None)).await?;
    }
    Ok(Status::Success)
}
