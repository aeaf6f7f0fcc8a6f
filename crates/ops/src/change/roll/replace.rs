//! Replaces the machines that are out of date, stage by stage, or one that is named.

use std::collections::BTreeSet;

use kelson_protocol::Role;

use super::options::RollOptions;
use super::roller::{Roller, drain_node};
use super::round::{Acts, Tally, roll_stage, stages};
use crate::Result;
use crate::change::etcd::backup;
use crate::change::hand_over::withdraw_keys;
use crate::change::operation::Leased;
use crate::cluster::{Kubernetes, OpenCluster, has_readers_of_keys};
use crate::inspect::{GroupStatus, InstanceStatus, LifecycleState, ListedInstance};

/// Replaces every selected machine that is out of date, and returns how many that were. It ends
/// when the cluster is ready.
///
/// Without `kubernetes`, no machine is drained, and only Auto Scaling is waited for.
pub(crate) async fn roll(
    leased: &Leased,
    cluster: &OpenCluster,
    kubernetes: Option<&Kubernetes>,
    options: &RollOptions,
) -> Result<usize> {
    cluster.unless_paused()?;
    let mut roller = Roller::new(leased, cluster, kubernetes, options).await?;
    roller.resume().await?;
    let had_readers_of_keys = has_readers_of_keys(cluster).await?;
    let revived = Box::pin(roller.revive()).await?;
    let first = roller.look().await?;
    let forced: BTreeSet<_> =
        first.machines().filter(|_| options.force).map(|machine| machine.id.clone()).collect();
    let is_doomed = |machine: &&InstanceStatus| {
        (machine.is_stale() || forced.contains(&machine.id))
            && options.selection.has_instance(&machine.id)
    };
    let is_selected = |group: &&GroupStatus| options.selection.has_group(&group.name, group.role);
    let selected = first.groups.iter().filter(is_selected);
    let terminating = selected.filter(|group| group.rolling_update.drain_and_terminate);
    let planned = terminating.flat_map(|group| &group.machines).filter(is_doomed).count();
    let mut tally = Tally { replaced: revived, planned: revived + planned };
    for stage in stages(&first, options) {
        // The set is fixed at the stage's turn, so that nothing is replaced twice.
        let status = roller.look().await?;
        let groups = stage.iter().filter_map(|name| status.group(name));
        let doomed: Vec<_> = groups
            .flat_map(|group| group.machines.iter().filter(is_doomed).map(move |it| (group, it)))
            .collect();
        if doomed.iter().any(|(group, _)| group.is_pool) {
            tally.replaced += Box::pin(roller.have_replaced(&doomed)).await?;
            continue;
        }
        let moves_etcd =
            roller.guards_etcd && doomed.iter().any(|(group, _)| group.role == Role::ControlPlane);
        if moves_etcd && status.awaits_upgrade(&cluster.spec.versions) {
            leased.interruptible(backup(leased, cluster)).await??;
        }
        roller.taint(&doomed).await;
        let doomed = doomed.iter().map(|(group, it)| (group.name.clone(), it.id.clone())).unzip();
        Box::pin(roll_stage(leased, &mut roller, options, doomed, &mut tally)).await?;
    }
    roller.settle().await?;
    if had_readers_of_keys && tally.replaced > 0 {
        Box::pin(withdraw_keys(leased, cluster)).await?;
    }
    Ok(tally.replaced)
}

/// Finishes what a killed roll had begun, where no machine is left to replace.
pub(crate) async fn resume(
    leased: &Leased,
    cluster: &OpenCluster,
    options: &RollOptions,
) -> Result<()> {
    Roller::unguarded(leased, cluster, None, options).resume().await
}

/// Replaces one machine, whatever state it and the cluster are in. With `surge`, a
/// worker's successor is ready before the worker is drained.
///
/// Without `kubernetes` the machine is simply terminated, even if etcd needs it.
pub(crate) async fn replace_instance(
    leased: &Leased,
    cluster: &OpenCluster,
    kubernetes: Option<&Kubernetes>,
    options: &RollOptions,
    ListedInstance { id, instance_group, .. }: &ListedInstance,
    surge: bool,
) -> Result<()> {
    let mut roller = Roller::unguarded(leased, cluster, kubernetes, options);
    roller.resume().await?;
    let status = roller.look().await?;
    let found = status
        .groups
        .iter()
        .find_map(|group| Some((group, group.machines.iter().find(|machine| machine.id == *id)?)));
    let Some((group, machine)) = found else {
        // Somebody has set it aside, so it gets no successor.
        if let Some(kubernetes) = kubernetes {
            drain_node(leased, kubernetes, options, id, instance_group).await?;
        }
        return leased.terminate(&cluster.cloud, id).await;
    };
    if kubernetes.is_none() {
        return roller.terminate(group, machine).await;
    }
    if surge
        && group.role == Role::Node
        && machine.lifecycle == LifecycleState::Serving
        && !machine.is_broken()
    {
        if group.is_pool {
            return Box::pin(roller.drift(&[(group, machine)])).await;
        }
        roller.surge(&[(group, machine)]).await?;
    } else if machine.lifecycle == LifecycleState::Detached {
        // The run that detached it may have ended before its successor was ready.
        roller.settle().await?;
    }
    roller.retire(&[vec![(group, machine)]]).await
}
