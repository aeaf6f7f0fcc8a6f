//! Why an operation failed, and what to do about it.
//!
//! [`Error`] has the failures that several operations share. An operation keeps those of its own
//! beside its code, and gives each its hint through [`Error::hinted`].

use std::path::PathBuf;

use itertools::Itertools;
use kelson_aws::Stopped;
use kelson_manifest::{Finding, Sources};
use kelson_model::{Blocker, Key};

pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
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
    #[error("cannot set up a client")]
    Connect(#[source] Cause),
    #[error("cannot {action} at {url}")]
    Kubernetes { action: String, url: String, source: Box<kube::Error> },

    #[error("the manifest has errors")]
    InvalidManifest(Box<InvalidManifest>),
    #[error("{0} has never been applied")]
    NotApplied(String),
    #[error("{0} is paused")]
    Paused(String),
    #[error("kOps manages {0}, so kelson only looks at it")]
    ManagedByKops(String),
    #[error("{0} is being adopted, and cannot be changed while kOps could take it back")]
    BeingAdopted(String),
    #[error("Terraform manages {0}, so kelson will not change it directly")]
    ManagedByTerraform(String),
    #[error(transparent)]
    WrongState(#[from] WrongState),
    #[error("the cluster has no instance or node {0}")]
    NoInstance(String),

    #[error("{}", .0.iter().join("\n"))]
    Blocked(Vec<Blocker>),
    #[error("the plan destroys {}", .0.iter().join(", "))]
    Destructive(Vec<Key>),
    #[error(transparent)]
    Stopped(Stopped),

    #[error(transparent)]
    Particular(Particular),
}

/// Why the cluster that a command would reach is not the one that its state is of.
#[derive(Debug, thiserror::Error)]
pub enum WrongState {
    #[error("the account has {key} of a cluster with this name, which {state} is not the state of")]
    Namesake { key: Key, state: String },
    #[error("the cluster is in account {stored}, and these credentials are for {found}")]
    Account { stored: String, found: String },
    #[error("the cluster is in {stored}, and cannot move to {wanted}")]
    Region { stored: String, wanted: String },
    #[error("account {0} has nothing of the cluster, and its state is too old to say where it is")]
    Absent(String),
}

#[derive(Debug)]
pub struct InvalidManifest {
    pub sources: Sources,
    pub findings: Vec<Finding>,
}

/// A failure that is particular to one operation, with the way forward if there is one.
#[derive(Debug, derive_more::Display)]
#[display("{error}")]
pub struct Particular {
    error: Cause,
    hint: Option<String>,
}

impl Error {
    /// A failure that no variant names. `error` is an error or just its message.
    pub fn other(error: impl Into<Cause>) -> Self {
        Self::Particular(Particular { error: error.into(), hint: None })
    }

    pub fn hinted(error: impl Into<Cause>, hint: impl Into<String>) -> Self {
        Self::Particular(Particular { error: error.into(), hint: Some(hint.into()) })
    }

    pub fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Store(error) => return error.hint(),
            Self::Particular(particular) => return particular.hint.clone(),
            Self::Aws(error) => error.hint()?,
            Self::Stopped(Stopped { failures }) => {
                failures.iter().find_map(|each| each.error.hint()).unwrap_or(RUN_AGAIN)
            }
            Self::NotApplied(_) => APPLY_FIRST,
            Self::Paused(name) => return Some(format!("`kelson resume {name} --yes` starts it")),
            Self::ManagedByKops(_) => {
                "`get`, `check`, `status`, `diagnose`, `validate` and `cost` read it by its name; \
                 change it with kOps, move it with `kelson adopt`, or give a kelson cluster \
                 another name"
            }
            Self::BeingAdopted(_) => "end that with `kelson adopt --commit` or `--revert`",
            Self::ManagedByTerraform(_) => {
                "pass --target=terraform --out DIR, and run Terraform there"
            }
            Self::WrongState(WrongState::Namesake { .. }) => {
                "name the state store that it was made with, or give this cluster another name"
            }
            Self::WrongState(WrongState::Account { .. } | WrongState::Absent(_)) => {
                "use the profile of the cluster's account"
            }
            Self::WrongState(WrongState::Region { .. }) => {
                "give the cluster in the other region another name"
            }
            Self::Destructive(_) => {
                "etcd's data, or all of a group's machines at once, would be lost; if that is meant, pass --allow-data-loss"
            }
            Self::NoInstance(_) => "`kelson get instances` lists them",
            _ => return None,
        };
        Some(hint.to_owned())
    }

    /// The error with its innermost cause, which is the one that says what happened.
    pub(crate) fn in_short(&self) -> String {
        let causes = std::iter::successors(std::error::Error::source(self), |cause| cause.source());
        causes.last().map_or_else(|| self.to_string(), |cause| format!("{self}: {cause}"))
    }

    /// Whether AWS has refused the caller, so that going on is futile.
    pub(crate) fn is_denied(&self) -> bool {
        match self {
            Self::Aws(error) => error.is_about_the_caller(),
            Self::Stopped(Stopped { failures }) => {
                failures.iter().any(|each| each.error.is_about_the_caller())
            }
            Self::Store(error) => matches!(error, kelson_store::Error::Unauthenticated { .. }),
            _ => false,
        }
    }

    pub(crate) fn is<E: std::error::Error + 'static>(&self) -> bool {
        matches!(self, Self::Particular(particular) if particular.error.is::<E>())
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

    pub(crate) fn invalid(sources: Sources, findings: Vec<Finding>) -> Self {
        Self::InvalidManifest(Box::new(InvalidManifest { sources, findings }))
    }
}

pub(crate) const APPLY_FIRST: &str = "run `kelson apply --yes` for it first";
pub(crate) const RUN_AGAIN: &str =
    "once that is put right, run the command again: it picks up where it stopped";

impl From<Stopped> for Error {
    fn from(stopped: Stopped) -> Self {
        if stopped.failures.is_empty() { Self::Interrupted } else { Self::Stopped(stopped) }
    }
}

impl std::error::Error for Particular {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}
