//! The ways in: from clients to the load balancers, and from those to their targets.

use ipnet::{IpNet, Ipv4Net};
use itertools::Itertools;
use kelson_manifest::{Peer, Scheme, Span, Spanned};
use kelson_model::kinds::{AutoscalingGroup, Listener, LoadBalancer, TargetGroup, TargetType};
use kelson_model::survey::Traffic;
use kelson_model::{GroupModel, Key, names};
use kelson_protocol::{Role, ports};

use crate::codes::{INTERNET_BLOCKED, LOAD_BALANCER, UNREACHABLE};
use crate::network::{Host, id, is_private};
use crate::outcome::{Outcome, Outcomes, Requirer, error_if};
use crate::report::Destination;
use crate::words::{list, several};
use crate::world::World;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let cluster = world.cluster;
    for (key, balancer) in world.model.all::<LoadBalancer>() {
        let bastion = cluster
            .bastion
            .as_ref()
            .filter(|_| balancer.name == names::balancer(&cluster.name, "bastion"));
        let entrypoint = match (bastion, &cluster.api.load_balancer) {
            (Some(bastion), _) => Entrypoint {
                name: "the bastion's load balancer",
                goal: "reach the bastion",
                serves: Role::Bastion,
                span: bastion.scheme.span,
                essential: false,
                access: &cluster.access.ssh,
            },
            (None, api) => {
                Entrypoint::api(world, api.as_ref().map(|api| api.span).unwrap_or_default())
            }
        };
        entrypoint.check(world, key, balancer, out);
    }
    match &cluster.api.load_balancer {
        Some(written) => addresses(world, written, out),
        None => direct(world, out),
    }
    admitted(world, out);
}

/// A way for clients to reach the API or the bastion.
struct Entrypoint<'a> {
    name: &'static str,
    goal: &'static str,
    serves: Role,
    span: Span,
    essential: bool,
    access: &'a [Spanned<Peer>],
}

impl<'a> Entrypoint<'a> {
    fn api(world: &World<'a>, span: Span) -> Self {
        Self {
            name: "the API's load balancer",
            goal: "reach the API",
            serves: Role::ControlPlane,
            span,
            essential: true,
            access: &world.cluster.api.access,
        }
    }

    fn check(&self, world: &World<'_>, key: &Key, balancer: &LoadBalancer, out: &mut Outcomes) {
        let (network, known) = (&world.network, &world.plan.known);
        let groups: Vec<_> =
            balancer.groups.iter().map(|group| id(known, group.as_str())).collect();
        let subnets = balancer
            .subnets
            .iter()
            .filter_map(|mapping| network.subnet(&id(known, mapping.subnet.as_str())));
        let hosts: Vec<_> = subnets
            .filter_map(|subnet| Host::managed(subnet, groups.clone(), !balancer.internal))
            .collect();
        self.placement(world, balancer, &hosts, out);

        let listeners = world
            .model
            .all::<Listener>()
            .filter(|(_, listener)| listener.balancer.key().as_ref() == Some(key));
        for (_, listener) in listeners {
            // The API's other listeners are for the cluster's machines alone.
            if self.serves == Role::Bastion
                || matches!(listener.port, ports::API | ports::API_PASSTHROUGH)
            {
                let to = |_: &Host<'_>| Destination::Balancer(self.serves);
                self.clients(world, &hosts, listener.port, to, out);
            }
            if hosts.len() == balancer.subnets.len() {
                self.targets(world, &hosts, balancer.cross_zone, listener, out);
            }
        }
    }

    fn placement(
        &self,
        world: &World<'_>,
        balancer: &LoadBalancer,
        hosts: &[Host<'_>],
        out: &mut Outcomes,
    ) {
        let name = self.name;
        if balancer.subnets.is_empty() {
            let (scheme, types) = if balancer.internal {
                ("internal", "Private")
            } else {
                ("public", "Public or Utility")
            };
            let message = format!(
                "{name} is {scheme}, and the cluster has no subnet of the type {types} to put it in"
            );
            out.error(
                LOAD_BALANCER,
                self.span,
                message,
                "add such a subnet in each zone, or change the load balancer's type",
            );
        }
        for [a, b] in hosts.iter().map(|host| host.subnet).array_combinations() {
            if a.zone == b.zone {
                let (zone, a, b) =
                    (&a.zone, world.network.label(&a.id), world.network.label(&b.id));
                let message =
                    format!("{name} has {a} and {b} in the same availability zone, {zone}");
                out.error(
                    LOAD_BALANCER,
                    self.span,
                    message,
                    "give it only one subnet in each zone",
                );
            }
        }
    }

    /// A client is handed any of the addresses, so each of `hosts` has to answer.
    fn clients(
        &self,
        world: &World<'_>,
        hosts: &[Host<'_>],
        port: u16,
        to: impl Fn(&Host<'_>) -> Destination,
        out: &mut Outcomes,
    ) {
        let ranges = ranges(world, self.access);
        let is_alone = self.access.len() == 1 && ranges.len() == 1;
        for (range, span) in ranges {
            let subject = Requirer {
                noun: "",
                name: "clients",
                subnet: None,
                step: "clients",
                purpose: self.goal,
                // Whether this entry is the operator's own is not known, unless it is the only one.
                essential: self.essential && (is_alone || range.prefix_len() == 0),
                span: if self.span == Span::default() { span } else { self.span },
            };
            for host in hosts {
                let need = format!(
                    "TCP {port} from {range} to {} in {}",
                    self.name,
                    world.network.label(&host.subnet.id)
                );
                let outcome = world.network.client(range, host, port).toward(to(host));
                let for_all = outcome
                    .blame
                    .as_ref()
                    .is_some_and(|blame| [UNREACHABLE, INTERNET_BLOCKED].contains(&blame.code));
                out.need(
                    Requirer {
                        essential: subject.essential || for_all && self.essential,
                        ..subject
                    },
                    need,
                    outcome,
                );
            }
        }
    }

    fn targets(
        &self,
        world: &World<'_>,
        hosts: &[Host<'_>],
        cross_zone: bool,
        listener: &Listener,
        out: &mut Outcomes,
    ) {
        let Some(&TargetGroup { port, target_type, .. }) = world.model.follow(&listener.targets)
        else {
            return;
        };
        let serves = |placed: &GroupModel| match target_type {
            TargetType::Ip => placed.interface.is_some(),
            TargetType::Instance => (world.model.get::<AutoscalingGroup>(&placed.launcher))
                .is_some_and(|it| it.target_groups.contains(&listener.targets)),
        };
        let subject = Requirer {
            noun: "",
            name: self.name,
            subnet: None,
            step: "health-check",
            purpose: "check its targets' health",
            essential: self.essential,
            span: self.span,
        };
        let (mut reached, mut stranded) = (false, Vec::new());
        for (group, placed) in world.groups().filter(|(_, placed)| serves(placed)) {
            for target in group.subnets.iter().filter_map(|name| world.machine(group, placed, name))
            {
                if !hosts.iter().any(|host| host.subnet.zone == target.subnet.zone) {
                    stranded.push((&group.name, &target.subnet.zone));
                    continue;
                }
                reached = true;
                let sources = hosts
                    .iter()
                    .filter(|host| cross_zone || host.subnet.zone == target.subnet.zone);
                let outcomes =
                    sources.map(|host| world.network.between(host, &target, &Traffic::tcp(port)));
                if let Some(outcome) = Outcome::worst(outcomes) {
                    let to = Destination::Machines(group.role, target.subnet.id.clone());
                    out.need(subject, format!("TCP {port} to {}", group.name), outcome.toward(to));
                }
            }
        }
        if !stranded.is_empty() && !hosts.is_empty() {
            let (groups, zones): (Vec<_>, Vec<_>) = stranded.into_iter().unzip();
            let message = format!(
                "{} has no subnet in {}, so it never sends traffic to {}; it is only in {}",
                self.name,
                several("zone", zones),
                several("instance group", groups),
                list(hosts.iter().map(|host| &host.subnet.zone)),
            );
            out.add(
                error_if(self.essential && !reached),
                LOAD_BALANCER,
                self.span,
                message,
                "give it a subnet in each zone that has targets",
            );
        }
    }
}

/// The IPv4 ranges that `access` admits, with those of its prefix lists that were read.
fn ranges(world: &World<'_>, access: &[Spanned<Peer>]) -> Vec<(Ipv4Net, Span)> {
    let ranges = access.iter().flat_map(|peer| {
        let ranges = match &peer.value {
            Peer::Cidr(IpNet::V4(range)) => std::slice::from_ref(range),
            Peer::Cidr(IpNet::V6(_)) => &[],
            Peer::PrefixList(id) => world.network.entries(id).unwrap_or_default(),
        };
        ranges.iter().map(|range| (range.trunc(), peer.span))
    });
    ranges.collect()
}

/// The fixed addresses that the manifest gives the API's load balancer.
fn addresses(world: &World<'_>, written: &kelson_manifest::LoadBalancer, out: &mut Outcomes) {
    let public = *written.scheme == Scheme::Public;
    for mapping in &written.subnets {
        if let Some(id) = mapping.allocation_id.as_ref().filter(|_| !public) {
            out.error(
                LOAD_BALANCER,
                id.span,
                format!("an Internal load balancer cannot have Elastic IP {id}"),
                "remove allocationId, or make it Public",
            );
        }
        let Some(address) = mapping.private_address else { continue };
        let range = world.network.subnet_named(&mapping.name).and_then(|subnet| subnet.cidr);
        let reserved = |range: &Ipv4Net| {
            range
                .hosts()
                .take(3)
                .chain([range.network(), range.broadcast()])
                .contains(&address.value)
        };
        if public {
            let message =
                format!("a Public load balancer cannot have the privateIPv4Address {address}");
            out.error(
                LOAD_BALANCER,
                address.span,
                message,
                "remove it, or make the load balancer Internal",
            );
        } else if let Some(range) =
            range.filter(|range| !range.contains(&address.value) || reserved(range))
        {
            let message = format!(
                "privateIPv4Address {address} is outside subnet {} ({range}), or is one that AWS reserves",
                mapping.name
            );
            out.error(
                LOAD_BALANCER,
                address.span,
                message,
                "choose an address of the subnet but its first four and its last",
            );
        }
    }
}

/// Without a load balancer, clients go straight to the control-plane nodes.
fn direct(world: &World<'_>, out: &mut Outcomes) {
    let control_plane = world.groups().filter(|(group, _)| group.role == Role::ControlPlane);
    let hosts: Vec<_> = control_plane
        .filter_map(|(group, placed)| world.machine(group, placed, group.subnets.first()?))
        .collect();
    let entrypoint =
        Entrypoint { name: "the control plane", ..Entrypoint::api(world, Span::default()) };
    let to = |host: &Host<'_>| Destination::Machines(Role::ControlPlane, host.subnet.id.clone());
    entrypoint.clients(world, &hosts, ports::API, to, out);
    if !hosts.is_empty() && hosts.iter().all(|host| !host.public) {
        let message = "the control plane has no public address and no load balancer, so the API can be reached only from inside the VPC";
        let hint = "run kelson and kubectl there or over a VPN, or add a Public api.loadBalancer";
        out.warn(UNREACHABLE, world.cluster.api.public_name.span, message, hint);
    }
}

/// Whether the access list admits anyone who could get to the API.
fn admitted(world: &World<'_>, out: &mut Outcomes) {
    let api = &world.cluster.api;
    let balancer = api.load_balancer.as_deref();
    if balancer
        .is_some_and(|it| it.security_group.is_some() || !it.additional_security_groups.is_empty())
    {
        return;
    }
    let public = balancer.is_some_and(|balancer| *balancer.scheme == Scheme::Public);
    let has_unread_lists = api.access.iter().any(
        |peer| matches!(&peer.value, Peer::PrefixList(id) if world.network.entries(id).is_none()),
    );
    let ranges: Vec<_> = ranges(world, &api.access).into_iter().map(|(range, _)| range).collect();
    let message = if has_unread_lists {
        return;
    } else if ranges.is_empty() {
        "kubernetesApiAccess admits no IPv4 address, so nobody can reach the API from outside the cluster".to_owned()
    } else if public && ranges.iter().all(|range| is_private(*range)) {
        format!(
            "kubernetesApiAccess admits only private addresses ({}), and a Public load balancer's clients come from public ones",
            list(ranges)
        )
    } else {
        return;
    };
    out.warn(
        UNREACHABLE,
        api.access.span,
        message,
        "add the range that you and your CI connect from",
    );
}
