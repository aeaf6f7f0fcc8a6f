//! Reads the VPC, the subnets with their routes, and Kubernetes' own ranges.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use ipnet::{IpAdd, Ipv4Net};
use itertools::Itertools;

use super::cursor::Cursor;
use super::forms::{id_prefix, is_dns_label};
use super::log::FindingLog;
use crate::{
    Egress, Finding, Network, Route, RouteTarget, Spanned, Subnet, SubnetKind, SubnetOrigin, Vpc,
    codes, ranges,
};

const NON_MASQUERADE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10);
const SERVICES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 13);

pub(super) fn read(spec: Cursor<'_>) -> Network {
    let range = |path, default| spec.at(path).ipv4_range().unwrap_or(spec.place(default));
    let vpc = match spec.at("networkID") {
        id if id.str().is_some() => Vpc::Existing {
            id: id.id("vpc").unwrap_or_default(),
            cidr: spec.at("networkCIDR").ipv4_range(),
        },
        _ => Vpc::Owned { cidr: range("networkCIDR", Vpc::DEFAULT_RANGE) },
    };
    let non_masquerade_cidr = range("nonMasqueradeCIDR", NON_MASQUERADE);
    let service_cidr = range("serviceClusterIPRange", SERVICES);
    let pods = spec.at("kubeControllerManager.clusterCIDR").or(spec.at("podCIDR"));
    let dns_address = spec.at("kubeDNS.serverIP").parse("an IPv4 address", |it| it.parse().ok());
    let domain = spec.at("clusterDNSDomain").or(spec.at("kubeDNS.domain")).dns_name();
    let no_tags = spec.at("DisableSubnetTags");
    Network {
        additional_cidrs: spec
            .at("additionalNetworkCIDRs")
            .items()
            .filter_map(Cursor::ipv4_range)
            .collect(),
        subnets: subnets(spec, &vpc),
        tag_subnets: no_tags.place(!no_tags.is_on()),
        pod_cidr: pods.ipv4_range().unwrap_or(non_masquerade_cidr.map(ranges::upper_half)),
        cluster_dns: dns_address.unwrap_or(service_cidr.map(|it| it.network().saturating_add(10))),
        cluster_domain: domain.map_or_else(|| "cluster.local".into(), |domain| domain.value),
        vpc,
        non_masquerade_cidr,
        service_cidr,
    }
}

pub(super) fn region(subnets: &[Subnet], report: &FindingLog) -> Spanned<String> {
    let mut regions = subnets.iter().filter_map(|it| Some((&it.zone, region_of(&it.zone)?)));
    let Some((first, region)) = regions.next() else { return Spanned::default() };
    for (zone, _) in regions.filter(|(_, other)| *other != region) {
        let message = format!("the zone {zone} is not in {region}, the region of the first subnet");
        let hint = "a cluster's zones must all be in one region";
        report.add(Finding::error(codes::INVALID, message).at(zone.span).hint(hint));
    }
    Spanned::new(region.to_owned(), first.span)
}

/// The `us-west-2` of `us-west-2a`, and of a local zone such as `us-west-2-lax-1a`.
pub fn region_of(zone: &str) -> Option<&str> {
    let number = zone.find(|c: char| c.is_ascii_digit())?;
    let end = number + zone[number..].find(|c: char| !c.is_ascii_digit())?;
    let (area, _) = zone[..number].strip_suffix('-')?.split_once('-')?;
    (is_dns_label(zone) && (area.len() == 2 || area == "eusc")).then(|| &zone[..end])
}

/// kOps asks AWS for the zone of an existing subnet. Most have it at the end of their name.
fn zone(subnet: Cursor<'_>) -> Option<Spanned<String>> {
    let (written, name) = (subnet.at("zone"), subnet.at("name"));
    let ends = name.str().into_iter().flat_map(|name| {
        name.match_indices('-').map(|(dash, _)| &name[dash + 1..]).rev().chain([name])
    });
    let mut zones = ends.filter(|end| region_of(end).is_some_and(|it| it.len() + 1 == end.len()));
    match zones.next() {
        Some(zone) if written.str().is_none() && subnet.at("id").exists() => {
            Some(name.place(zone.into()))
        }
        _ => subnet
            .require("zone", "write its availability zone, such as us-east-1a")
            .checked("an availability zone, such as us-east-1a", |it| region_of(it).is_some()),
    }
}

fn subnets(spec: Cursor<'_>, vpc: &Vpc) -> Vec<Subnet> {
    let list = spec.require("subnets", "list at least one, with its `name`, `zone` and `type`");
    list.require_unique("name");
    let written = list.items().map(|item| (item, item.at("cidr").ipv4_range())).collect_vec();
    let mut subnets = written.iter().map(|&(item, cidr)| subnet(item, cidr, vpc)).collect_vec();
    let wanted = subnets.iter().zip(&written).map(|(subnet, (_, cidr))| ranges::WantedSubnet {
        zone: &subnet.zone,
        is_utility: *subnet.kind == SubnetKind::Utility,
        written: cidr.map(|cidr| *cidr),
    });
    let cut = vpc.cidr().map(|range| ranges::split(*range, &wanted.collect_vec()));
    // What an existing subnet of unknown range occupies, no new one can safely be given.
    let is_known = subnets.iter().all(|subnet| subnet.cidr().is_some());
    for (index, (subnet, &(item, _))) in subnets.iter_mut().zip(&written).enumerate() {
        let SubnetOrigin::Owned { cidr } = &mut subnet.origin else { continue };
        if item.at("cidr").str().is_some() || item.at("ipv6CIDR").exists() || item.is_rejected() {
            continue;
        }
        let cut = cut.as_ref().filter(|_| is_known);
        if let Some(range) = cut.and_then(|cut| cut[index]) {
            cidr.value = range;
        } else if cut.is_some() {
            item.require("cidr", "write it: no free slice of the VPC's range is left");
        } else {
            item.require("cidr", "write it: the manifest does not say what is free in the VPC");
        }
    }
    require_one_egress_per_zone(&subnets, written.iter().map(|(item, _)| *item));
    subnets
}

fn subnet(item: Cursor<'_>, cidr: Option<Spanned<Ipv4Net>>, vpc: &Vpc) -> Subnet {
    let kind = item.require("type", "write Public, Private or Utility");
    let kind = kind.place(match kind.str() {
        Some("Public") => SubnetKind::Public,
        Some("Utility") => SubnetKind::Utility,
        Some("DualStack") => {
            kind.error(
                codes::REFUSED,
                "is not supported as `DualStack`",
                "kelson builds no IPv6 clusters: write `Private`",
            );
            SubnetKind::Private
        }
        _ => SubnetKind::Private,
    });
    let id = item.at("id");
    let origin = if id.str().is_some() {
        if matches!(vpc, Vpc::Owned { .. }) {
            id.error(
                codes::INVALID,
                "is an existing subnet, but the VPC is new",
                "name its VPC in `spec.networkID`",
            );
        }
        SubnetOrigin::Existing { id: id.id("subnet").unwrap_or_default(), cidr }
    } else {
        SubnetOrigin::Owned { cidr: cidr.unwrap_or(item.place(Ipv4Net::default())) }
    };
    let is_private = *kind == SubnetKind::Private;
    Subnet {
        name: item
            .require("name", "name it, so that groups can refer to it")
            .name()
            .unwrap_or_default(),
        zone: zone(item).unwrap_or_default(),
        egress: egress(item, is_private),
        routes: routes(item.at("additionalRoutes"), is_private && id.str().is_none()),
        kind,
        origin,
    }
}

fn egress(subnet: Cursor<'_>, is_private: bool) -> Spanned<Egress> {
    let field = subnet.at("egress");
    let egress =
        field.parse("`External`, or an ID that starts with nat-, eipalloc-, i- or tgw-", |text| {
            if text.eq_ignore_ascii_case("External") {
                return Some(Egress::External);
            }
            let kind = match id_prefix(text)? {
                "nat" => Egress::NatGateway,
                "eipalloc" => Egress::ElasticIp,
                "i" => Egress::Instance,
                "tgw" => Egress::TransitGateway,
                _ => return None,
            };
            Some(kind(text.to_owned()))
        });
    let by_address = || {
        let is_routed = is_private && subnet.at("id").str().is_none();
        let address = is_routed.then(|| subnet.at("publicIP"))?;
        address.parse("the address of an Elastic IP", |it| it.parse().ok().map(Egress::PublicIp))
    };
    let egress = egress.or_else(by_address).unwrap_or(field.place(Egress::Managed));
    if !is_private && !matches!(*egress, Egress::Managed | Egress::External) {
        let hint = "move it to the zone's private subnet: this one uses the internet gateway";
        field.error(codes::INVALID, "is only for a private subnet", hint);
    }
    egress
}

/// A zone's private subnets share a route table.
fn require_one_egress_per_zone<'a>(subnets: &[Subnet], items: impl Iterator<Item = Cursor<'a>>) {
    let mut first_in_zone = HashMap::new();
    let is_routed = |subnet: &Subnet| *subnet.kind == SubnetKind::Private && subnet.id().is_none();
    for (subnet, item) in subnets.iter().zip(items).filter(|(subnet, _)| is_routed(subnet)) {
        let first = *first_in_zone.entry(&*subnet.zone).or_insert(subnet);
        if first.egress != subnet.egress {
            let predicate = format_args!(
                "has another `egress` or `publicIP` than {}, in the same zone",
                first.name
            );
            item.error(codes::INVALID, predicate, "give a zone's private subnets the same one");
        }
    }
}

fn routes(list: Cursor<'_>, is_allowed: bool) -> Vec<Route> {
    if !is_allowed && list.items().next().is_some() {
        let hint = "add the routes to that subnet's route table yourself";
        list.error(codes::REFUSED, "is only for a private subnet that kelson makes", hint);
    }
    list.require_unique("cidr");
    let route = |item: Cursor<'_>| {
        let cidr = item.require("cidr", "write the destination's range").ipv4_range();
        let expected = "an ID that starts with pcx-, i-, nat-, tgw- or igw-";
        let target = item.require("target", "write the next hop's ID").parse(expected, |text| {
            let kind = match id_prefix(text)? {
                "pcx" => RouteTarget::Peering,
                "i" => RouteTarget::Instance,
                "nat" => RouteTarget::NatGateway,
                "tgw" => RouteTarget::TransitGateway,
                "igw" => RouteTarget::InternetGateway,
                _ => return None,
            };
            Some(kind(text.to_owned()))
        });
        Some(Route { cidr: cidr?, target: target? })
    };
    list.items().filter_map(route).collect()
}
