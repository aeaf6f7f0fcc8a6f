//! Carries out a review's plan, in an order that loses neither etcd's quorum nor a pod.

use std::cell::OnceCell;

use itertools::Itertools;
use kelson_model::kinds::LoadBalancer;
use kelson_model::{Action, Attr, Key, Known, Model};

use super::bootstrap::bring_keys;
use super::etcd::Departures;
use super::operation::Leased;
use super::publish::{publish_downloads, publish_draft};
use super::roll::{DrainOptions, abandoned_pools, doomed_groups, doomed_pools, lift_cordons};
use crate::cluster::OpenCluster;
use crate::review::Review;
use crate::{Error, Event, Result};

#[derive(Clone, Debug, Default)]
pub struct ConvergeOptions {
    /// Whether the plan may destroy an etcd volume, the VPC, or all the machines of a group.
    pub allow_data_loss: bool,
    pub drain: DrainOptions,
}

/// Stores `manifest` and makes the changes. Afterwards `cluster` has its keys, its agents and,
/// unless the plan did not get that far, its API's address.
pub(super) async fn converge(
    leased: &Leased,
    cluster: &mut OpenCluster,
    mut review: Review,
    manifest: Option<String>,
    ConvergeOptions { allow_data_loss, drain }: &ConvergeOptions,
) -> Result<()> {
    review.refusal.take().map_or(Ok(()), Err)?;
    let destroyed: Vec<_> = review.plan.destructive().map(|change| change.key.clone()).collect();
    if !destroyed.is_empty() && !allow_data_loss {
        return Err(Error::Destructive(destroyed));
    }
    Departures::of(cluster, &review.plan).await?.retire(leased, cluster).await?;
    publish_draft(leased, cluster, &review, manifest).await?;
    let mut plan = std::mem::take(&mut review.plan);

    // A removed group is drained when its successors are there, unless they need its place.
    let mut pools = doomed_pools(&plan);
    if review.is_whole {
        pools.extend(abandoned_pools(&plan, cluster).await?);
    }
    let pools = pools.into_iter().unique().collect_vec();
    let cleanup =
        (!pools.is_empty() || !doomed_groups(&plan).is_empty()).then(|| plan.split_off_cleanup());
    drain.empty(leased, cluster, &doomed_groups(&plan), false).await?;

    // Machines wait for their agent, so the one large upload need not hold up the plan.
    let options = leased.execution();
    let upload = async {
        publish_downloads(leased, cluster, &review).await.inspect_err(|_| options.cancel.cancel())
    };
    let (uploaded, known) = tokio::join!(upload, leased.execute(&cluster.cloud, &plan, &options));
    uploaded?;
    let known = known?;
    let address = cluster.own_address(&review.draft.model, &known);
    cluster.address = address.clone().map_or_else(OnceCell::new, OnceCell::from);

    lift_cordons(leased, cluster).await?;
    if let Some(mut cleanup) = cleanup {
        let mut groups = review.draft.model.groups.values();
        let has_successors = groups.any(|group| plan.change(&group.launcher).is_some());
        drain.empty(leased, cluster, &doomed_groups(&cleanup), has_successors).await?;
        Box::pin(drain.remove_pools(leased, cluster, (&mut cleanup, &pools), has_successors))
            .await?;
        leased.execute(&cluster.cloud, &cleanup, &options).await?;
    }
    if review.is_whole {
        let (model, skipped) = (&review.draft.model, &review.inventory.skipped);
        let mut footprint = model.footprint();
        footprint.subnet_tags.extend(plan.new_subnet_tags());
        let unread = skipped.keys().map(ToString::to_string);
        footprint.kinds.extend(unread.filter(|kind| model.former.kinds.contains(kind)));
        leased.state()?.record(&mut cluster.state, |header| header.footprint = footprint).await?;
    }
    if address.is_some() {
        let is_made =
            |key: &Key| plan.changes.iter().any(|it| it.key == *key && it.action != Action::Update);
        let groups = review.draft.model.groups.iter();
        let on_new_volumes = groups.filter(|(_, group)| group.volumes.iter().any(is_made));
        let on_new_volumes: Vec<_> = on_new_volumes.map(|(name, _)| name.clone()).collect();
        Box::pin(bring_keys(leased, cluster, &on_new_volumes)).await?;
    }
    let mark_applied = async {
        let manifest = cluster.state.manifest.as_ref().filter(|_| review.is_last_part);
        let Some(manifest) = manifest else { return Ok(()) };
        Ok::<_, Error>(leased.state()?.mark_applied(&manifest.value).await?)
    };
    let (marked, awaited) =
        tokio::join!(mark_applied, await_balancers(leased, cluster, &review.draft.model, &known));
    marked.and(awaited)
}

/// Whoever looks up a new load balancer's name too early is left with a cached miss. So no run
/// ends before the name exists, not even one that only finishes a killed run's work.
async fn await_balancers(
    leased: &Leased,
    cluster: &OpenCluster,
    model: &Model,
    known: &Known,
) -> Result<()> {
    let waiting = |_| leased.emit(Event::Began("Waiting for the load balancer"));
    for (key, balancer) in model.all::<LoadBalancer>() {
        if known.get(key, Attr::Arn).is_some() {
            leased.interruptible(cluster.cloud.await_balancer(&balancer.name, &waiting)).await??;
        }
    }
    Ok(())
}
