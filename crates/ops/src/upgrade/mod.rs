//! Works out the steps that move a cluster to newer programs.
//!
//! A step is a change of the manifest or of the agent. It is applied and rolled like any other,
//! before the next is begun.

mod path;

use std::fmt;

use kelson_manifest::Finding;
use kelson_model::KindId;
use kelson_protocol::KubernetesVersion;
use kelson_protocol::assets::Versions;
use kelson_store::Versioned;

pub use self::path::EtcdVersion;
use crate::roll::{Candidate, Configs, Survey};
use crate::{AgentSources, Result, Review, Subject, Target, codes};

/// Why a cluster cannot go where it is asked to.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("going from {program} {from} to {to} is a downgrade, which {program} does not support")]
    Downgrade { program: &'static str, from: String, to: String },
    #[error("going from {program} {from} to {to} skips {via}")]
    Skip { program: &'static str, from: String, to: String, via: String },
    #[error("kelson does not know Kubernetes {0}")]
    Unknown(KubernetesVersion),
}

impl Error {
    pub(crate) fn hint(&self) -> String {
        match self {
            Self::Downgrade { from, .. } => format!("stay on {from} or later"),
            Self::Skip { via, .. } => {
                format!(
                    "`kelson upgrade cluster` goes by way of {via}, and finishes an upgrade that is under way"
                )
            }
            Self::Unknown(_) => {
                format!(
                    "the newest that it knows is {}; install a newer kelson",
                    KubernetesVersion::NEWEST
                )
            }
        }
    }
}

/// Where to go. What is not named goes as far as one upgrade takes it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wishes {
    /// The release of Kubernetes.
    pub kubernetes: Option<KubernetesVersion>,
    /// The release of etcd.
    pub etcd: Option<EtcdVersion>,
}

/// One change, which is applied and rolled by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// None: the machines catch up with the manifest as it is.
    Finish,
    /// Another agent.
    Agent,
    /// From one release of etcd to another.
    Etcd(EtcdVersion, EtcdVersion),
    /// From one release of Kubernetes to another.
    Kubernetes(KubernetesVersion, KubernetesVersion),
}

impl Step {
    /// What it sets in the manifest, as `PATH=VALUE`.
    pub fn assignment(self) -> Option<String> {
        match self {
            Self::Finish | Self::Agent => None,
            Self::Etcd(_, to) => Some(format!("spec.etcdClusters[*].version={to}")),
            Self::Kubernetes(_, to) => Some(format!("spec.kubernetesVersion={to}")),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finish => f.write_str("bring the machines up to the stored manifest"),
            Self::Agent => {
                f.write_str("move to the agent that came with this kelson, or that --agent names")
            }
            Self::Etcd(from, to) => write!(f, "move etcd from {from} to {to}"),
            Self::Kubernetes(from, to) => write!(f, "move Kubernetes from {from} to {to}"),
        }
    }
}

/// The steps of one upgrade, in their order. `agents` has the agent to move to.
///
/// A run that follows one that was killed heads for the same release, and not for the next.
pub async fn steps(
    subject: &Subject,
    survey: &Survey,
    agents: &AgentSources,
    wishes: Wishes,
) -> Result<Vec<Step>> {
    let Versions { kubernetes, ref etcd, .. } = subject.cluster.versions;
    let is_begun = subject.store.bucket().get_json(&subject.store.location().upgrade()).await?
        == Some(kubernetes);
    let mut running = survey.machines().filter_map(|it| it.versions.as_ref());
    let target = match wishes.kubernetes {
        Some(named) => named,
        None if is_begun || running.any(|it| it.kubernetes < kubernetes) => kubernetes,
        None => path::next_kubernetes(kubernetes),
    };
    let changes =
        path::etcd(etcd, wishes.etcd)?.into_iter().chain(path::kubernetes(kubernetes, target)?);
    let Some(Versioned { value: stored, .. }) = &subject.state.agents else {
        return Ok(changes.collect());
    };

    let is_behind = is_begun
        || survey.machines().any(Candidate::is_stale)
        || has_unapplied_user_data(subject).await?;
    let has_other_agent = agents.resolve(&subject.cluster, stored.clone())?.pins != *stored;
    let first = [is_behind.then_some(Step::Finish), has_other_agent.then_some(Step::Agent)];
    Ok(first.into_iter().flatten().chain(changes).collect())
}

/// Records the release of Kubernetes that `steps` end at, until [`end`].
///
/// Once the last old machine has been terminated, nothing else tells an upgrade that was killed
/// from one that is over, and the step to the next minor cannot be taken back.
pub async fn begin(subject: &Subject, steps: &[Step]) -> Result<()> {
    let target = match steps.last() {
        Some(Step::Kubernetes(_, to)) => *to,
        _ => subject.cluster.versions.kubernetes,
    };
    Ok(subject
        .store
        .bucket()
        .put(&subject.store.location().upgrade(), serde_json::json!(target).to_string())
        .await?)
}

/// Records that no upgrade is under way.
pub async fn end(subject: &Subject) -> Result<()> {
    Ok(subject.store.bucket().delete(&subject.store.location().upgrade()).await?)
}

/// User data names the agent and the configuration, so this is how a step looks that was stored
/// and never applied.
async fn has_unapplied_user_data(subject: &Subject) -> Result<bool> {
    let plan = subject.pending().await?;
    let templates = plan.changes.iter().filter(|change| change.key.kind == KindId::LaunchTemplate);
    Ok(templates.flat_map(|change| &change.differences).any(|it| it.field == "user_data"))
}

/// The error to report if the manifest is more than one step from what the control plane runs.
///
/// The check compares it with the release that was last applied, which machines may not have yet.
pub async fn skew(subject: &Subject, review: &Review, target: Target) -> Result<Option<Finding>> {
    let plan = match target {
        Target::Direct => &review.plan,
        Target::Terraform => &kelson_model::diff(&review.draft.model, &review.inventory),
    };
    let launches_others =
        plan.changes.iter().any(|it| it.key.kind == KindId::LaunchTemplate && it.found.is_some());
    let is_known = review.report.findings.iter().any(|finding| finding.code == codes::VERSION_SKEW);
    if !launches_others || is_known {
        return Ok(None);
    }
    let Subject { cluster, cloud, .. } = subject;
    let mut machines = cloud.fleet(&cluster.name).await?.machines;
    machines.retain(|it| {
        !it.is_ending() && cluster.group(&it.group).is_some_and(|it| it.role.serves_api())
    });
    let configs =
        Configs::read(subject, machines.iter().filter_map(|it| Some((&*it.group, it.config?))))
            .await?;
    let running: Vec<_> = machines.iter().filter_map(|machine| configs.versions(machine)).collect();

    Ok(path::vet(&running, &cluster.versions).err().map(|error| {
        let message = format!("the control plane runs another release: {error}");
        Finding::error(codes::VERSION_SKEW, message).at(cluster.version.span).hint(error.hint())
    }))
}
