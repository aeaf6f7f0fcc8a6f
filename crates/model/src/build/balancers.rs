//! The load balancers in front of the API and of the bastions. Neither is on the path of a boot.

use std::collections::BTreeSet;

use kelson_manifest::{self as manifest, Scheme, Spanned};
use kelson_protocol::ports;

use super::Builder;
use super::firewall::Firewall;
use super::network::Network;
use crate::kind::{Key, Ref};
use crate::kinds::{AccessLogs, Listener, LoadBalancer, SubnetMapping, TargetGroup, Tls};
use crate::names;

pub(super) const SSH: u16 = 22;
/// Where client certificates still reach the API when the load balancer ends TLS on 443.
pub(super) const CERTIFICATE_PASSTHROUGH: u16 = 8443;

pub(super) struct Balancers {
    pub(super) api: Option<Balancer>,
    pub(super) bastion: Option<Balancer>,
    /// The port at which the API sees client certificates.
    pub(super) api_port: u16,
}

pub(super) struct Balancer {
    pub(super) key: Key,
    pub(super) targets: BTreeSet<Ref<TargetGroup>>,
}

impl Builder<'_> {
    pub(super) fn balancers(&mut self, network: &Network, firewall: &Firewall) -> Balancers {
        let api = self.cluster.api.load_balancer.as_ref();
        let ends_tls = api.is_some_and(|api| api.certificate.is_some());
        let api_port = if ends_tls { CERTIFICATE_PASSTHROUGH } else { ports::API };
        Balancers {
            api: api.map(|api| self.api_balancer(network, firewall, api, api_port)),
            bastion: self
                .cluster
                .bastion
                .as_ref()
                .map(|bastion| self.bastion_balancer(network, firewall, bastion)),
            api_port,
        }
    }

    fn api_balancer(
        &mut self,
        network: &Network,
        firewall: &Firewall,
        wanted: &Spanned<manifest::LoadBalancer>,
        passthrough: u16,
    ) -> Balancer {
        let subnets = wanted.subnets.iter().map(|place| SubnetMapping {
            subnet: network.subnet(&place.name),
            address: place.allocation_id.as_ref().map(|id| Ref::new(&id.value)),
            private_ip: place.private_address.map(|address| address.to_string()),
        });
        let settings = LoadBalancer {
            name: names::balancer(self.name, "api"),
            internal: *wanted.scheme == Scheme::Internal,
            subnets: subnets.collect(),
            groups: firewall.api_balancer.clone(),
            cross_zone: wanted.cross_zone || self.has_zone_without_api(wanted),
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
        let mut balancer = Balancer { key, targets: BTreeSet::new() };
        self.listen(network, &mut balancer, "tcp", (passthrough, ports::API), None);
        if let Some(manifest::Certificate { arn, policy }) = &wanted.certificate {
            let tls = Tls {
                certificate: arn.to_string(),
                policy: policy.as_ref().map(ToString::to_string),
            };
            self.listen(network, &mut balancer, "tls", (ports::API, ports::API), Some(tls));
        }
        balancer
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
        let mut balancer = Balancer { key, targets: BTreeSet::new() };
        self.listen(network, &mut balancer, "bastion", (SSH, SSH), None);
        balancer
    }

    fn listen(
        &mut self,
        network: &Network,
        balancer: &mut Balancer,
        prefix: &str,
        (port, to): (u16, u16),
        tls: Option<Tls>,
    ) {
        let name = names::balancer(self.name, prefix);
        let listener =
            Listener { balancer: Ref::to(&balancer.key.name), port, tls, targets: Ref::to(&name) };
        let targets = TargetGroup {
            name: name.clone(),
            vpc: network.vpc.clone(),
            port: to,
            protocol: listener.protocol().to_owned(),
            preserve_client_ip: false,
            deregistration_delay: 30,
            close_on_deregistration: true,
        };
        balancer.targets.insert(self.add(name, targets).reference());
        self.add(format!("{}-{port}", balancer.key.name), listener);
    }
}
