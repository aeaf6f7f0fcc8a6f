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
use kelson_model::{Action, Change, KindId, Plan};
use kelson_protocol::Role;
use kelson_store::Header;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, DynamicObject, ListParams};

use super::removal::{DrainOptions, has_booted, machines_of};
use crate::change::operation::Leased;
use crate::change::waiting::expect;
use crate::cluster::{Kubernetes, OpenCluster};
use crate::inspect::KarpenterKind;
use crate::{Event, Result};

/// How long Karpenter may take to stop, or to tidy up after its machines.
const PATIENCE: Duration = Duration::from_mins(3);

/// Whether `plan` deletes Karpenter itself.
pub(crate) fn removes_karpenter(plan: &Plan, cluster: &OpenCluster) -> bool {
    let own = cluster.store.location().addon(NAME);
    plan.changes.iter().filter_map(deleted).any(|object| object.key == own)
}

/// The groups whose pools `plan` deletes.
pub(crate) fn doomed_pools(plan: &Plan) -> Vec<String> {
    let pools = plan.deleted_groups().filter(|(_, it)| it.resource.kind() == KindId::Object);
    pools.map(|(group, _)| group).collect()
}

/// The groups that the manifest lacks, and that still have machines of Karpenter's. A removal that
/// was killed or given up leaves them.
pub(crate) async fn abandoned_pools(plan: &Plan, cluster: &OpenCluster) -> Result<Vec<String>> {
    if cluster.spec.addons.karpenter.is_none() && !removes_karpenter(plan, cluster) {
        return Ok(Vec::new());
    }
    let is_abandoned = |machine: &Ec2Instance| {
        // A class of the user's own gives no such hash.
        let is_of_a_group = machine.karpenter.iter().any(|launched| !launched.settings.is_empty());
        is_of_a_group && !machine.is_ending() && cluster.spec.group(&machine.group).is_none()
    };
    let machines = cluster.fleet().await?.machines.into_iter();
    Ok(machines.filter(is_abandoned).map(|machine| machine.group).dedup().collect())
}

fn deleted(change: &Change) -> Option<&Object> {
    change.before().filter(|_| change.action == Action::Delete)
}

impl DrainOptions {
    /// Deletes the pools of `groups`, which it takes out of `plan`, and drains and terminates their
    /// machines. What is left of the plan may then take Karpenter away.
    pub(crate) async fn remove_pools(
        &self,
        leased: &Leased,
        cluster: &mut OpenCluster,
        (plan, groups): (&mut Plan, &[String]),
        await_others: bool,
    ) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let machines = machines_of(cluster, groups).await?;
        if let Some(kubernetes) = self.reach(leased, cluster, &machines, await_others).await? {
            // With their claims, as the leader would delete them, all Nodes would be drained at once.
            for group in groups {
                kubernetes
                    .delete_custom(KarpenterKind::POOL, group, DeleteParams::orphan())
                    .await?;
            }
        }
        let is_pool = |change: &mut Change| deleted(change).and_then(group_of).is_some();
        let documents =
            Plan { changes: plan.changes.extract_if(.., is_pool).collect(), ..Plan::default() };
        if !documents.changes.is_empty() {
            leased.execute(&cluster.cloud, &documents, &leased.execution()).await?;
        }

        self.empty(leased, cluster, groups, false).await?;
        for Ec2Instance { id, group, .. } in machines_of(cluster, groups).await? {
            leased.terminate_loose(&cluster.cloud, &id).await?;
            leased.emit(Event::Happened(&format!("Terminated {id} ({group})")));
        }
        if !self.cloud_only && has_booted(cluster, &cluster.fleet().await?.machines).await? {
            let tidied = Box::pin(tidy_up(leased, cluster, groups)).await;
            leased.proceed()?;
            if let Err(error) = tidied {
                let left = format!("Karpenter's objects are not gone yet: {}", error.in_short());
                leased.emit(Event::Warning(&left));
            }
        }
        Ok(())
    }
}

/// Deletes the claims of `groups`, and waits for their classes to go. Karpenter lets go of a class
/// last, after its Nodes and its launch templates.
async fn tidy_up(leased: &Leased, cluster: &OpenCluster, groups: &[String]) -> Result<()> {
    let kubernetes = cluster.connect().await?;
    let is_of_groups = |claim: &&DynamicObject| {
        groups.iter().any(|group| claim.data["spec"]["nodeClassRef"]["name"] == *group)
    };
    for claim in
        kubernetes.list_custom(&KarpenterKind::CLAIM.resource()).await?.iter().filter(is_of_groups)
    {
        let name = claim.name_any();
        kubernetes.delete_custom(KarpenterKind::CLAIM, &name, DeleteParams::background()).await?;
    }
    let are_gone = async || {
        let classes = kubernetes.list_custom(&KarpenterKind::CLASS.resource()).await?;
        Ok(classes.iter().all(|class| !groups.contains(&class.name_any())))
    };
    expect(leased, "Karpenter to tidy up", PATIENCE, are_gone).await
}

impl Kubernetes {
    async fn delete_custom(
        &self,
        kind: KarpenterKind,
        name: &str,
        how: DeleteParams,
    ) -> Result<()> {
        let kind = kind.resource();
        let objects = Api::<DynamicObject>::all_with(self.client(), &kind);
        let deleted = objects.delete_opt(name, &how).await;
        deleted.map(drop).map_err(self.failed(format!("delete the {} {name}", kind.kind)))
    }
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
    expect(leased, "Karpenter to stop", PATIENCE, has_stopped).await?;
    leased.emit(Event::Happened("Stopped Karpenter"));
    Ok(())
}
