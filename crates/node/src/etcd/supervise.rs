//! What a control-plane node does for etcd for as long as it runs: it reads the CLI's orders, and
//! reports its members' status to the state and to Prometheus.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use jiff::Timestamp;
use kelson_protocol::etcd::{Generation, MemberState, MemberStatus, Orders, Room, Status};
use kelson_store::Store;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::LocalMember;
use super::duties::LeaderDuties;
use super::fence::ApiServerFence;
use crate::machine::LocalMachine;
use crate::metrics::{self, EtcdReadings};
use crate::system::systemd;
use crate::{adoption, paths};

/// How often the orders are read. It is one small GET.
const PERIOD: Duration = Duration::from_secs(3);

/// Follows the orders, reports on etcd and does the leader's duties. It never returns.
pub(crate) async fn supervise(machine: &LocalMachine<'_>) {
    let Ok((access, plane)) = machine.access() else { return };
    let supervisor = Supervisor {
        machine,
        store: &access.store,
        desired: watch::Sender::default(),
        readings: watch::Sender::default(),
        failures: watch::Sender::default(),
    };
    tokio::join!(
        supervisor.follow_orders(),
        supervisor.observe(),
        supervisor.fence(),
        adoption::follow_volumes(machine),
        join_all(plane.etcd.iter().map(|cluster| supervisor.lead(&cluster.name))),
        metrics::serve(supervisor.readings.subscribe()),
    );
}

#[derive(Clone, PartialEq)]
struct DesiredState {
    orders: Orders,
    generation: Generation,
}

/// What the loops share. They are apart, so that neither S3 nor a long snapshot holds up the rest.
struct Supervisor<'a> {
    machine: &'a LocalMachine<'a>,
    store: &'a Store,
    desired: watch::Sender<Option<DesiredState>>,
    readings: watch::Sender<EtcdReadings>,
    /// The last failure of the leader's duties, by etcd cluster.
    failures: watch::Sender<BTreeMap<String, Option<String>>>,
}

impl Supervisor<'_> {
    async fn follow_orders(&self) {
        let mut refreshed = Instant::now();
        loop {
            let is_due = refreshed.elapsed() >= Status::HEARTBEAT;
            match self.read_desired(is_due).await {
                Ok(()) if is_due => refreshed = Instant::now(),
                Ok(()) => {}
                Err(error) => tracing::warn!("cannot follow etcd's orders: {error:#}"),
            }
            sleep(PERIOD).await;
        }
    }

    /// Reads the orders, and the rest of the desired state only if they are new or it `is_due`.
    async fn read_desired(&self, is_due: bool) -> Result<()> {
        let orders = self.store.orders().await?;
        if !is_due && self.desired.borrow().as_ref().is_some_and(|desired| desired.orders == orders)
        {
            return Ok(());
        }
        let (generation, clusters) = (self.store.generation().await?, self.clusters());
        if clusters.iter().any(|etcd| etcd.must_start_again(&generation, &orders)) {
            return boot_again("for a restore or a retirement").await;
        }
        for etcd in &clusters {
            etcd.commit(&orders).await.context("cannot commit the adoption")?;
        }
        self.desired.send_replace(Some(DesiredState { orders, generation }));

        for etcd in &clusters {
            let name = &etcd.cluster.name;
            // Only when it is due, so that a boot has the time to find that out by itself.
            if is_due && etcd.is_left_out().await {
                return boot_again(&format!("since etcd {name} has removed this member")).await;
            }
            if is_due && etcd.room().is_some_and(|room| room.volume_used() >= Room::TIGHT) {
                etcd.grow().await;
            }
            if let Some(last) = self.store.backup_index(name).await?.last() {
                self.readings.send_modify(|all| _ = all.backups.insert(name.clone(), last));
            }
        }
        Ok(())
    }

    async fn observe(&self) {
        let (mut changes, mut published) = (self.desired.subscribe(), None);
        loop {
            let answers = changes.borrow_and_update().as_ref().map(|desired| desired.orders.issued);
            let status = self.status(answers.unwrap_or_default()).await;
            self.readings.send_modify(|readings| readings.etcd.clone_from(&status.etcd));
            if published.as_ref().is_none_or(|before| is_news(&status, before)) {
                match self.store.put_etcd_status(&self.machine.config.group, &status).await {
                    Ok(()) => published = Some(status),
                    Err(error) => tracing::warn!("cannot report etcd's status: {error}"),
                }
            }
            let _ = tokio::time::timeout(PERIOD, changes.changed()).await;
        }
    }

    async fn status(&self, answers: Timestamp) -> Status {
        let clusters = self.clusters();
        let views = clusters.iter().map(async |etcd| {
            let (name, view) = (&etcd.cluster.name, etcd.observe().await);
            let readings = self.readings.borrow();
            let unchanged =
                readings.etcd.get(name).filter(|it| it.state.votes() == view.state.votes());
            let since = unchanged.map_or_else(Timestamp::now, |before| before.since);
            let failure = self.failures.borrow().get(name).cloned().flatten();
            (name.clone(), MemberStatus { since, failure, ..view })
        });
        Status {
            instance: self.machine.instance().id.clone(),
            etcd: join_all(views).await.into_iter().collect(),
            written: Timestamp::now(),
            answers,
            certificates: metrics::certificates(),
        }
    }

    async fn fence(&self) {
        let (mut fence, mut readings) = (ApiServerFence::default(), self.readings.subscribe());
        while readings.changed().await.is_ok() {
            let view = readings.borrow_and_update().etcd.get("main").cloned().unwrap_or_default();
            // The clients of a lone node have nowhere else to go.
            let is_alone = self.clusters().iter().all(|etcd| etcd.entries.len() == 1);
            if (view.state.votes() || !is_alone)
                && let Err(error) = fence.follow(&view).await
            {
                tracing::warn!("cannot stop or start the API server: {error:#}");
            }
        }
    }

    /// Does the duties in the etcd cluster `name` whenever this node's member leads it.
    async fn lead(&self, name: &str) {
        let (mut duties, mut readings) = (LeaderDuties::new(), self.readings.subscribe());
        while readings.changed().await.is_ok() {
            let view = readings.borrow_and_update().etcd.get(name).cloned().unwrap_or_default();
            let desired = self.desired.borrow().clone().filter(|desired| {
                view.state == MemberState::Leader
                    && view.generation == Some(desired.generation.number)
            });
            let etcd = self.clusters().into_iter().find(|etcd| etcd.cluster.name == name);
            let failure = match desired.zip(etcd) {
                Some((desired, etcd)) => duties.perform(self.machine, &etcd, &desired.orders).await,
                None => None,
            };
            if let Some(failure) = failure.as_ref().filter(|_| failure != view.failure) {
                tracing::warn!("etcd {name}: {failure}");
            }
            self.failures.send_modify(|failures| _ = failures.insert(name.to_owned(), failure));
        }
    }

    /// This node's members. There are none once the roster has dropped the node.
    fn clusters(&self) -> Vec<LocalMember<'_>> {
        self.machine.etcd().unwrap_or_default()
    }
}

async fn boot_again(why: &str) -> Result<()> {
    tracing::info!("booting again, {why}");
    systemd::systemctl(["restart", "--no-block", paths::AGENT]).await
}

/// Whether a status is worth a write. Sizes, revisions and the words of an exit wait for the next
/// heartbeat.
fn is_news(status: &Status, before: &Status) -> bool {
    let gist = |status: &Status| {
        let mut gist = Status { written: Timestamp::default(), ..status.clone() };
        for view in gist.etcd.values_mut() {
            (view.revision, view.size, view.size_in_use) = (0, 0, 0);
            view.room = None;
            view.exit = view.exit.as_ref().map(|_| String::new());
        }
        gist
    };
    status.written.duration_since(before.written).unsigned_abs() >= Status::HEARTBEAT
        || gist(status) != gist(before)
}
