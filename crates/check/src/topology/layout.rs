//! Whether the network's parts that the manifest names exist, and are where it says.

use kelson_manifest::{Egress, Spanned, Vpc};
use kelson_model::kinds::AttachedGateway;
use kelson_model::survey::{Seen, names};
use kelson_model::{KindId, Variant};

use crate::codes::{
    LOAD_BALANCER, NAME_TAKEN, NAT_UNUSABLE, NETWORK_MISMATCH, NO_INTERNET_GATEWAY, NO_ROUTE,
    NOT_FOUND, WRONG_VPC,
};
use crate::outcome::Outcomes;
use crate::words::list;
use crate::world::World;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    zones(world, out);
    elastic_ips(world, out);
    for id in names::prefix_lists(world.cluster) {
        if world.survey.named.prefix_lists.get(&id).is_absent() {
            absent(world, "prefix list", id, out);
        }
    }
    if let Vpc::Existing { id, .. } = &world.cluster.network.vpc
        && world.survey.vpc.is_absent()
    {
        // All that should be in it would only repeat this.
        return absent(world, "VPC", Spanned::new(id, id.span), out);
    }
    for id in names::in_vpc(world.cluster) {
        let kind = match id.split_once('-') {
            Some(("subnet", _)) => "subnet",
            Some(("nat", _)) => "NAT gateway",
            _ => "security group",
        };
        belongs(world, kind, id, world.survey.named.strays.get(&id).map(String::as_str), out);
    }
    shared_vpc(world, out);
    existing_ranges(world, out);
    internet_gateway(world, out);
    next_hops(world, out);
    external_balancers(world, out);
}

fn absent(world: &World<'_>, kind: &str, id: Spanned<&str>, out: &mut Outcomes) {
    let message = format!("{kind} {id} does not exist in {}", world.cluster.region);
    out.error(
        NOT_FOUND,
        id.span,
        message,
        "correct it, and see that the region and the account are the right ones",
    );
}

/// Reports `id` unless it is in the cluster's VPC, given the VPC that it is in.
fn belongs(world: &World<'_>, kind: &str, id: Spanned<&str>, vpc: Seen<&str>, out: &mut Outcomes) {
    let ours = &world.network.id;
    match vpc {
        Seen::Absent => absent(world, kind, id, out),
        Seen::Found(other) if other != ours => {
            let (ours, hint) = match world.cluster.network.vpc {
                Vpc::Existing { .. } => {
                    (format!("the cluster's VPC {ours}"), format!("name a {kind} of {ours}"))
                }
                Vpc::Owned { .. } => (
                    "the new VPC that kelson makes".to_owned(),
                    format!("remove it, or set networkID to {other}"),
                ),
            };
            out.error(
                WRONG_VPC,
                id.span,
                format!("{kind} {id} belongs to another VPC, {other}, and not to {ours}"),
                hint,
            );
        }
        _ => {}
    }
}

fn zones(world: &World<'_>, out: &mut Outcomes) {
    let Seen::Found(zones) = &world.survey.compute.zones else { return };
    for subnet in &world.cluster.network.subnets {
        let (name, zone) = (&subnet.name, &subnet.zone);
        if subnet.id().is_none() && !zones.contains(zone) {
            let message = format!(
                "subnet {name} is in availability zone {zone}, which does not exist or is not available to this account"
            );
            out.error(NOT_FOUND, zone.span, message, format!("choose among {}", list(zones)));
        }
    }
}

/// Only a VPC's owner can make its subnets, and what routes them.
fn shared_vpc(world: &World<'_>, out: &mut Outcomes) {
    let (vpc, Some(owner)) = (&world.network.id, &world.network.shared_by) else { return };
    let kinds = [KindId::Subnet, KindId::RouteTable, KindId::NatGateway];
    if let Some(key) = kinds.into_iter().find_map(|kind| world.created(kind).next()) {
        let message = format!("the plan makes {key} in {vpc}, where only its owner {owner} can");
        let hint = "give every subnet the `id` of one that is shared with this account";
        out.error(WRONG_VPC, world.span_of(key).unwrap_or_default(), message, hint);
    }
}

fn existing_ranges(world: &World<'_>, out: &mut Outcomes) {
    let network = &world.network;
    if let (Vpc::Existing { id, cidr: Some(cidr) }, Some(vpc)) =
        (&world.cluster.network.vpc, world.survey.vpc.found())
        && !vpc.cidrs.contains(cidr)
    {
        let message = format!(
            "networkCIDR is {cidr}, which does not match VPC {id}: it has {}",
            list(&vpc.cidrs)
        );
        out.warn(NETWORK_MISMATCH, cidr.span, message, "correct networkID or networkCIDR");
    }
    for written in &world.cluster.network.subnets {
        let (Some(id), Some(found)) = (written.id(), network.subnet_named(&written.name)) else {
            continue;
        };
        let place = network.label(id);
        if found.zone != *written.zone {
            let message = format!(
                "{place} is in zone {}, but the manifest says {}",
                found.zone, written.zone
            );
            out.error(NETWORK_MISMATCH, written.zone.span, message, "correct its zone or its id");
        }
        match (found.cidr, written.cidr()) {
            (None, _) => out.error(
                NETWORK_MISMATCH,
                id.span,
                format!("{place} is IPv6-only"),
                "use a subnet with an IPv4 range",
            ),
            (Some(has), Some(said)) if has != said.trunc() => {
                let message = format!("{place} has the range {has}, but the manifest says {said}");
                out.warn(NETWORK_MISMATCH, said.span, message, "correct its cidr or its id");
            }
            _ => {}
        }
    }
}

fn internet_gateway(world: &World<'_>, out: &mut Outcomes) {
    let model = world.model;
    let public =
        model.all::<kelson_model::kinds::LoadBalancer>().any(|(_, balancer)| !balancer.internal);
    let addressed = world.created(KindId::AddressAssociation).next().is_some();
    let routed =
        model.lookups.values().any(|asked| AttachedGateway::within(&asked.lookup).is_some());
    if let Vpc::Existing { id, .. } = &world.cluster.network.vpc
        && world.network.internet_gateway.is_absent()
        && (public || addressed || routed)
    {
        let users = [
            (routed, "public subnets"),
            (public, "the public load balancer"),
            (addressed, "the control plane's public addresses"),
        ];
        let users = list(users.into_iter().filter(|user| user.0).map(|user| user.1));
        let message =
            format!("VPC {id} has no internet gateway attached, which {users} cannot do without");
        let hint =
            "attach one; or use private subnets with an `egress`, and an Internal load balancer";
        out.error(NO_INTERNET_GATEWAY, id.span, message, hint);
    }
}

/// The existing targets of the routes that the plan writes.
fn next_hops(world: &World<'_>, out: &mut Outcomes) {
    let vpc = &world.network.id;
    for id in names::route_targets(world.cluster) {
        if id.starts_with("i-") {
            belongs(
                world,
                "NAT instance",
                id,
                world.survey.named.routers.get(&id).map(|router| &*router.vpc),
                out,
            );
        }
        let attached =
            world.survey.vpc.as_ref().and_then(|vpc| Some(vpc.transit_attachments.found()));
        let detached = match attached {
            Seen::Found(attached) => {
                attached.is_some_and(|all| !all.iter().any(|it| it.gateway == *id))
            }
            other => other.is_absent(),
        };
        if id.starts_with("tgw-") && detached {
            let message = format!(
                "transit gateway {id} is not attached to {vpc}, so no route can lead to it"
            );
            out.error(
                NO_ROUTE,
                id.span,
                message,
                "make the VPC and its attachment first, and name the VPC in networkID",
            );
        }
        if let Some(gateway) = world.network.nats.iter().find(|gateway| gateway.id == *id)
            && !matches!(&*gateway.state, "available" | "pending")
        {
            let message =
                format!("NAT gateway {id} is {}, so no route can lead to it", gateway.state);
            out.error(
                NAT_UNUSABLE,
                id.span,
                message,
                "name one that is available, or remove `egress`",
            );
        }
    }
}

fn elastic_ips(world: &World<'_>, out: &mut Outcomes) {
    let Seen::Found(addresses) = &world.survey.compute.addresses else { return };
    let cluster = world.cluster;
    let of_gateways = cluster.network.subnets.iter().filter_map(|subnet| {
        let name = match &*subnet.egress {
            Egress::ElasticIp(id) => id.clone(),
            Egress::PublicIp(address) => address.to_string(),
            _ => return None,
        };
        Some((Spanned::new(name, subnet.egress.span), KindId::NatGateway))
    });
    let mappings = cluster.api.load_balancer.iter().flat_map(|balancer| &balancer.subnets);
    let of_balancer = mappings.filter_map(|mapping| mapping.allocation_id.clone());
    for (id, user) in of_gateways.chain(of_balancer.map(|id| (id, KindId::LoadBalancer))) {
        let is_wanted_anew = |allocation: &String| {
            let mut made = world.created(user).filter_map(|key| world.model.resources.get(key));
            made.any(|it| world.plan.known.resolve(&it.resource).references().contains(allocation))
        };
        match addresses.iter().find(|address| address.id == *id || address.public_ip == *id) {
            None => absent(world, "Elastic IP", Spanned::new(&id, id.span), out),
            Some(address)
                if is_wanted_anew(&address.id)
                    && let Some(interface) = &address.interface =>
            {
                let message = format!(
                    "Elastic IP {id} ({}) is already in use: it is associated with {interface}",
                    address.public_ip
                );
                out.error(NAME_TAKEN, id.span, message, "disassociate it, or name a free one");
            }
            _ => {}
        }
    }
}

fn external_balancers(world: &World<'_>, out: &mut Outcomes) {
    let named = &world.survey.named;
    for scaling in world.cluster.groups.iter().map(|group| &group.scaling) {
        for arn in &scaling.target_groups {
            let found = named.target_groups.get(arn);
            if let Some(group) = found.found().filter(|group| group.target_type != "instance") {
                let message = format!(
                    "target group {arn} has the target type {}, and Auto Scaling registers only instances",
                    group.target_type
                );
                out.error(
                    LOAD_BALANCER,
                    arn.span,
                    message,
                    "name a target group of the type `instance`",
                );
            } else {
                belongs(
                    world,
                    "target group",
                    Spanned::new(arn, arn.span),
                    found.map(|group| &*group.vpc),
                    out,
                );
            }
        }
        for name in &scaling.classic_load_balancers {
            let vpc = named.classic_load_balancers.get(name).map(String::as_str);
            belongs(world, "classic load balancer", Spanned::new(name, name.span), vpc, out);
        }
    }
}
