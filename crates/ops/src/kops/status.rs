//! `status` of a cluster that stays on kOps.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_aws::Fleet;
use kelson_check::codes;
use kelson_kops::Edit;
use kelson_manifest::{Finding, Group};
use kelson_model::Action;
use kube::ResourceExt;

use super::KopsCluster;
use super::probe::etcd_problems;
use super::review::Review;
use crate::cluster::Tool;
use crate::inspect::{
    ApiObjects, ClusterStatus, Concern, Drift, Goal, GroupSummary, Observation, PendingChange,
    Releases, Seen, first_of, is_ready, kubelet_of, see, serving,
};
use crate::{Event, Session};

impl KopsCluster {
    pub(crate) async fn status(&self, session: &Session) -> ClusterStatus {
        session.emit(Event::Began("Looking at the cluster"));
        let (stored, versions) = (&self.stored, &self.stored.cluster.versions);
        let (observation, concerns) = if stored.is_applied() {
            let (observation, findings) = Box::pin(self.observe()).await;
            let concerns = self.concerns(&observation, &findings);
            (Some(observation), concerns)
        } else {
            let message = "it has never been applied".to_owned();
            (None, vec![Concern { topic: "unapplied", message, next: stored.update_command() }])
        };
        ClusterStatus {
            name: stored.name().to_owned(),
            manager: Tool::Kops,
            applied: stored.is_applied(),
            paused: None,
            versions: Releases {
                kubernetes: versions.kubernetes,
                etcd: versions.etcd.clone(),
                agent: None,
            },
            observation,
            concerns,
        }
    }

    async fn observe(&self) -> (Observation, Vec<Finding>) {
        let (fleet, api, review) = tokio::join!(
            see(self.cloud.fleet(self.stored.name())),
            see(self.objects()),
            see(self.review())
        );
        let goal = Goal::Ready { spare_workers: 0 };
        let groups = &self.stored.cluster.groups;
        let signing = self.keypairs().into_iter().filter(|key| key.is_primary);
        let observation = Observation {
            groups: fleet
                .map(|it| groups.iter().filter_map(|group| summary(group, it, &api)).collect()),
            failures: api
                .and_then(|objects| fleet.map(|it| self.health(it, objects, goal).failures)),
            etcd: review.map(|it| self.etcd(&it.deployed.etcd_volumes)),
            certificates: signing.filter_map(|key| Some((key.name, key.not_after?))).collect(),
            addons: Seen::Unknown("kOps installs them".to_owned()),
            drift: review.map(drift),
            upgrade: Seen::Known(None),
            rotation: None,
            adoption: Seen::Known(None),
            bootstrap_machine: Seen::Known(false),
            cordons: Seen::Known(Vec::new()),
            lease: Seen::Known(None),
        };
        (observation, review.known().map(|it| it.report.findings.clone()).unwrap_or_default())
    }

    /// In the order in which to see to them: an update or a roll may set off what the check finds.
    fn concerns(&self, seen: &Observation, findings: &[Finding]) -> Vec<Concern> {
        let (name, suffix) =
            (self.stored.name(), self.opener.environment.conditions().command_suffix);
        let [check, diagnose] =
            ["check", "diagnose"].map(|verb| format!("kelson {verb} {name}{suffix}"));
        let warning = |code| {
            first_of(
                findings
                    .iter()
                    .filter(|it| it.code == code && !it.is_error())
                    .map(|it| &it.message),
            )
        };
        let drift = seen.drift.known();
        let down = seen.etcd.known().map(etcd_problems).unwrap_or_default();
        let failures = seen.failures.known().into_iter().flatten();
        let unknown =
            [seen.groups.why_unknown(), seen.failures.why_unknown(), seen.drift.why_unknown()];
        let outdated = seen.groups.known().into_iter().flatten().flat_map(|it| it.outdated.keys());
        let all = [
            ("check", first_of(drift.into_iter().flat_map(|it| &it.errors)), check.clone()),
            ("etcd", first_of(down.iter().map(|it| &it.message)), diagnose.clone()),
            ("unready", first_of(failures.map(|it| &it.message)), diagnose.clone()),
            ("unknown", first_of(unknown.into_iter().flatten().unique()), diagnose),
            ("backup", warning(codes::BACKUP_STALE), check.clone()),
            ("certificates", warning(codes::CA_EXPIRES), check),
            ("drift", warning(codes::UNAPPLIED), format!("kops update cluster {name}")),
            (
                "outdated",
                first_of(outdated).map(|it| format!("{it} is out of date")),
                self.stored.roll_command(),
            ),
        ];
        let raised = all
            .into_iter()
            .filter_map(|(topic, message, next)| Some(Concern { topic, message: message?, next }));
        raised.collect()
    }
}

fn summary(group: &Group, fleet: &Fleet, api: &Seen<ApiObjects>) -> Option<GroupSummary> {
    let scaling = fleet.groups.iter().find(|it| it.group == *group.name)?;
    let machines: BTreeMap<_, _> = serving(fleet, group).map(|it| (it.id.clone(), it)).collect();
    let nodes = api.known().into_iter().flat_map(|objects| &objects.nodes);
    let nodes = nodes.filter(|node| machines.contains_key(&node.name_any())).collect_vec();
    let ready = nodes.iter().filter(|node| is_ready(node)).count();
    let outdated = machines.values().filter(|machine| machine.outdated);
    let reasons = vec!["its launch template has changed".to_owned()];
    Some(GroupSummary {
        name: group.name.to_string(),
        role: group.role.name(),
        desired: scaling.desired,
        is_stopped: scaling.max == 0,
        machines: machines.len(),
        ready: (group.role.is_node())
            .then(|| if machines.is_empty() { Seen::Known(0) } else { api.map(|_| ready) }),
        kubernetes: nodes.into_iter().filter_map(kubelet_of).counts().into_iter().collect(),
        outdated: outdated.map(|machine| (machine.id.clone(), reasons.clone())).collect(),
    })
}

fn drift(Review { report, edits, .. }: &Review) -> Drift {
    let changes = edits.iter().map(|Edit { kind, name, is_new, .. }| PendingChange {
        action: if *is_new { Action::Create } else { Action::Update },
        kind,
        name: name.clone(),
    });
    let errors = report.findings.iter().filter(|finding| finding.is_error());
    Drift {
        changes: changes.collect(),
        errors: errors.map(|finding| finding.message.clone()).collect(),
        foreign_rules: Vec::new(),
        is_direct: false,
    }
}
