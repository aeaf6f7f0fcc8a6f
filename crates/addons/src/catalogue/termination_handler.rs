//! The node termination handler, which drains a Node before its machine goes, and its queue.

use kelson_iam::policy::Grant;
use kelson_manifest::{Cluster, Options, TerminationHandler};
use serde_json::{Value, json};

use super::CatalogueEntry;
use crate::declaration::{AwsClient, Declaration, Workload};
use crate::inputs::AddonInputs;
use crate::rights::{AwsService, Scoped};
use crate::values::merged;

pub(super) const ENTRY: CatalogueEntry = CatalogueEntry::new(NAME, options, declare);

const NAME: &str = "aws-node-termination-handler";

/// How long a machine waits to be drained, after which a notice is of no use either.
const GRACE_SECONDS: u32 = 300;

/// The queue through which AWS tells the handler that a machine is about to go.
#[derive(Clone, Debug)]
pub struct TerminationQueue {
    pub retention_seconds: u32,
    /// The service principals that the queue's policy lets send.
    pub senders: Vec<String>,
    pub rules: Vec<EventRule>,
    /// The hook for each group of workers.
    pub hook: LifecycleHook,
}

#[derive(Clone, Debug)]
pub struct EventRule {
    /// What follows the cluster's name in the rule's.
    pub suffix: &'static str,
    /// The event pattern, as JSON.
    pub pattern: String,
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
    let event = |source: &str, kind: &str| json!({"source": [source], "detail-type": [kind]});
    let scheduled =
        json!({"detail": {"service": ["EC2"], "eventTypeCategory": ["scheduledChange"]}});
    let mut events = vec![
        ("ASGLifecycle", event("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action")),
        ("SpotInterruption", event("aws.ec2", "EC2 Spot Instance Interruption Warning")),
        ("InstanceStateChange", event("aws.ec2", "EC2 Instance State-change Notification")),
        ("InstanceScheduledChange", merged(event("aws.health", "AWS Health Event"), scheduled)),
    ];
    if handler.rebalance {
        let rebalance = event("aws.ec2", "EC2 Instance Rebalance Recommendation");
        events.push(("RebalanceRecommendation", rebalance));
    }
    let rule = |(suffix, pattern): (_, Value)| EventRule { suffix, pattern: pattern.to_string() };
    Some(TerminationQueue {
        retention_seconds: GRACE_SECONDS,
        senders: ["events", "sqs"]
            .map(|service| cluster.partition().service_principal(service))
            .into(),
        rules: events.into_iter().map(rule).collect(),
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

/// What matches the queue's name, in which the end of a long cluster name gives way to a hash.
fn queue_pattern(cluster: &Cluster) -> String {
    let name = cluster.name.replace('.', "-");
    match name.split_at_checked(64) {
        Some((start, _)) => format!("{start}*-nth"),
        None => format!("{name}-nth"),
    }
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
    let for_queue = queue.map_or(json!({}), |handler| {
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
            .allow("DeleteMessage ReceiveMessage", &[&queue_pattern(cluster)])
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
