//! Empties whole groups before their machines are terminated: those that the manifest no longer
//! has, or those of a pause.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use kelson_aws::Ec2Instance;
use kelson_model::{Found, KindId, Plan};
use kelson_protocol::{Role, tags};
use kelson_store::Header;

use super::error::RollError;
use super::options::RollOptions;
use super::roller::{await_ready, drain_node};
use crate::change::operation::Leased;
use crate::cluster::{Kubernetes, OpenCluster};
use crate::{Error, Event, Result};

/// At most one in so many of the machines is drained at once.
const SHARE: usize = 10;
/// How many are drained at once at least, where the pods are stopped and need no other place.
const BATCH_OF_DELETIONS: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct DrainOptions {
    /// Whether the machines are terminated undrained.
    pub cloud_only: bool,
    pub options: RollOptions,
}

/// The groups of Nodes that `plan` deletes.
pub(crate) fn doomed_groups(plan: &Plan) -> Vec<String> {
    plan.deleted_groups().filter_map(|(_, launcher)| nodes_group(launcher).cloned()).collect()
}

/// The instance group of an Auto Scaling group of Nodes. The control plane leaves through etcd instead.
pub(crate) fn nodes_group(found: &Found) -> Option<&String> {
    let has_role = |role| found.tags.contains_key(&tags::role(role));
    let is_of_nodes = found.resource.kind() == KindId::AutoscalingGroup
        && (has_role(Role::Node) || has_role(Role::ApiServer));
    found.tags.get(tags::INSTANCE_GROUP).filter(|_| is_of_nodes)
}

impl DrainOptions {
    /// Drains the Nodes of `groups`, and terminates the machines that would outlive them. With
    /// `await_others`, the rest of the cluster has to be ready for their pods first.
    pub(crate) async fn empty(
        &self,
        leased: &Leased,
        cluster: &mut OpenCluster,
        groups: &[String],
        await_others: bool,
    ) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let mut machines = machines_of(cluster, groups).await?;
        if let Some(kubernetes) = self.reach(leased, cluster, &machines, await_others).await? {
            let note = |header: &mut Header| header.cordoned.extend(groups.iter().cloned());
            leased.state()?.record(&mut cluster.state, note).await?;
            machines = match self.drain_groups(leased, cluster, &kubernetes, groups).await {
                // The removal is given up, and the pods need somewhere to run.
                Err(undrained) if undrained.is::<RollError>() => {
                    uncordon(leased, cluster, groups).await;
                    return Err(undrained);
                }
                drained => drained?,
            };
        }
        for Ec2Instance { id, group, .. } in machines.iter().filter(|machine| machine.detached) {
            leased.terminate_loose(&cluster.cloud, id).await?;
            leased.emit(Event::Happened(&format!("Terminated {id} ({group})")));
        }
        Ok(())
    }

    /// The API, unless `machines` go undrained.
    pub(super) async fn reach(
        &self,
        leased: &Leased,
        cluster: &OpenCluster,
        machines: &[Ec2Instance],
        await_others: bool,
    ) -> Result<Option<Kubernetes>> {
        if self.cloud_only || !has_booted(cluster, machines).await? {
            return Ok(None);
        }
        let kubernetes = cluster.connect().await?;
        kubernetes.version().await.map_err(|silence| RollError::Silent(silence.into()))?;
        if await_others {
            // Pods without a place are for their budgets to object to.
            let lenient = RollOptions { fail_on_validate_error: false, ..self.options.clone() };
            await_ready(leased, cluster, &kubernetes, &lenient, 0).await?;
        }
        Ok(Some(kubernetes))
    }

    /// Gives the machines that the groups have in the end.
    async fn drain_groups(
        &self,
        leased: &Leased,
        cluster: &OpenCluster,
        kubernetes: &Kubernetes,
        groups: &[String],
    ) -> Result<Vec<Ec2Instance>> {
        // An autoscaler may answer the evictions with more machines of these same groups.
        let mut drained = BTreeSet::new();
        loop {
            let machines = machines_of(cluster, groups).await?;
            let next: Vec<_> =
                machines.iter().filter(|machine| drained.insert(machine.id.clone())).collect();
            if next.is_empty() {
                return Ok(machines);
            }
            self.drain_all(leased, kubernetes, &next).await?;
        }
    }

    async fn drain_all(
        &self,
        leased: &Leased,
        kubernetes: &Kubernetes,
        machines: &[&Ec2Instance],
    ) -> Result<()> {
        // All at once, so that no pod moves from one of them to the next.
        try_join_all(machines.iter().map(|machine| kubernetes.cordon(&machine.id))).await?;
        let least = if self.options.disable_eviction { BATCH_OF_DELETIONS } else { 1 };
        for batch in machines.chunks(machines.len().div_ceil(SHARE).max(least)) {
            let drains = batch
                .iter()
                .map(|it| drain_node(leased, kubernetes, &self.options, &it.id, &it.group));
            join_all(drains).await.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }
}

/// Takes back the removals that were begun, and whose groups the manifest has again.
pub(crate) async fn lift_cordons(leased: &Leased, cluster: &mut OpenCluster) -> Result<()> {
    let cordoned = cluster.state.header.cordoned.iter();
    let back: Vec<_> =
        cordoned.filter(|group| cluster.spec.group(group).is_some()).cloned().collect();
    if !back.is_empty() && uncordon(leased, cluster, &back).await {
        let forget = |header: &mut Header| header.cordoned.retain(|group| !back.contains(group));
        leased.state()?.record(&mut cluster.state, forget).await?;
    }
    Ok(())
}

/// Lifts kelson's own cordons from the Nodes of `groups`, and says whether it could.
async fn uncordon(leased: &Leased, cluster: &OpenCluster, groups: &[String]) -> bool {
    let lift = async {
        let kubernetes = cluster.connect().await?;
        for Ec2Instance { id, group, .. } in machines_of(cluster, groups).await? {
            if kubernetes.uncordon(&id).await? {
                leased.emit(Event::Happened(&format!("Uncordoned {id} ({group})")));
            }
        }
        Ok(())
    };
    let warn = |error: &Error| {
        let warning = format!("Nodes stay cordoned until the next apply: {}", error.in_short());
        leased.emit(Event::Warning(&warning));
    };
    Box::pin(lift).await.inspect_err(warn).is_ok()
}

pub(super) async fn machines_of(
    cluster: &OpenCluster,
    groups: &[String],
) -> Result<Vec<Ec2Instance>> {
    let mut machines = cluster.fleet().await?.machines;
    machines.retain(|machine| groups.contains(&machine.group) && !machine.is_ending());
    Ok(machines)
}

/// Machines that have never reported run no pod, so a cluster that never came up needs no API.
pub(crate) async fn has_booted(cluster: &OpenCluster, machines: &[Ec2Instance]) -> Result<bool> {
    for machine in machines {
        if cluster.store.report(&machine.id).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
