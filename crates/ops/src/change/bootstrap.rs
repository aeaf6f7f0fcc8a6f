//! Brings the bootstrap machine when a control-plane node lacks the keys, and removes it afterwards.
//!
//! Whether it should exist follows from the state alone, which is written before the account is
//! changed. So wherever one of these is killed, the next plan finishes its work. A cluster without
//! the annotation gets no machine.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use kelson_manifest::Cluster;
use kelson_protocol::bootstrap::Authorisation;

use super::hand_over::offer_keys_again;
use super::operation::{Leased, Operation};
use super::publish::publish_draft;
use crate::cluster::{Claim, KeyCustody, Kubernetes, OpenCluster};
use crate::inspect::{StillNeeded, await_bootstrap};
use crate::{Error, Event, Result, Session};

pub struct DestroyBootstrap {
    pub cluster: OpenCluster,
}

impl Operation for DestroyBootstrap {
    type Preview = ();
    type Outcome = ();
    const NAME: &'static str = "destroy bootstrap";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, _: &Session) -> Result<()> {
        if !*self.cluster.spec.temporary_bootstrap {
            return Err(Error::hinted(
                format!("{} has no bootstrap machine", self.cluster.spec.name),
                "the annotation `kelson/bootstrap: temporary` gives it one",
            ));
        }
        Ok(())
    }

    async fn carry_out(&mut self, leased: &Leased, (): ()) -> Result<()> {
        let kubernetes = self.cluster.connect().await?;
        remove_bootstrap_machine(leased, &mut self.cluster, &kubernetes, Duration::ZERO).await
    }
}

/// Sends the keys to a node that has turned out to lack them, as one on a new volume does. The
/// `believed` groups are those that have good reason to.
pub(super) async fn bring_keys(
    leased: &Leased,
    cluster: &mut OpenCluster,
    believed: &[String],
) -> Result<()> {
    if !*cluster.spec.temporary_bootstrap {
        return Box::pin(offer_keys_again(leased, cluster, believed)).await;
    }
    let KeyCustody { authorisation, lacking } = KeyCustody::of(cluster).await?;
    if lacking.is_empty() {
        return Ok(());
    }
    if lacking.is_subset(&authorisation.groups) {
        return replace_if_outdated(leased, cluster).await;
    }
    let groups = lacking.iter().join(", ");
    leased.emit(Event::Happened(&format!("The bootstrap machine is to serve {groups}")));
    match follow_state(leased, cluster).await {
        Err(Error::ManagedByTerraform(_)) => Err(Error::hinted(
            format!(
                "the keys have not reached {groups}, and Terraform has to bring the bootstrap machine back"
            ),
            "render again, apply that, and run this command again",
        )),
        followed => followed,
    }
}

/// A repair of the manifest has to reach the machine too. It holds nothing, and no roll knows it.
async fn replace_if_outdated(leased: &Leased, cluster: &OpenCluster) -> Result<()> {
    let mut machines = cluster.fleet().await?.machines;
    machines.retain(|it| it.group == Cluster::BOOTSTRAP_GROUP && it.outdated && !it.is_ending());
    // One that Auto Scaling does not list yet only seems to be outdated.
    for machine in machines.iter().filter(|machine| machine.lifecycle.is_some()) {
        leased.terminate(&cluster.cloud, &machine.id).await?;
        leased.emit(Event::Happened(&format!("Replacing the bootstrap machine {}", machine.id)));
    }
    Ok(())
}

/// Removes the machine if there is one and it may go now, or else warns that it stays.
pub(super) async fn tidy_bootstrap_machine(
    leased: &Leased,
    cluster: &mut OpenCluster,
    kubernetes: &Kubernetes,
) -> Result<()> {
    if !cluster.has_bootstrap_machine().await? {
        return Ok(());
    }
    match Box::pin(remove_bootstrap_machine(leased, cluster, kubernetes, Duration::ZERO)).await {
        Err(stays) if stays.is::<StillNeeded>() => {
            leased.emit(Event::Warning(&format!("{stays}; {}", stays.hint().unwrap_or_default())));
            Ok(())
        }
        removed => removed,
    }
}

/// Waits for the control plane, and then removes the machine with all that belongs to it.
pub(super) async fn remove_bootstrap_machine(
    leased: &Leased,
    cluster: &mut OpenCluster,
    kubernetes: &Kubernetes,
    timeout: Duration,
) -> Result<()> {
    if !*cluster.spec.temporary_bootstrap {
        return Ok(());
    }
    let custody = KeyCustody::of(cluster).await?;
    if custody.needs_machine() {
        let waiting = Box::pin(await_bootstrap(leased, cluster, kubernetes, timeout));
        let failures = leased.interruptible(waiting).await??.health.failures;
        if let Some(problem) = failures.into_iter().next() {
            return Err(StillNeeded::Unhealthy(problem.message).into());
        }
        let nobody = Authorisation { groups: BTreeSet::new(), ..custody.authorisation };
        leased.state()?.authorise(&nobody).await?;
    }
    match follow_state(leased, cluster).await {
        Err(Error::ManagedByTerraform(_)) => leased.emit(Event::Happened(
            "The bootstrap machine may go: render again, or set the variable `bootstrap` to false, \
             and apply that",
        )),
        followed => followed?,
    }
    Ok(())
}

/// Makes or removes the machine's resources as the state says, and touches no others.
async fn follow_state(leased: &Leased, cluster: &mut OpenCluster) -> Result<()> {
    let mut review = cluster.review_unchecked(leased).await?;
    review.refusal.take().map_or(Ok(()), Err)?;
    let Some(bootstrap) = &review.draft.model.bootstrap else { return Ok(()) };
    review.plan.changes.retain(|change| bootstrap.resources.contains_key(&change.key));

    publish_draft(leased, cluster, &review, None).await?;
    leased.execute(&cluster.cloud, &review.plan, &leased.execution()).await?;
    if !bootstrap.needed && !review.plan.changes.is_empty() {
        leased.emit(Event::Happened("Removed the bootstrap machine"));
    }
    Ok(())
}
