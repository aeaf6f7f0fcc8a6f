//! What control-plane nodes need to know about the rest of the cluster.
//!
//! Unlike a [`crate::NodeConfig`], the roster changes in place and nodes read it again, so a new
//! group, label or API name needs no restart. Its strings may hold late values.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::{KubernetesVersion, Role};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// The ID of the cluster. Format 1 had none.
    pub cluster_id: Option<String>,
    /// The release that was last applied, against which an upgrade is checked.
    pub kubernetes: KubernetesVersion,
    /// The groups whose machines may become Nodes, by name.
    pub groups: BTreeMap<String, Group>,
    #[serde(rename = "members")]
    pub control_plane: Vec<ControlPlaneNode>,
    /// The host names and addresses under which clients reach the API, for its certificate.
    pub api_names: Vec<String>,
    /// How each etcd cluster is backed up, by its name.
    #[serde(default)]
    pub backups: BTreeMap<String, crate::etcd::BackupPolicy>,
    pub certificate_lifetime: Option<std::time::Duration>,
    /// What running pods depend on, as it was last applied.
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
    pub services: Ipv4Net,
    /// The issuers whose tokens the API accepts. New tokens have the first.
    pub issuers: Vec<String>,
}

impl Roster {
    #[expect(clippy::missing_panics_doc, reason = "every map in it has strings for keys")]
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a roster is plain data") + "\n"
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub role: Role,
    pub identity: IamIdentity,
    /// The user's labels for the group's Nodes. The agent adds the role's, the group's and EC2's.
    pub labels: BTreeMap<String, String>,
    /// The taints of the group's Nodes: the user's, and on the control plane its role's.
    pub taints: Vec<Taint>,
}

/// The instance profile that a group's machines run with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IamIdentity {
    /// The profile's name, without its path.
    pub profile: String,
    /// The name of the role in the profile, if kelson made both. Otherwise IAM is asked when a node
    /// joins.
    pub role: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: String,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub effect: String,
}

/// The parts of a control-plane node that outlive its instances.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ControlPlaneNode {
    pub group: String,
    /// The private address of the node's network interface.
    pub address: String,
    /// The node's member of each etcd cluster, by that cluster's name.
    pub etcd: BTreeMap<String, EtcdMember>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EtcdMember {
    pub name: String,
    /// The ID of the EBS volume that holds the member's data.
    pub volume: String,
}
