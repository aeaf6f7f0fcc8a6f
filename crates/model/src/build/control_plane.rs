//! What a control-plane node keeps while its instances come and go: its network interface, its
//! address and its etcd volumes.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kelson_manifest::{self as manifest, Cluster, Dns};
use kelson_protocol::roster::EtcdMember;
use kelson_protocol::{Role, tags};

use super::firewall::Firewall;
use super::network::Network;
use super::{Builder, int};
use crate::kind::{Key, Ref};
use crate::kinds::{AddressAssociation, Disk, ElasticIp, NetworkInterface, Volume};
use crate::late::Attr;
use crate::names;

pub(super) type ControlPlaneNodes = BTreeMap<String, ControlPlaneNode>;

pub(super) struct ControlPlaneNode {
    pub(super) zone: String,
    pub(super) interface: Ref<NetworkInterface>,
    pub(super) private_ip: String,
    pub(super) public_ip: Option<String>,
    pub(super) association: Option<Key>,
    pub(super) volumes: Vec<Key>,
    pub(super) etcd: BTreeMap<String, EtcdMember>,
}

impl Builder<'_> {
    pub(super) fn control_plane_nodes(
        &mut self,
        network: &Network,
        firewall: &Firewall,
    ) -> ControlPlaneNodes {
        let cluster = self.cluster;
        let placed = (cluster.groups_of(Role::ControlPlane))
            .filter_map(|group| Some((group, cluster.subnets_of(group).next()?)));
        placed
            .map(|(group, subnet)| {
                (group.name.to_string(), self.control_plane_node(network, firewall, group, subnet))
            })
            .collect()
    }

    fn control_plane_node(
        &mut self,
        network: &Network,
        firewall: &Firewall,
        group: &manifest::Group,
        subnet: &manifest::Subnet,
    ) -> ControlPlaneNode {
        let name = names::scaling_group(self.name, &group.name, group.role);
        let settings =
            NetworkInterface { subnet: network.subnet(&subnet.name), groups: firewall.of(group) };
        let for_the_cni = kelson_addons::interface_tags(self.cluster);
        let key = self.add(&name, settings).at(group.name.span).tagged(for_the_cni).key();
        let mut node = ControlPlaneNode {
            zone: subnet.zone.to_string(),
            interface: Ref::to(&name),
            private_ip: key.late(Attr::PrivateIp),
            public_ip: None,
            association: None,
            volumes: Vec::new(),
            etcd: BTreeMap::new(),
        };

        if self.wants_public_ip(group)
            && (self.clients_dial_nodes() || !self.assigns_addresses(subnet))
        {
            let address = self.add(&name, ElasticIp).at(group.name.span).key();
            let association =
                AddressAssociation { address: Ref::to(&name), interface: node.interface.clone() };
            node.association =
                Some(self.add(&name, association).after(network.gateway.clone()).key());
            node.public_ip = Some(address.late(Attr::PublicIp));
        }

        for (etcd, member) in self.cluster.etcd_on(group) {
            let all = etcd.members.iter().map(|member| &*member.name).sorted().join(",");
            let tags = [
                (format!("k8s.io/etcd/{}", etcd.name), format!("{}/{all}", member.name)),
                (tags::role(Role::ControlPlane), "1".to_owned()),
            ];
            let name = names::etcd_volume(self.name, &etcd.name, &member.name);
            let volume = Volume { zone: node.zone.clone(), disk: disk(&member.volume) };
            let volume = self.add(name, volume).at(member.name.span).tagged(tags).key();
            node.etcd.insert(
                etcd.name.to_string(),
                EtcdMember { name: member.name.to_string(), volume: volume.late(Attr::Id) },
            );
            node.volumes.push(volume);
        }
        node
    }

    /// Whether clients outside the VPC reach the API at the control-plane nodes' own addresses,
    /// which then have to stay the same.
    pub(super) fn clients_dial_nodes(&self) -> bool {
        self.cluster.api.load_balancer.is_none()
            && !matches!(*self.cluster.dns, Dns::Zone { private: true, .. })
    }
}

/// `cluster`, in which a volume that is `unencrypted` stays so unless the manifest says otherwise.
pub(super) fn with_existing_volumes(cluster: &Cluster, unencrypted: &BTreeSet<String>) -> Cluster {
    let mut cluster = cluster.clone();
    for etcd in &mut cluster.etcd {
        for member in etcd.members.iter_mut().filter(|member| member.has_default_encryption) {
            let name = names::etcd_volume(&cluster.name, &etcd.name, &member.name);
            member.volume.encrypted = !unencrypted.contains(&name);
        }
    }
    cluster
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
