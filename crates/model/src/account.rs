//! What an AWS account was seen to hold.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_protocol::tags;

use crate::kind::{Key, Tags};
use crate::kinds::{KindId, Object, Resource, Variant};
use crate::late::{Attr, Attrs, Known};
use crate::survey::Survey;
use crate::{karpenter, names};

/// One observation of an account. It feeds both the check and the diff.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub inventory: Inventory,
    pub survey: Survey,
}

/// The resources that a cluster has, and the answers to its model's look-ups.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// The cluster's resources, and those of others that stand in their place.
    pub found: Vec<Found>,
    pub answers: Known,
    /// The look-ups that AWS answered with nothing or too much, and how.
    pub unanswered: BTreeMap<Key, String>,
    /// The kinds of resource and look-up that could not be read, and why.
    pub unseen: BTreeMap<KindId, String>,
    /// The same for kinds that the cluster does without, so that no plan depends on them.
    pub skipped: BTreeMap<KindId, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Found<R = Resource> {
    /// The name that kelson tagged it with. Failing that, one by which a person can find it.
    pub name: String,
    /// The settings, in which references are plain IDs.
    pub resource: R,
    pub attrs: Attrs,
    pub tags: Tags,
    pub owner: Owner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Made by kelson for this cluster, and deleted when the model no longer has it.
    Kelson,
    /// Made for this cluster by something else, usually Kubernetes, and never deleted before it.
    Cluster,
    /// A part of one of the cluster's resources, which goes only with that.
    Parent,
    /// Unrelated to this cluster, and never touched.
    Foreign,
}

/// A tool other than kelson's executor that makes a cluster's resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    Kops,
    Terraform,
}

impl<R> Found<R> {
    pub fn attr(&self, attr: Attr) -> &str {
        self.attrs.get(&attr).map_or("", String::as_str)
    }

    pub fn id(&self) -> &str {
        self.attr(Attr::Id)
    }

    /// The same resource with its settings in another form.
    pub fn with<S>(&self, resource: S) -> Found<S> {
        let Self { name, attrs, tags, owner, .. } = self;
        Found {
            name: name.clone(),
            resource,
            attrs: attrs.clone(),
            tags: tags.clone(),
            owner: *owner,
        }
    }
}

impl Found {
    pub fn key(&self) -> Key {
        Key { kind: self.resource.kind(), name: self.name.clone() }
    }

    /// The instance group whose machines this launches, as an Auto Scaling group or as the document
    /// of Karpenter's objects.
    pub fn launcher_of(&self) -> Option<String> {
        match self.resource.kind() {
            KindId::AutoscalingGroup => self.tags.get(tags::INSTANCE_GROUP).cloned(),
            _ => karpenter::group_of(Object::within(&self.resource)?).map(Into::into),
        }
    }

    /// The ID, ARN or name by which other resources refer to this one.
    pub fn handle(&self) -> &str {
        self.attr(self.resource.kind().traits().named_by)
    }
}

impl Inventory {
    /// What was found of kind `K`.
    pub fn all<'a, K: Variant<Resource> + 'a>(
        &'a self,
    ) -> impl Iterator<Item = (&'a Found, &'a K)> {
        self.found.iter().filter_map(|found| Some((found, K::within(&found.resource)?)))
    }

    /// A warning of the kinds that were skipped, if any were.
    pub fn omission(&self) -> Option<String> {
        let (kinds, why) = (self.skipped.keys().join(", "), self.skipped.values().next()?);
        Some(format!(
            "the account's {kinds} resources could not be read, so any that an earlier manifest \
             made will stay: {why}"
        ))
    }

    /// A resource of an EKS cluster with this cluster's name. Kubernetes tags alike for the two.
    pub fn of_eks(&self) -> Option<&Found> {
        let is_eks = |key: &String| matches!(&**key, "eks:cluster-name" | "aws:eks:cluster-name");
        self.found.iter().find(|it| it.owner == Owner::Cluster && it.tags.keys().any(is_eks))
    }

    /// The tool that manages the cluster, if it is not kelson itself.
    pub fn manager(&self) -> Option<Manager> {
        self.found.iter().find_map(|found| match (found.owner, found.resource.kind()) {
            (Owner::Kelson, _) if found.tags.contains_key(names::TERRAFORM_TAG) => {
                Some(Manager::Terraform)
            }
            (Owner::Cluster, KindId::AutoscalingGroup | KindId::LaunchTemplate)
                if found.tags.contains_key(tags::INSTANCE_GROUP)
                    && !found.tags.contains_key(tags::NODE_POOL) =>
            {
                Some(Manager::Kops)
            }
            _ => None,
        })
    }
}
