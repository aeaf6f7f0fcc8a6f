//! Waits until a cluster is ready, or until it is clear that it will not be.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use kelson_aws::Fleet;
use kelson_check::Report;
use kelson_manifest::{Cluster, Cni};
use tokio::time::{Instant, sleep};

use super::diagnose::troubles;
use super::etcd::EtcdStatus;
use super::probe::{HealthProbe, Probe};
use super::readiness::Goal;
use crate::cluster::{Kubernetes, OpenCluster};
use crate::{Diagnosis, Event, Health, Result, Session, Trouble};

/// How often the machines that are not ready are looked into, and how many of each group.
const INQUIRE_EVERY: Duration = Duration::from_secs(3);
const INQUIRE_PER_GROUP: usize = 3;
/// How long a step must fail before that is believed to be permanent. A new role or rule takes
/// some seconds to work everywhere, and until then looks just like a missing one.
const BOOT_GRACE: Duration = Duration::from_secs(40);
/// How long a launch must fail. Auto Scaling tries again only after a minute or so.
const LAUNCH_GRACE: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, Debug)]
pub struct WaitOptions {
    pub goal: Goal,
    /// How long to wait. With zero, the cluster is looked at once.
    pub wait: Duration,
    /// The longest pause between two looks. The first ones are shorter.
    pub interval: Duration,
    /// How many looks in a row, a whole interval apart, must find the cluster ready.
    pub count: u32,
}

impl WaitOptions {
    /// How an installation is waited for. Nodes that lack the user's own pod network can only
    /// register.
    pub fn for_installation(spec: &Cluster, wait: Duration) -> Self {
        let goal = match *spec.cni {
            Cni::Own { .. } => Goal::Registered,
            _ => Goal::Ready { spare_workers: 0 },
        };
        Self { goal, wait, interval: Duration::from_secs(10), count: 1 }
    }
}

pub struct Validation {
    /// The last look.
    pub health: Health,
    /// Why the cluster is not ready, unless it is.
    pub diagnosis: Option<Diagnosis>,
}

/// Looks at the cluster until it is ready, the time is up, or a machine has failed for good.
pub async fn validate(
    session: &Session,
    cluster: &OpenCluster,
    kubernetes: &Kubernetes,
    options: WaitOptions,
) -> Result<Validation> {
    cluster.unless_paused()?;
    validate_by(session, &HealthProbe::new(cluster, kubernetes, options.goal).await?, options).await
}

pub(crate) async fn validate_by(
    session: &Session,
    probe: &impl Probe,
    WaitOptions { wait, interval, count, .. }: WaitOptions,
) -> Result<Validation> {
    session.emit(Event::Began("Waiting for the cluster"));
    let (began, mut tracker, mut successes) = (Instant::now(), FailureTracker::default(), 0);
    loop {
        let (fleet, health) = match probe.examine().await {
            Err(error) if began.elapsed() < wait && !error.is_denied() => {
                session.emit(Event::Warning(&error.to_string()));
                sleep(interval).await;
                continue;
            }
            look => look?,
        };
        session.emit(Event::Examined(&health));
        if health.is_ready() {
            successes += 1;
            if successes >= count || wait.is_zero() {
                return Ok(Validation { health, diagnosis: None });
            }
            sleep(interval).await;
            continue;
        }
        successes = 0;
        if began.elapsed() >= wait || tracker.is_hopeless(session, probe, &fleet, &health).await {
            let (troubles, recheck) =
                tokio::join!(troubles(probe, &fleet, &health, INQUIRE_PER_GROUP), probe.recheck());
            let diagnosis = Diagnosis::new(troubles, &health, recheck.unwrap_or_default());
            return Ok(Validation { health, diagnosis: Some(diagnosis) });
        }
        sleep((began.elapsed() / 60).max(Duration::from_millis(500)).min(interval)).await;
    }
}

/// `validate cluster`: waits as [`validate`] does, and then adds what no wait mends, which is
/// backups that are not being made and certificates that run out.
pub(crate) async fn validate_cluster(
    session: &Session,
    cluster: &OpenCluster,
    options: WaitOptions,
) -> Result<(Validation, EtcdStatus)> {
    let mut validation = validate(session, cluster, &cluster.connect().await?, options).await?;
    let etcd = EtcdStatus::of(cluster).await?;
    etcd.warnings().iter().for_each(|warning| session.emit(Event::Warning(warning)));
    validation.health.failures.extend(etcd.lapses(Timestamp::now()));
    Ok((validation, etcd))
}

/// Follows the failing machines, to tell a fault from a slow start.
#[derive(Default)]
struct FailureTracker {
    last: Option<Instant>,
    /// Since when each group has been failing at each step.
    failing: BTreeMap<(String, &'static str), Instant>,
    /// The check, made once a failure has lasted.
    report: Option<Report>,
}

impl FailureTracker {
    async fn is_hopeless(
        &mut self,
        session: &Session,
        probe: &impl Probe,
        fleet: &Fleet,
        health: &Health,
    ) -> bool {
        if self.last.is_some_and(|last| last.elapsed() < INQUIRE_EVERY) {
            return false;
        }
        let mut troubles = troubles(probe, fleet, health, INQUIRE_PER_GROUP).await;
        session.emit(Event::Booting(&troubles));
        let now = *self.last.insert(Instant::now());

        troubles.retain(|trouble| trouble.cause.is_some());
        let key = |trouble: &Trouble| (trouble.group.clone(), trouble.step);
        let since = |trouble| self.failing.get(&key(trouble)).copied().unwrap_or(now);
        self.failing = troubles.iter().map(|trouble| (key(trouble), since(trouble))).collect();
        troubles.retain(|trouble| {
            let grace = if trouble.step == Trouble::LAUNCH { LAUNCH_GRACE } else { BOOT_GRACE };
            now - self.failing[&key(trouble)] >= grace
        });

        if !troubles.is_empty() && self.report.is_none() {
            self.report = Some(probe.recheck().await.unwrap_or_default().report);
        }
        troubles.iter_mut().any(|trouble| {
            self.report.iter().for_each(|report| trouble.corroborate(report));
            trouble.permanent
        })
    }
}
