//! `kelson get assets`

use anyhow::Result;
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
    let subject = context.stored(args.cluster.as_deref()).await?;
    let mut assets = kelson_ops::assets(&subject).await?;
    if args.copy && context.sandbox().await?.is_some() {
        context.printer.warn("nothing is copied: only the sandbox's machines can reach its mirror");
    } else if args.copy {
        kelson_ops::copy_assets(&context.session, &subject, &mut assets).await?;
    }
    let files = assets.into_iter().map(|(asset, sha)| File {
        canonical: asset.upstream_url(),
        download: asset.url(),
        sha,
    });
    let document = Document { files: files.collect() };
    context.printer.clear_status();
    context.printer.data(format, &document, || {
        let rows = document.files.iter().map(|File { canonical, download, sha }| {
            [canonical.clone(), download.clone(), sha.map_or_else(|| "-".to_owned(), String::from)]
        });
        Table::new(["CANONICAL", "DOWNLOAD", "SHA"], rows)
    })?;
    Ok(Status::Success)
}
