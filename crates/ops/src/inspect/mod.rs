//! Inspecting a cluster: its machines, its Nodes, etcd, its keys and its backups.
//!
//! Nothing here writes, so any of it can be dropped at any point.

mod adoption;
mod assets;
mod backups;
mod bootstrap;
mod daemons;
mod diagnose;
mod etcd;
mod fleet;
mod gather;
mod history;
mod instances;
mod journal;
mod karpenter;
mod keypairs;
mod logs;
mod probe;
mod progress;
mod readiness;
mod reasons;
mod scrub;
mod status;
mod validate;

pub use adoption::{AdoptionStage, AdoptionStatus};
pub use assets::{assets, programs};
pub(crate) use backups::damage;
pub use backups::{StoredBackup, list_backups};
pub(crate) use bootstrap::StillNeeded;
pub use bootstrap::await_bootstrap;
pub(crate) use daemons::await_daemon_sets;
pub(crate) use diagnose::{diagnose, diagnose_by};
pub(crate) use etcd::Freshness;
#[cfg(test)]
pub(crate) use etcd::tests::status_of;
pub use etcd::{EtcdClusterStatus, EtcdStatus, MemberCondition, MemberHealth};
pub(crate) use fleet::kubelet_of;
pub use fleet::{FleetStatus, GroupStatus, InstanceStatus, LifecycleState};
pub use gather::{Bundle, gather};
pub use history::{History, ListedRevision};
pub use instances::ListedInstance;
pub(crate) use instances::instances;
pub(crate) use karpenter::{KarpenterKind, KarpenterObjects};
pub use keypairs::Keypair;
pub(crate) use keypairs::keypairs;
pub use logs::{LogLine, LogRequest, Logs, MOST_LINES};
pub(crate) use probe::{Probe, Recheck};
pub use readiness::Goal;
pub(crate) use readiness::{
    ApiObjects, CORDONED, addon_status, has_its_machines, is_ready, qualified, serving,
};
pub use status::{ClusterStatus, Concern, Drift, GroupSummary, Observation, Seen};
pub(crate) use status::{PendingChange, Releases, first_of, see};
pub use validate::{Validation, WaitOptions, validate};
pub(crate) use validate::{validate_by, validate_cluster};
