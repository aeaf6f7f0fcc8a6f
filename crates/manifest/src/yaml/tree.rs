//! The nodes of a document, and their JSON.

use serde_json::Value;

use super::messages::excerpt;
use super::scalar::{implicit, is_plain_text};
use crate::{Span, Spanned};

/// A node, with aliases and merge keys already expanded. Equality ignores spans.
pub(crate) type Node = Spanned<Yaml>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Yaml {
    #[default]
    Null,
    /// An unquoted scalar, which may stand for a boolean or a number.
    Plain(String),
    /// A scalar that can only be text.
    Quoted(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub key: Spanned<String>,
    pub value: Node,
}

impl Yaml {
    /// A scalar that stays text, and is quoted only if it must be.
    pub(crate) fn text(text: &str) -> Self {
        if is_plain_text(text) { Self::Plain(text.into()) } else { Self::Quoted(text.into()) }
    }

    pub(crate) fn scalar(&self) -> Option<&str> {
        match self {
            Self::Plain(text) | Self::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        match self {
            Self::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| *entry.key == key).map(|entry| &entry.value)
    }

    /// The scalar below `keys`, unless it is absent or empty.
    pub(crate) fn text_at(&self, keys: &[&str]) -> Option<&str> {
        let node = keys.iter().try_fold(self, |node, key| Some(&node.get(key)?.value))?;
        node.scalar().filter(|text| !text.is_empty())
    }

    /// What a message calls the value.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Null => "empty".into(),
            Self::Plain(text) | Self::Quoted(text) => excerpt(text),
            Self::List(_) => "a list".into(),
            Self::Map(_) => "a map".into(),
        }
    }

    /// The value's meaning where no field gives it a type: YAML 1.1's, as in kubectl and Helm.
    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Plain(text) => implicit(text).unwrap_or_else(|| text.as_str().into()),
            Self::Quoted(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Self::Map(entries) => {
                entries.iter().map(|it| (it.key.value.clone(), it.value.to_json())).collect()
            }
        }
    }

    /// The tree of a JSON value, with keys sorted as kOps writes them and null fields left out.
    pub(crate) fn from_json(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) | Value::Number(_) => Self::Plain(value.to_string()),
            Value::String(text) => Self::text(text),
            Value::Array(items) => {
                Self::List(items.iter().map(|item| Self::from_json(item).into()).collect())
            }
            Value::Object(fields) => {
                let written = fields.iter().filter(|(_, value)| !value.is_null());
                let mut entries: Vec<_> =
                    written.map(|(key, value)| Entry::new(key, Self::from_json(value))).collect();
                entries.sort_by(|a, b| a.key.cmp(&b.key));
                Self::Map(entries)
            }
        }
    }
}

impl Entry {
    pub(crate) fn new(key: &str, value: Yaml) -> Self {
        Self { key: key.to_owned().into(), value: value.into() }
    }

    /// Where a finding about the entry points: at a scalar value, or else at the key.
    pub(crate) fn span(&self) -> Span {
        let is_one_line = self.value.scalar().is_some_and(|text| !text.contains('\n'));
        if is_one_line { self.value.span } else { self.key.span }
    }
}
