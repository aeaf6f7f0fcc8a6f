use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::flags::InstallConfigArgs;
use crate::context::Context;
use crate::output::Format;
use crate::output::documents::print_documents;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// An install-config.yaml, a folder with one, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    install_config: InstallConfigArgs,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let files = args.install_config.read(&args.files, context).await?;
    let documents = context.opener.convert(&context.session, files).await?;
    print_documents(&context.printer, &Vec::from_iter(&documents.0), args.output, false)?;
    Ok(Status::Success)
}
