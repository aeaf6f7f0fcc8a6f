use anyhow::Result;
use kelson_ops::change::DeleteInstance;
use kelson_ops::inspect::ListedInstance;

use super::Status;
use super::flags::{ApiArgs, switch};
use super::roll_flags::RollArgs;
use crate::context::Context;

#[derive(Debug, clap::Args)]
#[command(mut_arg("surge", switch))]
pub(crate) struct Args {
    /// The instance's ID, which is also its Node's name
    instance: String,
    /// Delete it; without this it is only shown
    #[arg(short, long)]
    yes: bool,
    /// Terminate it without draining it, asking etcd or waiting for the cluster
    #[arg(long)]
    cloudonly: bool,
    /// Whether a worker's successor is started first
    #[arg(long, default_value_t = true)]
    surge: bool,
    #[command(flatten)]
    api: ApiArgs,
    #[command(flatten)]
    rolling: RollArgs,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let deletion = DeleteInstance {
        cluster: context.stored(None, args.api.access()).await?,
        id: args.instance,
        drain: args.rolling.drain(args.cloudonly),
        surge: args.surge,
    };
    let show = |ListedInstance { id, instance_group, .. }: &ListedInstance| {
        context.printer.out(format_args!("Instance {id} ({instance_group}) found for deletion"));
        Ok(())
    };
    if context.perform(deletion, args.yes, show).await?.is_none() {
        context.printer.out("\nMust specify --yes to delete instance");
    }
    Ok(Status::Success)
}
