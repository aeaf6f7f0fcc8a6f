//! A VPC as the kernel is to enforce it.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use kelson_machines::{AclRule, Interface, Protocol, Subnet, Target, Topology, Traffic};

use super::account::{self, Peer, Rule, Via, Vpc};
use super::outside;

/// The range of each Node's pods, by instance.
pub(super) type PodRanges = BTreeMap<String, Ipv4Net>;

/// The topology of `vpc`, with the routes that a cloud controller would write for `pods`.
pub(super) fn of(vpc: &Vpc, pods: &PodRanges) -> Topology {
    let behind =
        |instance: &account::Instance| Some((instance.interface.clone(), *pods.get(&instance.id)?));
    let builder = Builder { vpc, pods: vpc.instances.iter().filter_map(behind).collect() };
    Topology {
        ranges: vpc.ranges.clone(),
        subnets: vpc
            .subnets
            .iter()
            .map(|subnet| (subnet.id.clone(), builder.subnet(subnet)))
            .collect(),
        interfaces: vpc
            .interfaces
            .iter()
            .map(|each| (each.id.clone(), builder.interface(each)))
            .collect(),
    }
}

struct Builder<'a> {
    vpc: &'a Vpc,
    /// The range of each Node's pods, by interface ID.
    pods: BTreeMap<String, Ipv4Net>,
}

impl Builder<'_> {
    fn subnet(&self, subnet: &account::Subnet) -> Subnet {
        let written = subnet.routes.iter().flat_map(|route| {
            let target = match &route.via {
                Via::Internet => Target::Internet,
                Via::Endpoint => Target::Endpoint,
                Via::Interface(id) if self.find(id).is_some() => Target::Interface(id.clone()),
                Via::Interface(_) | Via::Nowhere => Target::Blackhole,
            };
            self.ranges(&route.to).into_iter().map(move |range| (range, target.clone()))
        });
        let to_pods = self
            .pods
            .iter()
            .map(|(interface, range)| (*range, Target::Interface(interface.clone())));
        // Every service but S3 has the same address here, so their endpoints count only together.
        let is_private =
            ["ec2", "sts"].iter().all(|service| self.vpc.private_services.contains(*service));
        let to_api = is_private.then(|| (outside::API.into(), Target::Endpoint));
        let acl = |rules: &[Rule]| {
            let entries = |rule: &Rule| {
                let allow = rule.allow;
                self.traffic(rule).into_iter().map(move |traffic| AclRule { allow, traffic })
            };
            rules.iter().flat_map(entries).collect()
        };
        Subnet {
            range: subnet.range,
            routes: written.chain(to_pods).chain(to_api).collect(),
            inbound: acl(&subnet.inbound),
            outbound: acl(&subnet.outbound),
        }
    }

    fn interface(&self, interface: &account::Interface) -> Interface {
        let allowed = |rules: &[Rule]| rules.iter().flat_map(|rule| self.traffic(rule)).collect();
        Interface {
            subnet: interface.subnet.clone(),
            address: interface.address,
            public_address: interface.public_address,
            ingress: allowed(&interface.ingress),
            egress: allowed(&interface.egress),
            forwards: interface.forwards
                || interface.nat_gateway
                || self.pods.contains_key(&interface.id),
            nat_gateway: interface.nat_gateway,
        }
    }

    fn traffic(&self, rule: &Rule) -> Vec<Traffic> {
        let ports = rule.ports.0..=rule.ports.1;
        let protocol = match rule.protocol {
            None => Protocol::All,
            Some(6) => Protocol::Tcp(ports),
            Some(17) => Protocol::Udp(ports),
            Some(number) => Protocol::Number(number),
        };
        self.ranges(&rule.peer)
            .into_iter()
            .map(|peer| Traffic { peer, protocol: protocol.clone() })
            .collect()
    }

    fn ranges(&self, peer: &Peer) -> Vec<Ipv4Net> {
        match peer {
            Peer::Range(range) => vec![range.trunc()],
            Peer::S3 => vec![outside::S3.into()],
            // A reference to a group admits what its interfaces send, their pods' packets too.
            Peer::Interface(id) => self
                .find(id)
                .map(|found| found.address.into())
                .into_iter()
                .chain(self.pods.get(id).copied())
                .collect(),
        }
    }

    fn find(&self, interface: &str) -> Option<&account::Interface> {
        self.vpc.interfaces.iter().find(|each| each.id == interface)
    }
}
