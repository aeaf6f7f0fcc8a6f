//! Packets and their replies.

use itertools::Itertools;
use kelson_check::Verdict;
use kelson_check::codes::*;
use kelson_manifest::Severity;
use kelson_manifest::testing::MINIMAL;
use kelson_model::survey::{Endpoint, Route, RoutingInstance, Seen, Traffic};

use crate::account::{ANYWHERE, entry, found, route, security_group, texts};
use crate::case::Case;

fn tcp(first: u16, last: u16) -> Traffic {
    Traffic { ports: first..=last, ..Traffic::tcp(first) }
}

fn open() -> kelson_model::survey::AclRule {
    entry(100, true, Traffic::ALL, ANYWHERE)
}

fn inside() -> kelson_model::survey::AclRule {
    entry(10, true, Traffic::ALL, "10.0.0.0/16")
}

/// No route out, an endpoint for each service that boot calls, and mirrors of everything.
pub(crate) fn air_gapped() -> Case {
    let case = air_gapped_but_for_charts();
    let model = case.model();
    let mirrors = kelson_addons::select(&model.cluster)
        .iter()
        .filter(|addon| addon.document(&kelson_addons::LateValues::default()).release.is_some())
        .map(|addon| {
            let mirror = "https://charts.s3.us-east-1.amazonaws.com";
            format!(r#"kelson/addon.{}: '{{repository: "{mirror}"}}'"#, addon.name())
        })
        .join(", ");
    case.set(&format!("metadata.annotations={{{mirrors}}}"))
}

fn air_gapped_but_for_charts() -> Case {
    let endpoint = |service: &str| Endpoint {
        id: format!("vpce-{service}"),
        service: format!("com.amazonaws.us-east-1.{service}"),
        ..Endpoint::default()
    };
    let interface = |service| Endpoint {
        subnets: texts(&["subnet-1a"]),
        security_groups: texts(&["sg-0e"]),
        private_dns: true,
        ..endpoint(service)
    };
    Case::existing()
        .routes("rtb-1a", &[])
        .routes("rtb-1b", &[])
        .set("spec.iam.allowContainerRegistry=true")
        .set("spec.assets={fileRepository: 'https://files.s3.us-east-1.amazonaws.com', containerRegistry: 123456789012.dkr.ecr.us-east-1.amazonaws.com}")
        .vpc(|vpc| {
            let endpoints = found(&mut vpc.endpoints);
            endpoints.push(Endpoint { route_tables: texts(&["rtb-1a", "rtb-1b"]), ..endpoint("s3") });
            endpoints.extend(["ec2", "sts", "ecr.api", "ecr.dkr"].map(interface));
            found(&mut vpc.security_groups).push(security_group("sg-0e", &[Traffic::tcp(443)]));
        })
}

#[test]
fn sound_clusters_are_clean_and_every_need_holds() {
    for case in [Case::existing(), Case::fresh(), Case::of(MINIMAL), air_gapped()] {
        case.is_clean();
        let needs = case.report().needs;
        assert!(needs.len() > 30);
        assert_eq!(needs.iter().find(|need| need.verdict != Verdict::Holds), None);
    }
}

#[test]
fn every_pod_network_passes_kelsons_own_security_groups() {
    for network in [
        "calico: {}",
        "calico: {encapsulationMode: vxlan}",
        "flannel: {backend: vxlan}",
        "amazonvpc: {}",
        "cni: {}",
    ] {
        Case::fresh().set(&format!("spec.networking={{{network}}}")).is_clean();
    }
}

#[test]
fn one_cause_is_one_finding_however_many_needs_it_fails() {
    let case = Case::existing().routes("rtb-1a", &[]);
    case.fails(
        NO_ROUTE,
        &["control-plane and nodes", "rtb-1a", "private-a (subnet-1a)", "no route to the internet"],
    );
    assert_eq!(
        case.report().findings.iter().filter(|finding| finding.severity == Severity::Error).count(),
        1
    );
}

#[test]
fn a_subnet_without_a_table_has_the_main_one() {
    Case::existing()
        .vpc(|vpc| found(&mut vpc.route_tables).retain(|it| it.id != "rtb-1b"))
        .fails(NO_ROUTE, &["main route table rtb-main"]);
}

#[test]
fn a_route_to_a_deleted_gateway_is_a_blackhole() {
    let dead = Route { blackhole: true, ..route(ANYWHERE, "nat-0d") };
    Case::existing().routes("rtb-1b", &[dead]).fails(NO_ROUTE, &["blackhole", "nat-0d", "rtb-1b"]);
}

#[test]
fn a_blackhole_behind_a_nat_gateway_is_named_as_one() {
    let dead = Route { blackhole: true, ..route(ANYWHERE, "igw-0d") };
    Case::existing().routes("rtb-0", &[dead]).fails(NO_ROUTE, &["blackhole", "igw-0d", "rtb-0"]);
}

#[test]
fn a_default_route_may_come_in_halves() {
    Case::existing()
        .routes("rtb-1b", &[route("0.0.0.0/1", "nat-0a"), route("128.0.0.0/1", "nat-0a")])
        .is_clean();
}

#[test]
fn a_nat_gateway_has_to_be_public_and_in_a_public_subnet() {
    let nat = |change: fn(&mut kelson_model::survey::NatGateway)| {
        Case::existing().vpc(|vpc| change(&mut found(&mut vpc.nat_gateways)[0]))
    };
    nat(|nat| nat.subnet = Some("subnet-1a".into()))
        .fails(NAT_UNUSABLE, &["nat-0a", "subnet-1a", "no route to an internet gateway"]);
    nat(|nat| nat.public = false).fails(NAT_UNUSABLE, &["nat-0a", "private NAT gateway"]);
    nat(|nat| nat.state = "failed".into()).fails(NAT_UNUSABLE, &["nat-0a", "is failed"]);
}

#[test]
fn a_nat_instance_has_to_run_and_forward() {
    let through = |state: &str, checks_source| {
        let router = RoutingInstance { vpc: "vpc-0a".into(), state: state.into(), checks_source };
        Case::existing()
            .routes("rtb-1b", &[route(ANYWHERE, "i-0a")])
            .survey(|it| it.named.routers.insert("i-0a", Seen::Found(router)))
    };
    through("running", true).fails(NAT_UNUSABLE, &["i-0a", "source/destination check"]);
    through("stopped", false).fails(NAT_UNUSABLE, &["i-0a", "stopped"]);
    through("running", false).warns(PATH_UNKNOWN, &["i-0a"]);
}

#[test]
fn what_lies_behind_a_transit_gateway_or_a_firewall_is_unknown() {
    for target in ["tgw-0a", "vpce-0f", "vgw-0a"] {
        Case::existing()
            .routes("rtb-1b", &[route(ANYWHERE, target)])
            .warns(PATH_UNKNOWN, &[target]);
    }
}

#[test]
fn peering_is_no_way_to_the_internet() {
    Case::existing()
        .routes("rtb-1b", &[route(ANYWHERE, "pcx-0a")])
        .fails(NO_ROUTE, &["pcx-0a", "peering"]);
}

#[test]
fn an_internet_gateway_serves_only_machines_with_a_public_address() {
    Case::existing()
        .routes("rtb-1b", &[route(ANYWHERE, "igw-0a")])
        .fails(NO_PUBLIC_ADDRESS, &["nodes", "subnet-1b", "igw-0a"]);
    let withheld = Case::of(MINIMAL).set("control-plane-us-east-1a:spec.associatePublicIp=false");
    withheld.fails(NO_PUBLIC_ADDRESS, &["control-plane-us-east-1a", "associatePublicIp"]);
}

#[test]
fn a_private_zone_without_a_utility_subnet_has_no_way_out() {
    let case = Case::of(MINIMAL)
        .set("spec.subnets[0].type=Private")
        .set("spec.api.loadBalancer.type=Internal");
    case.fails(NO_ROUTE, &["us-east-1a", "Utility subnet"]);
}

#[test]
fn the_lowest_acl_rule_decides() {
    let denying = |number| {
        Case::existing().acl(
            "subnet-1b",
            &[open(), entry(number, false, Traffic::ALL, "10.0.0.0/16")],
            &[open()],
        )
    };
    denying(90).fails(ACL_BLOCKS, &["acl-1", "rule 90", "subnet-1b"]);
    denying(200).is_clean();
}

#[test]
fn an_acl_has_to_admit_replies() {
    let https = entry(100, true, Traffic::tcp(443), ANYWHERE);
    let inbound = |subnet, replies| {
        Case::existing().acl(
            subnet,
            &[inside(), https.clone(), entry(110, true, replies, ANYWHERE)],
            &[open()],
        )
    };
    inbound("subnet-1b", Traffic::tcp(22))
        .fails(ACL_BLOCKS, &["acl-1", "inbound replies", "ephemeral", "32768-60999"]);
    inbound("subnet-1b", tcp(32768, 65535)).is_clean();
    // A NAT gateway uses more ports than Linux does.
    inbound("subnet-0a", Traffic::tcp(22)).fails(ACL_BLOCKS, &["subnet-0a", "1024-65535"]);
    inbound("subnet-0a", tcp(32768, 65535)).warns(ACL_BLOCKS, &["49%"]);
}

#[test]
fn an_acl_that_shuts_out_rdp_or_a_few_addresses_is_no_fault() {
    let rules = [
        entry(1, false, Traffic::tcp(3389), ANYWHERE),
        entry(2, false, Traffic::ALL, "198.51.100.0/24"),
        open(),
    ];
    Case::existing().acl("subnet-0a", &rules, &rules).is_clean();
}

#[test]
fn an_acl_that_passes_only_tcp_breaks_the_overlay() {
    let rules = [entry(100, true, tcp(0, 65535), ANYWHERE)];
    let case = Case::existing().acl("subnet-1b", &rules, &rules);
    case.fails(ACL_BLOCKS, &["acl-1", "UDP 8472", "VXLAN"]);
    case.set("spec.networking={calico: {}}").fails(ACL_BLOCKS, &["IP protocol 4", "IP-in-IP"]);
}

#[test]
fn the_users_own_security_groups_need_their_own_rules() {
    let overriding = |group: &str, inbound: &[Traffic]| {
        let case = Case::existing().set(&format!("{group}:spec.securityGroupOverride=sg-0a"));
        case.vpc(|vpc| found(&mut vpc.security_groups).push(security_group("sg-0a", inbound)))
    };
    overriding("control-plane", &[Traffic::tcp(443)])
        .fails(SECURITY_GROUP_BLOCKS, &["sg-0a", "TCP 3988"]);
    overriding("nodes", &[Traffic::udp(8472)])
        .fails(SECURITY_GROUP_BLOCKS, &["sg-0a", "TCP 10250"]);
    overriding("nodes", &[Traffic::udp(8472), Traffic::tcp(10250)])
        .warns(SECURITY_GROUP_BLOCKS, &["TCP 4240"]);
    overriding("nodes", &[Traffic::ALL]).is_clean();
    // The only etcd member has no peer to admit.
    let alone = [Traffic::tcp(443), Traffic::tcp(3988), Traffic::udp(8472)];
    overriding("control-plane", &alone).warns(SECURITY_GROUP_BLOCKS, &["TCP 4240"]);
    let shut = overriding("nodes", &[Traffic::ALL])
        .vpc(|vpc| found(&mut vpc.security_groups)[0].outbound.clear());
    shut.fails(SECURITY_GROUP_BLOCKS, &["sg-0a", "outbound"]);
}

#[test]
fn the_load_balancer_has_to_admit_clients_and_reach_its_targets() {
    let case = Case::existing().set("spec.api.loadBalancer.securityGroupOverride=sg-0a");
    let case = case.vpc(|vpc| found(&mut vpc.security_groups).push(security_group("sg-0a", &[])));
    case.fails(SECURITY_GROUP_BLOCKS, &["clients cannot reach the API", "sg-0a", "TCP 443"]);
    case.vpc(|vpc| found(&mut vpc.security_groups)[0].outbound.clear())
        .fails(SECURITY_GROUP_BLOCKS, &["health", "outbound"]);
}

#[test]
fn a_public_load_balancer_needs_public_subnets() {
    let case = Case::existing().set("spec.api.loadBalancer.subnets=[{name: private-a}]");
    case.fails(UNREACHABLE, &["subnet-1a", "not public", "internet gateway"]);
    case.set("spec.api.loadBalancer.type=Internal").is_clean();
}

#[test]
fn an_api_that_nobody_can_reach_is_a_warning() {
    Case::existing()
        .set("spec.kubernetesApiAccess=[]")
        .warns(UNREACHABLE, &["kubernetesApiAccess"]);
    Case::existing()
        .set("spec.kubernetesApiAccess=[10.8.0.0/16]")
        .warns(UNREACHABLE, &["10.8.0.0/16", "private"]);
    Case::existing().set("spec.api={dns: {}}").warns(UNREACHABLE, &["only from inside the VPC"]);
}

#[test]
fn an_air_gap_needs_every_endpoint() {
    let endpoints =
        |change: fn(&mut Vec<Endpoint>)| air_gapped().vpc(|vpc| change(found(&mut vpc.endpoints)));
    endpoints(|all| all.retain(|it| it.id != "vpce-sts")).fails(NO_ROUTE, &["STS", "rtb-1a"]);
    endpoints(|all| all[1].private_dns = false).fails(NO_ROUTE, &["vpce-ec2", "private DNS"]);
    endpoints(|all| all[0].route_tables.truncate(1)).fails(NO_ROUTE, &["vpce-s3", "rtb-1b"]);
    air_gapped()
        .vpc(|vpc| found(&mut vpc.security_groups)[0].inbound.clear())
        .fails(SECURITY_GROUP_BLOCKS, &["sg-0e", "vpce-", "443"]);
}

#[test]
fn an_air_gap_needs_a_mirror_or_a_stocked_state() {
    let case = air_gapped().set("spec.assets.fileRepository");
    case.fails(NO_ROUTE, &["dl.k8s.io"]);
    let model = case.model();
    let assets = model
        .cluster
        .versions
        .assets(kelson_protocol::Role::ControlPlane, kelson_protocol::Arch::Amd64);
    case.survey(|survey| {
        survey.assets = Seen::Found(assets.iter().map(|it| model.state.asset(it.path())).collect());
    })
    .is_clean();
    air_gapped().set("spec.assets.containerRegistry").fails(NO_ROUTE, &["registry.k8s.io"]);
    air_gapped()
        .set("spec.assets.containerRegistry=registry.corp.test")
        .warns(PATH_UNKNOWN, &["registry.corp.test"]);
}

#[test]
fn a_proxy_has_to_be_within_reach() {
    let proxied = |host| {
        Case::existing()
            .routes("rtb-1a", &[])
            .routes("rtb-1b", &[])
            .set(&format!("spec.egressProxy={{httpProxy: {{host: {host}, port: 3128}}}}"))
    };
    proxied("10.0.0.9").warns(PATH_UNKNOWN, &["10.0.0.9"]);
    proxied("10.0.200.9").fails(NO_ROUTE, &["10.0.200.9", "none of its subnets"]);
    proxied("10.9.0.9").fails(NO_ROUTE, &["10.9.0.9", "rtb-1a"]);
    proxied("10.0.0.9")
        .set("spec.egressProxy.excludes=.amazonaws.com")
        .fails(NO_ROUTE, &["bypassed for .amazonaws.com"]);
}

#[test]
fn an_air_gap_needs_mirrors_of_the_charts_and_the_packages() {
    air_gapped_but_for_charts().fails(NO_ROUTE, &["install add-ons", "the chart of"]);
    air_gapped().set("spec.packages=[nfs-common]").warns(PATH_UNKNOWN, &["package mirror"]);
    Case::existing().set("spec.packages=[nfs-common]").is_clean();
}

#[test]
fn one_mirror_serves_an_air_gap_and_session_manager_needs_endpoints() {
    let mirror = "metadata.annotations.kelson/mirror=123456789012.dkr.ecr.us-east-1.amazonaws.com";
    let mirrored = || air_gapped_but_for_charts().set("spec.assets.containerRegistry").set(mirror);
    mirrored().is_clean();
    mirrored()
        .set("spec.iam.allowContainerRegistry=false")
        .fails(ACCESS_DENIED, &["log in to ECR"]);

    let sessions = "metadata.annotations.kelson/session-manager=true";
    Case::existing().set(sessions).is_clean();
    mirrored().set(sessions).warns(NO_ROUTE, &["Session Manager", "ssm"]);
}

#[test]
fn an_air_gap_needs_an_image_with_the_tools_of_its_network() {
    let debian = || air_gapped().set("nodes:spec.image=debian/debian-13-amd64-*");
    debian().warns(PATH_UNKNOWN, &["nodes", "iptables", "package mirror"]);
    debian().set("spec.kubeProxy.proxyMode=nftables").warns(PATH_UNKNOWN, &["nftables"]);
    air_gapped().set("spec.kubeProxy.proxyMode=ipvs").warns(PATH_UNKNOWN, &["ipset"]);
    air_gapped().set("spec.kubeProxy.proxyMode=nftables").is_clean();
    Case::existing().set("nodes:spec.image=debian/debian-13-amd64-*").is_clean();
}

#[test]
fn the_pause_image_comes_from_where_the_manifest_says() {
    air_gapped()
        .set("spec.containerd.sandboxImage=registry.corp.test/pause:3.10")
        .warns(PATH_UNKNOWN, &["TCP 443", "registry.corp.test"]);
    let upstream = || air_gapped().set("spec.assets.containerRegistry");
    upstream()
        .set("spec.containerd.sandboxImage=123456789012.dkr.ecr.us-east-1.amazonaws.com/pause:3")
        .warns(NO_ROUTE, &["registry.k8s.io"]);
    upstream()
        .set("spec.containerd.registryMirrors={registry.k8s.io: ['http://mirror.corp.test']}")
        .warns(PATH_UNKNOWN, &["TCP 80", "mirror.corp.test"]);
}

#[test]
fn an_endpoint_serves_either_the_fips_name_or_the_plain_one() {
    let with = |fips, suffix: &str| {
        let mut case = air_gapped().vpc(|vpc| {
            for endpoint in &mut found(&mut vpc.endpoints)[1..3] {
                endpoint.service.push_str(suffix);
            }
        });
        case.fips = fips;
        case
    };
    with(true, "-fips").is_clean();
    with(true, "").fails(NO_ROUTE, &["rtb-1a"]);
    with(false, "-fips").fails(NO_ROUTE, &["rtb-1a"]);
}

#[test]
fn an_acl_has_to_admit_the_replies_of_dns() {
    let rules =
        [entry(100, true, tcp(0, 65535), ANYWHERE), entry(110, true, Traffic::udp(53), ANYWHERE)];
    Case::existing()
        .set("spec.networking={amazonvpc: {}}")
        .acl("subnet-1b", &rules, &[open()])
        .fails(ACL_BLOCKS, &["replies", "UDP 32768-60999"]);
}

#[test]
fn what_the_owner_of_a_shared_vpc_keeps_to_itself_is_unknown() {
    let shared = Case::existing().vpc(|vpc| vpc.shared_by = Some("210987654321".into()));
    let proxied =
        shared.clone().set("spec.egressProxy={httpProxy: {host: 10.0.200.9, port: 3128}}");
    assert!(!proxied.report().has(Severity::Error));
    shared
        .replace("id: subnet-1b", "cidr: 10.0.128.0/20")
        .fails(WRONG_VPC, &["private-b", "210987654321"]);
}

#[test]
fn endpoints_may_be_behind_a_transit_gateway() {
    let to_hub = [route("10.0.0.0/8", "tgw-0a")];
    air_gapped()
        .vpc(|vpc| found(&mut vpc.endpoints).retain(|it| it.id != "vpce-sts"))
        .routes("rtb-1a", &to_hub)
        .routes("rtb-1b", &to_hub)
        .warns(PATH_UNKNOWN, &["STS", "tgw-0a"]);
}

/// Of subnets that the network treats alike, only the first is traced to.
#[test]
fn whatever_sets_the_last_of_many_subnets_apart_is_found() {
    const LAST: &str = "10.0.96.0/19";
    let third = "  - {name: private-c, zone: us-east-1b, type: Private, id: subnet-2b}\n";
    let alike = Case::existing()
        .replace("  etcdClusters:", &[third, "  etcdClusters:"].concat())
        .set("nodes:spec.subnets=[private-a, private-b, private-c]")
        .vpc(|vpc| {
            let subnets = found(&mut vpc.subnets);
            let (id, cidr) = ("subnet-2b".to_owned(), LAST.parse().ok());
            subnets.push(kelson_model::survey::Subnet { id, cidr, ..subnets[3].clone() });
            let tables = found(&mut vpc.route_tables);
            let (id, subnets) = ("rtb-2b".to_owned(), texts(&["subnet-2b"]));
            tables.push(kelson_model::survey::RouteTable { id, subnets, ..tables[3].clone() });
        });
    let from_the_first = |case: Case| {
        let needs = case.report().needs.into_iter().filter(|need| need.step == "pod-network");
        let needs =
            needs.filter(|it| it.subject == "nodes" && it.subnet == Some("private-a".into()));
        needs.map(|need| need.verdict).max().unwrap()
    };
    let deny = |range| [entry(1, false, Traffic::ALL, range), open()];
    let dead = |range| Route { blackhole: true, ..route(range, "eni-1") };

    assert_eq!(from_the_first(alike.clone()), Verdict::Holds);
    for (case, verdict) in [
        (alike.clone().acl("subnet-1a", &[open()], &deny(LAST)), Verdict::Fails),
        (alike.clone().acl("subnet-1a", &[open()], &deny("10.0.96.0/20")), Verdict::Unknown),
        (alike.clone().acl("subnet-2b", &deny(ANYWHERE), &[open()]), Verdict::Fails),
        (alike.clone().routes("rtb-1a", &[dead(LAST)]), Verdict::Fails),
        (alike.routes("rtb-2b", &[dead("10.0.32.0/19")]), Verdict::Fails),
    ] {
        assert_eq!(from_the_first(case), verdict);
    }
}
