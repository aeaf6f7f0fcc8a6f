//! Keeps Karpenter from answering a drain with new machines: a pool that is removed goes before its
//! machines, and for a pause the controller is stopped.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kelson_addons::karpenter::{NAME, NAMESPACE, PODS};
use kelson_aws::Ec2Instance;
use kelson_model::karpenter::group_of;
use kelson_model::kinds::Object;
use kelson_model::{Action, Change, Plan};
use kelson_protocol::Role;
use kelson_store::Header;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, DynamicObject, ListParams};

use super::error::RollError;
use super::removal::{DrainOptions, machines_of};
use crate::change::operation::Leased;
use crate::change::waiting::until;
use crate::cluster::OpenCluster;
use crate::inspect::KarpenterKind;
use crate::{Event, Result};

/// How long Karpenter may take to stop, or to tidy up after its machines.
const PATIENCE: Duration = Duration::from_mins(3);

/// Whether `plan` deletes a pool, or Karpenter itself.
pub(crate) fn touches_karpenter(plan: &Plan, cluster: &OpenCluster) -> bool {
    let own = cluster.store.location().addon(NAME);
    plan.changes.iter().any(|change| {
        let is_karpenter = change.before::<Object>().is_some_and(|object| object.key == own);
        change.action == Action::Delete && is_karpenter || deleted_pool(change).is_some()
    })
}

fn deleted_pool(change: &Change) -> Option<&str> {
    group_of(change.before().filter(|_| change.action == Action::Delete)?)
}

impl DrainOptions {
    /// Takes the deletions of pools out of `plan`, makes them, and drains and terminates the machines
    /// of the groups that the cluster no longer has. What is left of the plan may then take
    /// Karpenter away.
    pub(crate) async fn remove_pools(
        &self,
        leased: &Leased,
        cluster: &mut OpenCluster,
        plan: &mut Plan,
        await_others: bool,
    ) -> Result<()> {
        let changes = plan.changes.extract_if(.., |it| deleted_pool(it).is_some()).collect_vec();
        // A killed run leaves machines whose pool is gone already.
        let mut machines = cluster.fleet().await?.machines;
        machines.retain(|it| is_of_a_group(it) && cluster.spec.group(&it.group).is_none());
        let pools = changes.iter().filter_map(deleted_pool).map(str::to_owned);
        let groups = pools.chain(machines.iter().map(|it| it.group.clone())).unique().collect_vec();

        let kubernetes = self.reach(leased, cluster, &machines, await_others).await?;
        if !changes.is_empty() {
            let documents = Plan { changes, ..Plan::default() };
            leased.execute(&cluster.cloud, &documents, &leased.execution()).await?;
        }
        if let Some(kubernetes) = &kubernetes {
            // The leader would too, but the drain must not begin before it has.
            let kind = KarpenterKind::POOL.resource();
            let pools = Api::<DynamicObject>::all_with(kubernetes.client(), &kind);
            for group in &groups {
                let deleted = pools.delete_opt(group, &DeleteParams::background()).await;
                deleted.map_err(kubernetes.failed(format!("delete the NodePool {group}")))?;
            }
        }
        self.empty(leased, cluster, &groups, false).await?;
        for Ec2Instance { id, group, .. } in machines_of(cluster, &groups).await? {
            leased.terminate_loose(&cluster.cloud, &id).await?;
            leased.emit(Event::Happened(&format!("Terminated {id} ({group})")));
        }

        let Some(kubernetes) = kubernetes else { return Ok(()) };
        // A class goes last, after its claims and its launch templates.
        let are_gone = async || {
            let classes = kubernetes.list_custom(&KarpenterKind::CLASS.resource()).await?;
            Ok(classes.iter().all(|class| !groups.contains(&class.name_any())))
        };
        if !until(leased, "Karpenter to tidy up", PATIENCE, are_gone).await? {
            let left = format!("Karpenter has not let go of the classes {} yet", groups.join(", "));
            leased.emit(Event::Warning(&left));
        }
        Ok(())
    }
}

/// Whether Karpenter launched `machine` from a class of kelson's.
fn is_of_a_group(machine: &Ec2Instance) -> bool {
    machine.karpenter.as_ref().is_some_and(|launched| !launched.settings.is_empty())
}

/// Cordons the control plane, where Karpenter runs, and ends its pods. Nothing has to undo this
/// after a pause, since each control-plane node comes back as a new Node.
pub(crate) async fn stop_karpenter(leased: &Leased, cluster: &mut OpenCluster) -> Result<()> {
    let groups =
        cluster.spec.groups_of(Role::ControlPlane).map(|it| it.name.to_string()).collect_vec();
    let note = |header: &mut Header| header.cordoned.extend(groups.iter().cloned());
    leased.state()?.record(&mut cluster.state, note).await?;
    let (kubernetes, machines) = (cluster.connect().await?, machines_of(cluster, &groups).await?);
    let nodes: BTreeSet<_> = machines.into_iter().map(|machine| machine.id).collect();
    try_join_all(nodes.iter().map(|node| kubernetes.cordon(node))).await?;

    let is_there =
        |pod: &Pod| pod.spec.iter().flat_map(|it| &it.node_name).any(|it| nodes.contains(it));
    let has_stopped = async || {
        let own =
            ListParams::default().labels(PODS).fields(&format!("metadata.namespace={NAMESPACE}"));
        let running = kubernetes.list(own, is_there).await?;
        let pods = Api::<Pod>::namespaced(kubernetes.client(), NAMESPACE);
        for pod in &running {
            let deleted = pods.delete_opt(&pod.name_any(), &DeleteParams::default()).await;
            deleted.map_err(kubernetes.failed("stop Karpenter"))?;
        }
        Ok(running.is_empty())
    };
    if !until(leased, "Karpenter to stop", PATIENCE, has_stopped).await? {
        return Err(RollError::TimedOut("Karpenter to stop".to_owned()).into());
    }
    leased.emit(Event::Happened("Stopped Karpenter"));
    Ok(())
}
