//! `kelson create -f` and `kelson replace`

use std::path::PathBuf;

use anyhow::Result;
use kelson_ops::change::Edit;
use kelson_ops::cluster::GivenDocuments;

use super::Status;
use super::flags::InstallConfigArgs;
use crate::context::Context;
use crate::output::documents::kind_and_name;

#[derive(Debug, clap::Args)]
pub(crate) struct ReplaceArgs {
    /// A manifest, a folder of them, an s3:// URL, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Also store the documents that are new
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    install_config: InstallConfigArgs,
}

pub(crate) async fn create(
    files: &[PathBuf],
    install_config: &InstallConfigArgs,
    context: &Context,
) -> Result<Status> {
    let given = read(files, install_config, context).await?;
    let name = given.stored.name().to_owned();
    let created: Vec<_> = given.documents.0.iter().map(kind_and_name).collect();
    context.run(Edit::create(given)?).await?;
    for (kind, name) in created {
        context.printer.out(format_args!("Created {}/{name}", kind.to_lowercase()));
    }
    context.printer.out(format_args!(
        "\nTo deploy these resources, run: kelson update cluster --name {name} --yes"
    ));
    Ok(Status::Success)
}

pub(crate) async fn replace(args: ReplaceArgs, context: &Context) -> Result<Status> {
    let given = read(&args.files, &args.install_config, context).await?;
    context.run(Edit::replace(given, args.force)?).await?;
    Ok(Status::Success)
}

async fn read(
    files: &[PathBuf],
    flags: &InstallConfigArgs,
    context: &Context,
) -> Result<GivenDocuments> {
    Ok(context
        .opener
        .documents_to_store(flags.read(files, context).await?, |name| context.cluster_name(name))
        .await?)
}
