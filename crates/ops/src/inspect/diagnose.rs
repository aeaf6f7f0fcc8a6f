//! Why machines are not ready, from what can be seen without logging in to one: boot reports,
//! console output, scaling activities and a fresh check.

use futures::{StreamExt, stream};
use kelson_aws::Fleet;
use kelson_check::{Report, Verdict};
use kelson_manifest::{Finding, Group};
use kelson_protocol::Role;

use super::probe::{HealthProbe, Probe, Recheck};
use super::readiness::{Goal, serving, shortfall};
use crate::cluster::{Kubernetes, OpenCluster};
use crate::{Diagnosis, Error, Event, Health, Result, Session, Trouble};

const AT_ONCE: usize = 8;

impl Trouble {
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

pub(crate) async fn diagnose(
    session: &Session,
    cluster: &OpenCluster,
    kubernetes: &Kubernetes,
    instance: Option<&str>,
) -> Result<Diagnosis> {
    cluster.unless_paused()?;
    let probe = HealthProbe::new(cluster, kubernetes, Goal::Ready { spare_workers: 0 }).await?;
    diagnose_by(session, &probe, instance).await
}

pub(crate) async fn diagnose_by(
    session: &Session,
    probe: &impl Probe,
    instance: Option<&str>,
) -> Result<Diagnosis> {
    session.emit(Event::Began("Looking at the cluster"));
    let (look, recheck) = tokio::join!(probe.examine(), probe.recheck());
    let (mut fleet, health) = look?;
    if let Some(id) = instance {
        fleet.machines.retain(|machine| machine.id == id);
        fleet.machines.first().ok_or_else(|| Error::NoInstance(id.to_owned()))?;
    }
    let mut troubles = troubles(probe, &fleet, &health, usize::MAX).await;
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

/// Looks into each group that lacks machines, and at most `per_group` of its unready machines.
pub(super) async fn troubles(
    probe: &impl Probe,
    fleet: &Fleet,
    health: &Health,
    per_group: usize,
) -> Vec<Trouble> {
    let bootstrap = kelson_model::bootstrap_group(probe.spec())
        .filter(|group| fleet.groups.iter().any(|scaling| scaling.group == *group.name));
    let suspects = bootstrap.iter().chain(&probe.spec().groups).flat_map(|group| {
        let unready = serving(fleet, group).filter(move |machine| {
            group.role != Role::Bastion
                && health.node(&machine.id).is_none_or(|node| node.complaint.is_some())
        });
        let machines = shortfall(group, fleet)
            .map(|_| None)
            .into_iter()
            .chain(unready.take(per_group).map(Some));
        machines.map(move |machine| (group, machine))
    });
    let inquiries = suspects.map(async |(group, machine)| match machine {
        None if group.karpenter.is_some() => Some(of_pool(probe, fleet, group, health)),
        None => Some(of_group(probe, fleet, group).await),
        Some(machine) => probe.trouble(group, machine, health).await,
    });
    stream::iter(inquiries).buffered(AT_ONCE).filter_map(std::future::ready).collect().await
}

fn of_pool(probe: &impl Probe, fleet: &Fleet, group: &Group, health: &Health) -> Trouble {
    let trouble = Trouble::new(group, None, Trouble::LAUNCH, "Karpenter");
    if fleet.pool(&group.name).is_none() {
        let cause = Some(format!("it has no NodePool; `{}` makes one", probe.maker()));
        return Trouble { cause, permanent: true, ..trouble };
    }
    let mut problems = health.failures.iter();
    let problem = problems.find(|it| it.kind == "NodePool" && it.name == *group.name);
    Trouble { cause: problem.map(|problem| problem.message.clone()), ..trouble }
}

async fn of_group(probe: &impl Probe, fleet: &Fleet, group: &Group) -> Trouble {
    let trouble = Trouble::new(group, None, Trouble::LAUNCH, "Auto Scaling");
    let Some(scaling) = fleet.groups.iter().find(|scaling| scaling.group == *group.name) else {
        let cause = Some(format!("it has no Auto Scaling group; `{}` makes one", probe.maker()));
        return Trouble { cause, permanent: true, ..trouble };
    };
    match probe.cloud().latest_failure(&scaling.name).await {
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

#[cfg(test)]
mod tests {
    use super::*;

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
