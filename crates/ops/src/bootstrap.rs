//! Brings the bootstrap machine when a member lacks the keys, and removes it afterwards.
//!
//! Whether it should exist follows from the state alone, which is written before the account is
//! changed. So wherever one of these is killed, the next plan finishes its work. All of them do
//! nothing for a cluster without the annotation, and those that write expect the lease.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;
use kelson_aws::Options;
use kelson_manifest::Cluster;
use kelson_protocol::Role;
use kelson_protocol::bootstrap::Authorisation;
use tokio::time::{Instant, sleep};

use crate::{
    Event, Goal, Kubernetes, Result, Session, Subject, Validation, Waiting, apply, validate,
};

const INTERVAL: Duration = Duration::from_secs(5);

/// Why the bootstrap machine has to stay, or cannot come.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("{0} has no bootstrap machine")]
    NotAnnotated(String),
    #[error("the bootstrap machine is still needed: {0}")]
    Unhealthy(String),
    #[error("the bootstrap machine is still needed: the keys have not reached {members}")]
    Undelivered { members: String, outdated: bool },
    #[error("the keys have not reached {0}, and Terraform has to bring the bootstrap machine back")]
    NeedsTerraform(String),
}

impl Error {
    pub(crate) fn hint(&self) -> String {
        let hint = match self {
            Self::NotAnnotated(_) => "the annotation `kelson/bootstrap: temporary` gives it one",
            Self::Undelivered { outdated: true, .. } => {
                "their successors get the keys: run `kelson rolling-update cluster --yes`, and \
                 then `kelson destroy bootstrap`"
            }
            Self::Unhealthy(_) | Self::Undelivered { .. } => {
                "`kelson wait-for bootstrap-complete` waits for that, and `kelson diagnose` says \
                 what holds it up"
            }
            Self::NeedsTerraform(_) => "render again, apply that, and run this command again",
        };
        hint.to_owned()
    }
}

/// Which members lack the keys, and which may get them.
#[derive(Default)]
pub(crate) struct Custody {
    authorisation: Authorisation,
    lacking: BTreeSet<String>,
}

impl Custody {
    /// That of a cluster that was never applied.
    pub(crate) fn of_new(cluster: &Cluster) -> Self {
        let members = cluster.groups_of(Role::ControlPlane).map(|group| group.name.to_string());
        let lacking = members.filter(|_| *cluster.temporary_bootstrap).collect();
        Self { authorisation: Authorisation::default(), lacking }
    }

    pub(crate) async fn of(subject: &Subject) -> Result<Self> {
        let Self { mut lacking, authorisation } = Self::of_new(&subject.cluster);
        let Some(keys) = subject.state.keys.as_ref().filter(|_| !lacking.is_empty()) else {
            return Ok(Self { authorisation, lacking });
        };
        let store = &subject.store;
        let holdings = lacking.iter().map(async |group| {
            let holding = store.holding(group).await?;
            Ok(holding.map(|holding| (group.clone(), holding)))
        });
        let (authorisation, roster, holdings) =
            tokio::try_join!(store.authorisation(), store.roster(), try_join_all(holdings))?;
        let members = roster.map(|roster| roster.control_plane).unwrap_or_default();
        for (group, holding) in holdings.into_iter().flatten() {
            if members.iter().any(|member| member.group == group && holding.covers(member, keys)) {
                lacking.remove(&group);
            }
        }
        Ok(Self { authorisation, lacking })
    }

    /// It stays beyond the last delivery, until the control plane has been seen to be healthy.
    pub(crate) fn needs_machine(&self) -> bool {
        !self.lacking.is_empty() || !self.authorisation.groups.is_empty()
    }

    /// A new round for those that lack the keys. The last may have been spent on a machine that
    /// ended before it had stored them.
    pub(crate) fn authorise(self) -> Option<Authorisation> {
        let round = self.authorisation.round + 1;
        (!self.lacking.is_empty()).then_some(Authorisation { round, groups: self.lacking })
    }
}

/// Whether the cluster has, or is to have, its bootstrap machine.
pub async fn is_present(subject: &Subject) -> Result<bool> {
    Ok(Custody::of(subject).await?.needs_machine())
}

/// Brings the machine back if a member has turned out to lack the keys, as one on a new volume does.
pub async fn attend(session: &Session, subject: &mut Subject) -> Result<()> {
    let Custody { authorisation, lacking } = Custody::of(subject).await?;
    if lacking.is_empty() {
        return Ok(());
    }
    if lacking.is_subset(&authorisation.groups) {
        return replace_if_outdated(session, subject).await;
    }
    let members = lacking.iter().join(", ");
    session.emit(Event::Happened(&format!("The bootstrap machine is to serve {members}")));
    match follow_state(session, subject).await {
        Err(crate::Error::ManagedByTerraform(_)) => Err(Error::NeedsTerraform(members).into()),
        followed => followed,
    }
}

/// A repair of the manifest has to reach the machine too. It holds nothing, and no roll knows it.
async fn replace_if_outdated(session: &Session, subject: &Subject) -> Result<()> {
    let mut machines = subject.cloud.fleet(&subject.cluster.name).await?.machines;
    machines.retain(|it| it.group == Cluster::BOOTSTRAP_GROUP && it.outdated && !it.is_ending());
    // One that Auto Scaling does not list yet only seems to be outdated.
    for machine in machines.iter().filter(|machine| machine.lifecycle.is_some()) {
        session.proceed()?;
        subject.cloud.terminate(&machine.id, false).await?;
        session.emit(Event::Happened(&format!("Replacing the bootstrap machine {}", machine.id)));
    }
    Ok(())
}

/// Waits until the control plane is healthy and every member holds the keys. It writes nothing.
pub async fn wait(
    session: &Session,
    subject: &Subject,
    kubernetes: &Kubernetes,
    timeout: Duration,
) -> Result<Validation> {
    let began = Instant::now();
    let waiting = Waiting { goal: Goal::ControlPlane, wait: timeout, interval: INTERVAL, count: 1 };
    let validation = validate(session, subject, kubernetes, waiting).await?;
    while validation.health.is_ready() {
        let Custody { lacking, .. } = Custody::of(subject).await?;
        if lacking.is_empty() {
            break;
        }
        let machines = subject.cloud.fleet(&subject.cluster.name).await?.machines;
        let outdated = machines.iter().any(|it| it.outdated && lacking.contains(&it.group));
        if outdated || began.elapsed() >= timeout {
            return Err(Error::Undelivered { members: lacking.iter().join(", "), outdated }.into());
        }
        sleep(INTERVAL).await;
    }
    Ok(validation)
}

/// Waits for the control plane, and then removes the machine with all that belongs to it.
pub async fn finish(
    session: &Session,
    subject: &mut Subject,
    kubernetes: &Kubernetes,
    timeout: Duration,
) -> Result<()> {
    if !*subject.cluster.temporary_bootstrap {
        return Ok(());
    }
    let custody = Custody::of(subject).await?;
    if custody.needs_machine() {
        let waited = session.interruptible(wait(session, subject, kubernetes, timeout)).await??;
        if let Some(problem) = waited.health.failures.into_iter().next() {
            return Err(Error::Unhealthy(problem.message).into());
        }
        session.proceed()?;
        let nobody = Authorisation { groups: BTreeSet::new(), ..custody.authorisation };
        subject.store.authorise(&nobody).await?;
    }
    match follow_state(session, subject).await {
        Err(crate::Error::ManagedByTerraform(_)) => session.emit(Event::Happened(
            "The bootstrap machine may go: render again, or set the variable `bootstrap` to false, \
             and apply that",
        )),
        followed => followed?,
    }
    Ok(())
}

/// Makes or removes the machine's resources as the state says, and touches no others.
async fn follow_state(session: &Session, subject: &mut Subject) -> Result<()> {
    let mut review = subject.review_unchecked(session).await?;
    review.refusal.map_or(Ok(()), Err)?;
    let Some(bootstrap) = &review.draft.model.bootstrap else { return Ok(()) };
    review.plan.changes.retain(|change| bootstrap.resources.contains_key(&change.key));

    apply::store(session, subject, &review.draft, None).await?;
    let options = Options { cancel: session.cancel().child_token(), ..Options::default() };
    apply::execute(session, &subject.cloud, &review.plan, &options).await?;
    if !bootstrap.needed && !review.plan.changes.is_empty() {
        session.emit(Event::Happened("Removed the bootstrap machine"));
    }
    Ok(())
}
