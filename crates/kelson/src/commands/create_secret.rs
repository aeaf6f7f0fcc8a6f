use std::path::PathBuf;

use anyhow::Result;
use kelson_ops::change::CreateSecret;
use kelson_protocol::state::{DOCKER_CONFIG, ENCRYPTION_CONFIG};

use super::{Status, ssh_key};
use crate::context::Context;
use crate::input;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Secret {
    /// Credentials for image registries, as in Docker's config.json
    Dockerconfig(Args),
    /// The API server's EncryptionConfiguration, for a manifest that sets encryptionConfig
    Encryptionconfig(Args),
    /// The same as `create sshpublickey`
    Sshpublickey(ssh_key::CreateArgs),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// The file that holds the secret, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    file: PathBuf,
    /// Replace the secret if there is one
    #[arg(long)]
    force: bool,
}

impl Secret {
    pub(crate) async fn run(self, context: &Context) -> Result<Status> {
        match self {
            Self::Dockerconfig(args) => store(DOCKER_CONFIG, args, context).await,
            Self::Sshpublickey(args) => ssh_key::create(args, context).await,
            Self::Encryptionconfig(args) => store(ENCRYPTION_CONFIG, args, context).await,
        }
    }
}

async fn store(name: &'static str, args: Args, context: &Context) -> Result<Status> {
    let data = input::bytes(&args.file)?;
    let cluster = context.cluster_name(args.cluster.as_deref())?;
    context
        .run(CreateSecret::new(&context.opener, &cluster, name, data, args.force).await?)
        .await?;
    context.printer.out(format_args!("Stored the secret {name} of {cluster}."));
    context.printer.note("A machine that is already running gets it when it is replaced.");
    Ok(Status::Success)
}
