//! The Amazon VPC CNI: pods take addresses of the VPC.

use std::collections::BTreeMap;

use kelson_iam::partition::Partition;
use kelson_iam::policy::{Operator, Quantifier};
use kelson_manifest::{Cluster, Cni, Finding, Options};
use serde_json::{Value, json};

use super::{CatalogueEntry, needs_kube_proxy};
use crate::declaration::{AwsClient, Declaration, Workload};
use crate::inputs::AddonInputs;
use crate::objections;
use crate::rights::{self, AwsService, Scoped};
use crate::values::{merged, plain};

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new("aws-vpc-cni", options, declare).checked(findings);

/// The key of the tag by which the CNI knows its interfaces.
const CLUSTER_TAG: &str = "cluster.k8s.amazonaws.com/name";

/// What a machine's first interface needs from the start, since the CNI may change no other.
pub fn interface_tags(cluster: &Cluster) -> BTreeMap<String, String> {
    options(cluster)
        .map(|_| (CLUSTER_TAG.to_owned(), cluster.name.to_string()))
        .into_iter()
        .collect()
}

fn options(cluster: &Cluster) -> Option<&Options> {
    if let Cni::AmazonVpc(options) = &*cluster.cni { Some(options) } else { None }
}

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let cluster = inputs.cluster;
    let registry = registry(cluster);
    let image = |field, name| match inputs.text(field) {
        Some(image) => json!({"override": inputs.mirrored(&image)}),
        None => json!({"overrideRepository": inputs.mirrored(&format!("{registry}/{name}"))}),
    };
    let written = inputs.get("env").and_then(Value::as_array).into_iter().flatten();
    let written =
        written.map(|v| (plain(&v["name"]), v.get("value").map(plain).unwrap_or_default()));
    let ours = json!({
        "CLUSTER_NAME": *cluster.name,
        "ADDITIONAL_ENI_TAGS": json!({rights::cluster_tag(cluster): "owned"}).to_string(),
    });
    let values = json!({
        "image": image("imageName", "amazon-k8s-cni"),
        "init": {"image": image("initImageName", "amazon-k8s-cni-init")},
        "nodeAgent": {"image": image("networkPolicyAgentImage", "amazon/aws-network-policy-agent")},
        "env": merged(ours, written.collect()),
    });

    let mut grants = rights::pod_interfaces(cluster, CLUSTER_TAG, &cluster.name);
    let on_own = |actions| {
        let statement = AwsService::new(cluster, "ec2").allow(actions, &["network-interface/*"]);
        statement.tagged(CLUSTER_TAG, &cluster.name)
    };
    let none_like =
        Operator { negated: true, quantifier: Some(Quantifier::All), ..Operator::STRING_LIKE };
    grants.extend([
        on_own(rights::POD_ADDRESSES).because("give pods addresses"),
        on_own("CreateTags")
            .when(none_like, "aws:TagKeys", ["kelson/*"])
            .because("mark a machine's first interface, without which it does not start"),
    ]);
    Declaration::chart("https://aws.github.io/eks-charts", "aws-vpc-cni", "1.22.4", values)
        .running("/image", "v1.22.4")
        .running("/init/image", "v1.22.4")
        .running("/nodeAgent/image", "v1.4.0")
        .calling_aws(AwsClient {
            service_account: "aws-node",
            workload: Workload::OnAllNodes("aws-node"),
            container: "aws-node",
            grants,
        })
}

/// The ECR registry in which AWS publishes the images for the cluster's partition.
fn registry(cluster: &Cluster) -> String {
    let partition = cluster.partition();
    let (account, region) = match (partition, cluster.region.as_str()) {
        (Partition::AwsUsGov, "us-gov-east-1") => ("151742754352", "us-gov-east-1"),
        (Partition::AwsUsGov, _) => ("013241004608", "us-gov-west-1"),
        (Partition::AwsCn, _) => ("961992271922", "cn-northwest-1"),
        _ => ("602401143452", "us-west-2"),
    };
    format!("{account}.{}", partition.host("dkr.ecr", region))
}

fn findings(cluster: &Cluster, options: &Options) -> Vec<Finding> {
    let proxy = needs_kube_proxy(cluster, "the VPC CNI").into_iter();
    proxy.chain(objections::amazon_vpc::findings(cluster, options)).collect()
}
