//! The manifest's settings that a plan applies, each with the groups whose machines it changes.

use std::collections::{BTreeMap, HashMap};

use kelson_manifest::compare::{SettingChange, changed_settings};
use kelson_manifest::{Documents, Kind};
use serde::Serialize;

use super::Comparison;
use super::launch::outdates;
use crate::model::Model;
use crate::plan::Action;

/// How many models are built to tell one setting's groups from another's. Any further setting is
/// given every group that the settings change.
const MOST_MODELS: usize = 32;

/// One setting that changes, in one document or alike in several instance groups.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Setting {
    /// What becomes of the documents. One that is deleted has no field.
    pub action: Action,
    pub kind: String,
    pub names: Vec<String>,
    pub field: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// The instance groups that it is set in, or whose machines it changes.
    pub groups: Vec<String>,
}

impl Comparison<'_> {
    /// The settings that differ from `before` to `after`. `build` gives a manifest's model.
    ///
    /// A setting's groups are those that would launch other machines without it.
    pub fn settings(
        self,
        before: &Documents,
        after: &Documents,
        build: impl Fn(&Documents) -> Option<Model>,
    ) -> Vec<Setting> {
        let (of_all, mut tried) = (self.groups_unlike(self.former), BTreeMap::new());
        let mut groups_of = |change: &SettingChange<'_>| match change.document.kind() {
            Kind::InstanceGroup => vec![change.document.name().to_owned()],
            Kind::Object | Kind::CredentialsRequest => Vec::new(),
            _ if of_all.is_empty() || tried.len() == MOST_MODELS => of_all.clone(),
            _ => {
                let undone = change.undone(after);
                let groups = tried.entry(undone.to_string()).or_insert_with(|| {
                    build(&undone)
                        .map_or_else(|| of_all.clone(), |it| self.groups_unlike(Some(&it)))
                });
                groups.clone()
            }
        };

        let (mut settings, mut places) = (Vec::<Setting>::new(), HashMap::new());
        for change in changed_settings(before, after) {
            let setting = Setting::of(&change, groups_of(&change));
            let is_shared = change.document.kind() == Kind::InstanceGroup && !change.is_added;
            let place = is_shared.then(|| {
                *places.entry((change.field, change.from, change.to)).or_insert(settings.len())
            });
            match place.and_then(|place| settings.get_mut(place)) {
                Some(alike) => {
                    alike.names.extend(setting.names);
                    alike.groups.extend(setting.groups);
                }
                None => settings.push(setting),
            }
        }
        settings.sort_by_cached_key(|it| (it.kind != "Cluster", it.kind.clone(), it.names.clone()));
        settings
    }

    /// The groups whose templates the plan changes, and whose machines `other` has otherwise.
    fn groups_unlike(self, other: Option<&Model>) -> Vec<String> {
        let differs = |name: &&str| {
            let ours = self.model.template_of(&self.model.groups[*name]);
            let theirs = other.and_then(|other| other.template_of(other.groups.get(*name)?));
            ours.zip(theirs).is_none_or(|(ours, theirs)| outdates(ours, theirs))
        };
        self.changed_templates().map(|(name, _)| name).filter(differs).map(Into::into).collect()
    }
}

impl Setting {
    fn of(change: &SettingChange<'_>, groups: Vec<String>) -> Self {
        let SettingChange { document, field, from, to, .. } = change;
        Self {
            action: match (change.is_added, change.is_removed) {
                (true, _) => Action::Create,
                (_, true) => Action::Delete,
                _ => Action::Update,
            },
            kind: document.title().split(' ').next().unwrap_or_default().to_owned(),
            names: vec![document.name().to_owned()],
            field: field.clone(),
            from: from.clone(),
            to: to.clone(),
            groups,
        }
    }
}
