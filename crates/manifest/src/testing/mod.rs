//! Clusters for the tests of other crates.

use itertools::Itertools;

use crate::{Cluster, Documents, Kind, Sources, read};

/// `minimal.example.com` in us-east-1: one public subnet, one control-plane node, the group
/// `nodes`, the bridge network, and a public load balancer without DNS.
pub const MINIMAL: &str = include_str!("minimal.yaml");

/// `ha.example.com` in us-east-1: three zones with private subnets, three control-plane nodes, the
/// group `nodes`, Cilium, and a public load balancer with public DNS.
pub const PRIVATE_HA: &str = include_str!("private-ha.yaml");

/// The changes that give [`MINIMAL`] or [`PRIVATE_HA`] Karpenter, and `nodes` as a dynamic pool of
/// any type.
pub const WITH_KARPENTER: [&str; 6] = [
    "spec.serviceAccountIssuerDiscovery={discoveryStore: 's3://issuer/oidc', enableAWSOIDCProvider: true}",
    "spec.karpenter.enabled=true",
    "nodes:spec.manager=Karpenter",
    "nodes:spec.minSize",
    "nodes:spec.maxSize",
    "nodes:spec.machineType",
];

/// The cluster that `text` describes.
///
/// # Panics
///
/// If it has an error.
#[track_caller]
pub fn cluster(text: &str) -> Cluster {
    let reading = read(&Sources::single("cluster.yaml", text));
    let Some(cluster) = reading.cluster else { panic!("{}", reading.findings.iter().join("\n")) };
    cluster
}

/// The cluster that `text` describes after `changes`; see [`edit`].
///
/// # Panics
///
/// If a change cannot be made, or the result has an error.
#[track_caller]
pub fn edited(text: &str, changes: &[&str]) -> Cluster {
    cluster(&edit(text, changes))
}

/// `text` after `changes`. Each is `PATH=VALUE` as for [`Document::set`](crate::Document::set), or
/// a bare `PATH` to remove. It applies to the Cluster, or after `NAME:` to that group.
///
/// ```
/// use kelson_manifest::testing::{MINIMAL, edited};
///
/// let cluster = edited(MINIMAL, &["spec.networking={calico: {}}", "nodes:spec.maxSize=5"]);
/// assert_eq!(cluster.cni.name(), "calico");
/// ```
///
/// # Panics
///
/// If a change cannot be made.
#[track_caller]
pub fn edit(text: &str, changes: &[&str]) -> String {
    let mut documents =
        Documents::parse(&Sources::single("cluster.yaml", text)).expect("valid YAML");
    for change in changes {
        let (group, change) = match change.split_once(':') {
            Some((group, change)) if !group.contains('=') => (Some(group), change),
            _ => (None, *change),
        };
        let document = documents.0.iter_mut().find(|document| match group {
            Some(name) => document.kind() == Kind::InstanceGroup && document.name() == name,
            None => document.kind() == Kind::Cluster,
        });
        let Some(document) = document else { panic!("no document for {change}") };
        let outcome =
            if change.contains('=') { document.set(change) } else { document.unset(change) };
        outcome.unwrap_or_else(|error| panic!("{error}"));
    }
    documents.to_string()
}
