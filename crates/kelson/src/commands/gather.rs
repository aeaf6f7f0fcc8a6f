use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use kelson_ops::inspect::gather;

use super::Status;
use super::flags::{ApiArgs, ManifestArgs};
use crate::context::Context;
use crate::output::counted;
use crate::output::health::Explanation;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// Also look into this instance; by default that is all but workers, and three of each group
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    instance: Vec<String>,
    /// The archive to write, which must not exist [default: CLUSTER-TIME.tar.gz]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    api: ApiArgs,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let cluster = context.open(args.manifest.source(context).await?, args.api.access()).await?;
    let explain = |it: &_| console::strip_ansi_codes(&Explanation(it).to_string()).into_owned();
    let bundle = gather(&context.session, &cluster, &args.instance, explain).await?;

    let root = format!("{}-{}", cluster.spec.name, Timestamp::now().strftime("%Y%m%d%H%M%S"));
    let path = args.out.unwrap_or_else(|| format!("{root}.tar.gz").into());
    let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
    file.and_then(|file| bundle.write(&root, file))
        .with_context(|| format!("cannot write {}", path.display()))?;

    context.printer.clear_status();
    if !bundle.gaps.is_empty() {
        let gaps = counted(bundle.gaps.len(), "source");
        context.printer.warn(format_args!("{gaps} could not be read; missing.txt says why"));
    }
    context.printer.out(path.display());
    Ok(Status::Success)
}
