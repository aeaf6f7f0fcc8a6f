use std::path::PathBuf;

use clap::ValueEnum;
use ipnet::Ipv4Net;

use crate::commands::apply_flags::{DetailArgs, TargetFlag};
use crate::commands::editing::SetArgs;
use crate::commands::flags::switch;
use crate::output::Format;

/// The flags, and groups of them, for what an install-config.yaml says itself.
const SHAPING: [&str; 11] = [
    "cluster",
    "ssh_public_key",
    "kubernetes_feature_gates",
    "etcd_clusters",
    "etcd_storage_type",
    "encrypt_etcd_storage",
    "cloud_labels",
    "SetArgs",
    "NetworkArgs",
    "AccessArgs",
    "MachineArgs",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster's name
    pub(super) cluster: Option<String>,
    /// A folder with an install-config.yaml, to apply in place of the flags that shape a cluster
    #[arg(long, value_name = "DIR", conflicts_with_all = SHAPING)]
    pub(super) dir: Option<PathBuf>,
    /// Make it at once; without this it is stored, and its plan is shown
    #[arg(short, long)]
    pub(super) yes: bool,
    /// Print the manifest, and store nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// The form in which --dry-run prints it [default: yaml]
    #[arg(short, long, value_enum)]
    pub(super) output: Option<Format>,
    #[command(flatten)]
    pub(super) detail: DetailArgs,
    /// Who makes the resources
    #[arg(long, value_enum, default_value_t = TargetFlag::Direct)]
    pub(super) target: TargetFlag,
    /// The folder for Terraform's files
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// An OpenSSH public key for the machines [default: without --cloud and --dry-run,
    /// ~/.ssh/id_ed25519.pub or ~/.ssh/id_rsa.pub]
    #[arg(long, value_name = "FILE")]
    pub(super) ssh_public_key: Option<PathBuf>,
    #[command(flatten)]
    pub(super) changes: SetArgs,
    #[command(flatten)]
    pub(super) kubernetes: KubernetesArgs,
    #[command(flatten)]
    pub(super) network: NetworkArgs,
    #[command(flatten)]
    pub(super) access: AccessArgs,
    #[command(flatten)]
    pub(super) machines: MachineArgs,
    #[command(flatten)]
    pub(super) fixed: FixedArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Kubernetes", mut_arg("encrypt_etcd_storage", switch))]
pub(super) struct KubernetesArgs {
    /// Its release [default: the newest that kelson knows]
    #[arg(long, value_name = "VERSION")]
    pub(super) kubernetes_version: Option<String>,
    /// kOps' source of releases and images; kelson has its own
    #[arg(long, hide = true, default_value = "stable")]
    pub(super) channel: String,
    /// Gates to turn on, or with a leading minus off, in every component
    #[arg(long, value_name = "GATE", value_delimiter = ',', allow_hyphen_values = true)]
    pub(super) kubernetes_feature_gates: Vec<String>,
    /// The etcd clusters
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_value = "main,events")]
    pub(super) etcd_clusters: Vec<String>,
    /// The type of etcd's volumes
    #[arg(long, value_name = "TYPE")]
    pub(super) etcd_storage_type: Option<String>,
    /// Whether etcd's volumes are encrypted
    #[arg(long, default_value_t = true)]
    pub(super) encrypt_etcd_storage: bool,
    /// A public place in S3 for the OIDC issuer, which gives each add-on a role of its own
    #[arg(long, value_name = "URL")]
    pub(super) discovery_store: Option<String>,
    /// Tags for every resource, as in "Owner=Ops,Team=Platform"
    #[arg(long, value_name = "KEY=VALUE")]
    pub(super) cloud_labels: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Network", mut_arg("associate_public_ip", switch))]
pub(super) struct NetworkArgs {
    /// The availability zones [default: those of --subnets]
    #[arg(long, value_name = "ZONE", value_delimiter = ',')]
    pub(super) zones: Vec<String>,
    /// The control plane's zones, an odd number of them
    #[arg(long, alias = "master-zones", value_name = "ZONE", value_delimiter = ',')]
    pub(super) control_plane_zones: Vec<String>,
    /// Whether the machines are in public or in private subnets
    #[arg(short, long, value_enum, ignore_case = true, default_value_t = Topology::Public)]
    pub(super) topology: Topology,
    /// The pod network: cilium, calico, flannel, amazonvpc, kubenet, or cni for your own
    #[arg(long, value_name = "NAME", default_value = "cilium")]
    pub(super) networking: String,
    /// The VPC's range, and further ones that each become a subnet for workers [default:
    /// 172.20.0.0/16]
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    pub(super) network_cidr: Vec<Ipv4Net>,
    /// An existing VPC
    #[arg(long, alias = "vpc", value_name = "ID")]
    pub(super) network_id: Option<String>,
    /// Existing subnets for the machines
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub(super) subnets: Vec<String>,
    /// Existing subnets for load balancers
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub(super) utility_subnets: Vec<String>,
    /// Put no tags on the subnets
    #[arg(long)]
    pub(super) disable_subnet_tags: bool,
    /// Whether machines in public subnets get public addresses
    #[arg(long)]
    pub(super) associate_public_ip: Option<bool>,
    /// Add a bastion to a private topology
    #[arg(long)]
    pub(super) bastion: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Topology {
    Public,
    Private,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum InstanceManager {
    #[default]
    Cloudgroups,
    Karpenter,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Access")]
pub(super) struct AccessArgs {
    /// Where the API's name is published [default: none, or public with --dns-zone]
    #[arg(long, ignore_case = true, value_parser = ["public", "private", "none"])]
    pub(super) dns: Option<String>,
    /// The Route 53 zone, by name or ID
    #[arg(long, value_name = "ZONE")]
    pub(super) dns_zone: Option<String>,
    /// The API's name
    #[arg(long, alias = "master-public-name", value_name = "NAME")]
    pub(super) api_public_name: Option<String>,
    /// Which side the API's load balancer faces
    #[arg(long, ignore_case = true, value_parser = ["public", "internal"])]
    pub(super) api_loadbalancer_type: Option<String>,
    /// A certificate for the API's load balancer
    #[arg(long, value_name = "ARN")]
    pub(super) api_ssl_certificate: Option<String>,
    /// Who may reach the API
    #[arg(long, value_name = "CIDR", value_delimiter = ',', default_value = "0.0.0.0/0,::/0")]
    pub(super) admin_access: Vec<String>,
    /// Who may reach SSH [default: as --admin-access if there is a key, and else nobody]
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    pub(super) ssh_access: Vec<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Machines")]
pub(super) struct MachineArgs {
    /// The image of every machine [default: the Ubuntu 24.04 that is newest at the first apply]
    #[arg(long)]
    pub(super) image: Option<String>,
    /// The bastion's image
    #[arg(long, value_name = "IMAGE")]
    pub(super) bastion_image: Option<String>,
    /// How many control-plane nodes [default: one in each of --control-plane-zones, or else one]
    #[arg(long, alias = "master-count", value_name = "COUNT")]
    pub(super) control_plane_count: Option<usize>,
    /// The control plane's image
    #[arg(long, alias = "master-image", value_name = "IMAGE")]
    pub(super) control_plane_image: Option<String>,
    /// The control plane's instance type
    #[arg(long, alias = "master-size", value_name = "TYPE", value_delimiter = ',')]
    pub(super) control_plane_size: Vec<String>,
    /// The size of the control plane's root volumes
    #[arg(long, alias = "master-volume-size", value_name = "GIB")]
    pub(super) control_plane_volume_size: Option<u32>,
    /// The type of the control plane's root volumes
    #[arg(long, value_name = "TYPE")]
    pub(super) control_plane_volume_type: Option<String>,
    /// The control plane's tenancy: default or dedicated
    #[arg(long, alias = "master-tenancy", value_name = "TENANCY")]
    pub(super) control_plane_tenancy: Option<String>,
    /// Further security groups for the control plane
    #[arg(long, alias = "master-security-groups", value_name = "ID", value_delimiter = ',')]
    pub(super) control_plane_security_groups: Vec<String>,
    /// How many machines run nothing but an API server
    #[arg(long, hide = true, default_value_t = 0)]
    pub(super) api_server_count: usize,
    /// What launches the workers
    #[arg(long, value_enum, ignore_case = true, default_value_t, value_name = "MANAGER")]
    pub(super) instance_manager: InstanceManager,
    /// How many workers [default: one in each zone, or with Karpenter as many as the pods need]
    #[arg(long, value_name = "COUNT")]
    pub(super) node_count: Option<usize>,
    /// The workers' image
    #[arg(long, value_name = "IMAGE")]
    pub(super) node_image: Option<String>,
    /// The workers' instance types
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    pub(super) node_size: Vec<String>,
    /// The size of the workers' root volumes
    #[arg(long, value_name = "GIB")]
    pub(super) node_volume_size: Option<u32>,
    /// The type of the workers' root volumes
    #[arg(long, value_name = "TYPE")]
    pub(super) node_volume_type: Option<String>,
    /// The workers' tenancy: default or dedicated
    #[arg(long, value_name = "TENANCY")]
    pub(super) node_tenancy: Option<String>,
    /// Further security groups for the workers
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub(super) node_security_groups: Vec<String>,
}

/// Flags of kOps that kelson takes with one value only. Any other is refused by name.
#[derive(Debug, clap::Args)]
pub(super) struct FixedArgs {
    #[arg(long, hide = true, ignore_case = true, value_parser = ["aws"])]
    pub(super) cloud: Option<String>,
    #[arg(long, hide = true, ignore_case = true, value_parser = ["RBAC"])]
    authorization: Option<String>,
    #[arg(long, hide = true, value_parser = ["containerd"])]
    container_runtime: Option<String>,
    #[arg(long, hide = true, ignore_case = true, value_parser = ["network"])]
    api_loadbalancer_class: Option<String>,
    #[arg(long, hide = true)]
    pub(super) ipv6: bool,
}
