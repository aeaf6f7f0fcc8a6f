//! The changes in the store that `kops update cluster` has not applied. Whoever next runs it for
//! another reason applies them too.

use itertools::Itertools;
use kelson_check::codes::UNAPPLIED;
use kelson_manifest::{Finding, Group, Image};
use kelson_model::survey::{Deployed, DeployedGroup};
use kelson_model::{Account, Attr, Found, Key, kinds};
use kelson_protocol::{Role, tags};
use serde_json::Value;

use crate::Stored;
use crate::spec::Spec;

/// How many of an edit's fields a finding names.
const MOST_FIELDS: usize = 5;
/// kOps adds to this text when it completes a Cluster.
const EXTENDED: &str = "spec.egressProxy.excludes";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// `Cluster` or `InstanceGroup`.
    pub kind: &'static str,
    pub name: String,
    /// Whether nothing of it has been made yet.
    pub is_new: bool,
    /// The fields that differ, as far as that can be told. Their values may be secret.
    fields: Vec<String>,
}

impl Edit {
    pub(super) fn finding(&self, stored: &Stored) -> Finding {
        let Self { kind, name, is_new, fields } = self;
        let more = if fields.len() > MOST_FIELDS { ", …" } else { "" };
        let how = match &fields[..] {
            _ if *is_new => "has never been applied".to_owned(),
            [] => "has been edited since it was last applied".to_owned(),
            _ => {
                let fields = fields.iter().take(MOST_FIELDS).join(", ");
                format!(
                    "has an edit that was never applied, or the account has drifted: {fields}{more}"
                )
            }
        };
        let hint = format!(
            "`kops update cluster {}` shows the change, and `{}` applies it",
            stored.name(),
            stored.update_command()
        );
        Finding::warning(UNAPPLIED, format!("{kind} {name} {how}")).hint(hint)
    }
}

impl Stored {
    pub fn edits(&self, deployed: &Deployed, account: &Account) -> Vec<Edit> {
        self.cluster_edit().into_iter().chain(self.edits_in(deployed, account)).collect()
    }

    /// The completed Cluster has all that was written and more, so a field that has been taken out
    /// shows only in the generation.
    pub(super) fn cluster_edit(&self) -> Option<Edit> {
        let (contents, layout) = (&self.contents, &self.contents.layout);
        let [edited, applied] = [layout.config(), layout.completed()]
            .map(|place| contents.entry(&place).found().map(|entry| entry.written));
        let written = contents.document(&layout.config()).filter(|_| edited >= applied)?;
        let mut fields = Vec::new();
        compare("spec", &written["spec"], &self.spec["spec"], &mut fields);
        (!fields.is_empty() || written.generation() > self.spec.generation()).then(|| Edit {
            kind: "Cluster",
            name: self.name().to_owned(),
            is_new: false,
            fields,
        })
    }

    /// No copy of a group is kept as it was applied, so it is held against the account.
    pub(super) fn edits_in(&self, deployed: &Deployed, account: &Account) -> Vec<Edit> {
        let edits = self.cluster.groups.iter().filter_map(|group| {
            let found = deployed.groups.get(&*group.name);
            let is_new = found.is_none() && !self.was_applied(group);
            let written = self.groups.get(&*group.name)?;
            let fields = found.map(|it| self.differences(group, written, it, deployed, account));
            let (name, fields) = (group.name.to_string(), fields.unwrap_or_default());
            (is_new || !fields.is_empty()).then_some(Edit {
                kind: "InstanceGroup",
                name,
                is_new,
                fields,
            })
        });
        edits.collect()
    }

    /// A bastion has no configuration to show it.
    pub(super) fn was_applied(&self, group: &Group) -> bool {
        let config = self.contents.layout.node_config(group.role, &group.name);
        group.role != Role::Bastion && self.contents.entry(&config).found().is_some()
    }

    fn differences(
        &self,
        group: &Group,
        written: &Spec,
        DeployedGroup { scaling, template, .. }: &DeployedGroup,
        deployed: &Deployed,
        account: &Account,
    ) -> Vec<String> {
        let scaling = &scaling.resource;
        let differs =
            |field, found: Value| !written.at(field).is_null() && *written.at(field) != found;
        let subnets = self.cluster.subnets_of(group).map(|subnet| {
            let name = format!("{}.{}", subnet.name, self.name());
            let mut named =
                deployed.subnets.iter().filter(|it| it.tags.get(tags::NAME) == Some(&name));
            subnet.id().map(|id| id.as_str()).or_else(|| named.next().map(Found::id))
        });
        let subnets: Option<Vec<_>> = subnets.collect();
        let mut fields = vec![
            ("minSize", differs("minSize", scaling.min.into())),
            ("maxSize", differs("maxSize", scaling.max.into())),
            (
                "subnets",
                subnets.is_some_and(|it| !it.into_iter().sorted().dedup().eq(scaling.subnets())),
            ),
        ];
        if let Some(template) = template {
            let image = Key::of::<kinds::Image>(&template.image);
            let has_other_image = match &*group.machine.image {
                Image::Id(id) => *id != template.image,
                Image::Named { name, .. } if !name.contains(['*', '?']) => {
                    account.inventory.answers.get(&image, Attr::Name).is_some_and(|it| it != name)
                }
                Image::Named { .. } | Image::Parameter(_) => false,
            };
            let size = written.at("rootVolumeSize").as_i64();
            let has_disk = |size| template.devices.iter().any(|it| i64::from(it.disk.size) == size);
            let kind = template.instance_type.as_str();
            fields.extend([
                ("image", written.text("image").is_some() && has_other_image),
                ("machineType", scaling.mix.is_none() && differs("machineType", kind.into())),
                ("rootVolumeSize", size.is_some_and(|size| !has_disk(size))),
            ]);
        }
        if let Some(Ok(config)) = self.node_configs.get(&*group.name) {
            fields.extend(["nodeLabels", "taints"].map(|field| {
                let mut lacking = Vec::new();
                compare("", written.at(field), &config.kubelet_config[field], &mut lacking);
                (field, !lacking.is_empty())
            }));
        }
        fields.into_iter().filter(|it| it.1).map(|(field, _)| format!("spec.{field}")).collect()
    }
}

/// Adds to `differing` the paths of what is `written` and is not in `applied`.
fn compare(path: &str, written: &Value, applied: &Value, differing: &mut Vec<String>) {
    let is_same = match (written, applied) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, value) in fields {
                compare(&format!("{path}.{key}"), value, &applied[key], differing);
            }
            true
        }
        (Value::Array(items), Value::Array(all)) => items.iter().all(|item| {
            all.iter().any(|candidate| {
                let mut lacking = Vec::new();
                compare(path, item, candidate, &mut lacking);
                lacking.is_empty()
            })
        }),
        (Value::String(one), Value::String(other)) => {
            path == EXTENDED || one.trim_start_matches('v') == other.trim_start_matches('v')
        }
        // Go leaves out what is empty.
        (Value::Null, _) | (Value::Bool(false), Value::Null) => true,
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::String(text), Value::Null) => text.is_empty(),
        _ => written == applied,
    };
    differing.extend((!is_same).then(|| path.to_owned()));
}
