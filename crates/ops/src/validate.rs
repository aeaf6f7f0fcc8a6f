//! Waits until a cluster is ready, or until it is clear that it will not be.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use kelson_aws::Fleet;
use kelson_check::Report;
use kelson_protocol::Sha256;
use tokio::time::{Instant, sleep};

use crate::diagnose::{Audit, troubles};
use crate::etcd::{Evidence, Survey};
use crate::health::Sight;
use crate::{
    Diagnosis, Event, Goal, Health, Kubernetes, Problem, Result, Session, Subject, Trouble,
};

/// How often the machines that are not ready are looked into, and how many of each group.
const INQUIRE_EVERY: Duration = Duration::from_secs(3);
const INQUIRE_PER_GROUP: usize = 3;
/// How long a step must fail before that is believed to be permanent. A new role or rule takes
/// some seconds to work everywhere, and until then looks just like a missing one.
const BOOT_GRACE: Duration = Duration::from_secs(40);
/// The same for a launch, which Auto Scaling tries again only after a minute or so.
const LAUNCH_GRACE: Duration = Duration::from_secs(150);

/// How to wait.
#[derive(Clone, Copy, Debug)]
pub struct Waiting {
    /// What for.
    pub goal: Goal,
    /// For how long. With zero, the cluster is looked at once.
    pub wait: Duration,
    /// The longest pause between two looks. The first ones are shorter.
    pub interval: Duration,
    /// How many looks in a row, a whole interval apart, must find it ready.
    pub count: u32,
}

/// How the wait ended.
pub struct Validation {
    /// The last look.
    pub health: Health,
    /// Why the cluster is not ready, unless it is.
    pub diagnosis: Option<Diagnosis>,
}

/// Looks at the cluster until it is ready, the time is up, or a machine has failed for good.
pub async fn validate(
    session: &Session,
    subject: &Subject,
    kubernetes: &Kubernetes,
    waiting: Waiting,
) -> Result<Validation> {
    let Waiting { goal, wait, interval, count } = waiting;
    session.emit(Event::Began("Waiting for the cluster"));
    let examiner = Examiner::new(subject, kubernetes, goal).await?;
    let (began, mut inquiry, mut successes) = (Instant::now(), Inquiry::default(), 0);
    loop {
        let (fleet, health) = match examiner.examine().await {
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
        if began.elapsed() >= wait || inquiry.is_hopeless(session, subject, &fleet, &health).await {
            let (troubles, audit) = tokio::join!(
                troubles(subject, &fleet, &health, INQUIRE_PER_GROUP),
                Audit::of(subject)
            );
            let diagnosis = Diagnosis::new(troubles, &health, audit.unwrap_or_default());
            return Ok(Validation { health, diagnosis: Some(diagnosis) });
        }
        sleep((began.elapsed() / 60).max(Duration::from_millis(500)).min(interval)).await;
    }
}

/// Takes one look at a cluster after another.
pub(crate) struct Examiner<'a> {
    subject: &'a Subject,
    kubernetes: &'a Kubernetes,
    goal: Goal,
    addons: BTreeMap<String, Sha256>,
}

impl<'a> Examiner<'a> {
    pub(crate) async fn new(
        subject: &'a Subject,
        kubernetes: &'a Kubernetes,
        goal: Goal,
    ) -> Result<Self> {
        let (bucket, folder) = (subject.store.bucket(), subject.store.location().addons());
        let digests = bucket.list(&folder).await?.into_iter().map(async |key| {
            let name = key
                .strip_prefix(&folder)
                .and_then(|file| file.strip_suffix(".json"))
                .map(str::to_owned);
            bucket
                .get(&key)
                .await
                .map(|document| name.zip(document.map(|document| Sha256::of(document.value))))
        });
        let addons = try_join_all(digests).await?.into_iter().flatten().collect();
        Ok(Self { subject, kubernetes, goal, addons })
    }

    pub(crate) async fn examine(&self) -> Result<(Fleet, Health), kelson_aws::Error> {
        let Subject { cluster, cloud, store, .. } = self.subject;
        let (fleet, sight) = tokio::join!(cloud.fleet(&cluster.name), Sight::of(self.kubernetes));
        let fleet = fleet?;
        let mut health = match sight {
            Ok(sight) => Health::judge(cluster, &fleet, &sight, &self.addons, self.goal),
            Err(error) => {
                let silence = Problem::new("API", &*cluster.name, error.in_short());
                let shortfalls = cluster
                    .groups
                    .iter()
                    .filter_map(|group| crate::health::shortfall(group, &fleet));
                Health { failures: shortfalls.chain([silence]).collect(), nodes: Vec::new() }
            }
        };
        // After the API, which is slow to fail, so that this is the later word.
        health.failures.extend(match Survey::of_members(store, Evidence::Lately(&fleet)).await {
            Ok(survey) => survey.problems(),
            Err(error) => vec![Problem::new("Etcd", &*cluster.name, error.in_short())],
        });
        Ok((fleet, health))
    }
}

/// Follows the failing machines, to tell a fault from a slow start.
#[derive(Default)]
struct Inquiry {
    last: Option<Instant>,
    /// Since when each group has been failing at each step.
    failing: BTreeMap<(String, &'static str), Instant>,
    /// The check, made once a failure has lasted.
    report: Option<Report>,
}

impl Inquiry {
    async fn is_hopeless(
        &mut self,
        session: &Session,
        subject: &Subject,
        fleet: &Fleet,
        health: &Health,
    ) -> bool {
        if self.last.is_some_and(|last| last.elapsed() < INQUIRE_EVERY) {
            return false;
        }
        let mut troubles = troubles(subject, fleet, health, INQUIRE_PER_GROUP).await;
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
            self.report = Some(Audit::of(subject).await.unwrap_or_default().report);
        }
        troubles.iter_mut().any(|trouble| {
            self.report.iter().for_each(|report| trouble.corroborate(report));
            trouble.permanent
        })
    }
}
