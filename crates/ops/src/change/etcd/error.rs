//! Why an operation on etcd failed, and what to do about it.

use kelson_model::Key;

use crate::Error;

#[derive(Debug, thiserror::Error)]
pub(crate) enum EtcdError {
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
    #[error(
        "nothing shows that a control-plane node took the backup {0}, and anything with its role \
         can write one"
    )]
    Unsealed(String),
    #[error("the backup is of etcd {backup}, which the cluster's etcd {cluster} cannot read")]
    NewerEtcd { backup: String, cluster: String },
    #[error("{0} is missing, and Terraform manages the cluster")]
    Missing(Key),
    #[error("the restore is not finished: {0}")]
    Unfinished(String),
}

impl From<EtcdError> for Error {
    fn from(error: EtcdError) -> Self {
        let hint = match error {
            EtcdError::NotWhole(_) | EtcdError::NoBackup(_) => {
                "`kelson etcd status` shows the members, and `kelson diagnose` what holds one up"
            }
            EtcdError::Needed(_) => {
                "nothing was changed; bring the members that stay back first, or if the quorum is \
                 lost for good, run `kelson etcd restore`"
            }
            EtcdError::Lingering(_) => {
                "run the command again; with the former manifest, it brings the members back"
            }
            EtcdError::NotRetired(_) => {
                "run `kelson etcd retire --yes` with the same manifest, and then render again"
            }
            EtcdError::UnknownBackup(_) => "`kelson etcd list` shows those that there are",
            EtcdError::Damaged { .. } => {
                "nothing was changed; find another with `kelson etcd list --verify`, and pass --backup"
            }
            EtcdError::OtherKey(_) => {
                "a new cluster takes the key from backups/secrets.key, which `delete cluster` \
                 leaves; that has to be in the state before the first apply"
            }
            EtcdError::Unsealed(_) => {
                "the agent of kelson 0.1 sealed none; if it is from then, name it with --backup"
            }
            EtcdError::NewerEtcd { .. } => "set etcdClusters[].version to that release first",
            EtcdError::Missing(_) => {
                "run `terraform apply`, which makes it again, and then restore"
            }
            EtcdError::Unfinished(_) => {
                "the members keep trying; `kelson etcd status` and `kelson diagnose` show how far"
            }
        };
        Self::hinted(error, hint)
    }
}
