//! Why an operation failed, and what to do about it.

use std::path::PathBuf;

use itertools::Itertools;
use kelson_aws::Stopped;
use kelson_model::{Action, Blocker, Key};
use kelson_protocol::Arch;
use kelson_store::Store;

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failed operation.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Store(#[from] kelson_store::Error),
    #[error(transparent)]
    Aws(#[from] kelson_aws::Error),
    #[error(transparent)]
    Keys(#[from] kelson_protocol::pki::Error),
    #[error("cannot {action} {}", path.display())]
    File { action: &'static str, path: PathBuf, source: std::io::Error },

    // The state and the account
    #[error("cluster not found {name:?}: there is no {url}")]
    NotFound { name: String, url: String, kept_by_kops: bool },
    #[error("{0} has never been applied")]
    NotApplied(String),
    #[error("the service-account key in the state is damaged")]
    DamagedKeys(#[source] Cause),
    #[error("kOps manages {0}, so kelson will not change it")]
    ManagedByKops(String),
    #[error("{0} is of an EKS cluster with the same name, whose resources would be deleted too")]
    NameOfEks(Key),
    #[error("Terraform manages {0}, so kelson will not change it directly")]
    ManagedByTerraform(String),
    #[error("the account has {key} of this cluster, but {state} does not have its keys")]
    WrongState { key: Key, state: String },
    #[error("the cluster is in {stored}, and cannot move to {wanted}")]
    RegionChanged { stored: String, wanted: String },
    #[error("{0} has the annotation kelson/protect")]
    Protected(String),

    // Plans
    #[error("{}", .0.iter().join("\n"))]
    Blocked(Vec<Blocker>),
    #[error("the plan destroys {}", .0.iter().join(", "))]
    Destructive(Vec<Key>),
    #[error("the plan has to {action} {key}, which --phase or --lifecycle-overrides rules out")]
    OutOfScope { action: Action, key: Key },
    #[error(transparent)]
    Stopped(Stopped),
    #[error("the cluster is not deleted yet; there remain {}", .0.iter().join(", "))]
    Remains(Vec<Key>),
    #[error("there is no agent for {0}")]
    NoAgent(Arch),
    #[error("{} is not a Linux executable for {wanted}{}", path.display(), built_for(*found))]
    UnfitAgent { path: PathBuf, wanted: Arch, found: Option<Arch> },
    #[error("{} was not written by kelson for this cluster", .0.display())]
    ForeignOutput(PathBuf),

    // Operations with errors of their own
    #[error(transparent)]
    Bootstrap(#[from] crate::bootstrap::Error),
    #[error(transparent)]
    Etcd(#[from] crate::etcd::Error),
    #[error(transparent)]
    Rotation(#[from] crate::keys::Error),
    #[error(transparent)]
    Roll(#[from] crate::roll::Error),
    #[error(transparent)]
    Upgrade(#[from] crate::upgrade::Error),

    // Secrets
    #[error("the secret {0} exists already")]
    SecretExists(&'static str),
    #[error("the file is not a valid {name}: {why}")]
    BadSecret { name: &'static str, why: String },

    // Kubernetes
    #[error("there is no home folder to keep a kubeconfig in")]
    NoHome,
    #[error("{} is not a kubeconfig, and was left alone: {cause}", path.display())]
    BadKubeconfig { path: PathBuf, cause: String },
    #[error("the API of {0} has no address yet")]
    NoAddress(String),
    #[error("cannot set up a client")]
    Connect(#[source] Cause),
    #[error("cannot {action} at {url}")]
    Kubernetes { action: String, url: String, source: Box<kube::Error> },
    #[error("the cluster has no instance or node {0}")]
    NoInstance(String),
}

impl Error {
    /// What the operator can do about it.
    pub fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Store(error) => return error.hint(),
            Self::Bootstrap(error) => return Some(error.hint()),
            Self::Etcd(error) => return Some(error.hint()),
            Self::Rotation(error) => return Some(error.hint()),
            Self::Roll(error) => return Some(error.hint()),
            Self::Upgrade(error) => return Some(error.hint()),
            Self::NoAgent(arch) => {
                return Some(format!(
                    "pass --agent {arch}=PATH with a Linux build of kelson-agent"
                ));
            }
            Self::Aws(error) if error.is_denied() => DENIED,
            Self::Stopped(stopped)
                if stopped.failures.iter().any(|each| each.error.is_denied()) =>
            {
                DENIED
            }
            Self::Stopped(_) | Self::Remains(_) => {
                "once that is put right, run the command again: it picks up where it stopped"
            }
            Self::NotFound { kept_by_kops: true, .. } => {
                "kOps has a cluster of that name here; `kops get all -o yaml | kelson check -f -` reads it"
            }
            Self::NotFound { .. } => {
                "`kelson get clusters` lists those of this state store; a manifest is given with -f"
            }
            Self::NotApplied(_) | Self::NoAddress(_) => "run `kelson apply --yes` for it first",
            Self::ManagedByKops(_) => {
                "give the kelson cluster another name, and run the two side by side"
            }
            Self::NameOfEks(_) => {
                "nothing was changed; delete this cluster's resources by hand, or the EKS cluster first"
            }
            Self::ManagedByTerraform(_) => {
                "pass --target=terraform --out DIR, and run Terraform there"
            }
            Self::WrongState { .. } => {
                "name the state store that it was made with; if that is lost, `kelson delete cluster \
                 NAME --external --region REGION` removes what is left"
            }
            Self::RegionChanged { .. } => "give the cluster in the other region another name",
            Self::Protected(_) => "remove the annotation with `kelson edit cluster` first",
            Self::Destructive(_) => {
                "etcd's data, or all of a group's machines at once, would be lost; if that is meant, pass --allow-data-loss"
            }
            Self::ForeignOutput(_) => {
                "choose an empty folder: the addresses are kOps', so Terraform would rewrite the cluster that it has there"
            }
            Self::SecretExists(_) => "pass --force to replace it",
            Self::NoHome => "set KUBECONFIG or pass --kubeconfig",
            Self::NoInstance(_) => "`kelson get instances` lists them",
            _ => return None,
        };
        Some(hint.to_owned())
    }

    pub(crate) fn file(
        action: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::File { action, path: path.into(), source }
    }

    pub(crate) fn connect(cause: impl Into<Cause>) -> Self {
        Self::Connect(cause.into())
    }

    /// The error with its innermost cause, which is the one that says what happened.
    pub fn in_short(&self) -> String {
        let causes = std::iter::successors(std::error::Error::source(self), |cause| cause.source());
        causes.last().map_or_else(|| self.to_string(), |cause| format!("{self}: {cause}"))
    }
}

const DENIED: &str = "`kelson policy` prints the rights that the operator needs";

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        if stopped.failures.is_empty() { Self::Interrupted } else { Self::Stopped(stopped) }
    }
}

/// The error for a cluster that `store` has no manifest of.
pub async fn not_found(store: &Store) -> Error {
    let location = store.location();
    Error::NotFound {
        name: location.cluster.clone(),
        url: store.bucket().url(&location.manifest()),
        kept_by_kops: store.has_kops_state().await.unwrap_or(false),
    }
}

fn built_for(found: Option<Arch>) -> String {
    found.map(|arch| format!(": it is built for {arch}")).unwrap_or_default()
}
