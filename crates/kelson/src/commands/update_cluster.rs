use anyhow::Result;
use kelson_ops::change::{ApplyOptions, DrainOptions};

use super::apply_flags::{ApplyArgs, PlanArgs};
use super::applying::ApplyRequest;
use super::flags::{KubeconfigArgs, switch};
use super::roll_flags::SelectionArgs;
use super::{Status, ssh_key};
use crate::context::Context;

#[derive(Debug, clap::Args)]
#[command(mut_arg("create_kube_config", switch))]
pub(crate) struct Args {
    #[command(flatten)]
    plan: PlanArgs,
    #[command(flatten)]
    apply: ApplyArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    /// Terminate the machines of a removed group without draining them
    #[arg(long)]
    cloudonly: bool,
    /// Whether to merge the cluster into the kubeconfig
    #[arg(long, default_value_t = true)]
    create_kube_config: bool,
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
    /// Store this key first, as `create sshpublickey` does, even without --yes
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    ssh_public_key: Option<String>,
    #[command(flatten)]
    _kops: KopsOnly,
}

/// Flags of kOps that kelson has no use for.
#[derive(Debug, clap::Args)]
struct KopsOnly {
    // kelson always removes what the manifest no longer has, pins its agent instead of its own
    // version, and never gives a worker a kubelet that is newer than an API server.
    #[arg(long, hide = true)]
    prune: bool,
    #[arg(long, hide = true)]
    allow_kops_downgrade: bool,
    #[arg(long, hide = true)]
    ignore_kubelet_version_skew: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    if let Some(file) = args.ssh_public_key.as_ref().filter(|file| !file.is_empty()) {
        ssh_key::store(args.plan.manifest.cluster.as_deref(), file.as_ref(), context).await?;
    }
    let mut review = args.plan.options();
    review.scope.groups = args.selection.selection();
    let drain = DrainOptions { cloud_only: args.cloudonly, ..DrainOptions::default() };
    let exports = args.create_kube_config || args.kubeconfig.admin.is_some();
    let request = ApplyRequest {
        source: args.plan.manifest.source(context).await?,
        access: args.kubeconfig.access(),
        options: ApplyOptions {
            delete_groups: args.plan.delete_group.clone(),
            ..args.apply.options(review, drain)
        },
        kubeconfig: exports.then(|| args.kubeconfig.options(None)),
        roll: false,
        wait: None,
        writes: args.apply.writes(),
        view: args.plan.view(context),
    };
    request.run(context).await
}
