//! Why machines change where no setting does.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use kelson_manifest::compare::{Secrecy, changed_keys};
use kelson_protocol::{Arch, Sha256, tags};
use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};

use super::Comparison;
use super::launch::without_addresses;
use crate::kinds::LaunchTemplate;
use crate::late;
use crate::model::Model;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cause {
    pub message: String,
    pub groups: Vec<String>,
}

impl<'a> Comparison<'a> {
    /// The stored node configurations that [`Self::causes`] has use for, each with its group.
    pub fn configs_to_read(self) -> impl Iterator<Item = (&'a str, Sha256)> {
        self.changed_templates().filter_map(move |(group, [found, _])| {
            let expected = self.reference(group).groups[group].config.as_ref()?.hash();
            Some((group, config_of(&found).filter(|hash| *hash != expected)?))
        })
    }

    /// What would change the machines if no setting did. `agents` are those that they are to run.
    pub fn causes(
        self,
        agents: &BTreeMap<Arch, Sha256>,
        configs: &BTreeMap<Sha256, Value>,
    ) -> Vec<Cause> {
        let mut causes = BTreeMap::<_, Vec<_>>::new();
        for (group, [ref found, wanted]) in self.changed_templates() {
            let reference = self.reference(group);
            let Some(declared) = reference.template_of(&reference.groups[group]) else { continue };
            let expected = self.plan.known.resolve(declared);
            let mut messages = Vec::new();
            let names_same_image = self.model.groups[group].image == reference.groups[group].image;
            if names_same_image && found.image != wanted.image {
                let image = late::readable(&wanted.image);
                messages.push(format!("a new image: {} -> {image}", found.image));
            }
            if let Some(config) = &reference.groups[group].config
                && config_of(found) != config_of(&expected)
            {
                let stored = config_of(found).and_then(|hash| configs.get(&hash));
                messages.extend(of_config(stored, &json!(config)));
            }
            messages.extend(of_user_data(found, &expected, agents).into_iter().map(Into::into));
            for message in messages {
                causes.entry(message).or_default().push(group.to_owned());
            }
        }
        causes.into_iter().map(|(message, groups)| Cause { message, groups }).collect()
    }

    /// The model that says what `group` would be with no setting changed.
    fn reference(self, group: &str) -> &'a Model {
        let template = &self.model.groups[group].template;
        let has_it =
            |former: &&Model| former.groups.get(group).is_some_and(|it| it.template == *template);
        self.former.filter(has_it).unwrap_or(self.model)
    }
}

fn config_of(template: &LaunchTemplate) -> Option<Sha256> {
    template.machine_tags.get(tags::CONFIG)?.parse().ok()
}

fn of_config(stored: Option<&Value>, expected: &Value) -> Vec<String> {
    const CAUSE: &str = "the node configuration";
    let stored = stored.filter(|stored| stored.is_object());
    let changes = stored.map(|it| changed_keys(Some(it), Some(expected))).unwrap_or_default();
    if changes.is_empty() {
        return vec![CAUSE.to_owned()];
    }
    let lines = changes.iter().map(|change| {
        let shown = Secrecy::show([Secrecy::FreeForm; 2], change);
        let [from, to] = shown.map(|value| value.unwrap_or_else(|| "(unset)".to_owned()));
        format!("{CAUSE}: {}: {from} -> {to}", change.key())
    });
    lines.collect()
}

fn of_user_data(
    found: &LaunchTemplate,
    expected: &LaunchTemplate,
    agents: &BTreeMap<Arch, Sha256>,
) -> Vec<&'static str> {
    static HASH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[0-9a-f]{64}").expect("the pattern is valid"));

    let [old, new] = [found, expected].map(|template| {
        let text = template.user_data.as_ref().map_or("", |it| &it.text);
        config_of(template).map_or_else(|| text.to_owned(), |it| text.replace(&it.to_string(), ""))
    });
    let mut causes = Vec::new();
    let is_new = |hash: String| new.contains(&hash) && !old.contains(&hash);
    if HASH.is_match(&old) && agents.values().map(Sha256::to_string).any(is_new) {
        causes.push("a new agent");
    }
    let [old, new] = [&old, &new].map(|text| match causes[..] {
        [] => Cow::from(text),
        _ => HASH.replace_all(text, ""),
    });
    if revision_of_keys(&old).zip(revision_of_keys(&new)).is_some_and(|(old, new)| old != new) {
        causes.push("a rotation of the cluster's keys");
    } else if without_addresses(&old) != without_addresses(&new) {
        causes.push("the user data");
    } else if old != new {
        causes.push("the control plane's addresses, which running machines follow by themselves");
    }
    causes
}

/// The seed's revision of the keys, as a script or Ignition's escapes spell it.
fn revision_of_keys(user_data: &str) -> Option<&str> {
    static KEYS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"keys(?:"|%22):\d+"#).expect("the pattern is valid"));
    Some(KEYS.find(user_data)?.as_str())
}
