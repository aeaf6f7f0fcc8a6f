//! Shorthands for the statements that add-ons' policies are made of.

use kelson_iam::policy::{Grant, Operator, Statement};
use kelson_manifest::Cluster;
use kelson_protocol::tags;

/// Builds statements for one service in the cluster's region.
#[derive(Clone, Copy)]
pub(crate) struct AwsService<'a> {
    cluster: &'a Cluster,
    name: &'static str,
}

impl<'a> AwsService<'a> {
    pub(crate) fn new(cluster: &'a Cluster, name: &'static str) -> Self {
        Self { cluster, name }
    }

    /// Allows `actions`, which are separated by white space, on `resources` of the region.
    pub(crate) fn allow(self, actions: &str, resources: &[&str]) -> Statement {
        let (partition, region) = (self.cluster.partition(), &self.cluster.region);
        let arns = resources.iter().map(|resource| partition.arn(self.name, region, "*", resource));
        Statement::allow(self.actions(actions), arns)
    }

    /// Allows `actions` on resources of a service whose ARNs have no region or account.
    pub(crate) fn allow_global(self, actions: &str, resources: &[String]) -> Statement {
        let partition = self.cluster.partition();
        let arns = resources.iter().map(|resource| partition.arn(self.name, "", "", resource));
        Statement::allow(self.actions(actions), arns)
    }

    /// Allows `actions` that AWS cannot scope to a resource.
    pub(crate) fn unscoped(self, actions: &str) -> Statement {
        Statement::allow(self.actions(actions), ["*"])
    }

    fn actions(self, actions: &str) -> impl Iterator<Item = String> {
        actions.split_whitespace().map(move |action| format!("{}:{action}", self.name))
    }
}

/// The conditions that tie a statement to one cluster.
pub(crate) trait Scoped: Sized {
    /// The resource has this tag.
    fn tagged(self, key: &str, value: &str) -> Self;
    /// The request gives the new resource this tag.
    fn tagging(self, key: &str, value: &str) -> Self;
    /// The resource is the cluster's, or shared with it.
    fn of_cluster(self, cluster: &Cluster) -> Self;
    /// The resource is not one that kelson made.
    fn not_kelsons(self) -> Self;
    fn during(self, service: &str, actions: &str) -> Self;
    fn because(self, reason: &str) -> Grant;
}

impl Scoped for Statement {
    fn tagged(self, key: &str, value: &str) -> Self {
        self.when(Operator::STRING_EQUALS, format!("aws:ResourceTag/{key}"), [value])
    }

    fn tagging(self, key: &str, value: &str) -> Self {
        self.when(Operator::STRING_EQUALS, format!("aws:RequestTag/{key}"), [value])
    }

    fn of_cluster(self, cluster: &Cluster) -> Self {
        self.when(Operator::NULL, format!("aws:ResourceTag/{}", cluster_tag(cluster)), ["false"])
    }

    fn not_kelsons(self) -> Self {
        self.when(Operator::NULL, format!("aws:ResourceTag/{}", tags::RESOURCE), ["true"])
    }

    fn during(self, service: &str, actions: &str) -> Self {
        let key = format!("{service}:CreateAction");
        self.when(Operator::STRING_EQUALS, key, actions.split_whitespace())
    }

    fn because(self, reason: &str) -> Grant {
        Grant::new(reason, self)
    }
}

/// The key of the tag by which Kubernetes knows the cluster's resources.
pub(crate) fn cluster_tag(cluster: &Cluster) -> String {
    tags::ownership(&cluster.name)
}

/// What EC2 does with a customer's key in the name of whoever makes an encrypted volume.
pub(crate) fn volume_keys(cluster: &Cluster) -> Statement {
    let actions =
        "CreateGrant Decrypt DescribeKey GenerateDataKeyWithoutPlaintext ReEncryptFrom ReEncryptTo";
    let through_ec2 = [cluster.partition().via_service("ec2", &cluster.region)];
    let using = AwsService::new(cluster, "kms").allow(actions, &["key/*"]);
    using.when(Operator::STRING_EQUALS, "kms:ViaService", through_ec2)
}

/// What any controller of load balancers needs beside the balancers themselves. It marks what it
/// creates with the tag `key`=`value`.
pub(crate) fn around_load_balancers(cluster: &Cluster, key: &str, value: &str) -> Vec<Grant> {
    let ec2 = AwsService::new(cluster, "ec2");
    let groups = ["security-group/*"];
    let partition = cluster.partition();
    let balancing = partition.service_principal("elasticloadbalancing");
    let linked_role =
        partition.arn("iam", "", "*", &format!("role/aws-service-role/{balancing}/*"));
    vec![
        ec2.allow("CreateSecurityGroup", &groups)
            .tagging(key, value)
            .because("create a load balancer's security group"),
        ec2.allow("CreateSecurityGroup", &["vpc/*"]).because("create that group in the VPC"),
        ec2.allow("CreateTags", &groups)
            .during("ec2", "CreateSecurityGroup")
            .because("tag that group as it is created"),
        ec2.allow("AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress", &groups)
            .of_cluster(cluster)
            .because("let load balancers reach the machines"),
        Statement::allow(["iam:CreateServiceLinkedRole"], [linked_role])
            .because("create the account's first load balancer"),
        // Until that role exists, Elastic Load Balancing makes these calls in the caller's name.
        ec2.unscoped("DescribeAccountAttributes DescribeInternetGateways")
            .because("let AWS check that load balancer's network"),
        ec2.allow("GetSecurityGroupsForVpc", &["vpc/*"])
            .because("let it check the security groups"),
    ]
}

/// What a controller needs to keep records in the hosted `zones`.
pub(crate) fn records(cluster: &Cluster, zones: &[String], reason: &str) -> Vec<Grant> {
    let route53 = AwsService::new(cluster, "route53");
    let zone = |id: &String| format!("hostedzone/{}", id.trim_start_matches("/hostedzone/"));
    let zones: Vec<_> = zones.iter().map(zone).collect();
    vec![
        route53
            .allow_global("ChangeResourceRecordSets ListResourceRecordSets", &zones)
            .because(reason),
        route53.unscoped("ListHostedZones ListHostedZonesByName").because("find the zone"),
    ]
}

pub(crate) const POD_ADDRESSES: &str = "AssignPrivateIpAddresses UnassignPrivateIpAddresses";

/// What a CNI needs to give machines network interfaces of its own, which it marks with
/// the tag `key`=`value`.
pub(crate) fn pod_interfaces(cluster: &Cluster, key: &str, value: &str) -> Vec<Grant> {
    let ec2 = AwsService::new(cluster, "ec2");
    let interfaces = ["network-interface/*"];
    let attach = "AttachNetworkInterface DetachNetworkInterface ModifyNetworkInterfaceAttribute";
    vec![
        ec2.unscoped(
            "DescribeInstances DescribeInstanceTypes DescribeNetworkInterfaces DescribeRouteTables
             DescribeSecurityGroups DescribeSubnets DescribeTags DescribeVpcs",
        )
        .because("find machines, their limits and their subnets"),
        ec2.allow("CreateNetworkInterface", &interfaces)
            .tagging(key, value)
            .because("create interfaces for pods"),
        ec2.allow(
            "CreateNetworkInterface ModifyNetworkInterfaceAttribute",
            &["subnet/*", "security-group/*"],
        )
        .because("put them in a machine's subnet and security groups"),
        ec2.allow("CreateTags", &interfaces)
            .during("ec2", "CreateNetworkInterface")
            .because("tag them as they are created"),
        ec2.allow(&format!("{attach} CreateTags DeleteNetworkInterface"), &interfaces)
            .tagged(key, value)
            .not_kelsons()
            .because("attach and remove those interfaces"),
        ec2.allow(attach, &["instance/*"])
            .of_cluster(cluster)
            .because("attach them to the cluster's machines"),
    ]
}
