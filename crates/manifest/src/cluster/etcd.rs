//! The etcd clusters and their members.

use std::collections::BTreeMap;

use kelson_protocol::etcd::BackupPolicy;

use super::group::Volume;
use crate::Spanned;

/// One etcd cluster.
#[derive(Clone, Debug)]
pub struct EtcdCluster {
    /// `main`, `events`, `leases` or `cilium`.
    pub name: Spanned<String>,
    /// The members, as written.
    pub members: Vec<EtcdMember>,
    /// etcd's own `ETCD_…` variables, from `manager.env` and the timing fields.
    pub env: BTreeMap<String, String>,
    /// How often it is backed up, and for how long.
    pub backups: BackupPolicy,
}

/// One member of an etcd cluster.
#[derive(Clone, Debug)]
pub struct EtcdMember {
    /// Its name, which is part of its volume's.
    pub name: Spanned<String>,
    /// The control-plane group that it lives on.
    pub group: Spanned<String>,
    /// Its data volume.
    pub volume: Volume,
}
