//! The cloud controller manager: load balancers for Services, and the bridge network's routes.

use std::fmt::Write;

use kelson_iam::policy::Grant;
use kelson_manifest::Cni;
use serde_json::{Value, json};

use super::Entry;
use crate::declaration::{Caller, Declaration, Workload, object};
use crate::rights::{self, Scoped, Service};
use crate::site::Site;

pub(super) const ENTRY: Entry = Entry::new(NAME, |c| c.addons.cloud_controller.as_ref(), declare);

const NAME: &str = "aws-cloud-controller-manager";
const REPOSITORY: &str = "https://kubernetes.github.io/cloud-provider-aws";
const IMAGE: &str = "registry.k8s.io/provider-aws/cloud-controller-manager";
/// The releases from v1.34.0 to v1.36.0 write no further pod route once two exist.
const TAGS: &[(u32, &str)] = &[(32, "v1.32.8"), (33, "v1.33.4"), (34, "v1.36.1")];

/// The join service owns the Nodes.
const NODE_CONTROLLERS_OFF: &str = "-cloud-node-controller,-cloud-node-lifecycle-controller";

fn declare(site: &Site<'_>) -> Declaration {
    let cluster = site.cluster;
    let bridged = matches!(*cluster.cni, Cni::Kubenet);
    let routes = site.options.flag("configureCloudRoutes").unwrap_or(bridged);
    let controllers = site.list("controllers").join(",");
    let controllers = if controllers.is_empty() { "*" } else { &controllers };
    let name = site.text("clusterName").unwrap_or_else(|| cluster.name.to_string());
    let pods = site.text("clusterCIDR").unwrap_or_else(|| cluster.network.pod_cidr.to_string());
    let config = cloud_config(site);
    let values = json!({
        "image": site.image_values("image", &format!("{IMAGE}:{}", site.pin(TAGS))),
        "args": [
            "--cloud-provider=aws",
            "--cloud-config=/etc/aws/cloud.conf",
            format!("--cluster-name={name}"),
            format!("--cluster-cidr={pods}"),
            format!("--allocate-node-cidrs={routes}"),
            format!("--configure-cloud-routes={routes}"),
            // The first match decides, so the exclusions come first.
            format!("--controllers={NODE_CONTROLLERS_OFF},{controllers}"),
            format!("--v={}", site.or("logLevel", 2)),
            site.flag("allow-untagged-cloud", "allowUntaggedCloud"),
            site.flag("leader-elect", "leaderElection.leaderElect"),
        ],
        "serviceAccountName": NAME,
        "resources": site.resources("50m", "64Mi"),
        // It reads its VPC from the metadata service, and the pod network may be waiting for it.
        "hostNetworking": true,
        "tolerations": [{"operator": "Exists"}],
        // A changed configuration must restart it.
        "podAnnotations": {"kelson/cloud-config": config},
        "extraVolumes": [{"name": "config", "configMap": {"name": NAME}}],
        "extraVolumeMounts": [{"name": "config", "mountPath": "/etc/aws", "readOnly": true}],
    });
    Declaration::chart(REPOSITORY, NAME, "0.0.11", values)
        .with([object("v1", "ConfigMap", NAME, json!({"data": {"cloud.conf": config}}))])
        .calling_aws(Caller {
            service_account: NAME,
            workload: Workload::OnMembers(NAME),
            container: NAME,
            grants: grants(site, routes),
        })
}

fn cloud_config(site: &Site<'_>) -> String {
    let mut text = format!("[Global]\nKubernetesClusterID = {}\n", json!(*site.cluster.name));
    for (key, field) in [
        ("DisableSecurityGroupIngress", "disableSecurityGroupIngress"),
        ("ElbSecurityGroup", "elbSecurityGroup"),
        ("NLBSecurityGroupMode", "nlbSecurityGroupMode"),
    ] {
        if let Some(value) = site.text(field) {
            let _ = writeln!(text, "{key} = {}", Value::from(value));
        }
    }
    text
}

fn grants(site: &Site<'_>, routes: bool) -> Vec<Grant> {
    let cluster = site.cluster;
    let tag = rights::cluster_tag(cluster);
    let (ec2, elb) = (Service::new(cluster, "ec2"), Service::new(cluster, "elasticloadbalancing"));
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
