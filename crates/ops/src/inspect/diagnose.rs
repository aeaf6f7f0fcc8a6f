//! Why machines are not ready, from what can be seen without logging in to one: boot reports,
//! console output, scaling activities and a fresh check.

use futures::{StreamExt, stream};
use kelson_aws::{Ec2Instance, Fleet};
use kelson_check::{Report, Rights, Verdict};
use kelson_manifest::{Finding, Group};
use kelson_model::explain::{ForeignRule, foreign_rules};
use kelson_model::{Change, Manager};
use kelson_protocol::Role;
use kelson_protocol::report::{Outcome, Progress};

use super::probe::HealthProbe;
use super::readiness::{Goal, serving, shortfall};
use crate::cluster::{Kubernetes, OpenCluster};
use crate::{Diagnosis, Error, Event, Health, Result, Session, Trouble};

const AT_ONCE: usize = 8;

/// A fresh check and plan.
#[derive(Default)]
pub(super) struct Recheck {
    pub(super) report: Report,
    pub(super) drift: Vec<Change>,
    pub(super) foreign_rules: Vec<ForeignRule>,
    /// Why a part of the account could not be read. That would look missing, so there is no drift.
    pub(super) unseen: Option<String>,
    pub(super) manager: Option<Manager>,
}

impl Trouble {
    fn new(
        group: &Group,
        machine: Option<&Ec2Instance>,
        step: &'static str,
        source: &'static str,
    ) -> Self {
        Self {
            group: group.name.to_string(),
            role: group.role,
            instance: machine.map(|machine| machine.id.clone()),
            step,
            cause: None,
            permanent: false,
            source,
            unmet: Vec::new(),
        }
    }

    /// Adds what the check knows of this group's step. A need that fails will not mend itself.
    pub(super) fn corroborate(&mut self, report: &Report) {
        let unmet = (report.needs.iter()).filter(|need| {
            need.verdict == Verdict::Fails && need.subject == self.group && need.step == self.step
        });
        self.unmet = unmet.map(|need| format!("cannot {}: {}", need.need, need.why)).collect();
        self.unmet.dedup();
        self.permanent |= self.cause.is_some() && !self.unmet.is_empty();
    }
}

pub async fn diagnose(
    session: &Session,
    cluster: &OpenCluster,
    kubernetes: &Kubernetes,
    instance: Option<&str>,
) -> Result<Diagnosis> {
    cluster.unless_paused()?;
    session.emit(Event::Began("Looking at the cluster"));
    let probe = HealthProbe::new(cluster, kubernetes, Goal::Ready { spare_workers: 0 }).await?;
    let (look, recheck) = tokio::join!(probe.examine(), Recheck::of(cluster));
    let (mut fleet, health) = look?;
    if let Some(id) = instance {
        fleet.machines.retain(|machine| machine.id == id);
        fleet.machines.first().ok_or_else(|| Error::NoInstance(id.to_owned()))?;
    }
    let mut troubles = troubles(cluster, &fleet, &health, usize::MAX).await;
    troubles.retain(|trouble| instance.is_none() || trouble.instance.is_some());
    let recheck = recheck?;
    if let Some(why) = &recheck.unseen {
        session.emit(Event::Warning(&format!("the drift is unknown: {why}")));
    }
    Ok(Diagnosis::new(troubles, &health, recheck))
}

impl Diagnosis {
    pub(super) fn new(mut troubles: Vec<Trouble>, health: &Health, recheck: Recheck) -> Self {
        let Recheck { report, drift, .. } = recheck;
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

impl Recheck {
    pub(super) async fn of(cluster: &OpenCluster) -> Result<Self> {
        let model = cluster.model().await?;
        let account = cluster.cloud.observe(&model).await;
        let plan = kelson_model::diff(&model, &account.inventory);
        let report = kelson_check::check(&model, &account, &plan, Rights::default());
        let manager = account.inventory.manager();
        let foreign_rules = foreign_rules(&model, &account.inventory, &plan.known);
        let plan = cluster.plan_while_paused(&model, &account.inventory).unwrap_or(plan);
        let unseen = account.inventory.unseen.into_values().next();
        let drift = if unseen.is_none() { plan.changes } else { Vec::new() };
        Ok(Self { report, drift, foreign_rules, unseen, manager })
    }
}

/// Looks into each group that lacks machines, and at most `per_group` of its unready machines.
pub(super) async fn troubles(
    cluster: &OpenCluster,
    fleet: &Fleet,
    health: &Health,
    per_group: usize,
) -> Vec<Trouble> {
    let node = |machine: &Ec2Instance| health.nodes.iter().find(|node| node.name == machine.id);
    let bootstrap = kelson_model::bootstrap_group(&cluster.spec)
        .filter(|group| fleet.groups.iter().any(|scaling| scaling.group == *group.name));
    let suspects = bootstrap.iter().chain(&cluster.spec.groups).flat_map(|group| {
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
        None => Some(of_group(cluster, fleet, group).await),
        Some(machine) => {
            of_machine(
                cluster,
                group,
                machine,
                node(machine).and_then(|node| node.complaint.clone()),
            )
            .await
        }
    });
    stream::iter(inquiries).buffered(AT_ONCE).filter_map(std::future::ready).collect().await
}

async fn of_group(cluster: &OpenCluster, fleet: &Fleet, group: &Group) -> Trouble {
    let trouble = Trouble::new(group, None, Trouble::LAUNCH, "Auto Scaling");
    let Some(scaling) = fleet.groups.iter().find(|scaling| scaling.group == *group.name) else {
        let cause = Some("it has no Auto Scaling group; `kelson apply` makes one".to_owned());
        return Trouble { cause, permanent: true, ..trouble };
    };
    match cluster.cloud.latest_failure(&scaling.name).await {
        Ok(cause) => Trouble {
            permanent: cause.as_deref().is_some_and(|cause| !passes(cause)),
            cause,
            ..trouble
        },
        Err(error) => Trouble { cause: Some(format!("unknown, because {error}")), ..trouble },
    }
}

/// Whether a launch failed for a reason that goes away: AWS is short of capacity, a control-plane
/// node's interface is still on the machine that is being replaced, or the account's first group
/// has only just made Auto Scaling's own role. A quota stays, though EC2 speaks of capacity there
/// too.
fn passes(cause: &str) -> bool {
    let cause = cause.to_lowercase();
    let says = |any: &[&str]| any.iter().any(|words| cause.contains(words));
    let is_throttled = says(&["request limit", "requestlimit", "rate exceeded"]);
    let is_quota = says(&["limit", "quota", "count exceeded", "countexceeded"]);
    let is_passing =
        says(&["capacity", "in use", "in-use", "inuse", "internal error", "to assume role"]);
    is_throttled || is_passing && !is_quota
}

/// There is no trouble to tell if the machine has booted and only the API could say more.
async fn of_machine(
    cluster: &OpenCluster,
    group: &Group,
    machine: &Ec2Instance,
    complaint: Option<String>,
) -> Option<Trouble> {
    // What cannot be read is no evidence. The other source may still tell.
    let (report, console) =
        tokio::join!(cluster.store.report(&machine.id), cluster.cloud.console(&machine.id));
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
    use kelson_protocol::steps::{AgentStep, StepId};

    use super::*;

    #[test]
    fn the_source_that_has_heard_more_is_believed() {
        let failing = Outcome::Failing { cause: "refused".to_owned(), permanent: true };
        let at = |outcome| [Progress { step: StepId::Agent(AgentStep::Join), outcome }];
        let (running, failing, done) = (at(Outcome::Running), at(failing), at(Outcome::Done));
        assert_eq!(furthest(&running, &failing), Some((&failing[0], "console")));
        assert_eq!(furthest(&failing, &running), Some((&failing[0], "boot report")));
        assert_eq!(furthest(&done, &failing), None);
    }

    #[test]
    fn a_control_plane_node_whose_interface_is_not_free_yet_is_waited_for() {
        assert!(passes("Interface: [eni-1] in use. Launching EC2 instance failed."));
        assert!(passes(
            "We currently do not have sufficient t3.medium capacity in the Availability Zone"
        ));
        assert!(passes(
            "Access denied when attempting to assume role AWSServiceRoleForAutoScaling"
        ));
        assert!(!passes("The image id '[ami-1]' does not exist. Launching EC2 instance failed."));
    }

    #[test]
    fn a_quota_is_not_taken_for_a_shortage_or_for_throttling() {
        for cause in [
            "You have requested more vCPU capacity than your current vCPU limit of 32 allows",
            "Could not launch On-Demand Instances. VcpuLimitExceeded - more vCPU capacity",
            "Max spot instance count exceeded. Launching EC2 instance failed.",
            "Your quota allows for 0 more running instance(s).",
            "Client.VolumeLimitExceeded: Volume limit exceeded",
        ] {
            assert!(!passes(cause), "{cause}");
        }
        assert!(passes("Request limit exceeded. Launching EC2 instance failed."));
    }
}
