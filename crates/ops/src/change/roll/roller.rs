//! The acts that a roll is made of, each with the condition that it waits for.

use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use itertools::Itertools;
use kelson_aws::Fleet;
use kelson_protocol::Role;
use tokio::time::{Instant, sleep};

use super::error::RollError;
use super::options::RollOptions;
use super::replicas::Replicas;
use super::round::{Acts, Placed};
use crate::change::etcd::has_quorum;
use crate::change::operation::Leased;
use crate::change::waiting::{LOOK_EVERY, until};
use crate::cluster::{Kubernetes, OpenCluster};
use crate::inspect::{
    FleetStatus, Goal, GroupStatus, InstanceStatus, LifecycleState, WaitOptions, has_its_machines,
    serving, validate,
};
use crate::{Error, Event, Result, Session};

/// How long the next drain waits for the pods that the last has moved. It is about a boot, which is
/// what lies between two drains in kOps' order.
const RECOVERY: Duration = Duration::from_mins(2);
/// How long the API may fail to answer while a load balancer finds out that a control-plane node has gone.
const SILENCE: Duration = Duration::from_secs(40);
const TAINTS_AT_ONCE: usize = 8;

pub(super) struct Roller<'a> {
    pub(super) leased: &'a Leased,
    pub(super) cluster: &'a OpenCluster,
    pub(super) kubernetes: Option<&'a Kubernetes>,
    pub(super) options: &'a RollOptions,
    /// Whether a control-plane node goes only when etcd can do without it.
    pub(super) guards_etcd: bool,
    /// Whether the cluster has been found ready since it was last touched.
    pub(super) is_settled: bool,
    /// How many workers are not ready and about to be replaced, and so are not waited for.
    written_off: usize,
}

impl<'a> Roller<'a> {
    /// Without the API, etcd is guarded only if it has a quorum to lose.
    pub(super) async fn new(
        leased: &'a Leased,
        cluster: &'a OpenCluster,
        kubernetes: Option<&'a Kubernetes>,
        options: &'a RollOptions,
    ) -> Result<Self> {
        let guards_etcd = kubernetes.is_some() || has_quorum(leased, &cluster.store).await?;
        Ok(Self { guards_etcd, ..Self::unguarded(leased, cluster, kubernetes, options) })
    }

    /// Without the API, etcd is not guarded.
    pub(super) fn unguarded(
        leased: &'a Leased,
        cluster: &'a OpenCluster,
        kubernetes: Option<&'a Kubernetes>,
        options: &'a RollOptions,
    ) -> Self {
        let guards_etcd = kubernetes.is_some();
        Self {
            leased,
            cluster,
            kubernetes,
            options,
            guards_etcd,
            is_settled: false,
            written_off: 0,
        }
    }

    /// While the API is down, replaces the control-plane nodes that are out of date and broken, and
    /// waits for it to come back. Returns how many they were.
    ///
    /// An API that only cannot be reached from here has nodes that have booted, and a quorum.
    pub(super) async fn revive(&mut self) -> Result<usize> {
        let Some(kubernetes) = self.kubernetes else { return Ok(0) };
        if self.leased.interruptible(kubernetes.version()).await?.is_ok() {
            return Ok(0);
        }
        let Self { leased, cluster, options, .. } = *self;
        let (mut blind, mut replaced) = (Self::new(leased, cluster, None, options).await?, 0);
        let status = blind.look().await?;
        let is_selected = |it: &&GroupStatus| {
            it.role == Role::ControlPlane
                && it.rolling_update.drain_and_terminate
                && options.selection.has_group(&it.name, it.role)
        };
        for group in status.groups.iter().filter(is_selected) {
            for machine in &group.machines {
                let has_booted = match cluster.store.report(&machine.id).await? {
                    Some(report) => report.is_complete(),
                    // A rule may have expired it, but not the status, which is written every
                    // minute.
                    None => cluster
                        .store
                        .etcd_status(&group.name)
                        .await?
                        .is_some_and(|it| it.instance == machine.id),
                };
                let is_broken = !blind.guards_etcd || !has_booted;
                if is_broken && machine.is_stale() && options.selection.has_instance(&machine.id) {
                    blind.retire(&[vec![(group, machine)]]).await?;
                    replaced += 1;
                }
            }
        }
        if replaced > 0 {
            // Which workers are broken cannot be known yet.
            self.written_off = status.machines_of(Role::Node).count();
            self.settle().await?;
        }
        Ok(replaced)
    }

    /// Steers pods away from machines that are about to go, so that few have to move twice.
    pub(super) async fn taint(&self, machines: &[Placed<'_>]) {
        let Some(kubernetes) = self.kubernetes else { return };
        let nodes = machines.iter().filter(|(group, it)| group.role == Role::Node && it.has_node);
        let taint = async |(_, machine): &Placed<'_>| {
            if let Err(error) = kubernetes.steer_away(&machine.id).await {
                self.leased.emit(Event::Warning(&error.in_short()));
            }
        };
        stream::iter(nodes).for_each_concurrent(TAINTS_AT_ONCE, taint).await;
    }

    async fn drain_and_terminate(&self, (group, machine): Placed<'_>) -> Result<()> {
        let has_pods = group.role.is_node() && machine.lifecycle != LifecycleState::Warm;
        if let Some(kubernetes) = self.kubernetes.filter(|_| has_pods) {
            drain_node(self.leased, kubernetes, self.options, &machine.id, &group.name).await?;
            self.pause(self.options.post_drain_delay).await?;
        }
        if group.role.serves_api() && self.has_api() {
            let OpenCluster { cloud, spec, .. } = self.cluster;
            let (id, address) = (&machine.id, machine.address.as_deref());
            let can_go = async || Ok(cloud.has_stand_ins(&spec.name, id, address).await?);
            self.until("the load balancer to use the other API servers", can_go).await?;
        }
        self.terminate(group, machine).await
    }

    pub(super) async fn terminate(
        &self,
        group: &GroupStatus,
        machine: &InstanceStatus,
    ) -> Result<()> {
        let cloud = &self.cluster.cloud;
        match machine.lifecycle {
            LifecycleState::Serving if group.role == Role::ControlPlane => {
                return Box::pin(self.replace_control_plane_node(group, machine)).await;
            }
            LifecycleState::Serving if !group.is_pool => {
                self.leased.terminate(cloud, &machine.id).await?;
            }
            _ => self.leased.terminate_loose(cloud, &machine.id).await?,
        }
        self.tell(group, &machine.id, "Terminated");
        Ok(())
    }

    /// Waits until Auto Scaling no longer counts `machines`. Before that, the cluster would be
    /// found ready with them in place of their successors.
    async fn await_departure(&mut self, machines: &[Placed<'_>]) -> Result<()> {
        self.is_settled = false;
        let is_counted = |fleet: &Fleet, (group, machine): &Placed<'_>| {
            let wanted = self.cluster.spec.group(&group.name);
            wanted.is_some_and(|wanted| serving(fleet, wanted).any(|it| it.id == machine.id))
        };
        let are_gone = |fleet: &Fleet| !machines.iter().any(|it| is_counted(fleet, it));
        self.until_fleet("Auto Scaling to let go of the old machines", are_gone).await
    }

    async fn until_fleet(&self, what: &str, holds: impl Fn(&Fleet) -> bool) -> Result<()> {
        self.until(what, async || self.cluster.fleet().await.map(|fleet| holds(&fleet))).await
    }

    pub(super) async fn until(
        &self,
        what: &str,
        holds: impl AsyncFn() -> Result<bool>,
    ) -> Result<()> {
        let patience = self.options.validation_timeout;
        if until(self.leased, what, patience, holds).await? {
            return Ok(());
        }
        let late = RollError::TimedOut(what.to_owned());
        tolerate(self.leased, late, self.options.fail_on_validate_error)
    }

    async fn pause(&self, length: Duration) -> Result<()> {
        self.leased.interruptible(sleep(length)).await
    }

    pub(super) fn tell(&self, group: &GroupStatus, id: &str, done: &str) {
        self.leased.emit(Event::Happened(&format!("{done} {id} ({})", group.name)));
    }
}

impl Acts for Roller<'_> {
    fn has_api(&self) -> bool {
        self.kubernetes.is_some()
    }

    /// If the API is silent because its last machine is new, as after a run
    /// that was killed, that machine is waited for.
    async fn look(&mut self) -> Result<FleetStatus> {
        let began = Instant::now();
        let status = loop {
            match self.leased.interruptible(FleetStatus::of(self.cluster, self.kubernetes)).await? {
                Err(Error::Kubernetes { .. }) if began.elapsed() < SILENCE => {
                    self.leased.emit(Event::Began("Waiting for the API"));
                    self.pause(LOOK_EVERY).await?;
                }
                Err(silence @ Error::Kubernetes { .. }) => {
                    let blind = FleetStatus::of(self.cluster, None).await?;
                    if self.is_settled
                        || blind.machines_of(Role::ControlPlane).any(InstanceStatus::is_stale)
                    {
                        return Err(RollError::Silent(silence.into()).into());
                    }
                    // Which workers are broken cannot be known yet.
                    self.written_off = blind.machines_of(Role::Node).count();
                    self.settle().await?;
                }
                status => break status?,
            }
        };
        let workers = status.machines_of(Role::Node);
        let written_off =
            workers.filter(|it| it.is_broken() && (it.is_stale() || self.options.force)).count();
        self.is_settled &= written_off >= self.written_off;
        self.written_off = written_off;
        Ok(status)
    }

    /// Without the API, the cluster is ready once every group has its size.
    async fn settle(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_settled, true) {
            return Ok(());
        }
        let Self { leased, cluster, options, written_off, .. } = *self;
        if let Some(kubernetes) = self.kubernetes {
            return await_ready(leased, cluster, kubernetes, options, written_off).await;
        }
        let is_full = |fleet: &Fleet| has_its_machines(&cluster.spec, fleet);
        self.until_fleet("the groups to start their machines", is_full).await
    }

    async fn surge(&mut self, machines: &[Placed<'_>]) -> Result<()> {
        for (group, InstanceStatus { id, .. }) in machines {
            self.leased.detach(&self.cluster.cloud, id, &group.scaling.name).await?;
            self.tell(group, id, "Detached");
        }
        self.await_departure(machines).await?;
        self.settle().await
    }

    async fn retire(&mut self, batches: &[Vec<Placed<'_>>]) -> Result<()> {
        let (machines, mut batches) = (&batches.concat(), batches.iter().peekable());
        while let Some(batch) = batches.next() {
            let (nodes, mut moved) = (batch.iter().map(|(_, it)| &*it.id).collect_vec(), None);
            if let Some(kubernetes) = self.kubernetes.filter(|_| batches.peek().is_some()) {
                moved = Replicas::on(kubernetes, &nodes).await.ok().zip(Some(kubernetes));
            }
            let ends = batch.iter().map(|machine| self.drain_and_terminate(*machine));
            join_all(ends).await.into_iter().collect::<Result<()>>()?;
            if let Some((moved, kubernetes)) = moved {
                let are_back = async || Ok(moved.are_back(kubernetes).await.unwrap_or(false));
                until(self.leased, "the pods that have moved", RECOVERY, are_back).await?;
            }
        }
        let broken =
            machines.iter().filter(|(group, it)| group.role == Role::Node && it.is_broken());
        self.written_off = self.written_off.saturating_sub(broken.count());
        self.await_departure(machines).await?;
        self.settle().await?;
        let interval = machines.first().and_then(|(it, _)| self.options.intervals.get(&it.role));
        self.pause(interval.copied().unwrap_or_default()).await
    }
}

pub(crate) async fn drain_node(
    leased: &Leased,
    kubernetes: &Kubernetes,
    options: &RollOptions,
    node: &str,
    group: &str,
) -> Result<()> {
    leased.emit(Event::Happened(&format!("Draining {node} ({group})")));
    match leased.interruptible(kubernetes.drain(leased, node, options)).await? {
        Ok(()) => Ok(()),
        Err(blocked) => {
            let undrained = RollError::Undrained { node: node.to_owned(), blocked };
            tolerate(leased, undrained, options.fail_on_drain_error)
        }
    }
}

/// Waits until the cluster is ready, but for `spare_workers`.
pub(crate) async fn await_ready(
    session: &Session,
    cluster: &OpenCluster,
    kubernetes: &Kubernetes,
    options: &RollOptions,
    spare_workers: usize,
) -> Result<()> {
    let is_rotating = cluster.public_keys()?.rotation.is_some();
    let waiting = WaitOptions {
        goal: if is_rotating {
            Goal::ReadyToRotate { spare_workers }
        } else {
            Goal::Ready { spare_workers }
        },
        wait: options.validation_timeout,
        interval: LOOK_EVERY,
        count: options.validate_count,
    };
    let validation =
        session.interruptible(Box::pin(validate(session, cluster, kubernetes, waiting))).await??;
    let Some(diagnosis) = validation.diagnosis else { return Ok(()) };
    if !options.fail_on_validate_error {
        session.emit(Event::Warning(&diagnosis.cause()));
        return Ok(());
    }
    session.emit(Event::Diagnosed(&diagnosis));
    Err(RollError::Unready(diagnosis.cause()).into())
}

fn tolerate(session: &Session, error: RollError, is_fatal: bool) -> Result<()> {
    if is_fatal {
        return Err(error.into());
    }
    session.emit(Event::Warning(&error.to_string()));
    Ok(())
}
