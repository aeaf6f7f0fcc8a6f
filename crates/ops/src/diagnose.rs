//! Why machines are not ready, from what can be seen without logging in to one: boot reports,
//! console output, scaling activities and a fresh check.

use futures::{StreamExt, stream};
use kelson_aws::{Fleet, Machine};
use kelson_check::{Report, Rights, Verdict};
use kelson_manifest::{Finding, Group};
use kelson_model::Change;
use kelson_protocol::Role;
use kelson_protocol::report::{Outcome, Progress};
use serde::Serialize;

use crate::health::{serving, shortfall};
use crate::validate::Examiner;
use crate::{Error, Event, Goal, Health, Kubernetes, Problem, Result, Session, Subject};

const AT_ONCE: usize = 8;

/// Why a cluster is not ready.
#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The machines that are not ready, and the groups that lack some.
    pub troubles: Vec<Trouble>,
    /// What else is wrong: pods, add-ons, the way to the API.
    pub problems: Vec<Problem>,
    /// The errors of a fresh check.
    pub findings: Vec<Finding>,
    /// What `apply` would change. The check takes that as done, so it may hide the cause.
    pub drift: Vec<Change>,
}

/// A fresh check and plan.
#[derive(Default)]
pub(crate) struct Audit {
    pub(crate) report: Report,
    drift: Vec<Change>,
}

/// Where one machine is stuck, or why a group cannot start one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trouble {
    /// The instance group.
    pub group: String,
    /// The instance, if there is one.
    pub instance: Option<String>,
    /// The boot step that it is at; or `launch` before the first, and `node` after the last.
    pub step: &'static str,
    /// Why that step fails. There is no cause while it is merely under way.
    pub cause: Option<String>,
    /// Whether only a repair will help, rather than time.
    pub permanent: bool,
    /// Who says so.
    pub source: &'static str,
    /// The needs of that step which the check finds unmet.
    pub unmet: Vec<String>,
}

impl Trouble {
    /// The step of a machine that has not been heard from, or does not exist.
    pub const LAUNCH: &str = "launch";
    /// The step of a machine that has booted, and whose Node is not ready.
    pub const NODE: &str = "node";

    fn new(
        group: &Group,
        machine: Option<&Machine>,
        step: &'static str,
        source: &'static str,
    ) -> Self {
        let (group, instance) = (group.name.to_string(), machine.map(|machine| machine.id.clone()));
        Self { group, instance, step, cause: None, permanent: false, source, unmet: Vec::new() }
    }

    /// Adds what the check knows of this group's step. A need that fails will not mend itself.
    pub(crate) fn corroborate(&mut self, report: &Report) {
        let unmet = (report.needs.iter()).filter(|need| {
            need.verdict == Verdict::Fails && need.subject == self.group && need.step == self.step
        });
        self.unmet = unmet.map(|need| format!("cannot {}: {}", need.need, need.why)).collect();
        self.unmet.dedup();
        self.permanent |= self.cause.is_some() && !self.unmet.is_empty();
    }
}

/// Diagnoses the cluster, or one instance of it.
pub async fn diagnose(
    session: &Session,
    subject: &Subject,
    kubernetes: &Kubernetes,
    instance: Option<&str>,
) -> Result<Diagnosis> {
    session.emit(Event::Began("Looking at the cluster"));
    let examiner = Examiner::new(subject, kubernetes, Goal::Ready { spare_workers: 0 }).await?;
    let (look, audit) = tokio::join!(examiner.examine(), Audit::of(subject));
    let (mut fleet, health) = look?;
    if let Some(id) = instance {
        fleet.machines.retain(|machine| machine.id == id);
        fleet.machines.first().ok_or_else(|| Error::NoInstance(id.to_owned()))?;
    }
    let mut troubles = troubles(subject, &fleet, &health, usize::MAX).await;
    troubles.retain(|trouble| instance.is_none() || trouble.instance.is_some());
    Ok(Diagnosis::new(troubles, &health, audit?))
}

impl Diagnosis {
    pub(crate) fn new(mut troubles: Vec<Trouble>, health: &Health, audit: Audit) -> Self {
        let Audit { report, drift } = audit;
        for trouble in &mut troubles {
            trouble.corroborate(&report);
        }
        let (mut problems, mut findings) = (health.failures.clone(), report.findings);
        // The troubles say more about these.
        problems.retain(|problem| !matches!(problem.kind, "Machine" | "Node" | "InstanceGroup"));
        findings.retain(Finding::is_error);
        Self { troubles, problems, findings, drift }
    }
}

impl Audit {
    pub(crate) async fn of(subject: &Subject) -> Result<Self> {
        let model = subject.model().await?;
        let account = subject.cloud.observe(&model).await;
        let plan = kelson_model::diff(&model, &account.inventory);
        // What could not be read would look missing.
        let drift = if account.inventory.unseen.is_empty() { plan.changes } else { Vec::new() };
        Ok(Self { report: kelson_check::check(&model, Some(&account), Rights::default()), drift })
    }
}

/// Looks into each group that lacks machines, and at most `per_group` of its unready machines.
pub(crate) async fn troubles(
    subject: &Subject,
    fleet: &Fleet,
    health: &Health,
    per_group: usize,
) -> Vec<Trouble> {
    let node = |machine: &Machine| health.nodes.iter().find(|node| node.name == machine.id);
    let bootstrap = kelson_model::bootstrap_group(&subject.cluster)
        .filter(|group| fleet.groups.iter().any(|scaling| scaling.group == *group.name));
    let suspects = bootstrap.iter().chain(&subject.cluster.groups).flat_map(|group| {
        let unready = serving(fleet, group).filter(move |machine| {
            group.role != Role::Bastion && node(machine).is_none_or(|node| node.complaint.is_some())
        });
        let machines = shortfall(group, fleet)
            .map(|_| None)
            .into_iter()
            .chain(unready.take(per_group).map(Some));
        machines.map(move |machine| (group, machine))
    });
    let inquiries = suspects.map(async |(group, machine)| match machine {
        None => Some(of_group(subject, fleet, group).await),
        Some(machine) => {
            of_machine(
                subject,
                group,
                machine,
                node(machine).and_then(|node| node.complaint.clone()),
            )
            .await
        }
    });
    stream::iter(inquiries).buffered(AT_ONCE).filter_map(std::future::ready).collect().await
}

async fn of_group(subject: &Subject, fleet: &Fleet, group: &Group) -> Trouble {
    let trouble = Trouble::new(group, None, Trouble::LAUNCH, "Auto Scaling");
    let Some(scaling) = fleet.groups.iter().find(|scaling| scaling.group == *group.name) else {
        let cause = Some("it has no Auto Scaling group; `kelson apply` makes one".to_owned());
        return Trouble { cause, permanent: true, ..trouble };
    };
    match subject.cloud.latest_failure(&scaling.name).await {
        Ok(cause) => Trouble {
            permanent: cause.as_deref().is_some_and(|cause| !passes(cause)),
            cause,
            ..trouble
        },
        Err(error) => Trouble { cause: Some(format!("unknown, because {error}")), ..trouble },
    }
}

/// Whether a launch failed for a reason that goes away: AWS is short of capacity, the member's
/// interface is still on the machine that is being replaced, or the account's first group has only
/// just made Auto Scaling's own role.
fn passes(cause: &str) -> bool {
    let cause = cause.to_lowercase();
    ["capacity", "in use", "in-use", "inuse", "request limit", "internal error", "to assume role"]
        .iter()
        .any(|words| cause.contains(words))
}

/// Nothing, if the machine has booted and only the API could say more.
async fn of_machine(
    subject: &Subject,
    group: &Group,
    machine: &Machine,
    complaint: Option<String>,
) -> Option<Trouble> {
    // What cannot be read is no evidence. The other source may still tell.
    let (report, console) =
        tokio::join!(subject.store.report(&machine.id), subject.cloud.console(&machine.id));
    let report = report.ok().flatten().map(|report| report.steps).unwrap_or_default();
    let console = Progress::from_console(&console.unwrap_or_default());

    let trouble = |step, source| Trouble::new(group, Some(machine), step, source);
    match (furthest(&report, &console), complaint) {
        (Some((Progress { step, outcome: Outcome::Failing { cause, permanent } }, source)), _) => {
            Some(Trouble {
                cause: Some(cause.clone()),
                permanent: *permanent,
                ..trouble(step.name(), source)
            })
        }
        (_, cause @ Some(_)) => Some(Trouble { cause, ..trouble(Trouble::NODE, "Kubernetes") }),
        (Some((progress, source)), None) => Some(trouble(progress.step.name(), source)),
        (None, None) => {
            (report.is_empty() && console.is_empty()).then(|| trouble(Trouble::LAUNCH, "EC2"))
        }
    }
}

/// The step that a machine is at. Either source may lag: a report cannot be sent while the way out
/// is cut, and the console is copied only now and then. But no step that is done comes undone.
fn furthest<'a>(
    report: &'a [Progress],
    console: &'a [Progress],
) -> Option<(&'a Progress, &'static str)> {
    let done = |step| {
        report.iter().chain(console).any(|each| each.step == step && each.outcome == Outcome::Done)
    };
    let said = report
        .iter()
        .map(|each| (each, "boot report"))
        .chain(console.iter().map(|each| (each, "console")));
    said.filter(|(progress, _)| !done(progress.step))
        .min_by_key(|(progress, _)| progress.outcome == Outcome::Running)
}

#[cfg(test)]
mod tests {
    use kelson_protocol::steps::StepId;

    use super::*;

    #[test]
    fn the_source_that_has_heard_more_is_believed() {
        let failing = Outcome::Failing { cause: "refused".to_owned(), permanent: true };
        let at = |outcome| [Progress { step: StepId::Join, outcome }];
        let (running, failing, done) = (at(Outcome::Running), at(failing), at(Outcome::Done));
        assert_eq!(furthest(&running, &failing), Some((&failing[0], "console")));
        assert_eq!(furthest(&failing, &running), Some((&failing[0], "boot report")));
        assert_eq!(furthest(&done, &failing), None);
    }

    #[test]
    fn a_member_whose_interface_is_not_free_yet_is_waited_for() {
        assert!(passes("Interface: [eni-1] in use. Launching EC2 instance failed."));
        assert!(passes(
            "We currently do not have sufficient t3.medium capacity in the Availability Zone"
        ));
        assert!(passes(
            "Access denied when attempting to assume role AWSServiceRoleForAutoScaling"
        ));
        assert!(!passes("The image id '[ami-1]' does not exist. Launching EC2 instance failed."));
    }
}
