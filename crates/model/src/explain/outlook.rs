//! What a plan means for the machines that run.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_protocol::Role;
use kelson_protocol::addon::marks::CHANGES_WITH_MACHINES;
use serde::Serialize;

use super::Comparison;
use super::launch::outdates;
use crate::account::Inventory;
use crate::karpenter::{Launched, NodePool};
use crate::kinds::{AutoscalingGroup, KindId, LaunchTemplate, Object};
use crate::names;
use crate::plan::{Action, Change};

#[derive(Clone, Debug)]
pub struct Machine {
    pub group: String,
    /// Whether the machine counts towards its group's size: it is neither warm nor detached.
    pub is_serving: bool,
    pub launch: Launch,
}

/// What a machine was started from: a version of its group's launch template, or a NodePool.
#[derive(Clone, Debug)]
pub enum Launch {
    Latest,
    Earlier(Box<LaunchTemplate>),
    /// The version is gone, or a roll has set the machine aside. Either way it is to be replaced.
    Obsolete,
    Karpenter(Launched),
}

#[derive(Clone, Debug, Default)]
pub struct Outlook {
    /// By fate, and then by group.
    pub effects: Vec<Effect>,
    /// The add-ons that change, and whose pods do so only with their machines.
    pub rolled_addons: Vec<String>,
}

/// What becomes of some of a group's machines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Effect {
    pub fate: Fate,
    pub group: String,
    pub count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Start,
    /// They stay, although their group's minimum is lowered below their number.
    Stay,
    /// Auto Scaling terminates them, as they are above their group's new maximum.
    ScaleIn,
    /// They go with their group.
    Delete,
    /// They all go at once, as their group is made anew.
    Replace,
    /// They are out of date until a rolling update replaces them.
    Roll,
    /// Karpenter replaces them by itself, as they have drifted from their pool.
    Drift,
    /// Karpenter drains and ends them, as their static pool shrinks.
    Shrink,
}

impl Outlook {
    pub fn count(&self, fate: Fate) -> usize {
        self.effects.iter().filter(|it| it.fate == fate).map(|it| it.count).sum()
    }

    pub fn needs_roll(&self) -> bool {
        self.count(Fate::Roll) > 0 || !self.rolled_addons.is_empty()
    }
}

impl Comparison<'_> {
    /// Whether the plan changes a group that may have machines.
    pub fn touches_machines(self) -> bool {
        let mut changed = self.plan.changes.iter().flat_map(|change| &change.found);
        changed.any(|it| it.resource.kind() == KindId::LaunchTemplate || it.launcher_of().is_some())
    }

    pub fn outlook(self, inventory: &Inventory, machines: &[Machine]) -> Outlook {
        let by_group = machines.iter().into_group_map_by(|machine| machine.group.as_str());
        let of = |group: &str| by_group.get(group).map_or(&[][..], Vec::as_slice);
        let latest: BTreeMap<_, _> =
            inventory.all::<LaunchTemplate>().map(|(found, it)| (&found.name, it)).collect();
        let mut effects = Vec::new();
        let mut add = |fate, group: &str, count| {
            effects.extend((count > 0).then(|| Effect { fate, group: group.to_owned(), count }));
        };

        for group in &self.model.cluster.groups {
            let Some(keys) = self.model.groups.get(&*group.name) else { continue };
            let (name, machines) = (group.name.as_str(), of(&group.name));
            let scaling = self.plan.change(&keys.launcher);
            if keys.pool.is_some() {
                let replaces = group.rolling_update.drain_and_terminate;
                let fates = scaling.and_then(|change| of_pool(change, machines, replaces));
                fates.into_iter().flatten().for_each(|(fate, count)| add(fate, name, count));
                continue;
            }
            if scaling.is_some_and(|change| change.action == Action::Replace) {
                add(Fate::Replace, name, machines.len());
                continue;
            }
            let serving = machines.iter().filter(|machine| machine.is_serving).count();
            let [start, stay, scale_in] = scaling.map_or([0; 3], |it| resizing(it, serving));
            add(Fate::Start, name, start);
            add(Fate::Stay, name, stay);
            add(Fate::ScaleIn, name, scale_in);

            let latest = latest.get(&keys.template.name).copied();
            let next = self.plan.change(&keys.template).and_then(Change::after).or(latest);
            let is_outdated = |then| next.zip(then).is_none_or(|(now, then)| outdates(now, then));
            let is_latest_outdated = !machines.is_empty() && is_outdated(latest);
            let stale = machines.iter().filter(|machine| match &machine.launch {
                Launch::Latest => is_latest_outdated,
                Launch::Earlier(template) => is_outdated(Some(template)),
                Launch::Obsolete | Launch::Karpenter(_) => true,
            });
            if group.role != Role::Bootstrap {
                add(Fate::Roll, name, stale.count().min(machines.len() - scale_in));
            }
        }
        for (group, _) in self.plan.deleted_groups() {
            add(Fate::Delete, &group, of(&group).len());
        }
        effects.sort();
        Outlook {
            effects,
            rolled_addons: self.plan.changes.iter().filter_map(rolled_addon).collect(),
        }
    }
}

/// What Karpenter does about a `change` of its objects. Unless it `replaces`, it only resizes.
fn of_pool(change: &Change, machines: &[&Machine], replaces: bool) -> Option<[(Fate, usize); 3]> {
    let pool = NodePool::within(&change.wanted.as_ref()?.resource)?;
    let size = pool.replicas.map_or(machines.len(), |replicas| replicas as usize);
    let has_drifted = |machine: &&&Machine| {
        replaces && matches!(&machine.launch, Launch::Karpenter(it) if !pool.drift(it).is_empty())
    };
    Some([
        (Fate::Start, size.saturating_sub(machines.len())),
        (Fate::Shrink, machines.len().saturating_sub(size)),
        (Fate::Drift, machines.iter().filter(has_drifted).count().min(size)),
    ])
}

/// How many machines start, stay above the minimum, and go, in a group that has `serving`.
fn resizing(change: &Change, serving: usize) -> [usize; 3] {
    let bounds = |group: Option<&AutoscalingGroup>| {
        group.map_or([0; 2], |it| [it.min, it.max].map(|size| size.try_into().unwrap_or(0)))
    };
    let ([old_min, old_max], [min, max]): ([usize; 2], [usize; 2]) =
        (bounds(change.before()), bounds(change.after()));
    [
        if min > old_min { min.saturating_sub(serving) } else { 0 },
        if min < old_min { serving.min(max).saturating_sub(min) } else { 0 },
        if max < old_max { serving.saturating_sub(max) } else { 0 },
    ]
}

fn rolled_addon(change: &Change) -> Option<String> {
    let name = change.key.name.strip_prefix(names::ADDON_DOCUMENT)?;
    let (old, new) = (&change.before::<Object>()?.content, &change.after::<Object>()?.content);
    (old != new && new.contains(CHANGES_WITH_MACHINES)).then(|| name.to_owned())
}
