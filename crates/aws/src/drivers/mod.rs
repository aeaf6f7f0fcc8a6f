//! One driver for each kind of resource, in modules that mirror the kinds'.

pub(crate) mod balancing;
mod classic;
pub(crate) mod compute;
pub(crate) mod dns;
pub(crate) mod ec2;
mod events;
mod firewall;
pub(crate) mod gateways;
pub(crate) mod guard_duty;
mod hooks;
mod iam;
pub(crate) mod listeners;
pub(crate) mod network;
mod objects;
pub(crate) mod oidc;
mod policies;
mod routing;
pub(crate) mod scaling;
pub(crate) mod storage;
pub(crate) mod targets;
pub(crate) mod templates;
mod zones;

use std::collections::BTreeSet;

use kelson_model::{Attr, Attrs, Ref};

use crate::error::{Error, Result};

pub(crate) fn attrs<const N: usize>(pairs: [(Attr, &str); N]) -> Attrs {
    pairs.into_iter().map(|(attr, value)| (attr, value.to_owned())).collect()
}

pub(crate) fn id(id: &str) -> Attrs {
    attrs([(Attr::Id, id)])
}

fn named(name: &str, arn: &str) -> Attrs {
    attrs([(Attr::Name, name), (Attr::Arn, arn)])
}

fn refs<K>(ids: impl IntoIterator<Item = impl Into<String>>) -> BTreeSet<Ref<K>> {
    ids.into_iter().map(Ref::new).collect()
}

/// A list for a request, which is left out when it is empty.
fn list(items: impl IntoIterator<Item = impl Into<String>>) -> Option<Vec<String>> {
    Some(items.into_iter().map(Into::into).collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

/// What to add to `old` and what to take from it, for it to be `new`.
fn changes<'a, T: Ord>(
    old: &'a BTreeSet<T>,
    new: &'a BTreeSet<T>,
) -> (Option<Vec<String>>, Option<Vec<String>>)
where
    &'a T: Into<String>,
{
    (list(new.difference(old)), list(old.difference(new)))
}

/// AWS says "not set" with an empty string as often as with none.
fn nonempty(text: Option<&str>) -> Option<String> {
    text.filter(|text| !text.is_empty()).map(str::to_owned)
}

/// The `create` of a kind that kelson only ever removes.
fn never_made<T>(what: &str) -> Result<T> {
    Err(Error::Unexpected(format!("kelson does not create {what}")))
}
