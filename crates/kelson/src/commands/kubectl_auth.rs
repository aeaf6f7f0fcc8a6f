use anyhow::Result;

use super::Status;
use super::export_kubeconfig::{CertificateArgs, PLUGIN_LIFETIME};
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster
    #[arg(long)]
    cluster: Option<String>,
    #[command(flatten)]
    certificate: CertificateArgs,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let name = context.named_outright(args.cluster.as_deref(), "the plugin")?;
    let certificate = args.certificate.certificate(PLUGIN_LIFETIME);
    context.printer.out(context.opener.exec_credential(&name, &certificate).await?);
    Ok(Status::Success)
}
