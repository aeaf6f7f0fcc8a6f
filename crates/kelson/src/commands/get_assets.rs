use anyhow::Result;
use kelson_ops::change::CopyAssets;
use kelson_ops::cluster::ApiAccess;
use kelson_ops::inspect::assets;
use kelson_protocol::Sha256;
use serde::Serialize;

use super::Status;
use crate::context::Context;
use crate::output::{Format, Table};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// Copy them into the state store, so that the machines need no way to the internet for them
    #[arg(long)]
    copy: bool,
}

/// The form of kOps' JSON.
#[derive(Serialize)]
struct Document {
    files: Vec<File>,
}

#[derive(Serialize)]
struct File {
    canonical: String,
    download: String,
    sha: Option<Sha256>,
}

pub(crate) async fn run(args: Args, format: Format, context: &Context) -> Result<Status> {
    let cluster = context.stored(args.cluster.as_deref(), ApiAccess::default()).await?;
    let assets = if args.copy {
        context.run(CopyAssets { cluster }).await?
    } else {
        assets(&cluster).await?
    };
    let files = assets.into_iter().map(|(asset, sha)| File {
        canonical: asset.upstream_url(),
        download: asset.url(),
        sha,
    });
    let document = Document { files: files.collect() };
    context.printer.data(format, &document, || {
        let rows = document.files.iter().map(|File { canonical, download, sha }| {
            [
                canonical.clone(),
                download.clone(),
                sha.map_or_else(|| "-".to_owned(), |hash| hash.to_string()),
            ]
        });
        Table::new(["CANONICAL", "DOWNLOAD", "SHA"], rows)
    })?;
    Ok(Status::Success)
}
