//! The canonical text of a policy.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Policy, Principal, PrincipalKind, Selection, Statement};

impl Policy {
    /// Compact JSON, the same for all documents that differ only in order, repetition, one-item
    /// lists or the spelling of an account.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(super) fn canonical(&self) -> BTreeSet<Statement> {
        let mut statements = self.statements.clone();
        for principals in statements.iter_mut().filter_map(|s| s.principals.as_mut()) {
            principals.items = principals.items.iter().map(Principal::canonical).collect();
        }
        statements.into_iter().collect()
    }
}

impl Principal {
    /// AWS rewrites an account's ID to its root ARN. The ID is the form that needs no partition.
    fn canonical(&self) -> Self {
        Self { kind: self.kind, id: self.account().unwrap_or(&self.id).to_owned() }
    }

    /// The account's ID, if this principal stands for a whole account.
    pub fn account(&self) -> Option<&str> {
        let parts: Vec<_> = self.id.split(':').collect();
        let (["arn", _, "iam", "", id, "root"] | [id]) = parts[..] else { return None };
        let is_account = id.len() == 12 && id.bytes().all(|b| b.is_ascii_digit());
        (self.kind == PrincipalKind::Aws && is_account).then_some(id)
    }
}

impl Serialize for Policy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("Version", super::parse::VERSION)?;
        map.serialize_entry("Statement", &self.canonical())?;
        map.end()
    }
}

impl Serialize for Statement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if let Some(sid) = &self.sid {
            map.serialize_entry("Sid", sid)?;
        }
        map.serialize_entry("Effect", &self.effect)?;
        if let Some(principals) = &self.principals {
            map.serialize_entry(&principals.key("Principal"), &Principals(&principals.items))?;
        }
        map.serialize_entry(&self.actions.key("Action"), &List::of(&self.actions.items))?;
        if let Some(resources) = &self.resources {
            map.serialize_entry(&resources.key("Resource"), &List::of(&resources.items))?;
        }
        if !self.conditions.is_empty() {
            let block = self.conditions.iter().map(|(operator, keys)| {
                let keys = keys.iter().map(|(key, values)| (key, List::of(values)));
                (operator.to_string(), keys.collect::<BTreeMap<_, _>>())
            });
            map.serialize_entry("Condition", &block.collect::<BTreeMap<_, _>>())?;
        }
        map.end()
    }
}

/// Compact JSON, ready to paste into a policy.
impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl<T> Selection<T> {
    fn key(&self, element: &str) -> String {
        format!("{}{element}", if self.negated { "Not" } else { "" })
    }
}

/// A list, written as a bare string if it has one item.
#[derive(Default)]
struct List<'a>(Vec<&'a String>);

impl<'a> List<'a> {
    fn of(items: &'a BTreeSet<String>) -> Self {
        Self(items.iter().collect())
    }
}

impl Serialize for List<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0[..] {
            [only] => only.serialize(serializer),
            _ => self.0.serialize(serializer),
        }
    }
}

struct Principals<'a>(&'a BTreeSet<Principal>);

impl Serialize for Principals<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut by_kind = BTreeMap::<_, List<'_>>::new();
        for Principal { kind, id } in self.0 {
            if *kind == PrincipalKind::Anyone {
                return serializer.serialize_str("*");
            }
            by_kind.entry(kind.key()).or_default().0.push(id);
        }
        by_kind.serialize(serializer)
    }
}
