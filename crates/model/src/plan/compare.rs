//! Pairs each wanted resource with the one that exists, and compares the two.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{EitherOrBoth, Itertools};

use super::{Action, Blocker, Change, Difference, Plan, unseen};
use crate::account::{Found, Inventory, Owner};
use crate::field::{Field, OnChange};
use crate::karpenter::NodePool;
use crate::kind::{Key, Tagging, Tags};
use crate::kinds::{KindId, Resource};
use crate::late;
use crate::model::{Declared, Model};
use crate::names::TERRAFORM_TAG;

/// The changes that make the inventory match the model.
pub fn diff(model: &Model, inventory: &Inventory) -> Plan {
    let unanswered = (inventory.unanswered.iter())
        .map(|(key, why)| Blocker::Unanswered { key: key.clone(), why: why.clone() });
    let plan = Plan {
        cluster: model.cluster.name.to_string(),
        changes: Vec::new(),
        known: inventory.answers.clone(),
        blockers: unseen(&inventory.unseen).chain(unanswered).collect(),
    };
    let mut differ =
        Differ { model, plan, unclaimed: by_identity(inventory), visited: BTreeSet::new() };
    for key in model.resources.keys() {
        differ.visit(key);
    }

    let Differ { mut plan, unclaimed, .. } = differ;
    let unwanted = unclaimed.into_values().flatten().filter(|found| found.owner == Owner::Kelson);
    plan.changes.extend(unwanted.map(Change::delete));
    plan.changes.sort_by(|a, b| a.key.cmp(&b.key));
    let launchers = plan.changes.iter().flat_map(|change| &change.found);
    plan.blockers.extend(launchers.filter_map(|found| other_launcher(model, found)));
    plan
}

/// Why `found` cannot become what the model wants to launch its group's machines, if it cannot.
fn other_launcher(model: &Model, found: &Found) -> Option<Blocker> {
    let group = found.launcher_of()?;
    let is_static = |pool: &NodePool| pool.replicas.is_some();
    let before = NodePool::within(&found.resource).as_ref().map(is_static);
    let wanted = model.groups.get(&group)?;
    let change = match (before, wanted.pool.as_ref().map(is_static)) {
        _ if found.resource.kind() != wanted.launcher.kind => "cannot change its manager",
        (Some(true), Some(false)) => "is a static pool of Karpenter's, and cannot lose its minSize",
        (Some(false), Some(true)) => "is a dynamic pool of Karpenter's, and cannot get a minSize",
        _ => return None,
    };
    Some(Blocker::OtherLauncher { group, change })
}

/// What two resources have in common if they are the same one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum PairingKey {
    Name(Key),
    Fields(KindId, BTreeMap<String, String>),
}

impl PairingKey {
    fn of(key: Key, resource: &Resource) -> Self {
        let fields = leaves(&resource.fields(), OnChange::Identity);
        if fields.is_empty() { Self::Name(key) } else { Self::Fields(key.kind, fields) }
    }
}

/// What exists, with the best candidate for each identity last.
///
/// A create whose answer was lost leaves a twin. Of twins, the one that others use is kept.
fn by_identity(inventory: &Inventory) -> BTreeMap<PairingKey, Vec<&Found>> {
    let used: BTreeSet<_> =
        inventory.found.iter().flat_map(|found| found.resource.references()).collect();
    let rank = |found: &&Found| (found.owner == Owner::Kelson, used.contains(found.handle()));
    let mut candidates = BTreeMap::<_, Vec<_>>::new();
    for found in inventory.found.iter().sorted_by_cached_key(rank) {
        candidates.entry(PairingKey::of(found.key(), &found.resource)).or_default().push(found);
    }
    candidates
}

struct Differ<'a> {
    model: &'a Model,
    plan: Plan,
    unclaimed: BTreeMap<PairingKey, Vec<&'a Found>>,
    visited: BTreeSet<&'a Key>,
}

impl Differ<'_> {
    /// Decides on `key`, after all that it depends on: their IDs are part of its settings.
    fn visit(&mut self, key: &Key) {
        let Some((key, declared)) = self.model.resources.get_key_value(key) else { return };
        if self.visited.insert(key) {
            declared.dependencies().iter().for_each(|dependency| self.visit(dependency));
            self.decide(key, declared);
        }
    }

    fn decide(&mut self, key: &Key, declared: &Declared) {
        let mut wanted = declared.filled(&self.plan.known);
        let identity = PairingKey::of(key.clone(), &wanted.resource);
        let found = self.unclaimed.get_mut(&identity).and_then(Vec::pop);
        let Some(found) = found else {
            let differences = compare(None, &wanted);
            return self.record(key, Action::Create, wanted, None, differences);
        };

        wanted.resource.accept(&found.resource);
        let mut differences = compare(Some(found), &wanted);
        differences.extend(self.pulled_along(declared));
        let may_change = matches!(found.owner, Owner::Kelson | Owner::Parent);
        if !may_change && (matches!(identity, PairingKey::Name(_)) || !differences.is_empty()) {
            self.plan.blockers.push(Blocker::Taken(key.clone()));
        } else if differences.iter().any(|difference| difference.replaces) {
            return self.record(key, Action::Replace, wanted, Some(found), differences);
        } else if !differences.is_empty() {
            self.record(key, Action::Update, wanted, Some(found), differences);
        }
        self.plan.known.insert(key.clone(), found.attrs.clone());
    }

    /// The resources that `declared` uses, and whose replacement is therefore its own too.
    fn pulled_along(&self, declared: &Declared) -> Vec<Difference> {
        let used: BTreeSet<_> =
            declared.resource.planned_references().chain(declared.after.iter().cloned()).collect();
        let replaced = self.plan.changes.iter().filter(|change| {
            change.action == Action::Replace
                && change.key.kind.traits().takes_users_along
                && used.contains(&change.key)
        });
        let reason = |Change { key, found, .. }: &Change| Difference {
            field: key.to_string(),
            from: found.as_ref().map(|found| found.handle().to_owned()),
            to: Some("its successor".to_owned()),
            replaces: true,
        };
        replaced.map(reason).collect()
    }

    fn record(
        &mut self,
        key: &Key,
        action: Action,
        mut wanted: Declared,
        found: Option<&Found>,
        differences: Vec<Difference>,
    ) {
        // Resolving took the tokens out, but a change to one of those resources still comes first.
        wanted
            .after
            .extend(self.model.resources.get(key).into_iter().flat_map(Declared::dependencies));
        let (key, wanted, found) = (key.clone(), Some(wanted), found.cloned());
        self.plan.changes.push(Change { key, action, wanted, found, differences });
    }
}

fn compare(found: Option<&Found>, wanted: &Declared) -> Vec<Difference> {
    let before = found.map(|found| found.resource.fields()).unwrap_or_default();
    let mut all = Difference::between(&before, &wanted.resource.fields());
    if let Some(found) = found {
        let path = |(key, value): (&String, &String)| (format!("tags.{key}"), value.clone());
        let (before, after) = comparable_tags(found, wanted);
        all.extend(differences(
            before.iter().map(path).collect(),
            after.iter().map(path).collect(),
            false,
        ));
    }
    all
}

impl Difference {
    /// The settings that differ between two states of a resource. A new one has none `before`.
    pub fn between(before: &[Field], after: &[Field]) -> Vec<Self> {
        let of_class = |class| {
            let replaces = !before.is_empty() && class != OnChange::Update;
            differences(leaves(before, class), leaves(after, class), replaces)
        };
        [OnChange::Identity, OnChange::Replace, OnChange::Update]
            .into_iter()
            .flat_map(of_class)
            .collect()
    }
}

/// The tags that `found` has and should have, as far as they are kelson's business.
fn comparable_tags(found: &Found, wanted: &Declared) -> (Tags, Tags) {
    let mut has = found.tags.clone();
    match found.resource.kind().traits().tagging {
        Tagging::None | Tagging::AtCreation => return Default::default(),
        Tagging::Shared => {
            has.retain(|key, _| wanted.tags.contains_key(key) || wanted.dropped_tags.contains(key));
        }
        Tagging::Exclusive => has.retain(|key, _| !key.starts_with("aws:") && key != TERRAFORM_TAG),
    }
    (has, wanted.tags.clone())
}

impl Found {
    /// Whether this is the resource that `key` and `wanted` describe, whatever its other settings.
    pub fn is(&self, key: &Key, wanted: &Resource) -> bool {
        PairingKey::of(self.key(), &self.resource) == PairingKey::of(key.clone(), wanted)
    }

    /// The tags to set and the keys to remove, for its tags to be as `wanted`.
    pub fn retagging(&self, wanted: &Declared) -> (Tags, Vec<String>) {
        let (has, mut set) = comparable_tags(self, wanted);
        let remove = has.keys().filter(|key| !set.contains_key(*key)).cloned().collect();
        set.retain(|key, value| has.get(key) != Some(value));
        (set, remove)
    }
}

/// The settings of one class, by their dotted paths.
fn leaves(fields: &[Field], class: OnChange) -> BTreeMap<String, String> {
    let mut leaves = BTreeMap::new();
    for field in fields.iter().filter(|field| field.on_change == class) {
        field.value.flatten(field.name, &mut leaves);
    }
    leaves
}

fn differences(
    before: BTreeMap<String, String>,
    after: BTreeMap<String, String>,
    replaces: bool,
) -> impl Iterator<Item = Difference> {
    before.into_iter().merge_join_by(after, |a, b| a.0.cmp(&b.0)).filter_map(move |pair| {
        let (field, from, to) = match pair {
            EitherOrBoth::Both((field, from), (_, to)) => (field, Some(from), Some(to)),
            EitherOrBoth::Left((field, from)) => (field, Some(from), None),
            EitherOrBoth::Right((field, to)) => (field, None, Some(to)),
        };
        (from != to).then(|| Difference {
            field,
            from,
            to: to.as_deref().map(late::readable),
            replaces,
        })
    })
}
