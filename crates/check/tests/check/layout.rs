//! What the manifest says of the network, against what is there.

use kelson_check::codes::*;
use kelson_manifest::testing::MINIMAL;
use kelson_model::survey::{Address, Seen, TargetGroup};

use crate::account::{found, range, security_group};
use crate::case::Case;

/// New subnets in the existing VPC.
fn carved() -> Case {
    let subnets = "[{name: private-a, zone: us-east-1a, type: Private, cidr: 10.0.128.0/24}, \
        {name: private-b, zone: us-east-1a, type: Private, cidr: 10.0.129.0/24}, \
        {name: public-a, zone: us-east-1a, type: Utility, cidr: 10.0.130.0/24}]";
    Case::existing().set(&format!("spec.subnets={subnets}"))
}

fn through(egress: &str) -> Case {
    carved()
        .set(&format!("spec.subnets[0].egress={egress}"))
        .set(&format!("spec.subnets[1].egress={egress}"))
}

#[test]
fn new_subnets_fit_into_an_existing_vpc_and_its_secondary_ranges() {
    carved().is_clean();
    let elsewhere = carved().replace("10.0.129.0", "10.1.0.0");
    elsewhere.fails(INVALID_RANGE, &["private-b", "10.1.0.0/24", "outside vpc-0a", "10.0.0.0/16"]);
    elsewhere.vpc(|vpc| vpc.cidrs.push(range("10.1.0.0/16"))).is_clean();
}

#[test]
fn ranges_may_not_overlap() {
    carved()
        .replace("10.0.129.0", "10.0.80.0")
        .fails(RANGES_OVERLAP, &["10.0.80.0/24", "10.0.64.0/19", "subnet-1b", "already"]);
    carved()
        .replace("10.0.129.0/24", "10.0.128.0/23")
        .fails(RANGES_OVERLAP, &["private-a", "private-b"]);
    Case::existing()
        .set("spec.serviceClusterIPRange=10.0.0.0/13")
        .fails(RANGES_OVERLAP, &["serviceClusterIPRange", "10.0.0.0/16"]);
    Case::existing()
        .set("spec.nonMasqueradeCIDR=10.0.0.0/8")
        .warns(RANGES_OVERLAP, &["nonMasqueradeCIDR"]);
    Case::existing()
        .set("spec.podCIDR=10.0.0.0/16")
        .fails(RANGES_OVERLAP, &["podCIDR", "private-a"]);
    Case::existing()
        .set("spec.serviceClusterIPRange=10.0.128.0/17")
        .warns(RANGES_OVERLAP, &["Service range"]);
    Case::fresh()
        .set("spec.podCIDR=100.64.0.0/16")
        .fails(RANGES_OVERLAP, &["podCIDR", "serviceClusterIPRange"]);
    let routed = Case::fresh()
        .set("spec.subnets[0].additionalRoutes=[{cidr: 172.20.200.0/24, target: pcx-0a}]");
    routed.fails(RANGES_OVERLAP, &["172.20.200.0/24"]);
}

#[test]
fn ranges_have_the_sizes_that_aws_and_kubernetes_take() {
    Case::fresh()
        .set("spec.networkCIDR=172.16.0.0/12")
        .fails(INVALID_RANGE, &["172.16.0.0/12", "/16"]);
    Case::fresh()
        .replace("172.20.8.0/22", "172.20.8.0/29")
        .fails(INVALID_RANGE, &["172.20.8.0/29", "/28"]);
    Case::fresh()
        .set("spec.additionalNetworkCIDRs=[10.1.0.0/16]")
        .fails(INVALID_RANGE, &["10.1.0.0/16"]);
    Case::fresh()
        .set("spec.additionalNetworkCIDRs=[100.127.0.0/16]")
        .set("spec.networking={amazonvpc: {}}")
        .is_clean();
    Case::fresh()
        .set("spec.podCIDR=100.96.0.0/23")
        .fails(OUT_OF_ADDRESSES, &["100.96.0.0/23", "only 2 Nodes"]);
    Case::fresh()
        .set("spec.kubeControllerManager.nodeCIDRMaskSize=28")
        .fails(INVALID_RANGE, &["nodeCIDRMaskSize"]);
    Case::fresh().set("spec.kubeDNS.serverIP=10.9.0.10").fails(INVALID_RANGE, &["10.9.0.10"]);
    let wide = Case::fresh().set("spec.serviceClusterIPRange=100.64.0.0/11");
    wide.is_clean();
    wide.set("spec.kubernetesVersion=1.32.3").fails(INVALID_RANGE, &["too large"]);
}

#[test]
fn subnets_need_free_addresses() {
    let left = |id, free| Case::existing().subnet(id, |subnet| subnet.free_addresses = free);
    left("subnet-0b", 7).fails(OUT_OF_ADDRESSES, &["subnet-0b", "only 7", "at least 8"]);
    left("subnet-1a", 0).fails(OUT_OF_ADDRESSES, &["control-plane", "subnet-1a"]);
    left("subnet-1b", 0).is_clean();
    let tight = left("subnet-1b", 11).set("nodes:spec.subnets=[private-b]");
    tight.is_clean();
    tight.clone().set("nodes:spec.maxSize=20").warns(OUT_OF_ADDRESSES, &["maxSize of 20"]);
    let frugal = "spec.networking={amazonvpc: {env: [{name: WARM_IP_TARGET, value: '2'}]}}";
    tight.clone().set(frugal).warns(OUT_OF_ADDRESSES, &["maxSize"]);
    tight.set("spec.networking={amazonvpc: {}}").fails(OUT_OF_ADDRESSES, &["nodes", "pods"]);
}

#[test]
fn what_is_named_has_to_exist_in_the_clusters_vpc() {
    let stray =
        |case: Case, id: &str, seen| case.survey(|survey| survey.named.strays.insert(id, seen));
    let other = || Seen::Found("vpc-0b".to_owned());
    Case::existing()
        .survey(|survey| survey.vpc = Seen::Absent)
        .fails(NOT_FOUND, &["vpc-0a", "us-east-1"]);
    stray(Case::existing().replace("subnet-1b", "subnet-9"), "subnet-9", Seen::Absent)
        .fails(NOT_FOUND, &["subnet-9"]);
    stray(Case::existing().replace("subnet-1b", "subnet-9"), "subnet-9", other())
        .fails(WRONG_VPC, &["subnet-9", "vpc-0b", "vpc-0a"]);
    stray(Case::existing().set("nodes:spec.additionalSecurityGroups=[sg-9]"), "sg-9", other())
        .fails(WRONG_VPC, &["sg-9", "vpc-0b"]);
    stray(Case::fresh().set("nodes:spec.additionalSecurityGroups=[sg-9]"), "sg-9", other())
        .fails(WRONG_VPC, &["sg-9", "new VPC"]);
    stray(through("nat-9"), "nat-9", Seen::Absent).fails(NOT_FOUND, &["nat-9"]);
    let listed = Case::fresh().set("spec.sshAccess=[pl-9]");
    listed
        .survey(|survey| survey.named.prefix_lists.insert("pl-9", Seen::Absent))
        .fails(NOT_FOUND, &["pl-9"]);
    Case::of(MINIMAL)
        .replace("zone: us-east-1a", "zone: us-east-1z")
        .fails(NOT_FOUND, &["us-east-1z"]);
}

#[test]
fn an_existing_subnet_is_where_aws_says() {
    Case::existing()
        .subnet("subnet-1a", |it| it.zone = "us-east-1c".into())
        .fails(NETWORK_MISMATCH, &["subnet-1a", "us-east-1c", "us-east-1a"]);
    Case::existing()
        .subnet("subnet-1b", |it| it.cidr = None)
        .fails(NETWORK_MISMATCH, &["IPv6-only"]);
    Case::existing()
        .set("spec.networkCIDR=10.1.0.0/16")
        .warns(NETWORK_MISMATCH, &["10.1.0.0/16", "10.0.0.0/16"]);
}

#[test]
fn public_things_need_an_internet_gateway() {
    carved().vpc(|vpc| vpc.internet_gateway = Seen::Absent).fails(NO_INTERNET_GATEWAY, &["vpc-0a"]);
}

#[test]
fn an_egress_has_to_be_usable() {
    through("nat-0a").is_clean();
    through("tgw-0a").fails(NO_ROUTE, &["tgw-0a", "not attached"]);
    through("tgw-0a")
        .vpc(|vpc| found(&mut vpc.transit_attachments).push(crate::transit::attachment()))
        .warns(PATH_UNKNOWN, &["tgw-0a"]);
    through("External").fails(NO_ROUTE, &["rtb-main"]);
    through("eipalloc-0a").fails(NOT_FOUND, &["eipalloc-0a"]);
    let used = Address {
        id: "eipalloc-0a".into(),
        interface: Some("eni-0a".into()),
        ..Address::default()
    };
    through("eipalloc-0a")
        .survey(|survey| found(&mut survey.compute.addresses).push(used))
        .fails(NAME_TAKEN, &["eipalloc-0a", "eni-0a"]);
}

#[test]
fn a_load_balancer_needs_one_subnet_in_each_zone_of_its_targets() {
    let with =
        |subnets: &str| Case::existing().set(&format!("spec.api.loadBalancer.subnets={subnets}"));
    with("[{name: public-b}]").fails(LOAD_BALANCER, &["us-east-1a", "control-plane"]);
    with("[{name: public-a}, {name: private-a}]").fails(LOAD_BALANCER, &["same availability zone"]);
    let fixed = |address| {
        with(&format!("[{{name: private-a, privateIPv4Address: {address}}}]"))
            .set("spec.api.loadBalancer.type=Internal")
    };
    fixed("10.0.32.9").is_clean();
    fixed("10.0.32.2").fails(LOAD_BALANCER, &["10.0.32.2"]);
    Case::of(MINIMAL).set("spec.subnets[0].type=Private").fails(LOAD_BALANCER, &["no subnet"]);
}

#[test]
fn an_external_target_group_has_to_take_instances_of_the_vpc() {
    let arn = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/web/1";
    let joining = |vpc: &str, target_type: &str| {
        let group = Seen::Found(TargetGroup { vpc: vpc.into(), target_type: target_type.into() });
        let case = Case::existing()
            .set(&format!("nodes:spec.externalLoadBalancers=[{{targetGroupArn: '{arn}'}}]"));
        case.survey(|survey| survey.named.target_groups.insert(arn, group))
    };
    joining("vpc-0a", "instance").is_clean();
    joining("vpc-0a", "ip").fails(LOAD_BALANCER, &[arn, "ip"]);
    joining("vpc-0b", "instance").fails(WRONG_VPC, &[arn, "vpc-0b"]);
}

#[test]
fn kubernetes_needs_its_tags() {
    let untagged = || Case::existing().subnet("subnet-0b", |it| it.tags.clear());
    untagged().is_clean();
    untagged()
        .set("spec.DisableSubnetTags=true")
        .warns(KUBERNETES_TAG, &["kubernetes.io/role/elb", "subnet-0b"]);
    let mut tagged = security_group("sg-0a", &[]);
    tagged.tags.insert("kubernetes.io/cluster/shop.example.com".into(), "owned".into());
    let twice = Case::existing().set("nodes:spec.additionalSecurityGroups=[sg-0a]");
    twice
        .vpc(|vpc| found(&mut vpc.security_groups).push(tagged))
        .warns(KUBERNETES_TAG, &["sg-0a", "more than one"]);
    Case::fresh()
        .set("spec.cloudLabels={kubernetes.io/cluster/old: owned}")
        .fails(KUBERNETES_TAG, &["kubernetes.io/cluster/old"]);
    Case::fresh()
        .set("spec.networking={kubenet: {}}")
        .fails(KUBERNETES_TAG, &["kubenet", "one route table"]);
}

/// openshift/installer PR 217: a machine without the cluster's tag lost its kubelet.
#[test]
fn no_label_takes_the_clusters_tags_off_a_machine() {
    let tag = "kubernetes.io/cluster/ha.example.com";
    let case = Case::fresh().set(&format!("spec.cloudLabels={{{tag}: ''}}"));
    case.is_clean();
    let model = case.model();
    let templates: Vec<_> = model.all::<kelson_model::kinds::LaunchTemplate>().collect();
    assert_eq!(templates.len(), model.cluster.groups.len());
    for (_, template) in templates {
        assert_eq!(template.machine_tags[tag], "owned");
        assert_eq!(template.machine_tags["KubernetesCluster"], "ha.example.com");
    }
}

#[test]
fn an_overlay_may_hide_a_secondary_range_that_the_cluster_does_not_use() {
    let case = Case::existing().vpc(|vpc| vpc.cidrs.push(range("100.96.0.0/16")));
    case.warns(RANGES_OVERLAP, &["podCIDR", "100.96.0.0/16"]);
    case.set("spec.networking={kubenet: {}}").fails(RANGES_OVERLAP, &["podCIDR"]);
}
