//! Declares the resources of a cluster, one topic to a module.
//!
//! Building looks nothing up. What depends on the account is a late value or a look-up.

mod addons;
mod balancers;
mod bootstrap;
mod config;
mod control_plane;
mod dns;
mod firewall;
mod groups;
mod network;
mod node_pools;
mod outputs;
mod roles;
mod templates;

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;

use kelson_addons::{Issuer, KeyError};
use kelson_manifest::{Cluster, Span};
use kelson_protocol::{Role, tags};

pub use self::balancers::{api_port, api_target_type};
pub use self::bootstrap::bootstrap_group;
use crate::field::Value;
use crate::kind::{Key, Kind, Ref, Tagging, Tags};
use crate::kinds::{Lookup, Object, Resource, Variant};
use crate::late::Unresolved;
use crate::model::{Declared, DeclaredLookup, Inputs, Model, RoleModel};
use crate::terraform::Leaving;

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Unresolved(#[from] Unresolved),
}

pub fn build(cluster: &Cluster, inputs: &Inputs) -> Result<Model, BuildError> {
    let cluster = &control_plane::with_existing_volumes(cluster, &inputs.unencrypted_volumes);
    let temporary = bootstrap_group(cluster);
    let mut builder = Builder::new(cluster, inputs);
    let network = builder.network();
    let firewall = builder.firewall(&network);
    let control_plane = builder.control_plane_nodes(&network, &firewall);
    let balancers = builder.balancers(&network, &firewall, &control_plane);
    let names = builder.dns(&network, &control_plane, &balancers);
    let mut infra = Infrastructure { network, firewall, control_plane, balancers, names };

    builder.addons(&infra)?;
    let roster = builder.roster(&infra);
    let published =
        builder.publish(crate::names::ROSTER, inputs.state.roster(), roster.to_json()).key();
    let mut groups = builder.place(&infra, &cluster.groups, Some(&published));
    builder.outputs(&infra.network, &groups);
    let mut cluster = cluster.clone();
    let bootstrap = temporary.as_ref().map(|group| {
        let (bootstrap, placed) = builder.bootstrap(&mut infra, group);
        if bootstrap.needed {
            groups.extend(placed);
            cluster.groups.push(group.clone());
        }
        bootstrap
    });
    // A node configuration is stored under its hash, so nothing can be filled into it later.
    for (name, group) in &groups {
        Unresolved::refuse(format_args!("the node configuration of {name}"), &group.config)?;
    }

    let Builder { resources, lookups, roles, outputs, leaving, .. } = builder;
    let Infrastructure { network, names, .. } = infra;
    Ok(Model {
        cluster,
        cluster_id: inputs.cluster_id.clone(),
        state: inputs.state.clone(),
        former: inputs.former.clone(),
        fips: inputs.fips,
        resources,
        lookups,
        vpc: network.vpc,
        subnets: network.subnets,
        groups,
        roster,
        roles,
        api_host: names.api_host,
        outputs,
        leaving,
        bootstrap,
    })
}

struct Infrastructure {
    network: network::Network,
    firewall: firewall::Firewall,
    control_plane: control_plane::ControlPlaneNodes,
    balancers: balancers::Balancers,
    names: dns::DnsNames,
}

struct Builder<'a> {
    cluster: &'a Cluster,
    inputs: &'a Inputs,
    name: &'a str,
    issuer: Option<Issuer>,
    /// The roles of the groups that name an instance profile.
    with_foreign_profiles: BTreeSet<Role>,
    resources: BTreeMap<Key, Declared>,
    lookups: BTreeMap<Key, DeclaredLookup>,
    roles: Vec<RoleModel>,
    outputs: BTreeMap<String, Value>,
    leaving: Leaving,
}

impl<'a> Builder<'a> {
    fn new(cluster: &'a Cluster, inputs: &'a Inputs) -> Self {
        Self {
            cluster,
            inputs,
            name: &cluster.name,
            issuer: Issuer::of(
                cluster,
                inputs.discovery_region.as_ref().unwrap_or(&cluster.region),
            ),
            with_foreign_profiles: (cluster.groups.iter())
                .filter_map(|group| group.profile.is_some().then_some(group.role))
                .collect(),
            resources: BTreeMap::new(),
            lookups: BTreeMap::new(),
            roles: Vec::new(),
            outputs: BTreeMap::new(),
            leaving: Leaving::default(),
        }
    }

    fn qualified(&self, part: &str) -> String {
        format!("{part}.{}", self.name)
    }

    /// Declares a resource, with the cluster's tags if its kind takes any.
    fn add<K: Variant<Resource>>(
        &mut self,
        name: impl Into<String>,
        resource: K,
    ) -> NewResource<'_, K> {
        let name = name.into();
        let mut tags = Tags::new();
        if K::TAGGING != Tagging::None {
            tags = self.tags(&name, &self.cluster.tags);
            tags.insert(tags::RESOURCE.to_owned(), name.clone());
            tags.insert(tags::CLUSTER_ID.to_owned(), self.inputs.cluster_id.clone());
        }
        let dropped = self.inputs.former.labels.iter().filter(|key| !tags.contains_key(*key));
        let dropped_tags = dropped.cloned().collect();
        let declared = Declared {
            resource: resource.wrap(),
            tags,
            dropped_tags,
            after: BTreeSet::new(),
            span: None,
        };
        let key = Key::of::<K>(name);
        let declared = self.resources.entry(key.clone()).or_insert(declared);
        NewResource { key, declared, kind: PhantomData }
    }

    /// Asks the account a question. The answer's attributes are late values of the key.
    fn ask<K: Variant<Lookup>>(&mut self, name: impl Into<String>, lookup: K, span: Span) -> Key {
        let key = Key::of::<K>(name);
        self.lookups
            .entry(key.clone())
            .or_insert(DeclaredLookup { lookup: lookup.wrap(), span: Some(span) });
        key
    }

    /// Publishes a document in the state, for the running cluster to read.
    fn publish(&mut self, name: &str, key: String, content: String) -> NewResource<'_, Object> {
        let state = &self.inputs.state;
        let (bucket, region) = (state.bucket.clone(), state.region.clone());
        let cluster_id = self.inputs.cluster_id.clone();
        self.add(name, Object { bucket, region, key, content, public: false, cluster_id })
    }

    /// The user's tags, and over them those that say whose a thing is.
    fn tags(&self, name: &str, labels: &kelson_manifest::Tags) -> Tags {
        let mut all: Tags =
            labels.iter().map(|(key, value)| (key.clone(), value.value.clone())).collect();
        all.extend([
            (tags::NAME.to_owned(), name.to_owned()),
            (tags::CLUSTER.to_owned(), self.name.to_owned()),
            (tags::ownership(self.name), tags::OWNED.to_owned()),
        ]);
        all
    }
}

struct NewResource<'a, K> {
    key: Key,
    declared: &'a mut Declared,
    kind: PhantomData<K>,
}

impl<K: Kind> NewResource<'_, K> {
    fn at(self, span: impl Into<Option<Span>>) -> Self {
        self.declared.span = span.into();
        self
    }

    fn after(self, keys: impl IntoIterator<Item = Key>) -> Self {
        self.declared.after.extend(keys);
        self
    }

    fn tagged(
        self,
        tags: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.declared.tags.extend(tags.into_iter().map(|(key, value)| (key.into(), value.into())));
        self
    }

    fn key(self) -> Key {
        self.key
    }

    fn reference(self) -> Ref<K> {
        Ref::to(self.key.name)
    }
}

/// A count as AWS's API takes it. One that does not fit is refused there, or by the check.
fn int(count: u32) -> i32 {
    i32::try_from(count).unwrap_or(i32::MAX)
}
