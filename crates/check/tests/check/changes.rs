//! Clusters that exist already.

use kelson_check::codes::*;
use kelson_manifest::Severity;
use kelson_manifest::testing::MINIMAL;
use kelson_model::{Attr, Attrs, Found, KindId, Known, Owner, Resource};

use crate::case::{Case, says};

/// `case` in an account that has its resources of these `kinds`.
fn made(case: Case, kinds: &[KindId], owner: Owner) -> Case {
    let (model, mut known) = (case.model(), Known::default());
    case.inventory(|inventory| {
        for (key, declared) in model.resources.iter().filter(|(key, _)| kinds.contains(&key.kind)) {
            let attrs = Attrs::from([(Attr::Id, format!("id-{}", inventory.found.len()))]);
            known.insert(key.clone(), attrs.clone());
            let (resource, tags) = (known.resolve(&declared.resource), declared.tags.clone());
            inventory.found.push(Found { name: key.name.clone(), resource, attrs, tags, owner });
        }
    })
}

#[test]
fn somebody_elses_role_is_in_the_way() {
    made(Case::existing(), &[KindId::Role], Owner::Foreign)
        .fails(NAME_TAKEN, &["masters.shop.example.com"]);
}

#[test]
fn etcds_volumes_neither_shrink_nor_leave_a_machine_that_stays() {
    use KindId::{NetworkInterface, Object, SecurityGroup, Subnet, Volume, Vpc};
    let kinds = [Vpc, Subnet, SecurityGroup, NetworkInterface, Volume, Object];
    let running = made(Case::fresh(), &kinds, Owner::Kelson);
    running.clone().set("spec.etcdClusters[0].etcdMembers[0].volumeSize=40").is_clean();
    running
        .clone()
        .set("spec.etcdClusters[0].etcdMembers[0].volumeSize=10")
        .fails(IMPOSSIBLE_CHANGE, &["shrink", "20 GiB"]);
    running
        .set("spec.etcdClusters[0].etcdMembers[2].name=d")
        .fails(IMPOSSIBLE_CHANGE, &["c.etcd-main", "goes on using"]);
}

#[test]
fn a_control_plane_nodes_interface_keeps_its_kind_of_address() {
    let kinds = [KindId::Vpc, KindId::Subnet, KindId::SecurityGroup, KindId::NetworkInterface];
    let running = made(Case::of(MINIMAL), &kinds, Owner::Kelson);
    running
        .set("control-plane-us-east-1a:spec.associatePublicIp=false")
        .fails(IMPOSSIBLE_CHANGE, &["old setting"]);
}

#[test]
fn an_upgrade_goes_one_minor_forward() {
    let running = made(
        Case::existing().set("spec.kubernetesVersion=1.33.4"),
        &[KindId::Object],
        Owner::Kelson,
    );
    let to = |version| running.clone().set(&format!("spec.kubernetesVersion={version}"));
    to("1.33.2").is_clean();
    to("1.34.3").is_clean();
    to("1.35.7").fails(VERSION_SKEW, &["1.33.4", "1.35.7", "1.34 first"]);
    to("1.32.3").fails(VERSION_SKEW, &["downgrade"]);
}

#[test]
fn the_ranges_and_the_pod_network_stay() {
    let running =
        made(Case::existing().set("spec.podCIDR=100.96.0.0/12"), &[KindId::Object], Owner::Kelson);
    let to = |change| running.clone().set(change);
    to("spec.podCIDR=100.96.0.0/11").is_clean();
    to("spec.podCIDR=100.112.0.0/12").fails(DISRUPTIVE_CHANGE, &["podCIDR to 100.96.0.0/12"]);
    to("spec.serviceClusterIPRange=100.72.0.0/13").fails(DISRUPTIVE_CHANGE, &["to 100.64.0.0/13"]);
    to("spec.networking={calico: {}}").fails(DISRUPTIVE_CHANGE, &["cilium", "calico"]);
    to("spec.networking.cilium.ipam=eni").fails(DISRUPTIVE_CHANGE, &["the VPC's addresses"]);
}

#[test]
fn a_new_issuer_is_rolled_out_before_add_ons_depend_on_it() {
    let irsa = |case: Case| {
        case.set("spec.serviceAccountIssuerDiscovery={discoveryStore: 's3://oidc', enableAWSOIDCProvider: true}")
    };
    let disruptions = |case: &Case| {
        let findings = case.report().findings.into_iter();
        findings.filter(|it| it.code == DISRUPTIVE_CHANGE).map(|it| it.severity).collect::<Vec<_>>()
    };
    let at_once = irsa(made(Case::existing(), &[KindId::Object], Owner::Kelson));
    assert_eq!(disruptions(&at_once), [Severity::Error]);
    let without_roles = at_once.set("spec.iam.useServiceAccountExternalPermissions=false");
    assert_eq!(disruptions(&without_roles), [Severity::Warning]);

    let both_issuers = |case: Case| {
        case.set("spec.kubeAPIServer.serviceAccountIssuer=https://oidc.s3.us-east-1.amazonaws.com")
            .set("spec.kubeAPIServer.additionalServiceAccountIssuers=['https://api.internal.shop.example.com']")
    };
    assert_eq!(disruptions(&both_issuers(without_roles)), []);
    let rolled = made(both_issuers(Case::existing()), &[KindId::Object], Owner::Kelson);
    assert_eq!(disruptions(&irsa(rolled)), []);
}

#[test]
fn a_subnet_whose_range_moves_is_pointed_out() {
    let running = made(Case::of(MINIMAL), &[KindId::Vpc, KindId::Subnet], Owner::Kelson);
    let moved = running.set("spec.subnets[0].cidr=172.20.64.0/19");
    says(&moved.report(), Severity::Warning, DISRUPTIVE_CHANGE, &["cidr: 172.20.32.0/19"]);
}

#[test]
fn a_load_balancer_keeps_its_subnet_in_a_zone() {
    let internal = Case::existing()
        .set("spec.api.loadBalancer.type=Internal")
        .set("spec.api.loadBalancer.subnets=[{name: private-a}]");
    let running = made(internal, &[KindId::SecurityGroup, KindId::LoadBalancer], Owner::Kelson);
    running
        .clone()
        .set("spec.api.loadBalancer.subnets=[{name: private-a}, {name: public-b}]")
        .is_clean();
    running
        .set("spec.api.loadBalancer.subnets=[{name: public-a}]")
        .fails(IMPOSSIBLE_CHANGE, &["subnet-1a", "subnet-0a", "us-east-1a"]);
}

#[test]
fn a_stored_roster_that_cannot_be_read_is_no_pass() {
    let running = made(Case::existing(), &[KindId::Object], Owner::Kelson);
    let damaged = running.inventory(|inventory| {
        let roster = inventory.found.iter_mut().find(|found| found.name == "roster").unwrap();
        let Resource::Object(roster) = &mut roster.resource else { unreachable!() };
        roster.content.truncate(20);
    });
    damaged.warns(UNSEEN, &["running cluster were not checked", "no roster"]);
}
