//! Replaces the machines that are out of date.
//!
//! A roll keeps no record of its own. Before each wave it takes a new [`Survey`] of Auto Scaling
//! and the Nodes, so one that was killed is finished by running it again.

mod crew;
mod options;
mod reasons;
mod removal;
mod survey;
mod wave;

use std::collections::BTreeSet;

use kelson_protocol::Role;

use self::crew::Crew;
pub use self::options::{Options, Selection};
pub use self::removal::Removal;
pub(crate) use self::removal::{doomed_groups, nodes_group};
pub(crate) use self::survey::Configs;
pub use self::survey::{Candidate, Cohort, Place, Survey};
use self::wave::{Limits, Wave};
use crate::{Diagnosis, Event, Instance, Kubernetes, Result, Session, Subject, etcd};

/// Why a roll stopped.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("the cluster has no instance group {0:?}")]
    NoGroup(String),
    #[error("the plan removes or moves members, which cannot be done for some groups alone")]
    Partial,
    #[error("the API does not answer, so no machine can be drained")]
    Silent(#[source] Box<crate::Error>),
    #[error("the cluster is not ready, so no further machine is replaced: {problem}")]
    Unready { problem: String, diagnosis: Box<Diagnosis> },
    #[error("{node} was not drained in time: {blocked}")]
    Undrained { node: String, blocked: String },
    #[error("waited too long for {0}")]
    TimedOut(String),
}

impl Error {
    pub(crate) fn hint(&self) -> String {
        let hint = match self {
            Self::NoGroup(_) => "`kelson get ig` lists them",
            Self::Partial => "leave out --instance-group and --instance-group-roles",
            Self::Silent(_) => "reach it with --api-server, or do without it with --cloudonly",
            Self::Unready { .. } => {
                "put that right, with `kelson apply` if the manifest is at fault, and run the command again"
            }
            Self::Undrained { .. } => {
                "run the command again once the pod may leave, or pass --fail-on-drain-error=false"
            }
            Self::TimedOut(_) => "`kelson diagnose` says why",
        };
        hint.to_owned()
    }
}

/// Replaces every selected machine that is out of date, and returns how many that were. It ends
/// when the cluster is ready. The caller holds the lease.
///
/// Without `kubernetes`, no machine is drained, and only Auto Scaling is waited for.
pub async fn roll<'a>(
    session: &'a Session,
    subject: &'a Subject,
    kubernetes: impl Into<Option<&'a Kubernetes>>,
    options: &'a Options,
) -> Result<usize> {
    options.selection.vet(&subject.cluster)?;
    let mut crew = Crew::new(session, subject, kubernetes.into(), options).await?;
    let first = crew.survey().await?;
    let forced: BTreeSet<_> =
        first.machines().filter(|_| options.force).map(|machine| machine.id.clone()).collect();
    let is_doomed = |machine: &&Candidate| {
        (machine.is_stale() || forced.contains(&machine.id))
            && options.selection.has_instance(&machine.id)
    };
    let is_selected = |cohort: &&Cohort| options.selection.has_group(&cohort.name, cohort.role);

    let mut replaced = 0;
    for name in first.cohorts.iter().filter(is_selected).map(|cohort| &cohort.name) {
        // The set is fixed at the group's turn, so that nothing is replaced twice.
        let survey = crew.survey().await?;
        let Some(cohort) = survey.cohort(name) else { continue };
        let doomed: Vec<_> = cohort.machines.iter().filter(is_doomed).collect();
        let moves_etcd =
            cohort.role == Role::ControlPlane && crew.guards_etcd && !doomed.is_empty();
        if moves_etcd && survey.awaits_upgrade(&subject.cluster.versions) {
            session.interruptible(etcd::backup(session, subject)).await??;
        }
        crew.taint(cohort, &doomed).await;
        let doomed = doomed.iter().map(|machine| machine.id.clone()).collect();
        replaced += roll_group(&mut crew, name, doomed).await?;
    }
    crew.settle().await?;
    Ok(replaced)
}

async fn roll_group(
    crew: &mut Crew<'_>,
    name: &str,
    mut doomed: BTreeSet<String>,
) -> Result<usize> {
    let mut replaced = 0;
    while !doomed.is_empty() {
        let survey = crew.survey().await?;
        let Some(cohort) = survey.cohort(name) else { break };
        let limits = Limits::of(cohort, crew.has_api());
        let wave = Wave::next(cohort, &doomed, limits);
        if wave.retire.is_empty() {
            break;
        }
        // A cluster is never ready while one of its API servers is broken, and may not be while a
        // machine is half drained.
        if !(wave.mends && cohort.role.serves_api() || wave.is_under_way()) {
            crew.settle().await?;
        }
        crew.surge(cohort, &wave.detach).await?;
        if !cohort.pace.drain_and_terminate {
            let left = format!("The old machines of {name} stay, since drainAndTerminate is false");
            crew.session.emit(Event::Happened(&left));
            break;
        }
        crew.retire(cohort, &wave.retire).await?;
        doomed.retain(|id| wave.retire.iter().all(|machine| machine.id != *id));
        replaced += wave.retire.len();
    }
    Ok(replaced)
}

/// Replaces one machine, whatever state it and the cluster are in. With `surge`, a
/// worker's successor is ready before the worker is drained.
///
/// Without `kubernetes` the machine is simply terminated, even if etcd needs it.
pub async fn replace(
    session: &Session,
    subject: &Subject,
    kubernetes: Option<&Kubernetes>,
    options: &Options,
    Instance { id, instance_group, .. }: &Instance,
    surge: bool,
) -> Result<()> {
    let mut crew = Crew::unguarded(session, subject, kubernetes, options);
    let survey = crew.survey().await?;
    let found = survey.cohorts.iter().find_map(|cohort| {
        Some((cohort, cohort.machines.iter().find(|machine| machine.id == *id)?))
    });
    let Some((cohort, machine)) = found else {
        // Somebody has set it aside, so it gets no successor.
        if let Some(kubernetes) = kubernetes {
            crew::drain(session, kubernetes, options, id, instance_group).await?;
        }
        session.proceed()?;
        return Ok(subject.cloud.terminate(id, false).await?);
    };
    if kubernetes.is_none() {
        return crew.terminate(cohort, machine).await;
    }
    if surge && cohort.role == Role::Node && machine.place == Place::Serving && !machine.is_broken()
    {
        crew.surge(cohort, &[machine]).await?;
    } else if machine.place == Place::Detached {
        // The run that detached it may have ended before its successor was ready.
        crew.settle().await?;
    }
    crew.retire(cohort, &[machine]).await
}
