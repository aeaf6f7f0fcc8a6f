//! What a member keeps while its machines come and go: its interface, its address and its volumes.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_manifest::{self as manifest, Dns};
use kelson_protocol::roster::EtcdMember;
use kelson_protocol::{Role, tags};

use super::firewall::Firewall;
use super::network::Network;
use super::{Builder, int};
use crate::kind::{Key, Ref};
use crate::kinds::{AddressAssociation, Disk, ElasticIp, NetworkInterface, Volume};
use crate::late::Attr;
use crate::names;

/// The members, by instance group.
pub(super) type Members = BTreeMap<String, Member>;

pub(super) struct Member {
    pub(super) zone: String,
    pub(super) interface: Ref<NetworkInterface>,
    pub(super) private_ip: String,
    /// Its Elastic IP's address.
    pub(super) public_ip: Option<String>,
    /// The association of that address.
    pub(super) association: Option<Key>,
    pub(super) volumes: Vec<Key>,
    pub(super) seats: BTreeMap<String, EtcdMember>,
}

impl Builder<'_> {
    pub(super) fn members(&mut self, network: &Network, firewall: &Firewall) -> Members {
        let cluster = self.cluster;
        let placed = (cluster.groups_of(Role::ControlPlane))
            .filter_map(|group| Some((group, cluster.subnets_of(group).next()?)));
        placed
            .map(|(group, subnet)| {
                (group.name.to_string(), self.member(network, firewall, group, subnet))
            })
            .collect()
    }

    fn member(
        &mut self,
        network: &Network,
        firewall: &Firewall,
        group: &manifest::Group,
        subnet: &manifest::Subnet,
    ) -> Member {
        let name = names::scaling_group(self.name, &group.name, group.role);
        let settings =
            NetworkInterface { subnet: network.subnet(&subnet.name), groups: firewall.of(group) };
        let key = self.add(&name, settings).at(group.name.span).key();
        let mut member = Member {
            zone: subnet.zone.to_string(),
            interface: Ref::to(&name),
            private_ip: key.late(Attr::PrivateIp),
            public_ip: None,
            association: None,
            volumes: Vec::new(),
            seats: BTreeMap::new(),
        };

        if self.wants_public_ip(group)
            && (self.clients_dial_members() || !self.assigns_addresses(subnet))
        {
            let address = self.add(&name, ElasticIp).at(group.name.span).key();
            let association =
                AddressAssociation { address: Ref::to(&name), interface: member.interface.clone() };
            member.association =
                Some(self.add(&name, association).after(network.gateway.clone()).key());
            member.public_ip = Some(address.late(Attr::PublicIp));
        }

        for (etcd, seat) in self.cluster.etcd_on(group) {
            let all = etcd.members.iter().map(|member| &*member.name).sorted().join(",");
            let tags = [
                (format!("k8s.io/etcd/{}", etcd.name), format!("{}/{all}", seat.name)),
                (tags::role(Role::ControlPlane), "1".to_owned()),
            ];
            let name = self.qualified(&format!("{}.etcd-{}", seat.name, etcd.name));
            let volume = Volume { zone: member.zone.clone(), disk: disk(&seat.volume) };
            let volume = self.add(name, volume).at(seat.name.span).tagged(tags).key();
            member.seats.insert(
                etcd.name.to_string(),
                EtcdMember { name: seat.name.to_string(), volume: volume.late(Attr::Id) },
            );
            member.volumes.push(volume);
        }
        member
    }

    /// Whether clients outside the VPC reach the API at the members' own addresses, which then
    /// have to stay the same.
    pub(super) fn clients_dial_members(&self) -> bool {
        self.cluster.api.load_balancer.is_none()
            && !matches!(*self.cluster.dns, Dns::Zone { private: true, .. })
    }
}

pub(super) fn disk(volume: &manifest::Volume) -> Disk {
    let manifest::Volume { size, kind, iops, throughput, encrypted, key } = volume;
    Disk {
        size: int(size.value),
        volume_type: kind.to_string(),
        iops: iops.map(|iops| int(*iops)),
        throughput: throughput.map(|throughput| int(*throughput)),
        encrypted: *encrypted,
        key: key.as_ref().map(ToString::to_string),
    }
}
