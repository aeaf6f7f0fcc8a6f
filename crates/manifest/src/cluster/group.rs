//! Instance groups, each with the cluster's and its role's settings merged in.

use std::collections::BTreeMap;

use kelson_protocol::roster::Taint;
use kelson_protocol::user_data::Part;
use kelson_protocol::{Arch, ComponentSettings, HostSettings, Role};

use crate::{KarpenterGroup, Span, Spanned};

pub type Tags = BTreeMap<String, Spanned<String>>;

/// An instance group.
///
/// A control-plane group is one node: it has one subnet, at most one instance, and no mixed
/// instances or warm pool.
#[derive(Clone, Debug)]
pub struct Group {
    pub name: Spanned<String>,
    pub role: Role,
    /// The subnets' names. There is at least one.
    pub subnets: Vec<Spanned<String>>,
    pub min_size: Spanned<u32>,
    /// For a group of Karpenter's that has no limit, a size that it is sure to be able to reach.
    pub max_size: Spanned<u32>,
    /// Set if Karpenter launches the machines, and no Auto Scaling group does.
    pub karpenter: Option<Spanned<KarpenterGroup>>,
    pub machine: MachineSpec,
    pub scaling: Scaling,
    pub rolling_update: RollingUpdate,
    /// `associatePublicIp`, if written. Private subnets give no public address whatever it says.
    pub public_ip: Option<Spanned<bool>>,
    /// `securityGroupOverride`: an existing group to use in place of the role's.
    pub security_group: Option<Spanned<String>>,
    pub additional_security_groups: Vec<Spanned<String>>,
    /// `iam.profile`: an existing instance profile to use in place of the role's.
    pub profile: Option<Spanned<Profile>>,
    /// The cluster's `cloudLabels`, overlaid with the group's.
    pub tags: Tags,
    /// The user's labels for the Nodes. Those of the role and the group are not among them.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Spanned<Taint>>,
    /// `additionalUserData`: further parts for cloud-init.
    pub user_data: Vec<Spanned<Part>>,
    pub compress_user_data: bool,
    /// Where `egressProxy`, containerd's fields and each of its additions are written.
    pub host_spans: BTreeMap<String, crate::Span>,
    pub host: HostSettings,
    /// Where each device of `volumeMounts` is written.
    pub mount_spans: BTreeMap<String, Span>,
    /// The settings of the components that the group's machines run; the others' are empty.
    pub components: Components,
}

impl Group {
    /// Whether Karpenter chooses the instance types, so that `machine.instance_type` stands for none.
    pub fn takes_any_type(&self) -> bool {
        self.karpenter.is_some() && self.scaling.mixed.iter().all(|mixed| mixed.types.is_empty())
    }

    /// The instance type as a table shows it.
    pub fn type_in_words(&self) -> &str {
        if self.takes_any_type() { "any" } else { &self.machine.instance_type }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Components {
    pub api_server: ComponentSettings,
    pub controller_manager: ComponentSettings,
    /// Includes the KubeSchedulerConfiguration document.
    pub scheduler: ComponentSettings,
    pub kubelet: ComponentSettings,
    pub kube_proxy: ComponentSettings,
}

#[derive(Clone, Debug)]
pub struct MachineSpec {
    /// The instance type. With mixed instances it is only the template's.
    pub instance_type: Spanned<String>,
    /// The architecture that the type's name implies.
    pub arch: Arch,
    pub image: Spanned<Image>,
    /// Whether the image reads its user data with Ignition, and not with cloud-init.
    pub ignition: bool,
    pub root_volume: Volume,
    pub volumes: Vec<ExtraVolume>,
    pub ebs_optimized: Option<bool>,
    /// `default`, `dedicated` or `host`, if written.
    pub tenancy: Option<Spanned<String>>,
    /// `standard` or `unlimited`, if written.
    pub cpu_credits: Option<Spanned<String>>,
    pub detailed_monitoring: bool,
    pub metadata_tokens_required: Spanned<bool>,
    pub metadata_hop_limit: Spanned<u32>,
    /// Set by `maxPrice`. With mixed instances the price belongs in their distribution.
    pub spot: Option<Spanned<Spot>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub enum Image {
    Id(String),
    /// The SSM parameter that holds the image's ID.
    #[display("ssm:{_0}")]
    Parameter(String),
    /// The newest image that matches.
    #[display("{owner}/{name}")]
    Named {
        /// An account ID, `self` or `amazon`. kOps' other aliases are already resolved.
        owner: String,
        /// The name, which may hold `*`.
        name: String,
    },
}

#[derive(Clone, Debug)]
pub struct Volume {
    /// In GiB.
    pub size: Spanned<u32>,
    /// The volume type, such as `gp3`.
    pub kind: Spanned<String>,
    /// Provisioned IOPS; set exactly for `gp3`, `io1` and `io2`.
    pub iops: Option<Spanned<u32>>,
    /// Provisioned MiB/s; set exactly for `gp3`.
    pub throughput: Option<Spanned<u32>>,
    pub encrypted: bool,
    /// The customer's KMS key: an ID, an alias or an ARN. Only set when encrypted.
    pub key: Option<Spanned<String>>,
}

#[derive(Clone, Debug)]
pub struct ExtraVolume {
    /// The device's name, such as `/dev/xvdd`.
    pub device: Spanned<String>,
    pub volume: Volume,
    pub delete_on_termination: bool,
}

#[derive(Clone, Debug)]
pub struct Spot {
    /// The highest price in dollars an hour, as written.
    pub max_price: String,
    /// `terminate`, `stop` or `hibernate`, if written.
    pub interruption: Option<Spanned<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Scaling {
    pub mixed: Option<Spanned<MixedInstances>>,
    pub warm_pool: Option<Spanned<WarmPool>>,
    /// Existing target groups to join, by ARN.
    pub target_groups: Vec<Spanned<String>>,
    /// Existing classic load balancers to join, by name.
    pub classic_load_balancers: Vec<Spanned<String>>,
    pub suspended_processes: Vec<Spanned<String>>,
    pub instance_protection: bool,
    pub capacity_rebalance: bool,
    /// The age in seconds at which a machine is replaced. Never zero.
    pub max_instance_lifetime: Option<Spanned<u32>>,
    /// Whether cluster-autoscaler, where it runs, may resize the group. Only for workers.
    pub autoscale: bool,
    pub autoscale_priority: i32,
}

/// `rollingUpdate`: the group's fields over the cluster's. The amounts are never both zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RollingUpdate {
    pub max_surge: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    /// Whether stale machines are replaced at all, and not only tainted.
    pub drain_and_terminate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(u32),
    /// A share of the group's size.
    Percent(u32),
}

/// `mixedInstancesPolicy`. What is `None` is left to AWS.
#[derive(Clone, Debug, Default)]
pub struct MixedInstances {
    /// The instance types, in order of preference. Empty only with `requirements`.
    pub types: Vec<Spanned<String>>,
    pub requirements: Option<InstanceRequirements>,
    pub on_demand_strategy: Option<Spanned<String>>,
    pub on_demand_base: Option<Spanned<u32>>,
    /// The percentage of the machines above the base that is on demand.
    pub on_demand_above_base: Option<Spanned<u32>>,
    pub spot_strategy: Option<Spanned<String>>,
    /// Over how many of the cheapest pools spot machines are spread.
    pub spot_pools: Option<Spanned<u32>>,
}

#[derive(Clone, Debug, Default)]
pub struct InstanceRequirements {
    pub min_cpus: u32,
    pub max_cpus: Option<u32>,
    /// The least memory in MiB.
    pub min_memory: u32,
    /// The most memory in MiB.
    pub max_memory: Option<u32>,
    /// Types to leave out, which may hold `*`.
    pub excluded_types: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct WarmPool {
    pub min_size: u32,
    /// The most machines in the pool and the group together. Never zero.
    pub max_size: Option<u32>,
    /// With `enableLifecycleHook`, how many seconds a machine has to warm up.
    pub hook_timeout: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub arn: String,
    /// The ARN's last part.
    pub name: String,
}
