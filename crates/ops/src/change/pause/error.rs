use crate::Error;

#[derive(Debug, thiserror::Error)]
pub(super) enum PauseError {
    #[error("Terraform manages {0}, and its next run would undo a change of the groups' sizes")]
    Terraform(String),
    #[error("{0} has the annotation kelson/protect")]
    Protected(String),
    #[error("{0} is unfinished")]
    Unfinished(&'static str),
    #[error("the account has the group {0}, and the stored manifest lacks it")]
    Unknown(String),
    #[error("the group {0} has Auto Scaling's process {1} suspended")]
    Suspended(String, String),
    #[error("the API does not answer, so the pods cannot be stopped in order")]
    Silent(#[source] Box<Error>),
    #[error("the data of these PersistentVolumes is on the machines, and would go with them: {0}")]
    LocalVolumes(String),
    #[error("{0}")]
    NoBackup(String),
}

impl From<PauseError> for Error {
    fn from(error: PauseError) -> Self {
        let hint = match error {
            PauseError::Terraform(_) => {
                "once no machine of Karpenter's is left, run `kelson etcd backup`, set each \
                 group's minSize and maxSize to 0, render and apply; the former sizes bring the \
                 cluster back"
            }
            PauseError::Protected(_) => "if the cluster may be down, remove the annotation first",
            PauseError::Unfinished(_) => "`kelson status` gives the command that finishes it",
            PauseError::Unknown(_) => {
                "put the group back, with `kelson history` if need be, or apply its removal"
            }
            PauseError::Suspended(..) => "take it out of suspendProcesses, and apply",
            PauseError::Silent(_) => {
                "reach it with --api-server, or terminate the machines as they are with --cloudonly"
            }
            PauseError::LocalVolumes(_) => "if it can be lost, pass --allow-data-loss",
            PauseError::NoBackup(_) => {
                "`kelson etcd status` says why; --cloudonly pauses with the backups that there are"
            }
        };
        Self::hinted(error, hint)
    }
}
