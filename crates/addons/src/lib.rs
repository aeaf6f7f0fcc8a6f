//! What kelson installs into a cluster, and the AWS rights that each part of it gets.
//!
//! Every add-on is declared in one file of the catalogue, with its chart, values, policy and ports.
//! This crate turns a [`Cluster`] into plain data: the model makes AWS resources of it, and the
//! leading control-plane node installs the documents.

mod catalogue;
pub mod codes;
mod declaration;
mod downloads;
mod findings;
mod identity;
mod inputs;
mod issuer;
mod objections;
mod own;
mod placement;
mod queues;
mod rights;
mod values;

use std::collections::BTreeMap;

use kelson_manifest::{Cluster, Group};
use kelson_protocol::addon::Document;

pub use self::catalogue::amazon_vpc::interface_tags;
pub use self::catalogue::ebs_csi::VOLUME_TAG;
pub use self::catalogue::iam_authenticator::authenticator_id;
pub use self::catalogue::karpenter;
pub use self::catalogue::termination_handler::{
    LifecycleHook, TerminationQueue, termination_queue,
};
use self::declaration::Declaration;
pub use self::downloads::{Downloads, Mirrored, downloads};
pub use self::findings::findings;
pub use self::identity::{
    ServiceAccountRole, addons_have_roles, instance_grants, pulls_from_ecr, service_account_roles,
};
use self::inputs::AddonInputs;
pub use self::issuer::{Issuer, KeyError};
pub use self::own::{has_own_chart, has_own_values};
pub use self::queues::{EventRule, NoticeQueue};

/// The values that AWS chooses. Each may be a token, so they are only ever copied.
#[derive(Clone, Debug, Default)]
pub struct LateValues {
    pub vpc_id: String,
    pub zone_id: Option<String>,
    pub queue_url: Option<String>,
    /// The name of Karpenter's queue.
    pub interruption_queue: Option<String>,
    /// The ARN of each [`ServiceAccountRole`]'s role, by [`ServiceAccountRole::key`].
    pub role_arns: BTreeMap<String, String>,
}

/// Traffic that an add-on needs between all machines, both ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub protocol: Protocol,
    pub purpose: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Tcp(u16),
    Udp(u16),
    /// ICMP echo.
    Icmp,
    /// Another protocol, by its number.
    Ip(u8),
}

pub struct Addon<'a> {
    name: &'a str,
    cluster: &'a Cluster,
    declare: Box<dyn Fn(&LateValues) -> Declaration + 'a>,
}

impl<'a> Addon<'a> {
    fn new(
        name: &'a str,
        cluster: &'a Cluster,
        declare: impl Fn(&LateValues) -> Declaration + 'a,
    ) -> Self {
        Self { name, cluster, declare: Box::new(declare) }
    }

    /// The add-on's name, which is also its Helm release's.
    pub fn name(&self) -> &'a str {
        self.name
    }

    pub fn ports(&self) -> Vec<Port> {
        (self.declare)(&LateValues::default()).ports
    }

    /// What the leading control-plane node is to install.
    pub fn document(&self, context: &LateValues) -> Document {
        (self.declare)(context).into_document(self.name, self.cluster, context)
    }
}

/// The add-ons of `cluster`: kelson's, then the user's own.
pub fn select(cluster: &Cluster) -> Vec<Addon<'_>> {
    let built_in = catalogue::of(cluster).map(|(entry, options)| {
        let declare =
            move |late: &LateValues| (entry.declare)(&AddonInputs { cluster, options, late });
        Addon::new(entry.name, cluster, declare)
    });
    built_in.chain(own::addons(cluster)).collect()
}

/// The tags by which add-ons know the Auto Scaling groups, and the machines, that are theirs.
pub fn group_tags(cluster: &Cluster, group: &Group) -> BTreeMap<String, String> {
    if group.karpenter.is_some() {
        return BTreeMap::new();
    }
    let managed = catalogue::termination_handler::handler(cluster).map(|h| h.managed_tag.clone());
    let scaled = catalogue::cluster_autoscaler::discovery_tags(cluster, group);
    managed.into_iter().chain(scaled).map(|key| (key, String::new())).collect()
}
