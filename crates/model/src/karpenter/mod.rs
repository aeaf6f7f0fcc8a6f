//! A group that Karpenter manages.
//!
//! It has no Auto Scaling group and no launch template. Its one resource is an add-on's document
//! with an EC2NodeClass and a NodePool, and all that is known of the group is read back from that.

pub(crate) mod objects;

use kelson_protocol::addon::Document;
use kelson_protocol::tags;
use serde::Deserialize;
use serde_json::Value;

use self::objects::{
    CAPACITY_TYPE, INSTANCE_TYPE, NodeClassSpec, NodePoolSpec, Requirement, TENANCY,
};
use crate::kind::Tags;
use crate::kinds::{LaunchTemplate, Object, Resource, Variant};

/// The API versions of NodePools and NodeClaims, and of EC2NodeClasses.
pub const POOL_API: &str = "karpenter.sh/v1";
pub const CLASS_API: &str = "karpenter.k8s.aws/v1";

/// What the name of a group's add-on starts with. No add-on of a user's has a dot.
const ADDON: &str = "karpenter.";

/// The name of the add-on that holds the objects of `group`.
pub fn addon(group: &str) -> String {
    format!("{ADDON}{group}")
}

/// The group whose document `object` is, whatever it holds.
pub fn group_of(object: &Object) -> Option<&str> {
    object.key.rsplit('/').next()?.strip_prefix(ADDON)?.strip_suffix(".json")
}

/// Whether these are two forms of a group's document that differ in more than the user data.
pub fn changes_more_than_user_data(before: &Object, after: &Object) -> bool {
    let rest = |object: &Object| {
        let mut document: Value = serde_json::from_str(&object.content).ok()?;
        let class = document.pointer_mut("/objects/0/spec")?.as_object_mut()?;
        class.remove("userData");
        class.get_mut("tags")?.as_object_mut()?.remove(tags::LAUNCH);
        Some(document)
    };
    group_of(after).is_some() && rest(before) != rest(after)
}

/// A group's NodePool together with its EC2NodeClass.
#[derive(Clone, Debug)]
pub struct NodePool {
    /// The name of the group, and of both objects.
    pub name: String,
    /// The number of machines of a static pool.
    pub replicas: Option<u32>,
    pub max_nodes: Option<u32>,
    pub subnets: Vec<String>,
    /// What the class launches. It names no instance type.
    pub template: LaunchTemplate,
    requirements: Vec<Requirement>,
}

/// A machine that Karpenter has launched, as far as EC2 tells how.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launched {
    /// Its NodePool: its group's, or one of the user's that has the group's class.
    pub pool: String,
    /// The value of its tag [`tags::LAUNCH`].
    pub settings: String,
    pub image: String,
    pub instance_type: String,
    pub is_spot: bool,
    pub subnet: String,
    pub zone: String,
}

impl NodePool {
    /// The pool of a published document, unless that is another add-on's.
    pub fn parse(document: &str) -> Option<Self> {
        let Document { name, objects, .. } = serde_json::from_str(document).ok()?;
        let (name, [class, pool]) = (name.strip_prefix(ADDON)?, &objects[..]) else { return None };
        let class = NodeClassSpec::deserialize(&class["spec"]).ok()?;
        let pool = NodePoolSpec::deserialize(&pool["spec"]).ok()?;
        let requirements = pool.template.spec.requirements;
        let tenancy = choices(&requirements, TENANCY).first().cloned();
        Some(Self {
            name: name.to_owned(),
            replicas: pool.replicas,
            max_nodes: pool.limits.map(|limits| limits.nodes),
            subnets: class.subnet_selector_terms.iter().map(|term| term.id.clone()).collect(),
            template: class.into_template(name, tenancy),
            requirements,
        })
    }

    /// The pool that `resource` publishes, if it is a group's document.
    pub fn within(resource: &Resource) -> Option<Self> {
        let object = Object::within(resource).filter(|object| group_of(object).is_some())?;
        Self::parse(&object.content)
    }

    /// The instance types that the pool is limited to, if it names any.
    pub fn instance_types(&self) -> &[String] {
        choices(&self.requirements, INSTANCE_TYPE)
    }

    /// Whether the pool may have Spot machines, or with `false` machines on demand.
    pub fn takes(&self, is_spot: bool) -> bool {
        choices(&self.requirements, CAPACITY_TYPE).iter().any(|it| (it == "spot") == is_spot)
    }

    /// The tags that Karpenter gives to all that it makes for this pool of `cluster`.
    pub fn tags(&self, cluster: &str) -> Tags {
        let own = [
            (tags::ownership(cluster), tags::OWNED),
            (tags::NODE_POOL.to_owned(), &self.name),
            ("karpenter.k8s.aws/ec2nodeclass".to_owned(), &self.name),
            ("eks:eks-cluster-name".to_owned(), cluster),
        ];
        let own = own.map(|(key, value)| (key, value.to_owned()));
        self.template.machine_tags.clone().into_iter().chain(own).collect()
    }

    /// Why Karpenter will find that `machine` has drifted from this pool, if it will.
    pub fn drift(&self, machine: &Launched) -> Vec<String> {
        let Launched { pool, settings, image, instance_type, is_spot, subnet, .. } = machine;
        let (template, types) = (&self.template, self.instance_types());
        let bought = if *is_spot { "Spot" } else { "on demand" };
        let is_own = *pool == self.name;
        let reasons = [
            (template.machine_tags.get(tags::LAUNCH) != Some(settings))
                .then(|| "its EC2NodeClass or NodePool".to_owned()),
            (template.image != *image).then(|| format!("image_id {image} -> {}", template.image)),
            (is_own && !types.is_empty() && !types.contains(instance_type))
                .then(|| format!("its type, {instance_type}")),
            (is_own && !self.takes(*is_spot)).then(|| format!("it is {bought}")),
            (!self.subnets.contains(subnet)).then(|| format!("its subnet, {subnet}")),
        ];
        reasons.into_iter().flatten().collect()
    }
}

impl Resource {
    /// What machines are launched as, if this is a launch template or a group's document.
    pub fn launch_template(&self) -> Option<LaunchTemplate> {
        let of_pool = || NodePool::within(self).map(|pool| pool.template);
        LaunchTemplate::within(self).cloned().or_else(of_pool)
    }
}

fn choices<'a>(requirements: &'a [Requirement], key: &str) -> &'a [String] {
    let found = requirements.iter().find(|it| it.key == key && it.operator == "In");
    found.map_or(&[], |requirement| &requirement.values)
}
