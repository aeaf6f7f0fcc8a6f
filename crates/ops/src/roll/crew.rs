//! The acts that a roll is made of, each with the condition that it waits for.

use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use kelson_aws::Fleet;
use kelson_protocol::Role;
use tokio::time::{Instant, sleep};

use super::{Candidate, Cohort, Error, Options, Place, Survey};
use crate::health::{serving, shortfall};
use crate::{Event, Goal, Kubernetes, Result, Session, Subject, Waiting, etcd, validate};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// How long the API may fail to answer while a load balancer finds out that a member has gone.
const SILENCE: Duration = Duration::from_secs(40);
const TAINTS_AT_ONCE: usize = 8;

pub(super) struct Crew<'a> {
    pub(super) session: &'a Session,
    subject: &'a Subject,
    kubernetes: Option<&'a Kubernetes>,
    options: &'a Options,
    /// Whether a member goes only when etcd can do without it.
    pub(super) guards_etcd: bool,
    /// Whether the cluster has been found ready since it was last touched.
    is_settled: bool,
    /// How many workers are not ready and about to be replaced, and so are not waited for.
    written_off: usize,
}

impl<'a> Crew<'a> {
    /// Without the API, etcd is guarded only if it has a quorum to lose.
    pub(super) async fn new(
        session: &'a Session,
        subject: &'a Subject,
        kubernetes: Option<&'a Kubernetes>,
        options: &'a Options,
    ) -> Result<Self> {
        let guards_etcd = kubernetes.is_some() || etcd::has_quorum(session, subject).await?;
        Ok(Self { guards_etcd, ..Self::unguarded(session, subject, kubernetes, options) })
    }

    /// Without the API, etcd is not guarded.
    pub(super) fn unguarded(
        session: &'a Session,
        subject: &'a Subject,
        kubernetes: Option<&'a Kubernetes>,
        options: &'a Options,
    ) -> Self {
        let guards_etcd = kubernetes.is_some();
        Self {
            session,
            subject,
            kubernetes,
            options,
            guards_etcd,
            is_settled: false,
            written_off: 0,
        }
    }

    pub(super) fn has_api(&self) -> bool {
        self.kubernetes.is_some()
    }

    /// Looks at the machines. If the API is silent because its last machine is new, as after a run
    /// that was killed, that machine is waited for.
    pub(super) async fn survey(&mut self) -> Result<Survey> {
        let began = Instant::now();
        let survey = loop {
            match self.session.interruptible(Survey::of(self.subject, self.kubernetes)).await? {
                Err(crate::Error::Kubernetes { .. }) if began.elapsed() < SILENCE => {
                    self.session.emit(Event::Began("Waiting for the API"));
                    self.pause(LOOK_EVERY).await?;
                }
                Err(silence @ crate::Error::Kubernetes { .. }) => {
                    let blind = Survey::of(self.subject, None).await?;
                    if self.is_settled
                        || blind.machines_of(Role::ControlPlane).any(Candidate::is_stale)
                    {
                        return Err(Error::Silent(silence.into()).into());
                    }
                    // Which workers are broken cannot be known yet.
                    self.written_off = blind.machines_of(Role::Node).count();
                    self.settle().await?;
                }
                survey => break survey?,
            }
        };
        let workers = survey.machines_of(Role::Node);
        let written_off =
            workers.filter(|it| it.is_broken() && (it.is_stale() || self.options.force)).count();
        self.is_settled &= written_off >= self.written_off;
        self.written_off = written_off;
        Ok(survey)
    }

    /// Steers pods away from machines that are about to go, so that few have to move twice.
    pub(super) async fn taint(&self, cohort: &Cohort, machines: &[&Candidate]) {
        let Some(kubernetes) = self.kubernetes.filter(|_| cohort.role == Role::Node) else {
            return;
        };
        let nodes = stream::iter(machines.iter().filter(|machine| machine.has_node));
        let taint = async |machine: &&Candidate| {
            if let Err(error) = kubernetes.steer_away(&machine.id).await {
                self.session.emit(Event::Warning(&error.in_short()));
            }
        };
        nodes.for_each_concurrent(TAINTS_AT_ONCE, taint).await;
    }

    /// Takes machines out of their group, and waits until their successors are ready.
    pub(super) async fn surge(&mut self, cohort: &Cohort, machines: &[&Candidate]) -> Result<()> {
        if machines.is_empty() {
            return Ok(());
        }
        for Candidate { id, .. } in machines {
            self.session.proceed()?;
            self.subject.cloud.detach(id, &cohort.scaling.name).await?;
            self.tell(cohort, id, "Detached");
        }
        self.see_off(cohort, machines).await?;
        self.settle().await
    }

    /// Drains and terminates machines, and waits until the cluster is ready again.
    pub(super) async fn retire(&mut self, cohort: &Cohort, machines: &[&Candidate]) -> Result<()> {
        let ends = machines.iter().map(async |machine| {
            if let Some(kubernetes) =
                self.kubernetes.filter(|_| cohort.role.is_node() && machine.place != Place::Warm)
            {
                drain(self.session, kubernetes, self.options, &machine.id, &cohort.name).await?;
                self.pause(self.options.post_drain_delay).await?;
            }
            if cohort.role.serves_api() && self.has_api() {
                let Subject { cloud, cluster, .. } = self.subject;
                let can_go = async || cloud.has_stand_ins(&cluster.name, &machine.id).await;
                self.until("the load balancer to use the other API servers", can_go).await?;
            }
            if cohort.role == Role::ControlPlane && self.guards_etcd {
                let gate = etcd::gate(
                    self.session,
                    self.subject,
                    &cohort.name,
                    self.options.validation_timeout,
                );
                self.session.interruptible(gate).await??;
            }
            self.terminate(cohort, machine).await
        });
        join_all(ends).await.into_iter().collect::<Result<()>>()?;
        if cohort.role == Role::Node {
            let broken = machines.iter().filter(|machine| machine.is_broken()).count();
            self.written_off = self.written_off.saturating_sub(broken);
        }
        self.see_off(cohort, machines).await?;
        self.settle().await?;
        self.pause(self.options.intervals.get(&cohort.role).copied().unwrap_or_default()).await
    }

    pub(super) async fn terminate(&self, cohort: &Cohort, machine: &Candidate) -> Result<()> {
        self.session.proceed()?;
        match machine.place {
            Place::Serving => self.subject.cloud.terminate(&machine.id, false).await?,
            Place::Detached | Place::Warm => {
                self.subject.cloud.terminate_loose(&machine.id).await?;
            }
        }
        self.tell(cohort, &machine.id, "Terminated");
        Ok(())
    }

    /// Waits until the cluster is ready. Without the API, it is once every group has its size.
    pub(super) async fn settle(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_settled, true) {
            return Ok(());
        }
        if let Some(kubernetes) = self.kubernetes {
            return settle(self.session, self.subject, kubernetes, self.options, self.written_off)
                .await;
        }
        let is_full = |fleet: &Fleet| {
            let mut groups =
                fleet.groups.iter().filter_map(|it| self.subject.cluster.group(&it.group));
            groups.all(|group| shortfall(group, fleet).is_none())
                && fleet.machines.iter().all(|machine| machine.state != "pending")
        };
        self.until_fleet("the groups to start their machines", is_full).await
    }

    /// Waits until Auto Scaling no longer counts `machines`. Before that, the cluster would be
    /// found ready with them in place of their successors.
    async fn see_off(&mut self, cohort: &Cohort, machines: &[&Candidate]) -> Result<()> {
        self.is_settled = false;
        let Some(group) = self.subject.cluster.group(&cohort.name) else { return Ok(()) };
        let are_gone = |fleet: &Fleet| {
            serving(fleet, group).all(|it| machines.iter().all(|gone| gone.id != it.id))
        };
        self.until_fleet(&format!("{} to let go of its machines", cohort.name), are_gone).await
    }

    async fn until_fleet(&self, what: &str, holds: impl Fn(&Fleet) -> bool) -> Result<()> {
        let Subject { cloud, cluster, .. } = self.subject;
        self.until(what, async || Ok(holds(&cloud.fleet(&cluster.name).await?))).await
    }

    async fn until(
        &self,
        what: &str,
        holds: impl AsyncFn() -> Result<bool, kelson_aws::Error>,
    ) -> Result<()> {
        let began = Instant::now();
        while !holds().await? {
            if began.elapsed() >= self.options.validation_timeout {
                let late = Error::TimedOut(what.to_owned());
                return tolerate(self.session, late, self.options.fail_on_validate_error);
            }
            self.session.emit(Event::Began(&format!("Waiting for {what}")));
            self.pause(LOOK_EVERY).await?;
        }
        Ok(())
    }

    async fn pause(&self, length: Duration) -> Result<()> {
        self.session.interruptible(sleep(length)).await
    }

    fn tell(&self, cohort: &Cohort, id: &str, done: &str) {
        self.session.emit(Event::Happened(&format!("{done} {id} ({})", cohort.name)));
    }
}

/// Drains the Node of a machine of `group`.
pub(super) async fn drain(
    session: &Session,
    kubernetes: &Kubernetes,
    options: &Options,
    node: &str,
    group: &str,
) -> Result<()> {
    session.emit(Event::Happened(&format!("Draining {node} ({group})")));
    match session.interruptible(kubernetes.drain(session, node, options.drain_timeout)).await? {
        Ok(()) => Ok(()),
        Err(blocked) => {
            let undrained = Error::Undrained { node: node.to_owned(), blocked };
            tolerate(session, undrained, options.fail_on_drain_error)
        }
    }
}

/// Waits until the cluster is ready, but for `spare_workers`.
pub(super) async fn settle(
    session: &Session,
    subject: &Subject,
    kubernetes: &Kubernetes,
    options: &Options,
    spare_workers: usize,
) -> Result<()> {
    let waiting = Waiting {
        goal: Goal::Ready { spare_workers },
        wait: options.validation_timeout,
        interval: LOOK_EVERY,
        count: options.validate_count,
    };
    let validation =
        session.interruptible(validate(session, subject, kubernetes, waiting)).await??;
    let Some((problem, diagnosis)) =
        validation.health.failures.into_iter().next().zip(validation.diagnosis)
    else {
        return Ok(());
    };
    if !options.fail_on_validate_error {
        session.emit(Event::Warning(&problem.message));
        return Ok(());
    }
    Err(Error::Unready { problem: problem.message, diagnosis: diagnosis.into() }.into())
}

fn tolerate(session: &Session, error: Error, is_fatal: bool) -> Result<()> {
    if is_fatal {
        return Err(error.into());
    }
    session.emit(Event::Warning(&error.to_string()));
    Ok(())
}
