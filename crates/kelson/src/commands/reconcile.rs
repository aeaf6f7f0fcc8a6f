//! `kelson reconcile cluster`, which is kOps' name for `kelson apply --roll`.

use anyhow::Result;

use super::apply_flags::TargetFlag;
use super::applying::ApplyRequest;
use super::{Status, apply};
use crate::context::Context;
use crate::failure::hinted;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(
    mut_arg("roll", |flag| flag.hide(true)),
    mut_arg("phase", |flag| flag.hide(true)),
    mut_arg("target", |flag| flag.hide(true)),
    mut_arg("out", |flag| flag.hide(true))
)]
pub(crate) struct Args {
    #[command(flatten)]
    shared: apply::Args,
    /// A cluster is pinned to its agent, and not to a version of kelson
    #[arg(long, hide = true)]
    allow_kops_downgrade: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    if args.shared.plan.phase.is_some() || args.shared.apply.target == TargetFlag::Terraform {
        return Err(hinted(
            "--phase and --target=terraform do not go with a roll",
            "pass them to `kelson apply`, and then run `kelson rolling-update cluster`",
        ));
    }
    ApplyRequest { roll: true, ..args.shared.request(context).await? }.run(context).await
}
