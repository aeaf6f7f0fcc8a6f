//! The ranges of the VPC, its subnets, the pods and the Services.

use std::ops::RangeInclusive;

use ipnet::Ipv4Net;
use itertools::Itertools;
use kelson_manifest::{Cni, Spanned, SubnetOrigin, Vpc};
use kelson_model::survey::Subnet;
use kelson_protocol::tags;

use crate::codes::{INVALID_RANGE, OUT_OF_ADDRESSES, RANGES_OVERLAP};
use crate::outcome::{Outcomes, error_if};
use crate::words::list;
use crate::world::World;

/// The prefix lengths that AWS takes for a VPC or a subnet.
const PREFIXES: RangeInclusive<u8> = 16..=28;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    vpc(world, out);
    subnets(world, out);
    services(world, out);
    if !world.cluster.cni.uses_vpc_addresses() {
        pods(world, out);
        node_ranges(world, out);
    }
    routes(world, out);
}

fn overlap(a: Ipv4Net, b: Ipv4Net) -> bool {
    a.contains(&b.network()) || b.contains(&a.network())
}

fn size(what: &str, range: Spanned<Ipv4Net>, out: &mut Outcomes) {
    if !PREFIXES.contains(&range.prefix_len()) {
        let too = if range.prefix_len() < *PREFIXES.start() { "large" } else { "small" };
        let message =
            format!("{what} {range} is too {too}: AWS allows only sizes between /16 and /28");
        out.error(INVALID_RANGE, range.span, message, "choose a prefix length from 16 to 28");
    }
}

fn vpc(world: &World<'_>, out: &mut Outcomes) {
    let network = &world.cluster.network;
    let Vpc::Owned { cidr: primary } = network.vpc else { return };
    let ranges = || std::iter::once(&primary).chain(&network.additional_cidrs);
    ranges().for_each(|range| size("the VPC's range", *range, out));
    for [first, second] in
        ranges().array_combinations::<2>().filter(|[a, b]| overlap(a.value, b.value))
    {
        let message = format!("the VPC's ranges {first} and {second} overlap");
        out.error(RANGES_OVERLAP, second.span, message, "remove it from additionalNetworkCIDRs");
    }
    // A VPC takes ranges from only one of the three private blocks.
    let block = |range: &Ipv4Net| {
        let blocks = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"];
        blocks
            .into_iter()
            .find(|block| block.parse().is_ok_and(|block: Ipv4Net| block.contains(range)))
    };
    for range in network
        .additional_cidrs
        .iter()
        .filter(|range| block(range).is_some() && block(range) != block(&primary))
    {
        let message = format!(
            "AWS does not let a VPC of {primary} add {range}, which is from another private block"
        );
        out.error(
            INVALID_RANGE,
            range.span,
            message,
            "choose a range of the primary's block, or of 100.64.0.0/10",
        );
    }
}

fn subnets(world: &World<'_>, out: &mut Outcomes) {
    let (cluster, network) = (world.cluster, &world.network);
    let written = cluster
        .network
        .vpc
        .cidr()
        .into_iter()
        .chain(cluster.network.additional_cidrs.iter().copied());
    let vpc: Vec<_> = if network.cidrs.is_empty() {
        written.map(|range| range.value).collect()
    } else {
        network.cidrs.clone()
    };
    let is_kops_own = |other: &Subnet| {
        world.is_kops() && other.tags.contains_key(&tags::ownership(&cluster.name))
    };

    for subnet in &cluster.network.subnets {
        let (SubnetOrigin::Owned { cidr }, Some(own)) =
            (&subnet.origin, network.subnet_named(&subnet.name))
        else {
            continue;
        };
        let name = &subnet.name;
        size(&format!("subnet {name}'s range"), *cidr, out);
        if !vpc.is_empty() && !vpc.iter().any(|range| range.contains(&cidr.value)) {
            let which = if network.planned.contains(&network.id) { "the VPC" } else { &network.id };
            let message =
                format!("subnet {name} ({cidr}) is outside {which}, which has {}", list(&vpc));
            out.error(INVALID_RANGE, cidr.span, message, "choose a range inside the VPC's");
        }
        // Subnets that exist come first, so each pair is met once, from the one that is still to be made.
        let earlier = network
            .subnets
            .iter()
            .take_while(|other| other.id != own.id)
            .filter(|other| !is_kops_own(other));
        for (other, taken) in earlier
            .filter_map(|other| Some((other, other.cidr.filter(|it| overlap(*it, cidr.value))?)))
        {
            let (exists, hint) = if network.planned.contains(&other.id) {
                ("", "give each subnet a range of its own".to_owned())
            } else {
                (
                    ", which exists already",
                    format!("choose a free range, or use that subnet with `id: {}`", other.id),
                )
            };
            let message = format!(
                "subnet {name} ({cidr}) overlaps {taken} of {}{exists}",
                network.label(&other.id)
            );
            out.error(RANGES_OVERLAP, cidr.span, message, hint);
        }
    }
}

/// A range of Kubernetes' own hides the addresses of the VPC that it covers. That is fatal if the
/// cluster uses them.
fn against_vpc(
    world: &World<'_>,
    what: &str,
    range: Spanned<Ipv4Net>,
    always_fatal: bool,
    out: &mut Outcomes,
) {
    let (cluster, network) = (world.cluster, &world.network);
    let written = cluster.network.vpc.cidr().map(|written| written.value);
    let Some(vpc) =
        network.cidrs.iter().copied().chain(written).find(|vpc| overlap(*vpc, range.value))
    else {
        return;
    };
    let ranges = cluster.network.subnets.iter().filter_map(|subnet| {
        let cidr = network
            .subnet_named(&subnet.name)
            .and_then(|found| found.cidr)
            .or(subnet.cidr().map(|it| it.value))?;
        overlap(cidr, range.value).then(|| format!("subnet {} ({cidr})", subnet.name))
    });
    let used = list(ranges);
    let within = if used.is_empty() { String::new() } else { format!(", and in it {used}") };
    let message = format!("{what} {range} overlaps the VPC's range {vpc}{within}");
    let hint = format!(
        "choose a range outside the VPC; the pods' default is half of nonMasqueradeCIDR ({})",
        cluster.network.non_masquerade_cidr
    );
    out.add(error_if(always_fatal || !used.is_empty()), RANGES_OVERLAP, range.span, message, hint);
}

fn services(world: &World<'_>, out: &mut Outcomes) {
    let cluster = world.cluster;
    let (range, dns) = (cluster.network.service_cidr, cluster.network.cluster_dns);
    against_vpc(world, "the Service range (serviceClusterIPRange)", range, false, out);
    if range.prefix_len() < 12 && cluster.version.minor < 33 {
        let message = format!(
            "serviceClusterIPRange {range} is too large for the API server of Kubernetes {}",
            cluster.version
        );
        out.error(INVALID_RANGE, range.span, message, "choose a /12 or a smaller range");
    }
    if cluster.addons.core_dns.is_some() && !range.contains(&dns.value) {
        let message =
            format!("the DNS Service's address {dns} is outside serviceClusterIPRange {range}");
        out.error(
            INVALID_RANGE,
            dns.span,
            message,
            "remove kubeDNS.serverIP, or choose an address in the range",
        );
    }
}

fn pods(world: &World<'_>, out: &mut Outcomes) {
    let network = &world.cluster.network;
    let (pods, services) = (network.pod_cidr, network.service_cidr);
    // Every address of the pod range is routed to some Node, whether a pod has it or not. An
    // overlay can do without a secondary range of the VPC, but not without the resolver's.
    let routed = matches!(*world.cluster.cni, Cni::Kubenet);
    let primary = world.network.cidrs.first().copied().or(network.vpc.cidr().map(|it| it.value));
    let fatal = routed || primary.is_some_and(|primary| overlap(primary, pods.value));
    against_vpc(world, "the pod range (podCIDR)", pods, fatal, out);
    let unmasked = network.non_masquerade_cidr;
    if let Some(vpc) = world
        .network
        .cidrs
        .iter()
        .find(|vpc| overlap(**vpc, *unmasked) && !overlap(**vpc, *pods))
        .filter(|_| !routed)
    {
        let message = format!(
            "nonMasqueradeCIDR {unmasked} overlaps the VPC's range {vpc}, so pods may reach the VPC under addresses that it cannot answer"
        );
        out.warn(
            RANGES_OVERLAP,
            unmasked.span,
            message,
            "choose a range outside the VPC, such as 100.64.0.0/10",
        );
    }
    if overlap(pods.value, services.value) {
        let message = format!(
            "the pod range (podCIDR) {pods} overlaps the Service range (serviceClusterIPRange) {services}"
        );
        out.error(RANGES_OVERLAP, pods.span, message, "give them ranges of their own");
    }
}

/// The controller manager gives each Node a part of the pod range.
fn node_ranges(world: &World<'_>, out: &mut Outcomes) {
    let cluster = world.cluster;
    let pods = cluster.network.pod_cidr;
    let setting = cluster.settings.iter().find(|setting| setting.field == "nodeCIDRMaskSize");
    let mask = setting.and_then(|setting| setting.value.as_i64()).unwrap_or(24);
    let span = setting.map_or(pods.span, |setting| setting.value.span);
    let bits = mask.saturating_sub(pods.prefix_len().into());
    if !(0..=16).contains(&bits) || mask > 30 {
        let message = format!(
            "the controller manager cannot cut the pod range {pods} into /{mask} ranges for Nodes (nodeCIDRMaskSize)"
        );
        return out.error(
            INVALID_RANGE,
            span,
            message,
            "make the mask 0 to 16 bits longer than podCIDR's, and at most 30",
        );
    }
    let nodes = || cluster.groups.iter().filter(|group| group.role.is_node());
    let least: u64 = nodes().map(|group| u64::from(*group.min_size)).sum();
    let most: u64 = nodes().map(|group| u64::from(*group.max_size)).sum();
    let room = 1_u64 << bits;
    if room < most {
        let message = format!(
            "the pod range (podCIDR) {pods} is too small: it has a /{mask} for only {room} Nodes, and the groups have {least} to {most}"
        );
        // Calico and the user's own network hand out addresses by themselves.
        let used = !matches!(*cluster.cni, Cni::Calico(_) | Cni::Own { .. });
        out.add(
            error_if(used && room < least),
            OUT_OF_ADDRESSES,
            span,
            message,
            "widen podCIDR, or raise kubeControllerManager.nodeCIDRMaskSize",
        );
    }
}

fn routes(world: &World<'_>, out: &mut Outcomes) {
    for route in world.cluster.network.subnets.iter().flat_map(|subnet| &subnet.routes) {
        let is_gateway = !matches!(
            *route.target,
            kelson_manifest::RouteTarget::Instance(_) | kelson_manifest::RouteTarget::NatGateway(_)
        );
        if let Some(vpc) = world
            .network
            .cidrs
            .iter()
            .find(|vpc| vpc.contains(&route.cidr.value))
            .filter(|_| is_gateway)
        {
            let message = format!(
                "the additional route to {} lies inside the VPC's range {vpc}, which AWS routes by itself",
                route.cidr
            );
            out.error(
                RANGES_OVERLAP,
                route.cidr.span,
                message,
                "remove the route, or give the VPC another range",
            );
        }
    }
}
