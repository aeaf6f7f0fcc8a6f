//! etcd's health, backups, restores and departing members.
//!
//! All of it goes through the state, as [`kelson_protocol::etcd`] describes, so it works while the API
//! is down and whoever made the resources.

mod backups;
mod inquiry;
mod restore;
mod retire;
mod survey;

use kelson_model::Key;

pub use self::backups::{Stored, backup, list};
pub use self::inquiry::{gate, has_quorum};
pub use self::restore::{Restoration, await_kubelets};
pub use self::retire::{Departures, guard, make_way};
pub(crate) use self::survey::Evidence;
pub use self::survey::{Ensemble, Member, State, Survey, survey};

/// Why an operation on etcd failed.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("no other member can be spared: {0}")]
    NotWhole(String),
    #[error("no backup was made: {0}")]
    NoBackup(String),

    #[error("no member can leave: {0}")]
    Needed(String),
    #[error("the retirement is not finished: {0}")]
    Lingering(String),
    #[error("Terraform would destroy members that have not left etcd: {0}")]
    NotRetired(String),

    #[error("etcd main has no backup{}", .0.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default())]
    UnknownBackup(Option<String>),
    #[error("the backup {name} cannot be restored: {why}")]
    Damaged { name: String, why: String },
    #[error("the Secrets in the backup {0} are encrypted with another key than this cluster's")]
    OtherKey(String),
    #[error("the backup is of etcd {backup}, which the cluster's etcd {cluster} cannot read")]
    NewerEtcd { backup: String, cluster: String },
    #[error("{0} is missing, and Terraform manages the cluster")]
    Missing(Key),
    #[error("the restore is not finished: {0}")]
    Unfinished(String),
}

impl Error {
    pub(crate) fn hint(&self) -> String {
        let hint = match self {
            Self::NotWhole(_) | Self::NoBackup(_) => {
                "`kelson etcd status` shows the members, and `kelson diagnose` what holds one up"
            }
            Self::Needed(_) => {
                "nothing was changed; bring the members that stay back first, or if the quorum is \
                 lost for good, run `kelson etcd restore`"
            }
            Self::Lingering(_) => {
                "run the command again; with the former manifest, it brings the members back"
            }
            Self::NotRetired(_) => {
                "run `kelson etcd retire --yes` with the same manifest, and then render again"
            }
            Self::UnknownBackup(_) => "`kelson etcd list` shows those that there are",
            Self::Damaged { .. } => {
                "nothing was changed; find another with `kelson etcd list --verify`, and pass --backup"
            }
            Self::OtherKey(_) => {
                "a new cluster takes the key from backups/secrets.key, which `delete cluster` \
                 leaves; that has to be in the state before the first apply"
            }
            Self::NewerEtcd { .. } => "set etcdClusters[].version to that release first",
            Self::Missing(_) => "run `terraform apply`, which makes it again, and then restore",
            Self::Unfinished(_) => {
                "the members keep trying; `kelson etcd status` and `kelson diagnose` show how far"
            }
        };
        hint.to_owned()
    }
}

#[cfg(test)]
mod tests;
