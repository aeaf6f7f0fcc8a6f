//! The TCP ports of a cluster's machines. They are kOps' wherever the service is the same.

use std::ops::RangeInclusive;

pub const API: u16 = 443;
/// Where a load balancer that ends TLS on [`API`] passes it through, for client certificates.
pub const API_PASSTHROUGH: u16 = 8443;
pub const METRICS: u16 = 3985;
/// The join service, on control-plane nodes. Workers get their beacons under the same number in
/// UDP.
pub const JOIN: u16 = 3988;
/// Where a control-plane node that lacks the keys waits for the bootstrap machine. The agent keeps
/// it bound, so it must not be 3989, which node-local-dns listens on.
pub const KEYS: u16 = 3987;
/// The balancer on each machine's loopback, which leads to the control plane's API servers.
pub const LOCAL_API: u16 = 7443;
pub const KUBELET: u16 = 10250;
pub const ETCD_CLIENTS: RangeInclusive<u16> = 4001..=4004;
pub const ETCD_PEERS: RangeInclusive<u16> = 2380..=2383;

/// The etcd clusters that a manifest may name, in the order of their ports.
pub const ETCD_CLUSTERS: [&str; 4] = ["main", "events", "cilium", "leases"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Etcd {
    pub client: u16,
    pub peer: u16,
}

/// The ports of the etcd cluster `name`, if it is one of [`ETCD_CLUSTERS`].
pub fn etcd(name: &str) -> Option<Etcd> {
    let ports = ETCD_CLIENTS.zip(ETCD_PEERS).map(|(client, peer)| Etcd { client, peer });
    ports.zip(ETCD_CLUSTERS).find_map(|(ports, known)| (known == name).then_some(ports))
}
