//! A cluster's status on one screen.

use std::fmt;

use console::style;
use jiff::Timestamp;
use kelson_ops::cluster::Tool;
use kelson_ops::inspect::{
    ClusterStatus, Drift, EtcdStatus, GroupSummary, MemberCondition, Observation, Seen,
};

use super::etcd::{age, ago};
use super::{Table, counted, harmless};

/// How many groups have a row. The JSON has them all.
const MOST_GROUPS: usize = 10;

pub(crate) struct StatusScreen<'a> {
    pub(crate) status: &'a ClusterStatus,
    pub(crate) now: Timestamp,
}

impl fmt::Display for StatusScreen<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ClusterStatus { name, manager, paused, versions, observation, concerns, .. } =
            self.status;
        let agent = versions.agent.as_ref().map(|it| format!(", agent {it}")).unwrap_or_default();
        let whose =
            if *manager == Tool::Kelson { agent } else { format!(", managed by {manager}") };
        let (name, kubernetes, etcd) = (style(name).bold(), versions.kubernetes, &versions.etcd);
        writeln!(f, "{name}: Kubernetes {kubernetes}, etcd {etcd}{whose}\n")?;
        if let Some(since) = paused {
            writeln!(
                f,
                "{} since {since:.0}. `kelson resume` starts it.\n",
                style("Paused").bold()
            )?;
        }
        if let Some(seen) = observation {
            if let Some(groups) = seen.groups.known() {
                group_table(f, groups)?;
            }
            let needs_machines =
                |topic| matches!(topic, "etcd" | "Add-ons" | "Certificates" | "Cordoned");
            let is_kelsons =
                |topic| matches!(topic, "Add-ons" | "Upgrade" | "Rotation" | "Cordoned" | "Lease");
            let lines = lines(seen, self.now).into_iter();
            let lines = lines.filter(|(topic, _)| *manager == Tool::Kelson || !is_kelsons(*topic));
            for (topic, line) in
                lines.filter(|(topic, _)| paused.is_none() || !needs_machines(*topic))
            {
                writeln!(f, "{topic:<14}{}", harmless(&line))?;
            }
            writeln!(f)?;
        }
        if concerns.is_empty() {
            return writeln!(f, "{}", style("Nothing needs attention.").green());
        }
        writeln!(f, "{}", style("Needs attention:").yellow().bold())?;
        concerns.iter().try_for_each(|concern| {
            writeln!(f, "- {}\n    {}", harmless(&concern.message), style(&concern.next).bold())
        })
    }
}

/// Where not all groups fit, those that are short of something do.
fn group_table(f: &mut fmt::Formatter<'_>, groups: &[GroupSummary]) -> fmt::Result {
    let mut shown: Vec<_> = groups.iter().collect();
    if groups.len() > MOST_GROUPS {
        shown.sort_by_key(|group| {
            let ready = group.ready.as_ref().and_then(Seen::known).unwrap_or(&group.machines);
            (*ready >= group.desired as usize, group.outdated.is_empty())
        });
        shown.truncate(MOST_GROUPS);
    }
    let rows = shown.iter().map(|group| {
        [
            group.name.clone(),
            group.role.to_owned(),
            group.desired.to_string(),
            group.machines.to_string(),
            group
                .ready
                .as_ref()
                .map_or_else(|| "-".to_owned(), |it| or_unknown(it, usize::to_string)),
            group.outdated.len().to_string(),
            list(group.kubernetes.keys().map(ToString::to_string), "-"),
        ]
    });
    let heading = ["GROUP", "ROLE", "DESIRED", "MACHINES", "READY", "OUT-OF-DATE", "KUBERNETES"];
    writeln!(f, "{}", Table::new(heading, rows))?;
    if groups.len() > shown.len() {
        writeln!(f, "and {}", counted(groups.len() - shown.len(), "more group"))?;
    }
    writeln!(f)
}

fn lines(seen: &Observation, now: Timestamp) -> Vec<(&'static str, String)> {
    let machines = or_unknown(&seen.groups, |groups| {
        let sum = |of: fn(&GroupSummary) -> usize| groups.iter().map(of).sum::<usize>();
        format!("{}, {} out of date", sum(|it| it.machines), sum(|it| it.outdated.len()))
    });
    let first = seen.certificates.iter().min_by_key(|(_, expiry)| **expiry);
    let certificates = match first {
        None => "unknown".to_owned(),
        Some((name, expiry)) if *expiry <= now => format!("{name} expired {}", ago(*expiry, now)),
        Some((name, expiry)) => format!("{name} expires first, in {}", age(now, *expiry)),
    };
    let addons = or_unknown(&seen.addons, |addons| {
        format!("{} of {} installed", addons.values().filter(|is| **is).count(), addons.len())
    });
    let upgrade = or_unknown(&seen.upgrade, |to| list(to.map(|to| format!("to {to}")), "none"));
    let rotation = seen.rotation.map(|it| format!("{}, at the stage \"{}\"", it.of, it.purpose()));
    let lease = or_unknown(&seen.lease, |lease| match lease {
        None => "free".to_owned(),
        Some(it) => format!("{} by {}", if it.alive { "held" } else { "left" }, it.holder),
    });
    let adoption = seen.adoption.known().copied().flatten().map(|it| ("Adoption", it.to_string()));
    let usual = [
        ("Machines", machines),
        ("etcd", or_unknown(&seen.etcd, members)),
        ("Last backup", or_unknown(&seen.etcd, |etcd| backups(etcd, now))),
        ("Certificates", certificates),
        ("Add-ons", addons),
        ("Drift", or_unknown(&seen.drift, drift)),
        ("Upgrade", upgrade),
        ("Rotation", list(rotation, "none")),
        ("Cordoned", or_unknown(&seen.cordons, |nodes| some(nodes.len(), "Node"))),
        ("Lease", lease),
    ];
    adoption.into_iter().chain(usual).collect()
}

fn members(status: &EtcdStatus) -> String {
    let each = status.etcd.iter().map(|etcd| {
        let count =
            |is: fn(MemberCondition) -> bool| etcd.members.iter().filter(|it| is(it.state)).count();
        let (name, all) = (&etcd.name, etcd.members.len());
        match count(|state| state == MemberCondition::Attached) {
            0 => format!(
                "{name} has {} of {}",
                count(MemberCondition::votes),
                counted(all, "member")
            ),
            attached => format!("{name} has {attached} of {} attached", counted(all, "volume")),
        }
    });
    list(each, "no members")
}

fn backups(status: &EtcdStatus, now: Timestamp) -> String {
    let each = status.etcd.iter().filter_map(|it| Some((&it.name, it.last_backup?)));
    list(each.map(|(name, last)| format!("{name} {}", ago(last, now))), "none")
}

fn drift(drift: &Drift) -> String {
    match drift.foreign_rules.len() {
        0 => some(drift.changes.len(), "change"),
        count => {
            let changes = counted(drift.changes.len(), "change");
            let rules = counted(count, "security group rule");
            format!("{changes}, and {rules} that kelson did not make; see `kelson plan`")
        }
    }
}

fn or_unknown<T>(seen: &Seen<T>, words: impl FnOnce(&T) -> String) -> String {
    seen.known().map_or_else(|| "unknown".to_owned(), words)
}

fn some(count: usize, noun: &str) -> String {
    if count == 0 { "none".to_owned() } else { counted(count, noun) }
}

fn list(items: impl IntoIterator<Item = String>, otherwise: &str) -> String {
    let items = Vec::from_iter(items);
    if items.is_empty() { otherwise.to_owned() } else { items.join(", ") }
}
