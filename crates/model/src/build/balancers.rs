//! The load balancers in front of the API and of the bastions. Neither is on the path of a boot.

use std::collections::BTreeSet;

use itertools::Itertools;
use kelson_manifest::{self as manifest, Cluster, Scheme, Spanned};
use kelson_protocol::{Role, ports};

use super::Builder;
use super::control_plane::ControlPlaneNodes;
use super::firewall::Firewall;
use super::network::Network;
use crate::kind::{Key, Ref};
use crate::kinds::{
    AccessLogs, AutoscalingGroup, IpTarget, Listener, LoadBalancer, SubnetMapping, TargetGroup,
    TargetType, Tls,
};
use crate::names;

pub(super) const SSH: u16 = 22;

pub(super) struct Balancers {
    pub(super) api: Option<Balancer>,
    pub(super) bastion: Option<Balancer>,
}

pub(super) struct Balancer {
    pub(super) key: Key,
    /// The target groups that the machines' Auto Scaling groups join.
    pub(super) joined: BTreeSet<Ref<TargetGroup>>,
    /// The listeners that have to be in place before those groups leave any other target group.
    pub(super) ahead_of_machines: Vec<Key>,
}

impl Balancer {
    fn new(key: Key) -> Self {
        Self { key, joined: BTreeSet::new(), ahead_of_machines: Vec::new() }
    }
}

/// The port of the cluster's address at which the API sees client certificates.
pub fn api_port(cluster: &Cluster) -> u16 {
    let ends_tls = cluster.api.load_balancer.as_ref().is_some_and(|it| it.certificate.is_some());
    if ends_tls { ports::API_PASSTHROUGH } else { ports::API }
}

/// The API's targets are the control plane's fixed addresses, unless there are API-server nodes.
/// Those have none, and a listener has only one target group.
pub fn api_target_type(cluster: &Cluster) -> TargetType {
    match cluster.groups_of(Role::ApiServer).next() {
        Some(_) => TargetType::Instance,
        None => TargetType::Ip,
    }
}

impl Builder<'_> {
    pub(super) fn balancers(
        &mut self,
        network: &Network,
        firewall: &Firewall,
        nodes: &ControlPlaneNodes,
    ) -> Balancers {
        let (api, bastion) = (&self.cluster.api.load_balancer, &self.cluster.bastion);
        Balancers {
            api: api.as_ref().map(|api| self.api_balancer(network, firewall, nodes, api)),
            bastion: bastion.as_ref().map(|it| self.bastion_balancer(network, firewall, it)),
        }
    }

    fn api_balancer(
        &mut self,
        network: &Network,
        firewall: &Firewall,
        nodes: &ControlPlaneNodes,
        wanted: &Spanned<manifest::LoadBalancer>,
    ) -> Balancer {
        let subnets = wanted.subnets.iter().map(|place| SubnetMapping {
            subnet: network.subnet(&place.name),
            address: place.allocation_id.as_ref().map(|id| Ref::new(&id.value)),
            private_ip: place.private_address.map(|address| address.to_string()),
        });
        // While a zone's only node is replaced, clients that have that zone's address go on using it.
        let spans_zones = !nodes.values().map(|node| &node.zone).all_equal();
        let settings = LoadBalancer {
            name: names::balancer(self.name, "api"),
            internal: *wanted.scheme == Scheme::Internal,
            subnets: subnets.collect(),
            groups: firewall.api_balancer.clone(),
            cross_zone: wanted.cross_zone.unwrap_or(spans_zones)
                || self.has_zone_without_api(wanted),
            access_logs: (wanted.access_log.as_ref()).map(|log| AccessLogs {
                bucket: log.bucket.to_string(),
                prefix: log.prefix.clone(),
            }),
        };
        let key = self
            .add(self.qualified("api"), settings)
            .at(wanted.span)
            .after(network.gateway.clone())
            .key();
        let mut balancer = Balancer::new(key);
        self.api_listener(network, nodes, &mut balancer, api_port(self.cluster), None);
        if let Some(manifest::Certificate { arn, policy }) = &wanted.certificate {
            let tls = Tls {
                certificate: arn.to_string(),
                policy: policy.as_ref().map(ToString::to_string),
            };
            self.api_listener(network, nodes, &mut balancer, ports::API, Some(&tls));
        }
        balancer
    }

    fn api_listener(
        &mut self,
        network: &Network,
        nodes: &ControlPlaneNodes,
        balancer: &mut Balancer,
        port: u16,
        tls: Option<&Tls>,
    ) {
        let wanted = match self.inputs.adoption {
            Some(_) => TargetType::Instance,
            None => api_target_type(self.cluster),
        };
        let serving = self.inputs.outgoing_targets.unwrap_or(wanted);
        for target_type in [serving, wanted].into_iter().dedup() {
            let suffix = if target_type == TargetType::Ip { "ip" } else { "" };
            let prefix = format!("{}{suffix}", if tls.is_some() { "tls" } else { "tcp" });
            let name = names::balancer(self.name, &prefix);
            let mut listener = Listener {
                balancer: Ref::to(&balancer.key.name),
                port,
                tls: tls.cloned(),
                targets: Ref::to(&name),
            };
            if target_type != serving {
                listener = listener.for_warming_up();
            }
            let group = self.target_group(network, name, &listener, ports::API, target_type);
            let mut targets = match target_type {
                TargetType::Ip => self.ip_targets(&group, nodes),
                TargetType::Instance => {
                    balancer.joined.insert(listener.targets.clone());
                    Vec::new()
                }
            };
            if target_type != wanted {
                self.leaving.target_groups.insert(group);
            }
            // Whichever way a listener moves, its new group is filled before its old one is emptied.
            if wanted == TargetType::Instance {
                let scaling = |name| names::scaling_group(self.name, name, Role::ControlPlane);
                targets.extend(nodes.keys().map(|name| Key::of::<AutoscalingGroup>(scaling(name))));
            }
            let name = format!("{}-{}", balancer.key.name, listener.port);
            let listener = self.add(name, listener).after(targets).key();
            balancer.ahead_of_machines.extend((wanted == TargetType::Ip).then_some(listener));
        }
    }

    fn ip_targets(&mut self, group: &Key, nodes: &ControlPlaneNodes) -> Vec<Key> {
        let targets = nodes.iter().map(|(name, node)| {
            let target = IpTarget { group: Ref::to(&group.name), address: node.private_ip.clone() };
            self.add(format!("{}-{name}", group.name), target).key()
        });
        targets.collect()
    }

    /// Whether the load balancer has a fixed address in a zone with no API server. DNS leaves such
    /// a zone out, but a client that dials the address would hang.
    fn has_zone_without_api(&self, balancer: &manifest::LoadBalancer) -> bool {
        let cluster = self.cluster;
        let servers = cluster.groups.iter().filter(|group| group.role.serves_api());
        let served: BTreeSet<_> = servers
            .flat_map(|group| cluster.subnets_of(group))
            .map(|subnet| &*subnet.zone)
            .collect();
        let fixed = balancer
            .subnets
            .iter()
            .filter(|place| place.allocation_id.is_some() || place.private_address.is_some());
        fixed
            .filter_map(|place| cluster.subnet(&place.name))
            .any(|subnet| !served.contains(&*subnet.zone))
    }

    fn bastion_balancer(
        &mut self,
        network: &Network,
        firewall: &Firewall,
        wanted: &manifest::Bastion,
    ) -> Balancer {
        let place = |name: &Spanned<String>| SubnetMapping {
            subnet: network.subnet(name),
            address: None,
            private_ip: None,
        };
        let settings = LoadBalancer {
            name: names::balancer(self.name, "bastion"),
            internal: *wanted.scheme == Scheme::Internal,
            subnets: wanted.subnets.iter().map(place).collect(),
            groups: firewall.bastion_balancer.clone(),
            cross_zone: false,
            access_logs: None,
        };
        let key = self
            .add(self.qualified("bastion"), settings)
            .at(wanted.scheme.span)
            .after(network.gateway.clone())
            .key();
        let name = names::balancer(self.name, "bastion");
        let listener = Listener {
            balancer: Ref::to(&key.name),
            port: SSH,
            tls: None,
            targets: Ref::to(&name),
        };
        self.target_group(network, name, &listener, SSH, TargetType::Instance);
        let joined = [listener.targets.clone()].into();
        self.add(format!("{}-{SSH}", key.name), listener);
        Balancer { joined, ..Balancer::new(key) }
    }

    fn target_group(
        &mut self,
        network: &Network,
        name: String,
        listener: &Listener,
        port: u16,
        target_type: TargetType,
    ) -> Key {
        let group = TargetGroup {
            name: name.clone(),
            vpc: network.vpc.clone(),
            port,
            protocol: listener.protocol().to_owned(),
            target_type,
            preserve_client_ip: false,
            deregistration_delay: 30,
            close_on_deregistration: true,
        };
        self.add(name, group).key()
    }
}
