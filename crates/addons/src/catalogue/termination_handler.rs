//! The node termination handler, which drains a Node before its machine goes, and its queue.

use kelson_iam::policy::Grant;
use kelson_manifest::{Cluster, Options, TerminationHandler};
use serde_json::json;

use super::{CatalogueEntry, karpenter};
use crate::declaration::{AwsClient, Declaration, Workload};
use crate::inputs::AddonInputs;
use crate::queues::{GRACE_SECONDS, Notice, NoticeQueue, name_pattern};
use crate::rights::{AwsService, Scoped};
use crate::values::merged;

pub(super) const ENTRY: CatalogueEntry = CatalogueEntry::new(NAME, options, declare);

const NAME: &str = "aws-node-termination-handler";

/// The handler's queue, and the hook for each Auto Scaling group of workers.
#[derive(Clone, Debug)]
pub struct TerminationQueue {
    pub queue: NoticeQueue,
    pub hook: LifecycleHook,
}

#[derive(Clone, Debug)]
pub struct LifecycleHook {
    /// What follows the group's name in the hook's.
    pub name: &'static str,
    pub transition: &'static str,
    pub heartbeat_seconds: u32,
    pub default_result: &'static str,
}

pub fn termination_queue(cluster: &Cluster) -> Option<TerminationQueue> {
    let handler = handler(cluster).filter(|handler| handler.queue)?;
    let notices = [
        ("ASGLifecycle", Notice::LifecycleAction),
        ("SpotInterruption", Notice::SpotInterruption),
        ("InstanceStateChange", Notice::StateChange),
        ("InstanceScheduledChange", Notice::ScheduledChange),
    ];
    let rebalance = handler.rebalance.then_some(("RebalanceRecommendation", Notice::Rebalance));
    Some(TerminationQueue {
        queue: NoticeQueue::of(cluster, notices.into_iter().chain(rebalance)),
        hook: LifecycleHook {
            name: "NTHLifecycleHook",
            transition: "autoscaling:EC2_INSTANCE_TERMINATING",
            heartbeat_seconds: GRACE_SECONDS,
            default_result: "CONTINUE",
        },
    })
}

pub(crate) fn handler(cluster: &Cluster) -> Option<&TerminationHandler> {
    ENTRY.options_in(cluster).and(cluster.addons.termination_handler.as_ref())
}

fn options(cluster: &Cluster) -> Option<&Options> {
    cluster.addons.termination_handler.as_ref().map(|handler| &handler.options)
}

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let queue = handler(inputs.cluster).filter(|handler| handler.queue);
    let common = json!({
        "image": {
            "repository": inputs.mirrored(&format!("public.ecr.aws/aws-ec2/{NAME}")),
            "tag": inputs.get("version"),
        },
        "rbac": {"pspEnabled": false},
        "resources": inputs.resources("50m", "64Mi"),
        "excludeFromLoadBalancers": inputs.or("excludeFromLoadBalancers", true),
        "taintNode": inputs.get("taintNode"),
        "enableOutOfServiceTaint": inputs.get("enableOutOfServiceTaint"),
        "podTerminationGracePeriod": inputs.get("podTerminationGracePeriod"),
        "enablePrometheusServer": inputs.get("prometheusEnable"),
        "webhookTemplate": inputs.get("webhookTemplate"),
        "enableSpotInterruptionDraining": inputs.get("enableSpotInterruptionDraining"),
        "enableScheduledEventDraining": inputs.get("enableScheduledEventDraining"),
        "enableRebalanceMonitoring": inputs.get("enableRebalanceMonitoring"),
        "enableRebalanceDraining": inputs.get("enableRebalanceDraining"),
        "deleteSqsMsgIfNodeNotFound": inputs.get("deleteSQSMsgIfNodeNotFound"),
    });
    // Karpenter drains its own machines, and would start the successors later if another did.
    let affinity = inputs.cluster.addons.karpenter.as_ref().map(|_| karpenter::off_its_nodes());
    let for_queue = queue.map_or(json!({"daemonsetAffinity": affinity}), |handler| {
        json!({
            "enableSqsTerminationDraining": true,
            "queueURL": inputs.late.queue_url,
            "managedTag": handler.managed_tag,
            // Nodes are named after their instances, not after their private DNS names.
            "useProviderId": true,
            "probes": {"httpGet": {"port": 8088}},
            "replicas": inputs.replicas(),
            "nodeSelector": inputs.node_selector(),
            "tolerations": inputs.tolerations(),
            "strategy": AddonInputs::strategy(),
        })
    });
    let client = queue.map(|_| AwsClient {
        service_account: NAME,
        workload: Workload::Controller(NAME),
        container: NAME,
        grants: grants(inputs.cluster),
    });
    Declaration::chart(
        "oci://public.ecr.aws/aws-ec2/helm",
        NAME,
        "0.27.6",
        merged(common, for_queue),
    )
    .running("/image", "v1.25.6")
    .calling_aws(client)
}

fn grants(cluster: &Cluster) -> Vec<Grant> {
    let service = |name| AwsService::new(cluster, name);
    vec![
        service("sqs")
            .allow("DeleteMessage ReceiveMessage", &[&name_pattern(cluster, "nth")])
            .because("read its queue"),
        service("ec2")
            .unscoped("DescribeInstances")
            .because("find the machine that a notice is about"),
        service("autoscaling")
            .unscoped("DescribeAutoScalingInstances DescribeTags")
            .because("find that machine's group"),
        service("autoscaling")
            .allow("CompleteLifecycleAction", &["autoScalingGroup:*"])
            .of_cluster(cluster)
            .because("let a drained machine go"),
    ]
}
