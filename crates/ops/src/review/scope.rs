//! kOps' `--phase`, `--lifecycle-overrides` and `--instance-group`: which of a plan's changes this
//! run may make.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use kelson_model::kinds::AutoscalingGroup;
use kelson_model::{Action, Blocker, Change, Declared, Key, KindId, Phase, Plan, Variant};
use kelson_protocol::{Role, tags};

use super::selection::MachineSelection;
use crate::{Error, Result};

/// What a run does about the resources of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lifecycle {
    Sync,
    Ignore,
    WarnIfInsufficientAccess,
    ExistsAndValidates,
    ExistsAndWarnIfChanges,
}

#[derive(Clone, Debug)]
pub struct Override {
    kinds: Vec<KindId>,
    lifecycle: Lifecycle,
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, lifecycle) = text.trim().split_once('=').ok_or("write it as Type=Lifecycle")?;
        // kOps' help has `SecurityGroups`, which kOps itself silently ignores.
        let kinds = [name, name.trim_end_matches('s')].into_iter().find_map(KindId::of_kops_type);
        let kinds = kinds.ok_or_else(|| {
            format!("{name} is not a type of resource, such as IAMRole or SecurityGroup")
        })?;
        let lifecycle = match lifecycle {
            "Sync" => Lifecycle::Sync,
            "Ignore" => Lifecycle::Ignore,
            "WarnIfInsufficientAccess" => Lifecycle::WarnIfInsufficientAccess,
            "ExistsAndValidates" => Lifecycle::ExistsAndValidates,
            "ExistsAndWarnIfChanges" => Lifecycle::ExistsAndWarnIfChanges,
            _ => {
                return Err("the lifecycles are Sync, Ignore, WarnIfInsufficientAccess, \
                            ExistsAndValidates and ExistsAndWarnIfChanges"
                    .to_owned());
            }
        };
        Ok(Self { kinds, lifecycle })
    }
}

/// The limits of one run. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub phase: Option<Phase>,
    /// Kinds to treat differently. These win over the phase, and the last one over the others.
    pub overrides: Vec<Override>,
    /// The only groups to make or change. If it leaves any out, nothing is deleted either.
    pub groups: MachineSelection,
}

impl Scope {
    /// Whether an override keeps this run from making resources of `kind`.
    pub(crate) fn withholds(&self, kind: KindId) -> bool {
        !matches!(
            self.overridden(kind),
            None | Some(Lifecycle::Sync | Lifecycle::WarnIfInsufficientAccess)
        )
    }

    /// Takes out of `plan` what this run may not do, and returns warnings about that.
    pub(crate) fn narrow(&self, plan: &mut Plan) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let unseen = self.excuse_blockers(plan, &mut warnings);
        self.spare_groups(plan)?;
        let phases = phases(&plan.changes);
        let mut missing = BTreeSet::new();
        for change in std::mem::take(&mut plan.changes) {
            let Change { key, action, .. } = &change;
            let lifecycle = match self.lifecycle(key.kind, phases[key]) {
                Lifecycle::Sync | Lifecycle::WarnIfInsufficientAccess
                    if !unseen.contains(&key.kind) =>
                {
                    plan.changes.push(change);
                    continue;
                }
                _ if unseen.contains(&key.kind) => Lifecycle::Ignore,
                lifecycle => lifecycle,
            };
            match (lifecycle, action) {
                (Lifecycle::Ignore, Action::Create | Action::Replace) => {
                    missing.insert(key.clone());
                }
                (Lifecycle::Ignore, _) | (_, Action::Delete) => {}
                // In kOps' terms, a missing tag is a subnet that differs.
                (Lifecycle::ExistsAndWarnIfChanges, action)
                    if *action == Action::Update || key.kind == KindId::SharedTag =>
                {
                    warnings.push(format!("{key} differs from the manifest, and is left as it is"));
                }
                (_, action) => return Err(out_of_scope(*action, key)),
            }
        }
        let needed =
            plan.changes.iter().flat_map(|change| &change.wanted).flat_map(Declared::late_values);
        match needed.map(|late| late.key).find(|key| missing.contains(key)) {
            Some(key) => Err(out_of_scope(Action::Create, &key)),
            None => Ok(warnings),
        }
    }

    fn spare_groups(&self, plan: &mut Plan) -> Result<()> {
        if self.groups.is_whole() {
            return Ok(());
        }
        // The roster would lose members that etcd still counts.
        if plan.destructive().any(|change| change.key.kind == KindId::Volume) {
            return Err(Error::hinted(
                "the plan removes or moves control-plane nodes, which cannot be done for some groups alone",
                "leave out --instance-group and --instance-group-roles",
            ));
        }
        let is_spared = |change: &&Change| {
            let group = change.wanted.as_ref().and_then(group_of);
            group.is_some_and(|(name, role)| !self.groups.has_group(&name, role))
        };
        let spared: BTreeSet<_> =
            plan.changes.iter().filter(is_spared).map(|it| it.key.clone()).collect();
        plan.changes.retain(|Change { key, wanted, .. }| {
            wanted.as_ref().is_some_and(|wanted| {
                !spared.contains(key) && wanted.dependencies().is_disjoint(&spared)
            })
        });
        Ok(())
    }

    /// A kind that another team makes may be theirs, or unreadable. Returns the unreadable ones.
    fn excuse_blockers(&self, plan: &mut Plan, warnings: &mut Vec<String>) -> BTreeSet<KindId> {
        let mut unseen = BTreeSet::new();
        plan.blockers.retain(|blocker| match blocker {
            Blocker::Taken(key) => !self.withholds(key.kind),
            Blocker::Unseen { kind, .. } if !kind.is_lookup() => {
                let lifecycle = self.lifecycle(*kind, kind.phase());
                let excused =
                    matches!(lifecycle, Lifecycle::Ignore | Lifecycle::WarnIfInsufficientAccess);
                if excused && unseen.insert(*kind) && lifecycle != Lifecycle::Ignore {
                    warnings.push(blocker.to_string());
                }
                !excused
            }
            _ => true,
        });
        unseen
    }

    fn overridden(&self, kind: KindId) -> Option<Lifecycle> {
        self.overrides.iter().rfind(|each| each.kinds.contains(&kind)).map(|each| each.lifecycle)
    }

    fn lifecycle(&self, kind: KindId, phase: Phase) -> Lifecycle {
        self.overridden(kind).unwrap_or(match self.phase {
            Some(only) if phase > only => Lifecycle::Ignore,
            Some(Phase::Security) if phase < Phase::Security => Lifecycle::ExistsAndWarnIfChanges,
            Some(Phase::Cluster) if phase < Phase::Cluster => Lifecycle::ExistsAndValidates,
            _ => Lifecycle::Sync,
        })
    }
}

fn out_of_scope(action: Action, key: &Key) -> Error {
    Error::other(format!(
        "the plan has to {action} {key}, which --phase or --lifecycle-overrides rules out"
    ))
}

/// The instance group of a launch template, of Karpenter's objects or of an Auto Scaling group.
fn group_of(declared: &Declared) -> Option<(String, Role)> {
    let template = declared.resource.launch_template();
    let tags = match &template {
        Some(template) => &template.machine_tags,
        None => AutoscalingGroup::within(&declared.resource).and(Some(&declared.tags))?,
    };
    let role = Role::ALL.into_iter().find(|role| tags.contains_key(&tags::role(*role)))?;
    Some((tags.get(tags::INSTANCE_GROUP)?.clone(), role))
}

/// The phase of each change: its kind's, or that of the latest change which it waits for.
fn phases(changes: &[Change]) -> BTreeMap<Key, Phase> {
    let mut phases: BTreeMap<_, _> =
        changes.iter().map(|change| (change.key.clone(), change.key.kind.phase())).collect();
    let waits: Vec<_> = (changes.iter())
        .filter_map(|change| Some((&change.key, change.wanted.as_ref()?.dependencies())))
        .collect();
    while let Some((key, later)) = waits.iter().find_map(|(key, earlier)| {
        let latest = earlier.iter().filter_map(|key| phases.get(key)).max()?;
        (*latest > phases[*key]).then_some((*key, *latest))
    }) {
        phases.insert(key.clone(), later);
    }
    phases
}
