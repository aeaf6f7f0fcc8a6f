use std::collections::BTreeMap;

use kelson_protocol::etcd::BackupPolicy;

use super::group::Volume;
use crate::Spanned;

#[derive(Clone, Debug)]
pub struct EtcdCluster {
    /// `main`, `events`, `leases` or `cilium`.
    pub name: Spanned<String>,
    pub members: Vec<EtcdMember>,
    /// etcd's own `ETCD_…` variables, from `manager.env` and the timing fields.
    pub env: BTreeMap<String, String>,
    pub backups: BackupPolicy,
}

#[derive(Clone, Debug)]
pub struct EtcdMember {
    /// The member's name, which is part of its volume's.
    pub name: Spanned<String>,
    /// The control-plane group whose node runs the member.
    pub group: Spanned<String>,
    pub volume: Volume,
    /// Whether the manifest leaves encryption open, so that a volume that exists stays as it is.
    pub has_default_encryption: bool,
}
