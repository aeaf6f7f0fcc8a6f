//! The cloud controller manager: load balancers for Services, and the bridge network's routes.

use std::fmt::Write;

use kelson_iam::policy::Grant;
use kelson_manifest::Cni;
use serde_json::{Value, json};

use super::CatalogueEntry;
use crate::declaration::{AwsClient, Declaration, Workload, object};
use crate::inputs::AddonInputs;
use crate::rights::{self, AwsService, Scoped};

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.cloud_controller.as_ref(), declare);

const NAME: &str = "aws-cloud-controller-manager";
const REPOSITORY: &str = "https://kubernetes.github.io/cloud-provider-aws";
const IMAGE: &str = "registry.k8s.io/provider-aws/cloud-controller-manager";
/// The releases from v1.34.0 to v1.36.0 write no further pod route once two exist.
const TAGS: &[(u32, &str)] = &[(32, "v1.32.8"), (33, "v1.33.4"), (34, "v1.36.1"), (37, "v1.37.0")];

/// The join service owns the Nodes.
const NODE_CONTROLLERS_OFF: &str = "-cloud-node-controller,-cloud-node-lifecycle-controller";

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let cluster = inputs.cluster;
    let bridged = matches!(*cluster.cni, Cni::Kubenet);
    let routes = inputs.options.flag("configureCloudRoutes").unwrap_or(bridged);
    let controllers = inputs.list("controllers").join(",");
    let controllers = if controllers.is_empty() { "*" } else { &controllers };
    let name = inputs.text("clusterName").unwrap_or_else(|| cluster.name.to_string());
    let pods = inputs.text("clusterCIDR").unwrap_or_else(|| cluster.network.pod_cidr.to_string());
    let config = cloud_config(inputs);
    let values = json!({
        "image": inputs.image_values("image", &format!("{IMAGE}:{}", inputs.pin(TAGS))),
        "args": [
            "--cloud-provider=aws",
            "--cloud-config=/etc/aws/cloud.conf",
            format!("--cluster-name={name}"),
            format!("--cluster-cidr={pods}"),
            format!("--allocate-node-cidrs={routes}"),
            format!("--configure-cloud-routes={routes}"),
            // The first match decides, so the exclusions come first.
            format!("--controllers={NODE_CONTROLLERS_OFF},{controllers}"),
            format!("--v={}", inputs.or("logLevel", 2)),
            inputs.flag("allow-untagged-cloud", "allowUntaggedCloud"),
            inputs.flag("leader-elect", "leaderElection.leaderElect"),
        ],
        "serviceAccountName": NAME,
        "resources": inputs.resources("50m", "64Mi"),
        // It reads its VPC from the metadata service, and the pod network may be waiting for it.
        "hostNetworking": true,
        "tolerations": [{"operator": "Exists"}],
        // A changed configuration must restart it.
        "podAnnotations": {"kelson/cloud-config": config},
        "extraVolumes": [{"name": "config", "configMap": {"name": NAME}}],
        "extraVolumeMounts": [{"name": "config", "mountPath": "/etc/aws", "readOnly": true}],
    });
    Declaration::chart(REPOSITORY, NAME, "0.0.11", values)
        .running("/image", "v1.35.0")
        .with([object("v1", "ConfigMap", NAME, json!({"data": {"cloud.conf": config}}))])
        .calling_aws(AwsClient {
            service_account: NAME,
            workload: Workload::OnControlPlane(NAME),
            container: NAME,
            grants: grants(inputs, routes),
        })
}

fn cloud_config(inputs: &AddonInputs<'_>) -> String {
    let mut text = format!("[Global]\nKubernetesClusterID = {}\n", json!(*inputs.cluster.name));
    for (key, field) in [
        ("DisableSecurityGroupIngress", "disableSecurityGroupIngress"),
        ("ElbSecurityGroup", "elbSecurityGroup"),
        ("NLBSecurityGroupMode", "nlbSecurityGroupMode"),
    ] {
        if let Some(value) = inputs.text(field) {
            let _ = writeln!(text, "{key} = {}", Value::from(value));
        }
    }
    text
}

fn grants(inputs: &AddonInputs<'_>, routes: bool) -> Vec<Grant> {
    let cluster = inputs.cluster;
    let tag = rights::cluster_tag(cluster);
    let (ec2, elb) =
        (AwsService::new(cluster, "ec2"), AwsService::new(cluster, "elasticloadbalancing"));
    let mut grants = vec![
        ec2.unscoped(
            "DescribeAvailabilityZones DescribeInstances DescribeRouteTables
             DescribeSecurityGroups DescribeSubnets DescribeVpcs",
        )
        .because("find the machines and the subnets for a load balancer"),
        elb.unscoped(
            "DescribeListeners DescribeLoadBalancerAttributes DescribeLoadBalancerPolicies
             DescribeLoadBalancers DescribeTargetGroupAttributes DescribeTargetGroups
             DescribeTargetHealth",
        )
        .because("read load balancers"),
        elb.allow("CreateLoadBalancer CreateTargetGroup", &["*"])
            .tagging(&tag, "owned")
            .because("create a load balancer for a Service"),
        elb.allow("AddTags", &["*"])
            .during("elasticloadbalancing", "CreateListener CreateLoadBalancer CreateTargetGroup")
            .because("tag it as it is created"),
        elb.allow(
            "AddTags ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets
             ConfigureHealthCheck CreateListener CreateLoadBalancerListeners
             CreateLoadBalancerPolicy DeleteListener DeleteLoadBalancer
             DeleteLoadBalancerListeners DeleteTargetGroup DeregisterInstancesFromLoadBalancer
             DeregisterTargets DetachLoadBalancerFromSubnets ModifyListener
             ModifyLoadBalancerAttributes ModifyTargetGroup ModifyTargetGroupAttributes
             RegisterInstancesWithLoadBalancer RegisterTargets
             SetLoadBalancerPoliciesForBackendServer SetLoadBalancerPoliciesOfListener
             SetSecurityGroups",
            &["*"],
        )
        .of_cluster(cluster)
        .not_kelsons()
        .because("change and delete Services' load balancers"),
        ec2.allow("DeleteSecurityGroup", &["security-group/*"])
            .tagged(&tag, "owned")
            .not_kelsons()
            .because("delete their security groups"),
    ];
    grants.extend(rights::around_load_balancers(cluster, &tag, "owned"));
    if routes {
        grants.push(
            ec2.allow(
                "CreateRoute DeleteRoute ModifyInstanceAttribute",
                &["route-table/*", "instance/*"],
            )
            .of_cluster(cluster)
            .because("route each Node's pods to it"),
        );
    }
    grants
}
