use std::fmt;

use anyhow::Result;
use kelson_addons::{Downloads, Mirrored};
use kelson_ops::change::CopyAssets;
use kelson_ops::cluster::{AgentSources, ApiAccess, ManifestSource};
use kelson_ops::inspect::{assets, programs};
use kelson_protocol::Sha256;
use kelson_protocol::addon::Chart;
use serde::Serialize;

use super::Status;
use super::flags::ManifestArgs;
use crate::context::Context;
use crate::output::{Format, Table};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// Copy the programs into the state store, so that the machines need no way to the internet for
    /// them
    #[arg(long, conflicts_with = "files")]
    copy: bool,
    /// Print only a line for each image that belongs in the mirror: its source, and its place there
    #[arg(long, conflicts_with_all = ["copy", "charts", "output"])]
    images: bool,
    /// Print only a line for each chart: the arguments with which `helm pull` gets it
    #[arg(long, conflicts_with_all = ["copy", "output"])]
    charts: bool,
}

/// The form of kOps' JSON, and the charts.
#[derive(Serialize)]
struct Document {
    files: Vec<File>,
    images: Vec<Image>,
    charts: Vec<ListedChart>,
}

#[derive(Serialize)]
struct File {
    canonical: String,
    download: String,
    sha: Option<Sha256>,
}

#[derive(Serialize)]
struct Image {
    canonical: String,
    download: String,
}

#[derive(Serialize)]
struct ListedChart {
    canonical: String,
    download: String,
    version: Option<String>,
}

pub(crate) async fn run(args: Args, format: Format, context: &Context) -> Result<Status> {
    let (printer, source) = (&context.printer, args.manifest.source(context).await?);
    let (assets, spec) = if let ManifestSource::Files(..) = source {
        let draft = context.opener.draft_offline(source, &AgentSources::default()).await?.draft;
        let spec = draft.model.cluster;
        (programs(&spec).into_iter().map(|asset| (asset, None)).collect(), spec)
    } else {
        let cluster = context.open(source, ApiAccess::default()).await?;
        let spec = cluster.spec.clone();
        let assets = if args.copy {
            context.run(CopyAssets { cluster }).await?
        } else {
            assets(&cluster).await?
        };
        (assets, spec)
    };
    let Downloads { images, charts, unlisted } = kelson_addons::downloads(&spec);
    for addon in unlisted.iter().filter(|_| !args.charts) {
        printer
            .warn(format_args!("the images of {addon} are not listed; `helm template` shows them"));
    }

    if args.images {
        if spec.assets.images.is_none() {
            return Err(crate::failure::hinted(
                "the manifest names no mirror",
                "add the annotation kelson/mirror; without --images, the images are listed",
            ));
        }
        let moved = images.iter().filter(|image| image.canonical != image.download);
        moved.for_each(|it| printer.out(format_args!("{} {}", it.canonical, it.download)));
    } else if args.charts {
        charts
            .iter()
            .try_for_each(|chart| pull_arguments(&chart.canonical).map(|it| printer.out(it)))?;
    } else {
        let files = assets.into_iter().map(|(asset, sha)| File {
            canonical: asset.upstream_url(),
            download: asset.url(),
            sha,
        });
        let images = images
            .into_iter()
            .map(|Mirrored { canonical, download }| Image { canonical, download });
        let charts = charts.iter().map(|Mirrored { canonical, download }| {
            let ((canonical, version), (download, _)) = (address(canonical), address(download));
            ListedChart { canonical, download, version }
        });
        let document =
            Document { files: files.collect(), images: images.collect(), charts: charts.collect() };
        printer.data(format, &document, || &document)?;
    }
    Ok(Status::Success)
}

/// A chart's repository and name, and its version.
fn address(chart: &Chart) -> (String, Option<String>) {
    let Chart::Published { reference, repository, version } = chart else { return <_>::default() };
    let folder = repository.as_ref().map(|url| format!("{}/", url.trim_end_matches('/')));
    (format!("{}{reference}", folder.unwrap_or_default()), version.clone())
}

fn pull_arguments(chart: &Chart) -> Result<String> {
    let Chart::Published { reference, repository, version } = chart else {
        return Ok(String::new());
    };
    let flags = [("--repo", repository), ("--version", version)];
    let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag, value.as_ref()?]));
    Ok(shlex::try_join([reference.as_str()].into_iter().chain(flags.flatten()))?)
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let files = self.files.iter().map(|File { canonical, download, sha }| {
            [canonical.clone(), download.clone(), or_dash(sha.map(|hash| hash.to_string()))]
        });
        writeln!(f, "{}\n", Table::new(["CANONICAL", "DOWNLOAD", "SHA"], files))?;
        let images = self.images.iter().map(|it| [it.canonical.clone(), it.download.clone()]);
        writeln!(f, "{}\n", Table::new(["IMAGE", "DOWNLOAD"], images))?;
        let charts = self.charts.iter().map(|ListedChart { canonical, download, version }| {
            [canonical.clone(), download.clone(), or_dash(version.clone())]
        });
        writeln!(f, "{}", Table::new(["CHART", "DOWNLOAD", "VERSION"], charts))
    }
}
