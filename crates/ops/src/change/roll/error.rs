use crate::Error;

#[derive(Debug, thiserror::Error)]
pub(super) enum RollError {
    #[error("the API does not answer, so no machine can be drained")]
    Silent(#[source] Box<Error>),
    #[error("the cluster is not ready, so no further machine is replaced: {0}")]
    Unready(String),
    #[error("{node} was not drained in time: {blocked}")]
    Undrained { node: String, blocked: String },
    #[error("Karpenter has not replaced {0} in time")]
    Undisrupted(String),
    #[error("waited too long for {0}")]
    TimedOut(String),
}

impl From<RollError> for Error {
    fn from(error: RollError) -> Self {
        let hint = match error {
            RollError::Silent(_) => {
                "reach it with --api-server; if the control plane is at fault, `kelson \
                 rolling-update cluster --role control-plane --cloudonly --yes` replaces it and \
                 no worker"
            }
            RollError::Unready(_) => {
                "put that right, with `kelson apply` if the manifest is at fault, and run the command again"
            }
            RollError::Undrained { .. } => {
                "run the command again once the pod may leave, or pass --fail-on-drain-error=false"
            }
            RollError::Undisrupted(_) => {
                "it goes on trying, and the Node's events name any budget or do-not-disrupt pod in \
                 the way; `kelson delete instance --surge=false` does not wait for Karpenter"
            }
            RollError::TimedOut(_) => "`kelson diagnose` says why",
        };
        Self::hinted(error, hint)
    }
}
