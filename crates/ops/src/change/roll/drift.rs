//! Has Karpenter replace its own machines, and waits for that.
//!
//! Karpenter starts each successor first, and keeps to the pool's budgets and the pods'. kelson
//! could do neither for it, since it launches none of these machines.

use std::collections::BTreeSet;

use itertools::Itertools;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use serde_json::json;

use super::error::RollError;
use super::roller::Roller;
use super::round::{Acts, Placed};
use crate::change::waiting::until;
use crate::cluster::Kubernetes;
use crate::inspect::{KarpenterKind, KarpenterObjects};
use crate::{Event, Result};

/// The annotation by which Karpenter knows which form of its NodePool a NodeClaim was made from.
const POOL_HASH: &str = "karpenter.sh/nodepool-hash";

impl Roller<'_> {
    /// Returns how many of `machines` have been replaced.
    pub(super) async fn have_replaced(&mut self, machines: &[Placed<'_>]) -> Result<usize> {
        let (going, staying): (Vec<Placed<'_>>, Vec<_>) =
            machines.iter().partition(|(group, _)| group.rolling_update.drain_and_terminate);
        let names =
            |machines: &[Placed<'_>]| machines.iter().map(|(it, _)| &it.name).dedup().join(", ");
        if !staying.is_empty() {
            let left = format!(
                "The old machines of {} stay, since drainAndTerminate is false",
                names(&staying)
            );
            self.leased.emit(Event::Happened(&left));
        }
        if going.is_empty() {
            return Ok(0);
        }
        if !self.has_api() {
            let left = format!(
                "The machines of {} are left to Karpenter, which needs the API",
                names(&going)
            );
            self.leased.emit(Event::Warning(&left));
            return Ok(0);
        }
        // Karpenter disrupts no machine that has never been ready.
        let (broken, working): (Vec<Placed<'_>>, Vec<_>) =
            going.iter().partition(|(_, it)| it.is_broken());
        if !broken.is_empty() {
            self.retire(&[broken]).await?;
        }
        self.drift(&working).await?;
        Ok(going.len())
    }

    /// Makes `machines` drift, and waits until they are gone and the cluster is ready. The time
    /// starts anew with each that goes.
    pub(super) async fn drift(&mut self, machines: &[Placed<'_>]) -> Result<()> {
        let Some(kubernetes) = self.kubernetes else { return Ok(()) };
        // Only then has the leader applied the class that the successors are to be of.
        self.settle().await?;
        let mut left = machines.to_vec();
        let ids: BTreeSet<_> = machines.iter().map(|(_, machine)| machine.id.as_str()).collect();
        let objects = KarpenterObjects::of(kubernetes, &self.cluster.spec).await?;
        for (claim, instance, drift) in objects.claims() {
            if drift.is_none() && ids.contains(instance) {
                kubernetes.mark_as_drifted(claim).await?;
            }
        }
        let running = async || {
            let machines = self.cluster.fleet().await?.machines.into_iter();
            Ok::<BTreeSet<_>, crate::Error>(
                machines.filter(|it| !it.is_ending()).map(|it| it.id).collect(),
            )
        };
        let patience = self.options.validation_timeout.saturating_add(self.options.drain_timeout);
        while let Some((_, first)) = left.first() {
            let what = format!("Karpenter to replace {} of its machines", left.len());
            let one_has_gone = async || {
                let running = running().await?;
                Ok(left.iter().any(|(_, machine)| !running.contains(&machine.id)))
            };
            if !until(self.leased, &what, patience, one_has_gone).await? {
                return Err(RollError::Undisrupted(first.id.clone()).into());
            }
            let running = running().await?;
            for (group, machine) in left.extract_if(.., |(_, it)| !running.contains(&it.id)) {
                self.tell(group, &machine.id, "Karpenter has replaced");
            }
        }
        self.is_settled = false;
        self.settle().await
    }
}

impl Kubernetes {
    /// Karpenter cannot see all that outdates a machine, such as a kubelet from the middle of an
    /// upgrade. But it finds a claim drifted whose hash is not its pool's.
    async fn mark_as_drifted(&self, claim: &DynamicObject) -> Result<()> {
        let claims =
            Api::<DynamicObject>::all_with(self.client(), &KarpenterKind::CLAIM.resource());
        let mark = Patch::Merge(json!({"metadata": {"annotations": {POOL_HASH: "outdated"}}}));
        match claims.patch(&claim.name_any(), &PatchParams::default(), &mark).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            marked => marked
                .map(drop)
                .map_err(self.failed(format!("mark {} as drifted", claim.name_any()))),
        }
    }
}
