//! The tags by which kelson, its agents and Kubernetes recognise a cluster's resources.

use crate::Role;

/// Holds the cluster's name, on everything that it owns. IAM conditions test it.
pub const CLUSTER: &str = "KubernetesCluster";
/// Holds the ID that tells a cluster from any other of its name.
pub const CLUSTER_ID: &str = "kelson/cluster-id";
/// Holds the name of an instance's group. It is also a label of its Node.
pub const INSTANCE_GROUP: &str = "kops.k8s.io/instancegroup";
/// Holds the resource's name in the model.
pub const RESOURCE: &str = "kelson/resource";
/// Holds the hash of the configuration that an instance was launched with.
pub const CONFIG: &str = "kelson/config";
/// Holds the name of the Auto Scaling group that a rolling update took an instance out of.
pub const DETACHED: &str = "kops.k8s.io/detached-from-asg";
/// Holds the NodePool for which Karpenter made an instance or a launch template.
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
/// Holds the hash of the settings that Karpenter launched an instance with.
pub const LAUNCH: &str = "kelson/launch";
pub const NAME: &str = "Name";
/// The value of [`ownership`] on what dies with the cluster.
pub const OWNED: &str = "owned";
/// The value of [`ownership`] on what outlives the cluster.
pub const SHARED: &str = "shared";

/// The key from which Kubernetes learns which cluster uses a resource.
pub fn ownership(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

/// The key that marks a role's instances, with the value `1`.
pub fn role(role: Role) -> String {
    format!("k8s.io/role/{}", role.name())
}

/// On a subnet: Kubernetes may put its Services' public load balancers there.
pub const PUBLIC_BALANCERS: &str = "kubernetes.io/role/elb";
/// The same for internal ones.
pub const INTERNAL_BALANCERS: &str = "kubernetes.io/role/internal-elb";
