//! The AWS Load Balancer Controller: Ingresses, and the Services that ask for it.

use kelson_iam::policy::Grant;
use kelson_protocol::tags;
use serde_json::json;

use super::CatalogueEntry;
use crate::declaration::{AwsClient, Declaration, Workload};
use crate::inputs::{AddonInputs, user_tags};
use crate::rights::{self, AwsService, Scoped};

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.load_balancer_controller.as_ref(), declare);

const NAME: &str = "aws-load-balancer-controller";

/// The controller's mark on what it creates.
const TAG: &str = "elbv2.k8s.aws/cluster";

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let cluster = inputs.cluster;
    let values = json!({
        "image": {
            "repository": inputs.mirrored(&format!("public.ecr.aws/eks/{NAME}")),
            "tag": inputs.get("version"),
        },
        "clusterName": *cluster.name,
        "cluster": {"dnsDomain": cluster.network.cluster_domain},
        "region": *cluster.region,
        "vpcId": inputs.late.vpc_id,
        "defaultTags": user_tags(cluster),
        "enableShield": inputs.on("enableShield"),
        "enableWaf": inputs.on("enableWAF"),
        "enableWafv2": inputs.on("enableWAFv2"),
        // It would take new Services from the cloud controller, and block them while it is down.
        "enableServiceMutatorWebhook": false,
        // Helm registers this webhook before anything serves it, and it sees every Ingress. The
        // key is misspelt in the chart.
        "webhookConfig": {"ingressValdationFailurePolicy": "Ignore"},
        "keepTLSSecret": true,
        // The default, 8080, is too often taken on the host's network.
        "metricsBindAddr": ":9442",
        "replicaCount": inputs.replicas(),
        "resources": inputs.resources("100m", "200Mi"),
        "nodeSelector": inputs.node_selector(),
        "tolerations": inputs.tolerations(),
        "updateStrategy": AddonInputs::strategy(),
    });
    Declaration::chart("https://aws.github.io/eks-charts", NAME, "3.5.0", values)
        .running("/image", "v3.5.0")
        .calling_aws(AwsClient {
            service_account: NAME,
            workload: Workload::Controller(NAME),
            container: NAME,
            grants: [balancers(inputs), protection(inputs)].concat(),
        })
}

fn balancers(inputs: &AddonInputs<'_>) -> Vec<Grant> {
    let (cluster, name) = (inputs.cluster, &inputs.cluster.name);
    let service = |name| AwsService::new(cluster, name);
    let (ec2, elb) = (service("ec2"), service("elasticloadbalancing"));
    let mut grants = vec![
        ec2.unscoped(
            "DescribeAddresses DescribeAvailabilityZones DescribeInstances DescribeNetworkInterfaces
             DescribeRouteTables DescribeSecurityGroups DescribeSubnets
             DescribeVpcPeeringConnections DescribeVpcs",
        )
        .because("find the machines and the subnets for a load balancer"),
        elb.unscoped(
            "DescribeCapacityReservation DescribeListenerAttributes DescribeListenerCertificates
             DescribeListeners DescribeLoadBalancerAttributes DescribeLoadBalancers DescribeRules
             DescribeTags DescribeTargetGroupAttributes DescribeTargetGroups DescribeTargetHealth
             DescribeTrustStores",
        )
        .because("read load balancers"),
        service("acm").unscoped("ListCertificates").because("find a host's certificate"),
        service("acm").allow("DescribeCertificate", &["certificate/*"]).because("read its names"),
        service("cognito-idp")
            .allow("DescribeUserPoolClient", &["userpool/*"])
            .because("put an Ingress behind Cognito"),
        elb.allow("CreateLoadBalancer CreateTargetGroup", &["*"])
            .tagging(TAG, name)
            .because("create load balancers"),
        elb.allow("AddTags", &["*"])
            .during(
                "elasticloadbalancing",
                "CreateListener CreateLoadBalancer CreateRule CreateTargetGroup",
            )
            .because("tag them as they are created"),
        elb.allow(
            "AddListenerCertificates AddTags CreateListener CreateRule DeleteListener
             DeleteLoadBalancer DeleteRule DeleteTargetGroup DeregisterTargets
             ModifyCapacityReservation ModifyListener ModifyListenerAttributes
             ModifyLoadBalancerAttributes ModifyRule ModifyTargetGroup
             ModifyTargetGroupAttributes RegisterTargets RemoveListenerCertificates RemoveTags
             SetIpAddressType SetSecurityGroups SetSubnets",
            &["*"],
        )
        .tagged(TAG, name)
        .because("change and delete its own load balancers"),
        elb.allow("DeregisterTargets RegisterTargets", &["targetgroup/*"])
            .tagged(tags::CLUSTER, name)
            .not_kelsons()
            .because("fill the user's own target groups, for a TargetGroupBinding"),
        // This action has no condition keys.
        elb.allow("SetRulePriorities", &["listener-rule/*"]).because("order an Ingress's rules"),
        ec2.allow(
            "AuthorizeSecurityGroupIngress CreateTags DeleteSecurityGroup DeleteTags
             RevokeSecurityGroupIngress",
            &["security-group/*"],
        )
        .tagged(TAG, name)
        .because("change and delete its own security groups"),
    ];
    grants.extend(rights::around_load_balancers(cluster, TAG, name));
    grants
}

fn protection(inputs: &AddonInputs<'_>) -> Vec<Grant> {
    let service = |name| AwsService::new(inputs.cluster, name);
    let mut grants = Vec::new();
    for (field, firewall) in [("enableWAF", "waf-regional"), ("enableWAFv2", "wafv2")] {
        if inputs.on(field) {
            let actions = "AssociateWebACL DisassociateWebACL GetWebACL GetWebACLForResource";
            grants.push(
                service(firewall).unscoped(actions).because("put an Ingress behind a web ACL"),
            );
        }
    }
    if !grants.is_empty() {
        grants
            .push(service("elasticloadbalancing").unscoped("SetWebAcl").because("attach that ACL"));
    }
    if inputs.on("enableShield") {
        let actions = "CreateProtection DeleteProtection DescribeProtection GetSubscriptionState";
        grants.push(service("shield").unscoped(actions).because("protect an Ingress with Shield"));
    }
    grants
}
