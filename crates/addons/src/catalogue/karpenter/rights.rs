//! What Karpenter may do. Whatever it makes has the cluster's tag and its own, and it may change
//! nothing that lacks either.

use kelson_iam::policy::{Grant, Operator, Quantifier, Statement};
use kelson_manifest::Cluster;
use kelson_protocol::tags;

use crate::queues::name_pattern;
use crate::rights::{AwsService, Scoped, cluster_tag, volume_keys};

const MAKING: &str = "CreateFleet CreateLaunchTemplate RunInstances";
const MADE: [&str; 6] = [
    "fleet/*",
    "instance/*",
    "launch-template/*",
    "network-interface/*",
    "spot-instances-request/*",
    "volume/*",
];

pub(super) fn grants(cluster: &Cluster) -> Vec<Grant> {
    let mut grants = [reads(cluster), launches(cluster)].concat();
    grants.push(
        AwsService::new(cluster, "sqs")
            .allow(
                "DeleteMessage GetQueueUrl ReceiveMessage",
                &[&name_pattern(cluster, "karpenter")],
            )
            .because("learn that EC2 takes a machine back"),
    );
    if cluster.groups.iter().flat_map(|group| &group.karpenter).any(|pool| pool.spot) {
        let spot = cluster.partition().service_principal("spot");
        let role = format!("role/aws-service-role/{spot}/*");
        let role = cluster.partition().arn("iam", "", "*", &role);
        let making = Statement::allow(["iam:CreateServiceLinkedRole"], [role]);
        grants.push(making.because("launch the account's first Spot machine"));
    }
    grants
}

/// The right to give machines these `roles`, and no other.
pub fn passing(cluster: &Cluster, roles: impl IntoIterator<Item = String>) -> Grant {
    let ec2 = cluster.partition().ec2_principals().iter().copied();
    Statement::allow(["iam:PassRole"], roles)
        .when(Operator::STRING_EQUALS, "iam:PassedToService", ec2)
        .because("give its machines the workers' role")
}

fn reads(cluster: &Cluster) -> Vec<Grant> {
    let (service, partition) = (|name| AwsService::new(cluster, name), cluster.partition());
    let published = partition.arn("ssm", &cluster.region, "*", "parameter/aws/service/*");
    let profiles = partition.arn("iam", "", "*", "instance-profile/*");
    vec![
        service("ec2")
            .unscoped(
                "DescribeCapacityReservations DescribeImages DescribeInstances
                 DescribeInstanceStatus DescribeInstanceTypeOfferings DescribeInstanceTypes
                 DescribeLaunchTemplates DescribePlacementGroups DescribeSecurityGroups
                 DescribeSpotPriceHistory DescribeSubnets",
            )
            .when(Operator::STRING_EQUALS, "aws:RequestedRegion", [cluster.region.as_str()])
            .because("see what it can launch, and what it has"),
        service("pricing").unscoped("GetProducts").because("choose the cheapest type"),
        Statement::allow(["ssm:GetParameter"], [published])
            .because("find the images that AWS lists"),
        Statement::allow(["iam:GetInstanceProfile"], [profiles])
            .because("see that a class which is deleted leaves no instance profile"),
        service("iam").unscoped("ListInstanceProfiles").because("find the profiles of no class"),
    ]
}

fn launches(cluster: &Cluster) -> Vec<Grant> {
    let (ec2, partition) = (AwsService::new(cluster, "ec2"), cluster.partition());
    let both_tags = |statement: Statement, on: &str| {
        statement
            .when(
                Operator::STRING_EQUALS,
                format!("aws:{on}/{}", cluster_tag(cluster)),
                [tags::OWNED],
            )
            .when(Operator::STRING_LIKE, format!("aws:{on}/{}", tags::NODE_POOL), ["*"])
    };
    let (new, its_own) = (|it| both_tags(it, "RequestTag"), |it| both_tags(it, "ResourceTag"));
    // The ARNs of images and snapshots have no account.
    let images = ["image/*", "snapshot/*"].map(|it| partition.arn("ec2", &cluster.region, "", it));
    let places = ["capacity-reservation/*", "placement-group/*", "security-group/*", "subnet/*"];
    let for_all = Operator { quantifier: Some(Quantifier::All), ..Operator::STRING_EQUALS };
    let later_tags = ["Name", "eks:eks-cluster-name", "karpenter.sh/nodeclaim"];
    vec![
        new(ec2.allow(MAKING, &MADE)).because("launch machines"),
        new(ec2.allow("CreateTags", &MADE))
            .during("ec2", MAKING)
            .because("tag them as they are created"),
        its_own(ec2.allow("CreateFleet RunInstances", &["launch-template/*"]))
            .because("launch them from its own templates"),
        Statement::allow(["ec2:CreateFleet", "ec2:RunInstances"], images)
            .because("launch them from a class's image"),
        ec2.allow("CreateFleet RunInstances", &places).because("launch them in a class's network"),
        volume_keys(cluster).because("have EC2 encrypt their volumes"),
        its_own(ec2.allow("CreateTags", &["instance/*"]))
            .when(for_all, "aws:TagKeys", later_tags)
            .because("name a machine after its NodeClaim"),
        its_own(ec2.allow(
            "DeleteLaunchTemplate TerminateInstances",
            &["instance/*", "launch-template/*"],
        ))
        .because("remove its own machines and templates"),
    ]
}
