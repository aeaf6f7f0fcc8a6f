//! Reads the ways in: DNS, the API's load balancer, the bastion and the access lists.

use std::cmp::Reverse;
use std::net::IpAddr;

use itertools::Itertools;
use kelson_protocol::Role;

use super::cursor::Cursor;
use super::forms::{is_dns_name, is_name};
use crate::{
    Access, AccessLog, Api, Bastion, Certificate, Dns, Finding, Group, LoadBalancer,
    LoadBalancerSubnet, Peer, Scheme, Spanned, Subnet, SubnetKind, Zone, codes,
};

pub(super) fn dns(spec: Cursor<'_>, cluster: &Spanned<String>) -> Spanned<Dns> {
    let (kind, zone) = (spec.at("topology.dns.type"), spec.at("dnsZone"));
    let is_gossip = cluster.ends_with(".k8s.local");
    if is_gossip && kind.str() != Some("None") {
        let message = format!("`{cluster}` is a gossip name, which is read as having no DNS");
        let note = Finding::note(codes::TRANSLATED, message).at(cluster.span);
        spec.report().add(note.hint("write `topology.dns.type: None`"));
    }
    if is_gossip || kind.str() == Some("None") {
        zone.ignore("the cluster has no DNS");
        return kind.place(Dns::None);
    }
    let zone = match zone.str().map(|text| text.trim_start_matches("/hostedzone/")) {
        None => Spanned::new(Zone::Enclosing, cluster.span),
        Some(id) if is_name(id, "") => zone.place(Zone::Id(id.to_owned())),
        Some(_) => zone.dns_name().unwrap_or_default().map(Zone::Name),
    };
    kind.place(Dns::Zone { private: kind.str() == Some("Private"), zone })
}

/// Takes `kelson/private-zone` as the zone of private DNS, or gives it back as one more beside a
/// public zone.
pub(super) fn private_zone(
    spec: Cursor<'_>,
    dns: &mut Dns,
    annotation: Option<Spanned<Zone>>,
) -> Option<Spanned<Zone>> {
    let written = annotation?;
    match dns {
        Dns::Zone { private: false, .. } => return Some(written),
        Dns::Zone { zone, .. } if **zone == Zone::Enclosing => *zone = written,
        Dns::Zone { .. } => {
            spec.at("dnsZone").error(
                codes::DUPLICATE,
                "is beside `kelson/private-zone`",
                "keep one",
            );
        }
        Dns::None => {
            spec.report().ignored("kelson/private-zone", "the cluster has no DNS", written.span);
        }
    }
    None
}

pub(super) fn public_name(spec: Cursor<'_>, cluster: &Spanned<String>) -> Spanned<String> {
    let internal = spec.at("masterInternalName");
    if internal.str().is_some_and(|name| name != format!("api.internal.{cluster}")) {
        internal.ignore("machines reach the control plane by address");
    }
    let default = || cluster.clone().map(|name| format!("api.{name}"));
    spec.at("masterPublicName").dns_name().unwrap_or_else(default)
}

pub(super) fn read(
    spec: Cursor<'_>,
    public_name: Spanned<String>,
    subnets: &[Subnet],
    groups: &[Group],
) -> Api {
    let is_host = |text: &str| {
        text.parse::<IpAddr>().is_ok() || is_dns_name(&text.trim_start_matches("*.").to_lowercase())
    };
    let names = spec.at("additionalSans").items();
    let access = spec.at("kubernetesApiAccess");
    let (by_dns, balancer) = (spec.at("api.dns"), spec.at("api.loadBalancer"));
    let is_private = subnets.iter().any(|subnet| {
        *subnet.kind == SubnetKind::Private && holds(subnet, groups, Role::serves_api)
    });
    Api {
        public_name,
        additional_names: names
            .filter_map(|it| it.checked("a DNS name or an address", is_host))
            .collect(),
        access: access.place(peers(access)),
        load_balancer: (balancer.exists() || (is_private && !by_dns.exists()))
            .then(|| balancer.place(load_balancer(balancer, subnets, groups))),
    }
}

fn load_balancer(balancer: Cursor<'_>, subnets: &[Subnet], groups: &[Group]) -> LoadBalancer {
    let class = balancer.at("class");
    if balancer.is_object() && class.str() != Some("Network") && !class.is_rejected() {
        let reading = "asks for a classic load balancer, and gets a network load balancer";
        class.translated(reading, "write `class: Network`");
    }
    let scheme = scheme(balancer);
    let written = balancer.at("subnets");
    written.require_unique("name");
    let mut placed = written.items().filter_map(|item| placement(item, subnets)).collect_vec();
    if placed.is_empty() {
        let names = one_per_zone(scheme.value, subnets, groups).into_iter();
        placed = names
            .map(|name| LoadBalancerSubnet { name, private_address: None, allocation_id: None })
            .collect();
    }
    let log = balancer.at("accessLog");
    LoadBalancer {
        scheme,
        subnets: placed,
        security_group: balancer.at("securityGroupOverride").id("sg"),
        additional_security_groups: balancer.at("additionalSecurityGroups").security_groups(),
        certificate: (balancer.at("sslCertificate").arn())
            .map(|arn| Certificate { arn, policy: balancer.at("sslPolicy").word() }),
        cross_zone: balancer.at("crossZoneLoadBalancing").flag(),
        access_log: log.exists().then(|| AccessLog {
            bucket: log.require("bucket", "name the S3 bucket").word().unwrap_or_default(),
            prefix: log.at("bucketPrefix").string(),
        }),
    }
}

fn scheme(balancer: Cursor<'_>) -> Spanned<Scheme> {
    let kind = balancer.at("type");
    kind.place(if kind.str() == Some("Internal") { Scheme::Internal } else { Scheme::Public })
}

fn placement(item: Cursor<'_>, subnets: &[Subnet]) -> Option<LoadBalancerSubnet> {
    let name = item.require("name", "name one of `spec.subnets`");
    Some(LoadBalancerSubnet {
        private_address: item
            .at("privateIPv4Address")
            .parse("an IPv4 address", |it| it.parse().ok()),
        allocation_id: item.at("allocationId").id("eipalloc"),
        name: subnet_name(name, subnets)?,
    })
}

/// The name in `field`, with an error unless it is a subnet's.
pub(super) fn subnet_name(field: Cursor<'_>, subnets: &[Subnet]) -> Option<Spanned<String>> {
    let name = field.text()?;
    if !subnets.iter().any(|subnet| subnet.name == name) {
        field.dangling(
            codes::DANGLING,
            "subnet",
            subnets.iter().map(|subnet| subnet.name.as_str()),
        );
    }
    Some(name)
}

fn holds(subnet: &Subnet, groups: &[Group], role: impl Fn(Role) -> bool) -> bool {
    groups.iter().any(|group| role(group.role) && group.subnets.contains(&subnet.name))
}

/// A load balancer can be in one subnet of a zone. As in kOps, that is a utility subnet, else one
/// of the control plane, else the first by name.
fn one_per_zone(scheme: Scheme, subnets: &[Subnet], groups: &[Group]) -> Vec<Spanned<String>> {
    subnets
        .iter()
        .filter(|subnet| (*subnet.kind == SubnetKind::Private) == (scheme == Scheme::Internal))
        .sorted_by_key(|&subnet| {
            let is_utility = *subnet.kind == SubnetKind::Utility;
            let has_control_plane = holds(subnet, groups, |role| role == Role::ControlPlane);
            (&subnet.zone.value, Reverse((is_utility, has_control_plane)), &subnet.name.value)
        })
        .dedup_by(|a, b| a.zone == b.zone)
        .map(|subnet| subnet.name.clone())
        .collect()
}

pub(super) fn bastion(
    spec: Cursor<'_>,
    dns: &Dns,
    subnets: &[Subnet],
    groups: &[Group],
) -> Option<Bastion> {
    let bastion = spec.at("topology.bastion");
    if groups.iter().all(|group| group.role != Role::Bastion) {
        bastion.ignore("no instance group has the role Bastion");
        return None;
    }
    let (balancer, name) = (bastion.at("loadBalancer"), bastion.at("bastionPublicName"));
    let has_dns = !matches!(dns, Dns::None);
    if !has_dns {
        name.ignore("the cluster has no DNS");
    }
    let scheme = scheme(balancer);
    Some(Bastion {
        scheme,
        subnets: one_per_zone(scheme.value, subnets, groups),
        public_name: name.dns_name().filter(|_| has_dns),
        additional_security_groups: balancer.at("additionalSecurityGroups").security_groups(),
    })
}

pub(super) fn access(spec: Cursor<'_>) -> Access {
    let ports = spec.at("kubeAPIServer.serviceNodePortRange");
    let ports = ports.parse("a range of ports such as 30000-32767", |text| {
        let (first, last) = text.split_once('-')?;
        Some((first.parse().ok()?, last.parse().ok()?)).filter(|(first, last)| first <= last)
    });
    Access {
        ssh: peers(spec.at("sshAccess")),
        node_ports: peers(spec.at("nodePortAccess")),
        node_port_range: ports.map_or((30000, 32767), |ports| ports.value),
    }
}

fn peers(list: Cursor<'_>) -> Vec<Spanned<Peer>> {
    let peer = |item: Cursor<'_>| match item.str()? {
        text if text.starts_with("pl-") => Some(item.id("pl")?.map(Peer::PrefixList)),
        _ => Some(item.range()?.map(Peer::Cidr)),
    };
    list.items().filter_map(peer).unique_by(|peer| peer.value.clone()).collect()
}
