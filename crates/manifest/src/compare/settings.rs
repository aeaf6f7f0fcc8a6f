//! The settings at which two manifests differ, under the names that their author knows.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::keys::{Step, changed_keys};
use super::secrecy::Secrecy;
use crate::document::CLUSTER_LABEL;
use crate::fields::Shape;
use crate::fields::annotations::OF_GROUP;
use crate::yaml::{self, Budget, Yaml};
use crate::{Document, Documents, Kind, Span};

const OWN_ANNOTATION: &str = "kelson/";
const ADDON_ANNOTATION: &str = "kelson/addon.";

/// One setting that differs. A document that is removed is one change, with no field.
pub struct SettingChange<'a> {
    /// The document as it is now, or else as it was.
    pub document: &'a Document,
    pub is_added: bool,
    pub is_removed: bool,
    /// The path below `spec`, or the name of one of kelson's annotations.
    pub field: String,
    pub from: Option<String>,
    pub to: Option<String>,
    former: Option<&'a Document>,
    path: Vec<Step>,
}

pub fn changed_settings<'a>(before: &'a Documents, after: &'a Documents) -> Vec<SettingChange<'a>> {
    let mut unmatched: HashMap<_, _> = before.0.iter().map(|it| (it.identity(), it)).collect();
    let mut changes = Vec::new();
    for document in &after.0 {
        let former = unmatched.remove(&document.identity());
        for change in changed_keys(former.map(settings).as_ref(), Some(&settings(document))) {
            let [from, to] = Secrecy::show([secrecy(document.kind(), &change.path); 2], &change);
            changes.push(SettingChange {
                document,
                is_added: former.is_none(),
                is_removed: false,
                field: change.key(),
                from,
                to,
                former,
                path: change.path,
            });
        }
    }
    let removed = before.0.iter().filter(|it| unmatched.contains_key(&it.identity()));
    changes.extend(removed.map(|document| SettingChange {
        document,
        is_added: false,
        is_removed: true,
        field: String::new(),
        from: None,
        to: None,
        former: Some(document),
        path: Vec::new(),
    }));
    changes
}

impl SettingChange<'_> {
    /// Whether both changes are to the same field, or one is to the whole document of the other.
    pub fn overlaps(&self, other: &SettingChange<'_>) -> bool {
        self.document.identity() == other.document.identity()
            && (self.field == other.field || self.is_removed || other.is_removed)
    }

    /// The manifest `after` with this change taken back. A list goes back whole, and so does any
    /// document but the Cluster.
    pub fn undone(&self, after: &Documents) -> Documents {
        let mut documents = after.clone();
        match self.former {
            None => documents.0.retain(|it| it.identity() != self.document.identity()),
            Some(former) if former.kind() == Kind::Cluster => {
                let keys: Vec<_> = self.path.iter().map_while(Step::key).collect();
                let keys = match keys[..] {
                    [name, ..] if name.starts_with(OWN_ANNOTATION) => {
                        vec!["metadata", "annotations", name]
                    }
                    ["metadata", ..] => keys,
                    _ => [&["spec"][..], &keys].concat(),
                };
                let mut json = self.document.to_json();
                restore(&mut json, &former.to_json(), &keys);
                documents.put(Document::written(Kind::Cluster, Yaml::from_json(&json)));
            }
            Some(former) => documents.put(former.clone()),
        }
        documents
    }
}

fn restore(value: &mut Value, former: &Value, keys: &[&str]) {
    match (keys.split_first(), value) {
        (Some((&key, rest)), Value::Object(entries)) => {
            restore(entries.entry(key).or_insert(Value::Null), &former[key], rest);
        }
        (_, value) => value.clone_from(former),
    }
}

/// A document of kOps' as its `spec`, with kelson's annotations beside those fields, and without
/// the records that tools keep. Any other document stays as it is.
fn settings(document: &Document) -> Value {
    let json = document.to_json();
    if matches!(document.kind(), Kind::Configuration(_) | Kind::Object) {
        return json;
    }
    let entries = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let (mut all, mut metadata) = (entries(&json["spec"]), Map::new());
    for section in ["annotations", "labels"] {
        for (name, value) in entries(&json["metadata"][section]) {
            if name.starts_with(ADDON_ANNOTATION) || name == OF_GROUP {
                all.insert(name, embedded(&value).unwrap_or(value));
            } else if name.starts_with(OWN_ANNOTATION) {
                all.insert(name, value);
            } else if name != CLUSTER_LABEL {
                metadata.entry(section).or_insert(Value::Null)[name] = value;
            }
        }
    }
    all.extend((!metadata.is_empty()).then(|| ("metadata".to_owned(), metadata.into())));
    all.into()
}

/// The YAML that an annotation's text is.
fn embedded(text: &Value) -> Option<Value> {
    let root = yaml::parse(text.as_str()?, &|_| Span::default(), &mut Budget::default());
    Some(root.ok()?.to_json())
}

fn secrecy(kind: Kind, path: &[Step]) -> Secrecy {
    let keys: Vec<_> = path.iter().filter_map(Step::key).collect();
    match (kind, &keys[..]) {
        (Kind::Object, _) => Secrecy::FreeForm,
        (Kind::Configuration(_), _) => Secrecy::Open,
        (_, [name, ..]) if name.starts_with(ADDON_ANNOTATION) => Secrecy::FreeForm,
        (_, [name, ..]) if name.starts_with(OWN_ANNOTATION) => Secrecy::Open,
        _ => {
            let shape = path.iter().fold(kind.shape().below("spec"), |shape, step| {
                match (step.key(), shape) {
                    (Some(key), _) => shape.below(key),
                    (None, Shape::List(item)) => *item,
                    (None, _) => Shape::Any,
                }
            });
            if matches!(shape, Shape::Any) { Secrecy::FreeForm } else { Secrecy::Open }
        }
    }
}
