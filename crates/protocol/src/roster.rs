//! What members need to know about the rest of the cluster.
//!
//! Unlike a [`crate::NodeConfig`], the roster changes in place and members read it again, so a new
//! group, label or API name needs no restart. Its strings may hold late values.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::{KubernetesVersion, Role};

/// Who belongs to the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// The release that was last applied, against which an upgrade is checked.
    pub kubernetes: KubernetesVersion,
    /// The groups whose machines may become Nodes, by name.
    pub groups: BTreeMap<String, Group>,
    /// The control plane.
    #[serde(rename = "members")]
    pub control_plane: Vec<ControlPlaneNode>,
    /// The host names and addresses under which clients reach the API, for its certificate.
    pub api_names: Vec<String>,
    /// How each etcd cluster is backed up, by its name.
    #[serde(default)]
    pub backups: BTreeMap<String, crate::etcd::BackupPolicy>,
    /// How long the machines' certificates last, if the manifest says.
    pub certificate_lifetime: Option<std::time::Duration>,
    /// What was last applied of that which running pods depend on.
    #[serde(rename = "foundations")]
    pub pod_dependencies: Option<PodDependencies>,
}

/// What running pods depend on, against which a change is checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodDependencies {
    /// The pod network's key under `networking`.
    pub cni: String,
    /// The pods' range, unless they take addresses of the VPC.
    pub pods: Option<Ipv4Net>,
    /// The Services' range.
    pub services: Ipv4Net,
    /// The issuers whose tokens the API accepts. New tokens have the first.
    pub issuers: Vec<String>,
}

impl Roster {
    /// The stored form.
    #[expect(clippy::missing_panics_doc, reason = "every map in it has strings for keys")]
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a roster is plain data") + "\n"
    }
}

/// An instance group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// What its machines do.
    pub role: Role,
    /// Who they are to AWS.
    pub identity: IamIdentity,
    /// The user's labels for its Nodes. The agent adds the role's, the group's and EC2's.
    pub labels: BTreeMap<String, String>,
    /// The user's taints for its Nodes. Without any, the control plane gets its role's.
    pub taints: Vec<Taint>,
}

/// The instance profile that a group's machines run with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IamIdentity {
    /// The profile's name, without its path.
    pub profile: String,
    /// The name of the role in it, if kelson made both. Otherwise IAM is asked when a node joins.
    pub role: Option<String>,
}

/// A taint, in the shape of Kubernetes' own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its value, which may be empty.
    pub value: String,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub effect: String,
}

/// A member of the control plane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControlPlaneNode {
    /// Its instance group.
    pub group: String,
    /// The private address of its network interface.
    pub address: String,
    /// Its seat in each etcd cluster, by that cluster's name.
    pub etcd: BTreeMap<String, EtcdMember>,
}

/// A member's place in one etcd cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EtcdMember {
    /// The name in `etcdMembers`.
    pub name: String,
    /// The ID of the EBS volume that holds its data.
    pub volume: String,
}
