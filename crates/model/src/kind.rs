//! What it takes to declare a kind of resource, and how resources name each other.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::field::Field;
use crate::kinds::KindId;
use crate::late::{Attr, Late};

/// A kind of AWS resource. Its declaration drives the diff, the order of changes and Terraform.
///
/// The same struct describes what is wanted and what was observed.
pub trait Kind: Listed {
    const TERRAFORM_TYPE: &'static str;
    /// The attribute by which other resources name one of this kind.
    const NAMED_BY: Attr = Attr::Id;
    const TAGGING: Tagging = Tagging::Shared;
    /// Kinds that hold on to one of this kind without naming it, and so have to go first.
    const OUTLIVES: &'static [KindId] = &[];
    /// Whether replacing a resource of this kind also replaces every resource that uses it. AWS
    /// deletes none that is in use, and until it is gone there is no successor to move to.
    const TAKES_USERS_ALONG: bool = false;
    /// Whether deleting one loses data. Such a plan needs consent, and Terraform refuses it.
    const HOLDS_DATA: bool = false;
    /// Terraform attributes that Kubernetes changes, and that Terraform must leave alone.
    const CHANGED_BY_OTHERS: &'static [&'static str] = &[];
    /// Terraform attributes that an account may turn on by itself, so that `false` must not be said.
    const OMITTED_IF_FALSE: &'static [&'static str] = &[];

    /// Every setting, under its Terraform name.
    ///
    /// Destructure `self` without `..`, so that a new setting breaks the build until it is here.
    fn fields(&self) -> Vec<Field>;

    /// Takes over from `found` whatever AWS was free to decide, so that it is no difference.
    fn accept(&mut self, _found: &Self) {}

    /// The name from which the Terraform address is made, where it is not the resource's own.
    fn terraform_name(name: &str) -> String {
        name.to_owned()
    }
}

/// A type on the list of kinds in [`crate::kinds`], which implements this.
pub trait Listed: Clone + fmt::Debug {
    const ID: KindId;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tagging {
    None,
    /// Tags are set at creation, to mark the resource as kelson's, and never compared.
    AtCreation,
    /// Others may add tags, which are left alone. Only one that the manifest has dropped is
    /// removed.
    Shared,
    /// The tags configure something, so one that is not wanted is removed.
    Exclusive,
}

pub type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{kind} {name}")]
pub struct Key {
    pub kind: KindId,
    /// The name is kOps' where kOps has the same resource.
    pub name: String,
}

impl Key {
    pub fn of<K: Listed>(name: impl Into<String>) -> Self {
        Self { kind: K::ID, name: name.into() }
    }

    pub fn late(&self, attr: Attr) -> String {
        Late { key: self.clone(), attr }.token()
    }
}

/// A reference to a `K`: a late value while it is only planned, and its ID once it exists.
#[derive(Serialize, Deserialize, derive_more::Debug)]
#[serde(transparent, bound = "")]
#[debug("{}", crate::late::readable(text))]
pub struct Ref<K> {
    text: String,
    #[serde(skip)]
    kind: PhantomData<fn() -> K>,
}

impl<K> Ref<K> {
    /// Refers to what `id` names. It may be a late value, such as the answer of a look-up.
    pub fn new(id: impl Into<String>) -> Self {
        Self { text: id.into(), kind: PhantomData }
    }

    pub fn to(name: impl Into<String>) -> Self
    where
        K: Kind,
    {
        Self::new(Key::of::<K>(name).late(K::NAMED_BY))
    }

    /// The ID, or the token that stands for it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The name of what is meant, for kinds that are named by it.
    pub fn name(&self) -> String {
        self.key().map_or_else(|| self.text.clone(), |key| key.name)
    }

    /// The resource or look-up that is meant, unless this is a plain ID.
    pub fn key(&self) -> Option<Key> {
        Late::parse(&self.text).map(|late| late.key)
    }
}

// Derives would demand each of these traits of `K` too.
impl<K> Clone for Ref<K> {
    fn clone(&self) -> Self {
        Self::new(&self.text)
    }
}

impl<K> PartialEq for Ref<K> {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl<K> Eq for Ref<K> {}

impl<K> PartialOrd for Ref<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K> Ord for Ref<K> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl<K> From<&Ref<K>> for String {
    fn from(reference: &Ref<K>) -> Self {
        reference.text.clone()
    }
}
