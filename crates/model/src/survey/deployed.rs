//! What an account runs under a cluster's name, whichever tool has made it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use crate::account::Found;
use crate::kinds::{
    AutoscalingGroup, LaunchTemplate, Listener, LoadBalancer, Subnet, TargetGroup, Volume,
};

/// References between these are plain IDs and ARNs, and may lead to nothing.
#[derive(Clone, Debug, Default)]
pub struct Deployed {
    /// The Auto Scaling groups, by instance group.
    pub groups: BTreeMap<String, DeployedGroup>,
    /// The instances that are running or starting.
    pub machines: Vec<DeployedMachine>,
    /// The network load balancers of the API and of the bastion.
    pub balancers: Vec<DeployedBalancer>,
    /// Those that a group or a listener names, by ARN.
    pub target_groups: BTreeMap<String, TargetGroup>,
    pub etcd_volumes: Vec<DeployedVolume>,
    /// Those that have the cluster's tag, or that a group names.
    pub subnets: Vec<Found<Subnet>>,
    /// Those that a launch template names.
    pub key_pairs: BTreeSet<String>,
    /// The cluster's own NAT gateways and Elastic IPs.
    pub gateways: Vec<Found>,
}

#[derive(Clone, Debug)]
pub struct DeployedGroup {
    pub scaling: Found<AutoscalingGroup>,
    /// The version of the launch template that the group launches, such as `$Latest` or `7`.
    pub version: String,
    /// What that version holds, unless it or the whole template is gone.
    pub template: Option<LaunchTemplate>,
    /// Whether the template turns the metadata service off.
    pub lacks_metadata: bool,
}

#[derive(Clone, Debug, Default)]
pub struct DeployedMachine {
    pub id: String,
    pub group: String,
    /// The private address, and any public one.
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct DeployedBalancer {
    pub balancer: Found<LoadBalancer>,
    pub listeners: Vec<Listener>,
    /// The subnet of each of its private addresses.
    pub addresses: BTreeMap<Ipv4Addr, String>,
}

#[derive(Clone, Debug)]
pub struct DeployedVolume {
    pub volume: Found<Volume>,
    /// EC2's state, such as `in-use`.
    pub state: String,
    /// The instance that it is attached to.
    pub instance: Option<String>,
}

/// What a deployed cluster depends on that its manifest does not name, for the survey to read too.
#[derive(Clone, Debug, Default)]
pub struct Dependencies {
    /// The buckets that hold a part of its state.
    pub buckets: BTreeSet<String>,
    /// The names of DNS records.
    pub records: Vec<String>,
}

/// What tells etcd's volumes from the persistent ones, which have the cluster's tag too.
#[derive(Clone, Debug, Default)]
pub struct VolumeQuery {
    /// Any volume with one of these as its `Name` is etcd's.
    pub names: Vec<String>,
    /// So is one of the cluster's that has a tag with one of these keys.
    pub tag_keys: Vec<String>,
}
