//! What an adoption keeps of the cluster as kOps had it.

use std::collections::{BTreeMap, BTreeSet};

use kelson_model::kinds::{AutoscalingGroup, LifecycleHook};
use kelson_model::{
    Declared, Found, Inputs, Inventory, Key, KindId, Model, Resource, Tags, Variant,
};
use kelson_protocol::Role;
use kelson_protocol::adoption::Adoption;
use serde::{Deserialize, Serialize};

use crate::cluster::{Draft, OpenCluster};
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Originals {
    /// The text of `kops-version.txt`.
    pub(super) release: String,
    /// The version that each launch template had, by its ID.
    pub(super) templates: BTreeMap<String, i64>,
    /// The subnets, and the control plane's groups with their hooks.
    pub(super) resources: Vec<Original>,
    pub(super) etcd: Adoption,
    /// The annotations of the API servers' pods that dns-controller makes records of.
    pub(super) api_annotations: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Original {
    name: String,
    resource: Resource,
    tags: Tags,
}

impl Original {
    /// Those of `inventory` that an adoption to `model` changes in place, or makes anew.
    pub(super) fn all(inventory: &Inventory, model: &Model) -> Vec<Self> {
        let groups = model.cluster.groups_of(Role::ControlPlane);
        let groups: BTreeSet<_> =
            groups.filter_map(|it| model.groups.get(&*it.name)).map(|it| &it.launcher).collect();
        let is_touched = |found: &&Found| {
            found.resource.kind() == KindId::Subnet
                || groups.contains(&group_of(&found.resource).unwrap_or_else(|| found.key()))
        };
        let copy = |Found { name, resource, tags, .. }: &Found| Self {
            name: name.clone(),
            resource: resource.clone(),
            tags: tags.clone(),
        };
        inventory.found.iter().filter(is_touched).map(copy).collect()
    }
}

/// The Auto Scaling group of a lifecycle hook.
pub(super) fn group_of(resource: &Resource) -> Option<Key> {
    LifecycleHook::within(resource).map(|hook| Key::of::<AutoscalingGroup>(hook.group.name()))
}

impl Originals {
    pub(super) async fn read(cluster: &OpenCluster) -> Result<Self> {
        let (bucket, key) = (cluster.store.bucket(), cluster.store.location().originals());
        let stored = bucket.get_json(&key).await?;
        Ok(stored.ok_or_else(|| kelson_store::Error::Missing(bucket.url(&key)))?)
    }

    /// The model of the originals alone.
    pub(super) fn model(&self, cluster: &OpenCluster) -> Model {
        let mut model = Model::empty(cluster.spec.clone(), cluster.store.location().clone(), "");
        for Original { name, resource, tags } in &self.resources {
            let declared = Declared {
                after: group_of(resource).into_iter().collect(),
                resource: resource.clone(),
                tags: tags.clone(),
                dropped_tags: BTreeSet::new(),
                span: None,
            };
            model.resources.insert(Key { kind: resource.kind(), name: name.clone() }, declared);
        }
        model
    }

    /// The model of `draft`'s cluster while it shares its account and its etcd with kOps' machines.
    pub(super) fn shared(&self, cluster: &OpenCluster, draft: &Draft) -> Result<Model> {
        let inputs = Inputs { adoption: Some(self.etcd.clone()), ..draft.inputs.clone() };
        let mut model = kelson_model::build(&cluster.spec, &inputs).map_err(Error::other)?;
        model.lookups.clone_from(&draft.model.lookups);
        Ok(model)
    }
}
