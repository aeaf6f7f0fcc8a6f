use std::collections::BTreeMap;

use kelson_iam::policy::{Grant, Operator};
use kelson_manifest::{Cluster, Group};
use kelson_protocol::Role;
use serde_json::{Value, json};

use super::{CatalogueEntry, unknown_choices};
use crate::declaration::{AwsClient, Declaration, Workload};
use crate::inputs::AddonInputs;
use crate::rights::{AwsService, Scoped};
use crate::values::merged;

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.cluster_autoscaler.as_ref(), declare)
        .checked(|_, options| unknown_choices(NAME, options, "expander", &EXPANDERS));

const NAME: &str = "cluster-autoscaler";
const IMAGE: &str = "registry.k8s.io/autoscaling/cluster-autoscaler";
/// `price` is not among them, since the autoscaler has no prices for AWS.
const EXPANDERS: [&str; 6] =
    ["least-waste", "least-nodes", "most-pods", "priority", "random", "grpc"];

/// The autoscaler embeds the scheduler, and so must be of the cluster's minor.
const TAGS: &[(u32, &str)] = &[
    (32, "v1.32.7"),
    (33, "v1.33.6"),
    (34, "v1.34.5"),
    (35, "v1.35.2"),
    (36, "v1.36.1"),
    (37, "v1.37.0"),
];

/// kOps' fields, and the flag that each sets.
const FLAGS: [(&str, &str); 15] = [
    ("awsUseStaticInstanceList", "aws-use-static-instance-list"),
    ("balanceSimilarNodeGroups", "balance-similar-node-groups"),
    ("cordonNodeBeforeTerminating", "cordon-node-before-terminating"),
    ("emitPerNodegroupMetrics", "emit-per-nodegroup-metrics"),
    ("expander", "expander"),
    ("ignoreDaemonSetsUtilization", "ignore-daemonsets-utilization"),
    ("maxNodeProvisionTime", "max-node-provision-time"),
    ("newPodScaleUpDelay", "new-pod-scale-up-delay"),
    ("scaleDownDelayAfterAdd", "scale-down-delay-after-add"),
    ("scaleDownUnneededTime", "scale-down-unneeded-time"),
    ("scaleDownUnreadyTime", "scale-down-unready-time"),
    ("scaleDownUtilizationThreshold", "scale-down-utilization-threshold"),
    ("skipNodesWithCustomControllerPods", "skip-nodes-with-custom-controller-pods"),
    ("skipNodesWithLocalStorage", "skip-nodes-with-local-storage"),
    ("skipNodesWithSystemPods", "skip-nodes-with-system-pods"),
];

/// The keys of the tags by which the autoscaler finds `group`, if it is to scale it.
pub(crate) fn discovery_tags(cluster: &Cluster, group: &Group) -> Vec<String> {
    if ENTRY.options_in(cluster).is_none() || !is_scaled(group) {
        return Vec::new();
    }
    vec![discovery_tag("enabled"), discovery_tag(&cluster.name)]
}

fn discovery_tag(name: &str) -> String {
    format!("k8s.io/cluster-autoscaler/{name}")
}

fn is_scaled(group: &Group) -> bool {
    group.role == Role::Node && group.scaling.autoscale
}

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let written = FLAGS.into_iter().filter_map(|(field, flag)| Some((flag, inputs.text(field)?)));
    let of_kops = json!({"cordon-node-before-terminating": "true", "expander": "random"});
    let values = json!({
        "fullnameOverride": NAME,
        "image": inputs.image_values("image", &format!("{IMAGE}:{}", inputs.pin(TAGS))),
        // Each upgrade would otherwise put the chart's own region back over the patch's.
        "awsRegion": *inputs.cluster.region,
        "autoDiscovery": {"clusterName": *inputs.cluster.name},
        "extraArgs": merged(of_kops, written.collect()),
        "expanderPriorities": priorities(inputs),
        "replicaCount": inputs.replicas(),
        "resources": inputs.resources("100m", "300Mi"),
        "podAnnotations": inputs.get("podAnnotations"),
        "nodeSelector": inputs.node_selector(),
        "tolerations": inputs.tolerations(),
        "updateStrategy": AddonInputs::strategy(),
        // It has to reach AWS while the cluster's DNS waits for a Node.
        "dnsPolicy": "Default",
    });
    Declaration::chart("https://kubernetes.github.io/autoscaler", NAME, "9.59.0", values)
        .running("/image", "v1.35.0")
        .calling_aws(AwsClient {
            service_account: NAME,
            workload: Workload::Controller(NAME),
            container: "aws-cluster-autoscaler",
            grants: grants(inputs.cluster),
        })
}

/// The priority expander's patterns of group names, by priority.
fn priorities(inputs: &AddonInputs<'_>) -> Option<Value> {
    let wanted = inputs.text("expander")?.split(',').any(|expander| expander == "priority");
    if !wanted || inputs.options.flag("createPriorityExpanderConfig") == Some(false) {
        return None;
    }
    let mut of_groups = BTreeMap::<_, Vec<_>>::new();
    for group in inputs.cluster.groups.iter().filter(|group| is_scaled(group)) {
        let name = format!("{}.{}", group.name, inputs.cluster.name).replace('.', r"\.");
        let priority = group.scaling.autoscale_priority.to_string();
        of_groups.entry(priority).or_default().push(format!("^{name}$"));
    }
    Some(inputs.or("customPriorityExpanderConfig", json!(of_groups)))
}

fn grants(cluster: &Cluster) -> Vec<Grant> {
    let (groups, ec2) = (AwsService::new(cluster, "autoscaling"), AwsService::new(cluster, "ec2"));
    let scaled = format!("aws:ResourceTag/{}", discovery_tag(&cluster.name));
    vec![
        groups
            .unscoped(
                "DescribeAutoScalingGroups DescribeAutoScalingInstances DescribeLaunchConfigurations
                 DescribeScalingActivities",
            )
            .because("find the groups and their sizes"),
        ec2.unscoped(
            "DescribeImages DescribeInstanceTypes DescribeLaunchTemplateVersions
             GetInstanceTypesFromInstanceRequirements",
        )
        .because("learn what a group's next machine would offer"),
        groups
            .allow("SetDesiredCapacity TerminateInstanceInAutoScalingGroup", &["autoScalingGroup:*"])
            .when(Operator::NULL, scaled, ["false"])
            .because("resize the workers' groups"),
    ]
}
