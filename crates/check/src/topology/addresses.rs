//! Whether the subnets have addresses for what the plan puts into them.

use std::collections::BTreeMap;

use kelson_manifest::{Cni, Group, Span};
use kelson_model::KindId;
use kelson_model::kinds::{LoadBalancer, NatGateway};
use kelson_model::survey::names;

use crate::codes::OUT_OF_ADDRESSES;
use crate::network::id;
use crate::outcome::{Outcomes, error_if};
use crate::words::list;
use crate::world::World;

/// What a load balancer demands in each of its subnets. It then takes one.
const BALANCER_ADDRESSES: u32 = 8;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let network = &world.network;
    let mut free: BTreeMap<_, _> =
        network.subnets.iter().map(|subnet| (subnet.id.clone(), subnet.free_addresses)).collect();

    for gateway in
        world.created(KindId::NatGateway).filter_map(|key| world.model.get::<NatGateway>(key))
    {
        free.entry(id(&world.plan.known, gateway.subnet.as_str()))
            .and_modify(|left| *left = left.saturating_sub(1));
    }
    for balancer in
        world.created(KindId::LoadBalancer).filter_map(|key| world.model.get::<LoadBalancer>(key))
    {
        for subnet in
            balancer.subnets.iter().map(|mapping| id(&world.plan.known, mapping.subnet.as_str()))
        {
            let Some(left) = free.get_mut(&subnet) else { continue };
            if *left < BALANCER_ADDRESSES {
                let message = format!(
                    "{} has only {left} free IP addresses, and a load balancer needs at least {BALANCER_ADDRESSES} in each of its subnets",
                    described(world, &subnet)
                );
                out.error(
                    OUT_OF_ADDRESSES,
                    span_of(world, &subnet),
                    message,
                    "free some addresses, or use a larger subnet",
                );
            }
            *left = left.saturating_sub(1);
        }
    }
    for (group, placed) in world.groups() {
        if world.creates(&placed.launcher) {
            machines(world, group, &mut free, out);
        }
    }
}

/// Auto Scaling turns to a group's other subnets when one is full, so their addresses add up.
fn machines(
    world: &World<'_>,
    group: &Group,
    free: &mut BTreeMap<String, u32>,
    out: &mut Outcomes,
) {
    let subnets: Option<Vec<_>> =
        group.subnets.iter().map(|name| Some(&world.network.subnet_named(name)?.id)).collect();
    let Some(subnets) = subnets else { return };
    let available: u64 =
        subnets.iter().filter_map(|id| free.get(*id)).map(|left| u64::from(*left)).sum();

    // A CNI that gives pods addresses of the VPC fills a machine's first interface at once, and
    // keeps a second one ready.
    let kind = names::instance_types(group)
        .first()
        .and_then(|name| world.survey.compute.types.get(name).found().copied());
    let for_pods = world.cluster.cni.uses_vpc_addresses() && group.role.is_node();
    let whole = kind.map_or(1, |kind| u64::from(kind.addresses_per_interface.max(1)));
    let each =
        if for_pods { kept_for_pods(&world.cluster.cni).map_or(whole, |kept| kept + 1) } else { 1 };
    let least = u64::from(*group.min_size) * each;
    let most = u64::from(*group.max_size) * if for_pods { 2 * each } else { 1 };

    if available < most.max(least) {
        let fatal = available + each.saturating_sub(2) < least;
        let (size, count, needed) = if fatal {
            ("minSize", group.min_size, least)
        } else {
            ("maxSize", group.max_size, most)
        };
        let pods =
            if for_pods { ", since each keeps addresses of the subnet for its pods" } else { "" };
        let message = format!(
            "instance group {} needs {needed} IP addresses for its {size} of {count}{pods}, and only {available} are free in {}",
            group.name,
            list(subnets.iter().map(|id| described(world, id))),
        );
        out.add(
            error_if(fatal),
            OUT_OF_ADDRESSES,
            count.span,
            message,
            "use larger subnets or more of them, or fewer machines",
        );
    }
    let share = u32::try_from(least.div_ceil(subnets.len().max(1) as u64)).unwrap_or(u32::MAX);
    for id in subnets {
        free.entry(id.clone()).and_modify(|left| *left = left.saturating_sub(share));
    }
}

/// How many addresses of its subnet the VPC CNI is told to take for a machine's pods.
fn kept_for_pods(cni: &Cni) -> Option<u64> {
    let Cni::AmazonVpc(options) = cni else { return None };
    let env = options.get("env")?.as_array()?;
    let value = |name| env.iter().find(|it| it["name"] == name)?["value"].as_str();
    if value("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG") == Some("true") {
        return Some(0);
    }
    let targets =
        ["WARM_IP_TARGET", "MINIMUM_IP_TARGET"].map(|name| value(name)?.parse::<u16>().ok());
    targets.into_iter().flatten().max().filter(|kept| *kept > 0).map(u64::from)
}

fn described(world: &World<'_>, id: &str) -> String {
    let range = world.network.subnet(id).and_then(|subnet| subnet.cidr);
    world.network.label(id) + &range.map_or_else(String::new, |range| format!(" of {range}"))
}

fn span_of(world: &World<'_>, id: &str) -> Span {
    let name = world.network.ids.iter().find(|(_, known)| *known == id);
    name.and_then(|(name, _)| world.cluster.subnet(name))
        .map(|subnet| subnet.name.span)
        .unwrap_or_default()
}
