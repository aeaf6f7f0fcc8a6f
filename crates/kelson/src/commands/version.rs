use anyhow::Result;
use kelson_ops::cluster::ApiAccess;

use super::Status;
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Print the number alone
    #[arg(long)]
    short: bool,
    /// Also print the version of the cluster's Kubernetes
    #[arg(long)]
    server: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let print = |label, version: &str| {
        context.printer.out(if args.short {
            version.to_owned()
        } else {
            format!("{label} version: {version}")
        });
    };
    print("Client", env!("CARGO_PKG_VERSION"));
    if args.server {
        let cluster = context.stored(None, ApiAccess::default()).await?;
        print("Server", &cluster.connect().await?.version().await?);
    }
    Ok(Status::Success)
}
