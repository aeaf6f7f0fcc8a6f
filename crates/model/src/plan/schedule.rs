//! Puts a plan's changes in an order that AWS accepts.
//!
//! The order is a graph, with no waves: a step waits only for what it needs.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Action, Change};
use crate::account::{Found, Owner};
use crate::kind::Key;
use crate::kinds::KindId;
use crate::model::Declared;

/// One thing for a driver to do. A replacement is two steps.
#[derive(Clone, Debug)]
pub struct Step<'a> {
    pub key: &'a Key,
    pub operation: Operation<'a>,
    /// The positions of the steps that this one waits for.
    pub after: BTreeSet<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation<'a> {
    Create(&'a Declared),
    /// Turn the first into the second.
    Update(&'a Found, &'a Declared),
    Delete(&'a Found),
}

impl Operation<'_> {
    pub fn action(&self) -> Action {
        match self {
            Self::Create(_) => Action::Create,
            Self::Update(..) => Action::Update,
            Self::Delete(_) => Action::Delete,
        }
    }
}

pub(super) fn steps(changes: &[Change]) -> Vec<Step<'_>> {
    let mut steps: Vec<Step<'_>> = Vec::new();
    for Change { key, action, wanted, found, .. } in changes {
        let mut after = BTreeSet::new();
        if let Some(found) = found.as_ref().filter(|_| action.deletes()) {
            after.insert(steps.len());
            steps.push(Step { key, operation: Operation::Delete(found), after: BTreeSet::new() });
        }
        let operation = match (found, wanted) {
            (Some(found), Some(wanted)) if !action.deletes() => Operation::Update(found, wanted),
            (_, Some(wanted)) => Operation::Create(wanted),
            (_, None) => continue,
        };
        steps.push(Step { key, operation, after });
    }
    order_builds(&mut steps);
    order_deletes(&mut steps);
    delete_last(&mut steps);
    steps
}

/// A resource is created or updated after those that it depends on.
fn order_builds(steps: &mut [Step<'_>]) {
    let builds: BTreeMap<&Key, usize> = (steps.iter().enumerate())
        .filter(|(_, step)| !matches!(step.operation, Operation::Delete(_)))
        .map(|(position, step)| (step.key, position))
        .collect();
    for step in steps {
        if let Operation::Create(wanted) | Operation::Update(_, wanted) = step.operation {
            step.after.extend(wanted.dependencies().iter().filter_map(|key| builds.get(key)));
        }
    }
}

/// A resource is deleted after those that hold on to it.
fn order_deletes(steps: &mut [Step<'_>]) {
    let deletes: Vec<_> = (steps.iter().enumerate())
        .filter_map(|(position, step)| match step.operation {
            Operation::Delete(found) => Some((position, found, found.resource.references())),
            _ => None,
        })
        .collect();
    for (position, found, _) in &deletes {
        let holders =
            deletes.iter().filter(|(_, other, references)| waits_for(found, other, references));
        steps[*position]
            .after
            .extend(holders.map(|(other, ..)| *other).filter(|other| other != position));
    }
}

fn waits_for(found: &Found, other: &Found, references: &BTreeSet<String>) -> bool {
    let is_machine = |kind| matches!(kind, KindId::AutoscalingGroup | KindId::Instance);
    let (kind, other_kind) = (found.resource.kind(), other.resource.kind());
    // Kubernetes makes its things again for as long as it runs.
    let would_return = found.owner == Owner::Cluster && !is_machine(kind) && is_machine(other_kind);
    // Names are unique only within a kind, and a role has the name of its profile.
    let held = references.contains(found.handle()) && holds(other_kind, kind);
    held || would_return || kind.traits().outlives.contains(&other_kind)
}

/// Whether a `holder` can name a `held`: the list of kinds has each after those that it names.
fn holds(holder: KindId, held: KindId) -> bool {
    held < holder
}

/// What is no longer wanted goes last, when its successors work and nothing uses it any more.
fn delete_last(steps: &mut [Step<'_>]) {
    let builds = builds(steps);
    for position in cleanup(steps) {
        steps[position].after.extend(&builds);
    }
}

fn builds(steps: &[Step<'_>]) -> Vec<usize> {
    steps.iter().positions(|step| !matches!(step.operation, Operation::Delete(_))).collect()
}

/// The deletions that can wait: all but those that a replacement waits for, and those of policies,
/// which take up room that their role's others need.
pub(super) fn cleanup(steps: &[Step<'_>]) -> Vec<usize> {
    let mut pending = builds(steps);
    let mut early: BTreeSet<_> = pending.iter().copied().collect();
    while let Some(position) = pending.pop() {
        pending.extend(steps[position].after.iter().filter(|&&earlier| early.insert(earlier)));
    }
    let can_wait = |position: &usize| {
        !early.contains(position) && steps[*position].key.kind != KindId::RolePolicy
    };
    (0..steps.len()).filter(can_wait).collect()
}
