use std::time::Duration;

use anyhow::Result;
use kelson_ops::change::ApplyOptions;
use kelson_text::duration;

use super::Status;
use super::apply_flags::{ApplyArgs, PlanArgs};
use super::applying::ApplyRequest;
use super::flags::{ADMIN_LIFETIME, KubeconfigArgs};
use super::roll_flags::RollArgs;
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) plan: PlanArgs,
    #[command(flatten)]
    pub(super) apply: ApplyArgs,
    /// How long to wait for the cluster to be ready; 0 returns once the changes are made
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = duration::parse)]
    wait: Duration,
    /// Then replace the machines that are out of date, the control plane first
    #[arg(long, conflicts_with_all = ["target", "phase"])]
    roll: bool,
    /// Terminate machines without draining them: those of a removed group, and with --roll all
    #[arg(long)]
    cloudonly: bool,
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
    #[command(flatten)]
    rolling: RollArgs,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    args.request(context).await?.run(context).await
}

impl Args {
    pub(super) async fn request(&self, context: &Context) -> Result<ApplyRequest> {
        Ok(ApplyRequest {
            source: self.plan.manifest.source(context).await?,
            access: self.kubeconfig.access(),
            options: ApplyOptions {
                delete_groups: self.plan.delete_group.clone(),
                ..self.apply.options(self.plan.options(), self.rolling.drain(self.cloudonly))
            },
            kubeconfig: Some(self.kubeconfig.options(Some(ADMIN_LIFETIME))),
            roll: self.roll,
            wait: Some(self.wait),
            writes: self.apply.writes(),
            view: self.plan.view(context),
        })
    }
}
