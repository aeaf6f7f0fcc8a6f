//! All that a cluster should consist of.

use std::collections::{BTreeMap, BTreeSet};

use kelson_iam::policy::{Grant, Policy};
use kelson_manifest::{Cluster, Span};
use kelson_protocol::adoption::Adoption;
use kelson_protocol::footprint::Footprint;
use kelson_protocol::pki::Revision;
use kelson_protocol::state::Location;
use kelson_protocol::steps::{Need, Step};
use kelson_protocol::{Arch, NodeConfig, Role, Roster, Sha256};

use crate::account::Inventory;
use crate::field::Value;
use crate::karpenter::NodePool;
use crate::kind::{Key, Ref, Tags};
use crate::kinds::{
    self, Image, KindId, LaunchTemplate, Lookup, NetworkInterface, Object, Parameter, Queue,
    Resource, Route, SecurityGroup, SharedTag, Subnet, TargetType, Variant, Vpc,
};
use crate::late::{self, Attr, Known, Late};
use crate::names;
use crate::terraform::Leaving;

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are unrelated facts")]
pub struct Inputs {
    pub state: Location,
    pub cluster_id: String,
    /// The CA certificates that the cluster trusts, in PEM.
    pub ca_certificate: String,
    pub revision: Revision,
    /// Whether the bootstrap machine is needed now, if the manifest has one at all.
    pub bootstrap: bool,
    /// Whether the control plane's agent can take the keys from a hand-over object.
    pub takes_hand_over: bool,
    /// Whether a running control-plane node was launched to read the keys from the state.
    pub has_readers_of_keys: bool,
    /// The names of the etcd volumes that exist and are not encrypted.
    pub unencrypted_volumes: BTreeSet<String>,
    /// The type of target that the API's listeners keep for now, while that of the manifest is
    /// brought into service beside it.
    pub outgoing_targets: Option<TargetType>,
    /// Present for the model of a cluster that shares its roles, its load balancer and its etcd
    /// with kOps' machines.
    pub adoption: Option<Adoption>,
    /// What earlier manifests have put into the account.
    pub former: Footprint,
    /// The public keys of service-account tokens, as DER SubjectPublicKeyInfo.
    pub service_account_keys: Vec<Vec<u8>>,
    pub agents: BTreeMap<Arch, Sha256>,
    /// The region of the discovery store's bucket, if it is not the cluster's.
    pub discovery_region: Option<String>,
    pub fips: bool,
}

impl Inputs {
    /// A cluster without keys or agents, whose state is in `bucket` in its own region.
    pub fn bare(cluster: &Cluster, bucket: &str) -> Self {
        Self {
            state: Location {
                bucket: bucket.into(),
                region: cluster.region.to_string(),
                prefix: String::new(),
                cluster: cluster.name.to_string(),
            },
            ca_certificate: String::new(),
            revision: Revision::default(),
            bootstrap: true,
            cluster_id: format!("{}.0", cluster.region),
            takes_hand_over: true,
            has_readers_of_keys: false,
            unencrypted_volumes: BTreeSet::new(),
            outgoing_targets: None,
            adoption: None,
            former: Footprint::default(),
            service_account_keys: Vec::new(),
            agents: BTreeMap::new(),
            discovery_region: None,
            fips: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    /// The manifest's cluster, with the bootstrap machine's group while that is needed.
    pub cluster: Cluster,
    pub cluster_id: String,
    pub state: Location,
    /// What earlier manifests have put into the account. What this one lacks of it is removed.
    pub former: Footprint,
    pub fips: bool,
    pub resources: BTreeMap<Key, Declared>,
    /// What has to be found in the account first.
    pub lookups: BTreeMap<Key, DeclaredLookup>,
    pub vpc: Ref<Vpc>,
    /// The subnets, whoever made them, by their names in the manifest.
    pub subnets: BTreeMap<String, Ref<Subnet>>,
    pub groups: BTreeMap<String, GroupModel>,
    /// The roster that is published in the state. Its strings may hold late values.
    pub roster: Roster,
    pub roles: Vec<RoleModel>,
    /// The host at which clients reach the API. It may be a late value.
    pub api_host: Option<String>,
    /// Terraform's outputs, under kOps' names.
    pub outputs: BTreeMap<String, Value>,
    pub leaving: Leaving,
    pub bootstrap: Option<Bootstrap>,
}

/// The bootstrap machine with all that belongs to it. Nothing else depends on any of this.
#[derive(Clone, Debug)]
pub struct Bootstrap {
    /// Whether the machine should exist now. Only then are its resources among the model's.
    pub needed: bool,
    pub resources: BTreeMap<Key, Declared>,
}

#[derive(Clone, Debug)]
pub struct Declared {
    pub resource: Resource,
    pub tags: Tags,
    /// The keys of the tags that an earlier manifest had, and this one has not.
    pub dropped_tags: BTreeSet<String>,
    /// The resources that this one needs and does not name.
    pub after: BTreeSet<Key>,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct DeclaredLookup {
    pub lookup: Lookup,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct GroupModel {
    /// What launches the machines: an Auto Scaling group, or the document of Karpenter's objects.
    pub launcher: Key,
    /// What says how: a launch template, or the same document.
    pub template: Key,
    /// What that document holds, if the group is Karpenter's.
    pub pool: Option<NodePool>,
    pub image: Key,
    pub interface: Option<Ref<NetworkInterface>>,
    pub volumes: Vec<Key>,
    pub security_groups: BTreeSet<Ref<SecurityGroup>>,
    pub public_ip: bool,
    /// The machines' role, unless the manifest names a profile.
    pub role: Option<Key>,
    /// What the agents are told. A bastion has no agent.
    pub config: Option<NodeConfig>,
    pub steps: Vec<Step>,
    /// What the machines' role has to allow: boot, and what else runs with it.
    pub grants: Vec<Grant>,
}

/// One role: who has it, and what it may do and why.
#[derive(Clone, Debug)]
pub struct RoleModel {
    /// The role's name; or the ARN of the role or instance profile, if kelson does not make it.
    pub name: String,
    /// The role's users, in words.
    pub holder: String,
    pub made: bool,
    pub trust: Policy,
    pub grants: Vec<Grant>,
    /// The ARNs of the managed policies that it has too.
    pub managed_policies: Vec<String>,
    pub span: Option<Span>,
}

impl Model {
    /// A model of no resources, for those that another tool has made to be put in.
    pub fn empty(cluster: Cluster, state: Location, vpc: &str) -> Self {
        Self {
            cluster_id: String::new(),
            state,
            former: Footprint::default(),
            fips: false,
            resources: BTreeMap::new(),
            lookups: BTreeMap::new(),
            vpc: Ref::new(vpc),
            subnets: BTreeMap::new(),
            groups: BTreeMap::new(),
            roster: Roster {
                cluster_id: None,
                kubernetes: *cluster.version,
                groups: BTreeMap::new(),
                control_plane: Vec::new(),
                api_names: Vec::new(),
                backups: BTreeMap::new(),
                certificate_lifetime: None,
                pod_dependencies: None,
            },
            roles: Vec::new(),
            api_host: None,
            outputs: BTreeMap::new(),
            leaving: Leaving::default(),
            bootstrap: None,
            cluster,
        }
    }

    pub fn all<'a, K: Variant<Resource> + 'a>(&'a self) -> impl Iterator<Item = (&'a Key, &'a K)> {
        // Keys sort by kind, so those of one kind are neighbours.
        self.resources
            .range(Key::of::<K>("")..)
            .map_while(|(key, declared)| Some((key, K::within(&declared.resource)?)))
    }

    pub fn get<K: Variant<Resource>>(&self, key: &Key) -> Option<&K> {
        K::within(&self.resources.get(key)?.resource)
    }

    /// The resource that `reference` means, unless that is not the cluster's own.
    pub fn follow<K: Variant<Resource>>(&self, reference: &Ref<K>) -> Option<&K> {
        self.get(&reference.key()?)
    }

    /// What the machines of `group` are launched as, whatever launches them.
    pub fn template_of<'a>(&'a self, group: &'a GroupModel) -> Option<&'a LaunchTemplate> {
        group.pool.as_ref().map(|pool| &pool.template).or_else(|| self.get(&group.template))
    }

    pub fn configs(&self) -> impl Iterator<Item = &NodeConfig> {
        self.groups.values().filter_map(|group| group.config.as_ref())
    }

    /// Whether the role of the control-plane nodes may read the private keys in the state.
    pub fn control_plane_reads_keys(&self) -> bool {
        let keys = self.state.arn(&self.state.keys());
        let groups =
            self.cluster.groups_of(Role::ControlPlane).filter_map(|it| self.groups.get(&*it.name));
        let mut needs = groups.flat_map(|group| &group.steps).flat_map(|step| &step.needs);
        needs.any(|need| matches!(need, Need::Allowed(permission) if permission.resource == keys))
    }

    pub fn footprint(&self) -> Footprint {
        let routes = self.all::<Route>().map(|(_, route)| (route.table.name(), route.destination));
        let documents = self.all::<Object>().filter(|(_, object)| object.public);
        let roles = self.all::<kinds::Role>().map(|(_, role)| &role.name);
        let shortened = roles.filter(|name| names::is_shortened_role(name));
        let tags = self.all::<SharedTag>().map(|(_, tag)| tag.place());
        Footprint {
            // A tag that a subnet had already stays the user's, so only a plan adds to these.
            subnet_tags: tags.filter(|place| self.former.subnet_tags.contains(place)).collect(),
            shortened_roles: Some(shortened.cloned().collect()),
            labels: self.cluster.tags.keys().cloned().collect(),
            routes: routes.collect(),
            documents: documents.map(|(_, object)| object.address()).collect(),
            queues: self.all::<Queue>().map(|(_, queue)| queue.name.clone()).collect(),
            kinds: self.resources.keys().map(|key| key.kind.to_string()).collect(),
            inherited: BTreeMap::new(),
        }
    }

    /// Leaves out the tags that subnets have from someone else. Terraform would remove them in the
    /// end.
    pub fn leave_out_others_tags(&mut self, inventory: &Inventory) {
        let found = inventory.all::<SharedTag>().map(|(_, tag)| tag.place());
        let others: BTreeSet<_> =
            found.filter(|it| !self.former.subnet_tags.contains(it)).collect();
        self.resources.retain(|_, declared| {
            SharedTag::within(&declared.resource).is_none_or(|tag| !others.contains(&tag.place()))
        });
    }

    /// The ID that `answers` give to each image that the manifest names by a pattern or a
    /// parameter.
    pub fn images(&self, answers: &Known) -> BTreeMap<String, String> {
        let images = self.lookups.keys().filter(|key| key.kind == KindId::Image);
        let ids = images
            .filter_map(|key| Some((key.name.clone(), answers.get(key, Attr::Id)?.to_owned())));
        ids.filter(|(name, id)| name != id).collect()
    }

    /// Has those of [`Self::images`] that `pins` names stand for these IDs.
    pub fn pin_images(&mut self, pins: &BTreeMap<String, String>) {
        for (name, id) in pins {
            if let Some(asked) = self.lookups.get_mut(&Key::of::<Image>(name)) {
                asked.lookup = Image::Id(id.clone()).wrap();
                self.lookups.remove(&Key::of::<Parameter>(name));
            }
        }
    }

    pub fn kinds(&self) -> BTreeSet<KindId> {
        self.resources.keys().chain(self.lookups.keys()).map(|key| key.kind).collect()
    }
}

impl Declared {
    pub fn late_values(&self) -> BTreeSet<Late> {
        let settings = self.resource.fields().into_iter().map(|field| field.value);
        let values: Vec<_> = settings.chain([Value::Map(self.tags.clone())]).collect();
        values.iter().flat_map(Value::strings).flat_map(late::mentioned).collect()
    }

    /// This resource with the `known` values filled into its settings and tags. Other tokens stay.
    pub fn filled(&self, known: &Known) -> Self {
        let (resource, tags) = (known.resolve(&self.resource), known.resolve(&self.tags));
        let (dropped_tags, after) = (self.dropped_tags.clone(), self.after.clone());
        Self { resource, tags, dropped_tags, after, span: self.span }
    }

    /// The resources and look-ups that have to come before it.
    pub fn dependencies(&self) -> BTreeSet<Key> {
        let named = self.late_values().into_iter().map(|late| late.key);
        named.chain(self.after.iter().cloned()).collect()
    }
}
