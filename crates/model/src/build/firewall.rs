//! Security groups, and who may reach whom.
//!
//! A group that the user brings gets no rule from kelson. It is named as a peer in the rules of
//! kelson's own groups, and the check says whether its own rules suffice.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::{IpNet, Ipv4Net};
use itertools::Itertools;
use kelson_addons::Protocol;
use kelson_manifest::{self as manifest, Scheme, Spanned};
use kelson_protocol::{Role, ports};

use super::Builder;
use super::balancers::SSH;
use super::network::Network;
use crate::kind::{Key, Ref};
use crate::kinds::{Direction, Peer, SecurityGroup, SecurityGroupRule, Traffic};
use crate::names;

pub(super) type SecurityGroups = BTreeSet<Ref<SecurityGroup>>;

/// "Fragmentation needed", without which large packets vanish on a path with a small MTU.
const PATH_MTU: Traffic = Traffic::Icmp(3, 4);

#[derive(Default)]
pub(super) struct Firewall {
    machines: BTreeMap<String, SecurityGroups>,
    pub(super) api_balancer: SecurityGroups,
    pub(super) bastion_balancer: SecurityGroups,
}

impl Firewall {
    pub(super) fn of(&self, group: &manifest::Group) -> SecurityGroups {
        self.machines.get(group.name.as_str()).cloned().unwrap_or_default()
    }
}

/// The main security groups on each side of a rule.
#[derive(Default)]
struct MainGroups {
    control_plane: SecurityGroups,
    nodes: SecurityGroups,
    bastions: SecurityGroups,
}

impl Builder<'_> {
    pub(super) fn firewall(&mut self, network: &Network) -> Firewall {
        let (mut firewall, mut sides) = (Firewall::default(), MainGroups::default());
        for group in &self.cluster.groups {
            let (side, description) = match group.role {
                Role::ControlPlane | Role::ApiServer => {
                    (&mut sides.control_plane, "The control plane")
                }
                Role::Node => (&mut sides.nodes, "Workers"),
                Role::Bastion => (&mut sides.bastions, "Bastions"),
                Role::Bootstrap => continue,
            };
            let name = names::security_group(self.name, group.role);
            let main =
                self.security_group(network, &name, description, group.security_group.as_ref());
            side.insert(main.clone());
            firewall
                .machines
                .insert(group.name.to_string(), with(main, &group.additional_security_groups));
        }
        self.between_machines(&sides);
        firewall.api_balancer = self.api_access(network, &sides);
        firewall.bastion_balancer = self.ssh_access(network, &sides);

        let (first, last) = self.cluster.access.node_port_range;
        let node_ports = [Traffic::Tcp(first, last), Traffic::Udp(first, last)];
        self.admit_outsiders(&self.cluster.access.node_ports, &sides.nodes, &node_ports);
        firewall
    }

    /// The bootstrap machine dials the control plane, and nothing may dial it.
    pub(super) fn bootstrap_firewall(
        &mut self,
        network: &Network,
        firewall: &mut Firewall,
        group: &manifest::Group,
    ) {
        let name = names::security_group(self.name, group.role);
        let own = self.security_group(network, &name, "The bootstrap machine", None);
        let nodes = self.cluster.groups_of(Role::ControlPlane);
        let control_plane = nodes.flat_map(|node| firewall.of(node)).collect();
        self.admit(&SecurityGroups::from([own.clone()]), &control_plane, &[tcp(ports::KEYS)]);
        let all = with(own, &group.additional_security_groups);
        firewall.machines.insert(group.name.to_string(), all);
    }

    /// The user's group, or else a new one that lets everything out.
    fn security_group(
        &mut self,
        network: &Network,
        name: &str,
        description: &str,
        theirs: Option<&Spanned<String>>,
    ) -> Ref<SecurityGroup> {
        if let Some(id) = theirs {
            return Ref::new(&id.value);
        }
        let settings = SecurityGroup {
            name: name.to_owned(),
            description: description.to_owned(),
            vpc: network.vpc.clone(),
        };
        let group = self.add(name, settings).reference();
        let peer = Peer::Range(IpNet::V4(Ipv4Net::default()));
        let rule = SecurityGroupRule {
            group: group.clone(),
            direction: Direction::Egress,
            traffic: Traffic::All,
            peer,
        };
        self.add(egress_rule(name).name, rule);
        group
    }

    /// Workers reach the control plane on every port but etcd's, since pods and exporters run there.
    fn between_machines(&mut self, MainGroups { control_plane, nodes, .. }: &MainGroups) {
        self.admit(control_plane, control_plane, &[Traffic::All]);
        self.admit(control_plane, nodes, &[Traffic::All]);
        self.admit(nodes, nodes, &[Traffic::All]);

        let (peers, clients) = (ports::ETCD_PEERS, ports::ETCD_CLIENTS);
        let mut traffic = vec![
            Traffic::Tcp(1, peers.start() - 1),
            Traffic::Tcp(peers.end() + 1, clients.start() - 1),
            Traffic::Tcp(clients.end() + 1, u16::MAX),
            Traffic::Udp(1, u16::MAX),
            Traffic::Icmp(-1, -1),
        ];
        let ports = kelson_addons::select(self.cluster).into_iter().flat_map(|addon| addon.ports());
        traffic.extend(ports.filter_map(|port| match port.protocol {
            Protocol::Ip(number) => Some(Traffic::Protocol(number)),
            Protocol::Tcp(port) if clients.contains(&port) => Some(tcp(port)),
            Protocol::Tcp(_) | Protocol::Udp(_) | Protocol::Icmp => None,
        }));
        self.admit(nodes, control_plane, &traffic);
    }

    /// Opens the API, and gives the groups of its load balancer.
    fn api_access(&mut self, network: &Network, sides: &MainGroups) -> SecurityGroups {
        let api = &self.cluster.api;
        let Some(balancer) = &api.load_balancer else {
            self.admit_outsiders(&api.access, &sides.control_plane, &[tcp(ports::API)]);
            return SecurityGroups::new();
        };
        let name = self.qualified("api-elb");
        let main = self.security_group(
            network,
            &name,
            "The load balancer of the API",
            balancer.security_group.as_ref(),
        );
        let front = SecurityGroups::from([main.clone()]);
        let passthrough = balancer.certificate.is_some().then_some(tcp(ports::API_PASSTHROUGH));
        let listeners = [tcp(ports::API)].into_iter().chain(passthrough).collect_vec();
        self.admit_outsiders(&api.access, &front, &[&listeners[..], &[PATH_MTU]].concat());
        if *balancer.scheme == Scheme::Internal {
            self.admit(&(&sides.control_plane | &sides.nodes), &front, &listeners);
        }
        self.admit(&front, &sides.control_plane, &[tcp(ports::API), PATH_MTU]);
        with(main, &balancer.additional_security_groups)
    }

    /// Opens SSH, and gives the groups of the bastions' load balancer.
    fn ssh_access(&mut self, network: &Network, sides: &MainGroups) -> SecurityGroups {
        let (access, machines) = (&self.cluster.access.ssh, &sides.control_plane | &sides.nodes);
        let Some(bastion) = &self.cluster.bastion else {
            self.admit_outsiders(access, &machines, &[tcp(SSH)]);
            return SecurityGroups::new();
        };
        let main = self.security_group(
            network,
            &self.qualified("bastion-elb"),
            "The load balancer of the bastions",
            None,
        );
        let front = SecurityGroups::from([main.clone()]);
        self.admit_outsiders(access, &front, &[tcp(SSH), PATH_MTU]);
        self.admit(&front, &sides.bastions, &[tcp(SSH), PATH_MTU]);
        self.admit(&sides.bastions, &machines, &[tcp(SSH)]);
        with(main, &bastion.additional_security_groups)
    }

    fn admit(&mut self, from: &SecurityGroups, to: &SecurityGroups, traffic: &[Traffic]) {
        for source in from {
            let name = source.key().map_or_else(|| source.into(), |key| key.name);
            self.rules(&name, &Peer::Group(source.clone()), to, traffic, None);
        }
    }

    fn admit_outsiders(
        &mut self,
        from: &[Spanned<manifest::Peer>],
        to: &SecurityGroups,
        traffic: &[Traffic],
    ) {
        for source in from {
            let (name, peer) = match &source.value {
                manifest::Peer::Cidr(range) => (range.to_string(), Peer::Range(*range)),
                manifest::Peer::PrefixList(id) => (id.clone(), Peer::PrefixList(id.clone())),
            };
            let ipv6 = matches!(peer, Peer::Range(IpNet::V6(_)));
            let traffic = traffic
                .iter()
                .copied()
                .filter(|traffic| !(ipv6 && *traffic == PATH_MTU))
                .collect_vec();
            self.rules(&name, &peer, to, &traffic, Some(source.span));
        }
    }

    fn rules(
        &mut self,
        source: &str,
        peer: &Peer,
        to: &SecurityGroups,
        traffic: &[Traffic],
        span: Option<manifest::Span>,
    ) {
        for (group, &traffic) in to.iter().cartesian_product(traffic) {
            let Some(own) = group.key() else { continue };
            let rule = SecurityGroupRule {
                group: group.clone(),
                direction: Direction::Ingress,
                traffic,
                peer: peer.clone(),
            };
            self.add(format!("from-{source}-ingress-{traffic}-{}", own.name), rule).at(span);
        }
    }
}

/// The rule that lets everything out of the group called `name`.
pub(super) fn egress_rule(name: &str) -> Key {
    Key::of::<SecurityGroupRule>(format!("from-{name}-egress-{}-0.0.0.0/0", Traffic::All))
}

fn tcp(port: u16) -> Traffic {
    Traffic::Tcp(port, port)
}

fn with(main: Ref<SecurityGroup>, others: &[Spanned<String>]) -> SecurityGroups {
    others.iter().map(|id| Ref::new(&id.value)).chain([main]).collect()
}
