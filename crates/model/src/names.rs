//! The names of a cluster's resources. They are kOps' wherever the resource is the same.

use data_encoding::BASE32HEX_NOPAD;
use kelson_protocol::Role;

/// The tag that only Terraform sets, by which kelson knows to leave a cluster to it.
pub(crate) const TERRAFORM_TAG: &str = "kelson/terraform";

/// The published roster's name, and what the name of each add-on's document starts with.
pub(crate) const ROSTER: &str = "roster";
pub(crate) const ADDON_DOCUMENT: &str = "addon-";

const NAME_LIMIT: usize = 64;

/// What the names of load balancers and target groups can start with.
pub const BALANCER_PREFIXES: [&str; 6] = ["api", "bastion", "tcp", "tcpip", "tls", "tlsip"];

/// What kOps calls the machines of a role, in the names of their IAM role and its outputs.
pub(crate) fn plural(role: Role) -> &'static str {
    match role {
        Role::ControlPlane => "masters",
        Role::ApiServer => "apiservers",
        Role::Node => "nodes",
        Role::Bastion => "bastions",
        Role::Bootstrap => "bootstrap",
    }
}

/// The IAM role and the instance profile of a role's machines.
pub fn instance_role(cluster: &str, role: Role) -> String {
    within(NAME_LIMIT, format!("{}.{cluster}", plural(role)))
}

pub fn service_account_role(cluster: &str, namespace: &str, name: &str) -> String {
    within(NAME_LIMIT, format!("{name}.{}.sa.{cluster}", namespace.replace('*', "wildcard")))
}

/// Whether the name of a role says that it is one of `cluster`'s.
pub fn is_role_of(cluster: &str, name: &str) -> bool {
    let mut jobs = Role::ALL.into_iter().chain([Role::Bootstrap]);
    name.strip_suffix(cluster).is_some_and(|start| start.ends_with(".sa."))
        || jobs.any(|job| instance_role(cluster, job) == name)
}

/// Whether the name of a role has the form of a shortened one, which may have lost its cluster's.
pub fn is_shortened_role(name: &str) -> bool {
    name.len() == NAME_LIMIT && name.as_bytes()[NAME_LIMIT - 7] == b'-'
}

pub fn policy_path(cluster: &str) -> String {
    format!("/kelson/{cluster}/")
}

/// The security group of a role's machines. API servers share the control plane's.
pub(crate) fn security_group(cluster: &str, role: Role) -> String {
    match role {
        Role::ControlPlane | Role::ApiServer => format!("masters.{cluster}"),
        Role::Node => format!("nodes.{cluster}"),
        Role::Bastion | Role::Bootstrap => format!("{}.{cluster}", role.name()),
    }
}

/// The Auto Scaling group and the launch template of an instance group.
pub fn scaling_group(cluster: &str, group: &str, role: Role) -> String {
    match role {
        Role::ControlPlane | Role::ApiServer => format!("{group}.{}.{cluster}", plural(role)),
        Role::Node | Role::Bastion | Role::Bootstrap => format!("{group}.{cluster}"),
    }
}

pub(crate) fn etcd_volume(cluster: &str, etcd: &str, member: &str) -> String {
    format!("{member}.etcd-{etcd}.{cluster}")
}

/// A load balancer or a target group, whose names are short and have no dots.
pub fn balancer(cluster: &str, prefix: &str) -> String {
    hashed(32, &format!("{prefix}-{}", cluster.replace('.', "-")))
}

pub fn event_rule_prefix(cluster: &str) -> String {
    // The longest suffix is `-RebalanceRecommendation`.
    within(NAME_LIMIT - 24, cluster.to_owned())
}

/// The termination handler's queue.
pub fn queue(cluster: &str) -> String {
    within(75, cluster.replace('.', "-")) + "-nth"
}

pub fn interruption_queue(cluster: &str) -> String {
    within(69, cluster.replace('.', "-")) + "-karpenter"
}

/// `name`, or a form of it that is at most `limit` bytes long and still its own.
fn within(limit: usize, name: String) -> String {
    if name.len() <= limit { name } else { hashed(limit, &name) }
}

/// The start of `name`, a dash, and six characters of its 32-bit FNV-1a hash.
fn hashed(limit: usize, name: &str) -> String {
    let start = &name[..name.floor_char_boundary(limit - 7)];
    format!("{start}-{}", short_hash(name))
}

/// Six characters that tell `text` from other texts.
pub fn short_hash(text: &str) -> String {
    let hash = text
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    BASE32HEX_NOPAD.encode(&hash.to_be_bytes())[..6].to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortened_names_are_those_of_kops() {
        assert_eq!(balancer("minimal.example.com", "api"), "api-minimal-example-com-gecgf7");
        assert_eq!(
            balancer("minimal.example.com", "kops-controller"),
            "kops-controller-minimal-e-uvauf3"
        );
    }

    #[test]
    fn a_cluster_in_a_subdomain_has_roles_of_its_own() {
        let roles = |cluster| {
            [instance_role(cluster, Role::Node), service_account_role(cluster, "apps", "shop")]
        };
        assert_eq!(roles("example.com").map(|it| is_role_of("example.com", &it)), [true; 2]);
        assert_eq!(roles("a.example.com").map(|it| is_role_of("example.com", &it)), [false; 2]);
    }

    #[test]
    fn long_names_that_start_alike_stay_apart() {
        let [one, two] =
            ["one", "two"].map(|end| instance_role(&("x".repeat(70) + end), Role::Node));
        assert_eq!((one.len(), two.len()), (NAME_LIMIT, NAME_LIMIT));
        assert_ne!(one, two);
    }
}
