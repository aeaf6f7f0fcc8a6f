//! A resource's settings as plain data, shaped like the body of a Terraform resource.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::{IpNet, Ipv4Net};
use kelson_iam::policy::Policy;

use crate::kind::{Ref, Tags};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// The setting's name in Terraform.
    pub name: &'static str,
    pub value: Value,
    pub on_change: OnChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    /// Another value means another resource. Kinds with such fields are recognised by them, not by
    /// a tag.
    Identity,
    /// AWS cannot change the setting, so the resource is deleted and made again.
    Replace,
    Update,
    /// The setting is never read back, and so never differs.
    Ignore,
}

impl Field {
    pub(crate) fn identity(name: &'static str, value: impl ToValue) -> Self {
        Self { name, value: value.to_value(), on_change: OnChange::Identity }
    }

    pub(crate) fn fixed(name: &'static str, value: impl ToValue) -> Self {
        Self { name, value: value.to_value(), on_change: OnChange::Replace }
    }

    pub(crate) fn mutable(name: &'static str, value: impl ToValue) -> Self {
        Self { name, value: value.to_value(), on_change: OnChange::Update }
    }

    /// A setting that is written at creation and never compared.
    pub(crate) fn unread(name: &'static str, value: impl ToValue) -> Self {
        Self { name, value: value.to_value(), on_change: OnChange::Ignore }
    }
}

/// The value of a setting. Any string in it may hold late values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Absent,
    Bool(bool),
    Number(i64),
    Text(String),
    /// What names another resource.
    Reference(String),
    /// The ID, alias or ARN of a KMS key.
    KmsKey(String),
    /// Many lines of text, which Terraform keeps in a file.
    Document(String, Encoding),
    /// Several values. Several blocks are the same block, repeated.
    List(Vec<Value>),
    Map(Tags),
    Block(Vec<(&'static str, Value)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Base64,
    Base64Gzip,
}

/// Builds a [`Value::Block`] from `name: value` pairs.
macro_rules! block {
    ($($name:literal: $value:expr),* $(,)?) => {
        $crate::field::Value::Block(vec![$(($name, $crate::field::ToValue::to_value(&$value))),*])
    };
}
pub(crate) use block;

impl Value {
    pub(crate) fn list(items: impl IntoIterator<Item = impl ToValue>) -> Self {
        let items: Vec<_> = items.into_iter().map(|item| item.to_value()).collect();
        if items.is_empty() { Self::Absent } else { Self::List(items) }
    }

    pub(crate) fn walk(&self) -> Vec<&Self> {
        let nested: Vec<_> = match self {
            Self::List(items) => items.iter().flat_map(Self::walk).collect(),
            Self::Block(entries) => entries.iter().flat_map(|(_, value)| value.walk()).collect(),
            _ => Vec::new(),
        };
        std::iter::once(self).chain(nested).collect()
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text)
            | Self::Reference(text)
            | Self::KmsKey(text)
            | Self::Document(text, _) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn strings(&self) -> Vec<&str> {
        match self {
            Self::List(items) => items.iter().flat_map(Self::strings).collect(),
            Self::Block(entries) => entries.iter().flat_map(|(_, value)| value.strings()).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(key, text)| [&**key, text]).collect(),
            _ => self.text().into_iter().collect(),
        }
    }

    /// Whether Terraform writes this as blocks and not as an attribute.
    pub(crate) fn is_block(&self) -> bool {
        match self {
            Self::Block(_) => true,
            Self::List(items) => items.iter().any(Self::is_block),
            _ => false,
        }
    }

    /// Adds each setting in this value to `leaves`, as text, under its dotted path.
    pub(crate) fn flatten(&self, path: &str, leaves: &mut BTreeMap<String, String>) {
        match self {
            Self::Absent => {}
            Self::Block(entries) => {
                for (name, value) in entries {
                    value.flatten(&format!("{path}.{name}"), leaves);
                }
            }
            Self::List(items) if self.is_block() => {
                for (index, item) in items.iter().enumerate() {
                    item.flatten(&format!("{path}[{index}]"), leaves);
                }
            }
            Self::Map(entries) => {
                leaves.extend(
                    entries.iter().map(|(key, text)| (format!("{path}.{key}"), text.clone())),
                );
            }
            _ => _ = leaves.insert(path.to_owned(), self.inline()),
        }
    }

    fn inline(&self) -> String {
        match self {
            Self::Bool(flag) => flag.to_string(),
            Self::Number(number) => number.to_string(),
            Self::List(items) => {
                format!("[{}]", items.iter().map(Self::inline).collect::<Vec<_>>().join(", "))
            }
            _ => self.text().unwrap_or_default().to_owned(),
        }
    }
}

pub trait ToValue {
    fn to_value(&self) -> Value;
}

macro_rules! to_value {
    ($($type:ty: |$this:ident| $value:expr;)*) => {
        $(impl ToValue for $type {
            fn to_value(&self) -> Value {
                let $this = self;
                $value
            }
        })*
    };
}

to_value! {
    Value: |value| value.clone();
    bool: |flag| Value::Bool(*flag);
    i32: |number| Value::Number((*number).into());
    u16: |number| Value::Number((*number).into());
    str: |text| Value::Text(text.to_owned());
    String: |text| Value::Text(text.clone());
    IpNet: |range| Value::Text(range.to_string());
    Ipv4Net: |range| Value::Text(range.to_string());
    Tags: |tags| Value::Map(tags.clone());
    Policy: |policy| Value::Document(policy.to_json(), Encoding::Plain);
}

impl<K> ToValue for Ref<K> {
    fn to_value(&self) -> Value {
        Value::Reference(self.into())
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        (**self).to_value()
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Absent, T::to_value)
    }
}

impl<T: ToValue> ToValue for BTreeSet<T> {
    fn to_value(&self) -> Value {
        Value::list(self)
    }
}
