//! Works out the changes from what exists to what the model asks for.
//!
//! A [`Plan`] holds every decision, so the executor makes none. The inventory may be stale by the
//! time that a step runs; resources that vanished since are the executor's concern.

mod compare;
mod schedule;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::compare::diff;
pub use self::schedule::{Operation, Step};
use crate::account::{Found, Inventory, Owner};
use crate::kind::Key;
use crate::kinds::{KindId, Resource, SharedTag, Variant};
use crate::late::Known;
use crate::model::Declared;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The name of the cluster, if anything is to be made for it.
    pub cluster: String,
    pub changes: Vec<Change>,
    /// The late values of the look-ups and of the resources that stay.
    pub known: Known,
    /// Why the plan cannot be carried out. Usually there is no reason.
    pub blockers: Vec<Blocker>,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub key: Key,
    pub action: Action,
    /// The resource as it is to be, unless it is deleted.
    pub wanted: Option<Declared>,
    /// The resource as it is now, unless it is created.
    pub found: Option<Found>,
    /// The settings that change. For a new resource that is all of them.
    pub differences: Vec<Difference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
}

/// One setting that changes. Its texts may have many lines, and may hold secrets: what is printed
/// comes from [`crate::explain`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub field: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// Whether this is why the resource is replaced.
    pub replaces: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Blocker {
    /// Without knowing what exists, something might be made twice.
    #[error("could not read the account's {kind} resources: {why}")]
    Unseen { kind: KindId, why: String },
    /// Something that the manifest relies on is not there.
    #[error("{why}")]
    Unanswered { key: Key, why: String },
    /// Somebody else's resource has the name or the place of one of the cluster's.
    #[error("{0} exists already and is not this cluster's; remove it, or choose another name")]
    Taken(Key),
    /// A group's machines would change hands, or its NodePool its mode, which Karpenter refuses.
    #[error(
        "instance group {group} {change}; add a group of another name, and then delete this one"
    )]
    OtherLauncher { group: String, change: &'static str },
}

/// The plan that removes everything which belongs to the cluster.
pub fn teardown(inventory: &Inventory) -> Plan {
    let doomed = inventory
        .found
        .iter()
        .filter(|found| matches!(found.owner, Owner::Kelson | Owner::Cluster));
    let mut changes: Vec<_> = doomed.map(Change::delete).collect();
    changes.sort_by(|a, b| a.key.cmp(&b.key));
    Plan { changes, blockers: unseen(&inventory.unseen).collect(), ..Plan::default() }
}

fn unseen(kinds: &BTreeMap<KindId, String>) -> impl Iterator<Item = Blocker> {
    kinds.iter().map(|(&kind, why)| Blocker::Unseen { kind, why: why.clone() })
}

impl Plan {
    pub fn change(&self, key: &Key) -> Option<&Change> {
        self.changes.iter().find(|change| change.key == *key)
    }

    /// The tags that the plan puts on subnets which the user brought, as the footprint has them.
    pub fn new_subnet_tags(&self) -> impl Iterator<Item = (String, String)> {
        let wanted = self.changes.iter().filter_map(|change| change.wanted.as_ref());
        wanted.filter_map(|it| SharedTag::within(&it.resource)).map(SharedTag::place)
    }

    /// The instance groups that go, each with what launches its machines.
    pub fn deleted_groups(&self) -> impl Iterator<Item = (String, &Found)> {
        let deleted = self.changes.iter().filter(|change| change.action == Action::Delete);
        deleted.flat_map(|change| &change.found).filter_map(|it| Some((it.launcher_of()?, it)))
    }

    /// The changes that lose data or the VPC, or all of a group's machines at once.
    pub fn destructive(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| match change.key.kind {
            KindId::Vpc => change.action.deletes(),
            KindId::AutoscalingGroup => change.action == Action::Replace,
            kind => kind.traits().holds_data && change.action.deletes(),
        })
    }

    /// The calls to make, each with those that it waits for.
    pub fn steps(&self) -> Vec<Step<'_>> {
        schedule::steps(&self.changes)
    }

    /// Takes out the deletions that come after all else, as a plan of their own.
    #[must_use]
    pub fn split_off_cleanup(&mut self) -> Self {
        let steps = self.steps();
        let last =
            schedule::cleanup(&steps).into_iter().map(|position| steps[position].key.clone());
        let last: BTreeSet<_> = last.collect();
        let is_last =
            |change: &mut Change| change.action == Action::Delete && last.contains(&change.key);
        let changes = self.changes.extract_if(.., is_last).collect();
        Self { changes, ..Self::default() }
    }
}

impl Change {
    /// The resource as it is now, if there is one of kind `K`.
    pub fn before<K: Variant<Resource>>(&self) -> Option<&K> {
        K::within(&self.found.as_ref()?.resource)
    }

    /// The resource as it is to be, if there is to be one of kind `K`.
    pub fn after<K: Variant<Resource>>(&self) -> Option<&K> {
        K::within(&self.wanted.as_ref()?.resource)
    }

    fn delete(found: &Found) -> Self {
        Self {
            key: found.key(),
            action: Action::Delete,
            wanted: None,
            found: Some(found.clone()),
            differences: Vec::new(),
        }
    }
}

impl Action {
    pub fn deletes(self) -> bool {
        matches!(self, Self::Replace | Self::Delete)
    }
}
