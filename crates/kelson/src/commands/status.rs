use anyhow::Result;
use jiff::Timestamp;

use super::Status;
use super::flags::ApiArgs;
use crate::context::Context;
use crate::output::Format;
use crate::output::status::StatusScreen;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let cluster = context.view(args.cluster.as_deref(), args.api.access()).await?;
    let status = cluster.status(&context.session).await;
    let screen = StatusScreen { status: &status, now: Timestamp::now() };
    context.printer.data(args.output, &status, || screen)?;
    Ok(if status.concerns.is_empty() { Status::Success } else { Status::Failure })
}
