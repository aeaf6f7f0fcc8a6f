//! What a control-plane node needs to take the place of one of kOps', beside others that stay.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The part of a node's configuration that it has only until its cluster's adoption is committed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adoption {
    /// By the name of each etcd cluster.
    pub peers: BTreeMap<String, PeerTrust>,
}

/// How a member and those that etcd-manager runs believe each other. Both parts are PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerTrust {
    /// The certificate of kOps' `etcd-peers-ca-<etcd>`.
    pub authority: String,
    /// kelson's etcd authority as that one has certified it. With this behind it, a member's
    /// certificate is good under either, so no machine needs the key of the peers' authority.
    pub endorsement: String,
}

/// The name that etcd-manager gives `member` of the etcd cluster `etcd`.
pub fn member_name(etcd: &str, member: &str) -> String {
    if etcd == "main" { format!("etcd-{member}") } else { format!("etcd-{etcd}-{member}") }
}

/// The host at which kOps' machines reach `service`. It may be only in their `/etc/hosts`.
pub fn internal_host(service: &str, cluster: &str) -> String {
    format!("{service}.internal.{cluster}")
}
