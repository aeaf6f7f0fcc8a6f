use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::compute::accept_price;
use super::{LaunchTemplate, Subnet, TargetGroup};
use crate::field::{Field, Value, block};
use crate::kind::{Kind, Ref, Tagging};
use crate::late::Attr;

/// The machines of one instance group. Its desired size is the autoscaler's, and is not here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AutoscalingGroup {
    pub name: String,
    pub min: i32,
    pub max: i32,
    pub placement: Placement,
    /// The launch template, which is always used in its latest version.
    pub template: Ref<LaunchTemplate>,
    pub mix: Option<MixedInstancesPolicy>,
    pub target_groups: BTreeSet<Ref<TargetGroup>>,
    pub classic_balancers: BTreeSet<String>,
    pub suspended: BTreeSet<String>,
    pub metrics: BTreeSet<String>,
    /// The seconds after which a machine is replaced.
    pub max_lifetime: Option<i32>,
    pub protect_from_scale_in: bool,
    pub capacity_rebalance: bool,
    pub warm_pool: Option<WarmPool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    Subnets(BTreeSet<Ref<Subnet>>),
    /// In this zone. AWS takes no subnet where the template names an interface.
    Zone(String),
}

/// A mixed instances policy. AWS fills in every value that is left out, so none is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MixedInstancesPolicy {
    pub choices: InstanceTypes,
    pub on_demand_strategy: String,
    pub on_demand_base: i32,
    /// The share of the machines above the base that is on demand.
    pub on_demand_percentage: i32,
    pub spot_strategy: String,
    /// Over how many pools the `lowest-price` strategy spreads.
    pub spot_pools: Option<i32>,
    /// The highest price, if it is not the on-demand one.
    pub spot_max_price: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InstanceTypes {
    /// Instance types, best first. With none, the launch template's is used.
    Types(Vec<String>),
    /// Any type that is large enough.
    Requirements {
        cpus: Bounds,
        /// The memory in MiB.
        memory: Bounds,
        /// Types to leave out, which may hold `*`.
        excluded: BTreeSet<String>,
        /// Whether types such as t3 may be chosen: `included`, `excluded` or `required`.
        burstable: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub min: i32,
    pub max: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WarmPool {
    pub min: i32,
    /// The most in the pool and the group together.
    pub max_prepared: Option<i32>,
}

impl AutoscalingGroup {
    /// The subnets that it launches into, unless its template's interface decides.
    pub fn subnets(&self) -> impl Iterator<Item = &str> {
        let named = if let Placement::Subnets(all) = &self.placement { Some(all) } else { None };
        named.into_iter().flatten().map(Ref::as_str)
    }

    /// The version of the launch template that every group follows.
    pub const TEMPLATE_VERSION: &str = "$Latest";
    /// The only granularity that AWS has for a group's metrics.
    pub const METRICS_GRANULARITY: &str = "1Minute";

    /// Whether instances get the group's tag with this key. kelson's own are about the group.
    pub fn propagates(key: &str) -> bool {
        !key.starts_with("kelson/")
    }
}

impl Kind for AutoscalingGroup {
    const TERRAFORM_TYPE: &'static str = "aws_autoscaling_group";
    const NAMED_BY: Attr = Attr::Name;
    // The autoscaler reads labels and taints from them.
    const TAGGING: Tagging = Tagging::Exclusive;

    fn fields(&self) -> Vec<Field> {
        let Self {
            name,
            min,
            max,
            placement,
            template,
            mix,
            target_groups,
            classic_balancers,
            suspended,
            metrics,
            max_lifetime,
            protect_from_scale_in,
            capacity_rebalance,
            warm_pool,
        } = self;
        let placement = match placement {
            Placement::Subnets(subnets) => Field::mutable("vpc_zone_identifier", subnets),
            Placement::Zone(zone) => Field::mutable("availability_zones", Value::list([zone])),
        };
        let launch = match mix {
            Some(mix) => Field::mutable("mixed_instances_policy", mix.block(template)),
            None => Field::mutable(
                "launch_template",
                block! { "id": template, "version": Self::TEMPLATE_VERSION },
            ),
        };
        let warm_pool = warm_pool.map(|WarmPool { min, max_prepared }| {
            block! { "min_size": min, "max_group_prepared_capacity": max_prepared }
        });
        vec![
            Field::fixed("name", name),
            Field::mutable("min_size", min),
            Field::mutable("max_size", max),
            placement,
            Field::mutable("target_group_arns", target_groups),
            Field::mutable("load_balancers", classic_balancers),
            Field::mutable("suspended_processes", suspended),
            Field::mutable("enabled_metrics", metrics),
            Field::unread("metrics_granularity", Self::METRICS_GRANULARITY),
            // Otherwise one failed launch ends Terraform's run, and an account's first often fails.
            Field::unread("wait_for_capacity_timeout", "0"),
            Field::mutable("max_instance_lifetime", max_lifetime),
            Field::mutable("protect_from_scale_in", protect_from_scale_in),
            Field::mutable("capacity_rebalance", capacity_rebalance),
            launch,
            Field::mutable("warm_pool", warm_pool),
        ]
    }

    fn accept(&mut self, found: &Self) {
        // AWS adds those of a warm pool, and users may want more.
        self.metrics.extend(found.metrics.iter().cloned());
        if let (Some(wanted), Some(found)) = (&mut self.mix, &found.mix) {
            wanted.spot_pools = wanted.spot_pools.or(found.spot_pools);
            accept_price(&mut wanted.spot_max_price, found.spot_max_price.as_ref());
        }
    }
}

impl MixedInstancesPolicy {
    fn block(&self, template: &Ref<LaunchTemplate>) -> Value {
        let Self {
            choices,
            on_demand_strategy,
            on_demand_base,
            on_demand_percentage,
            spot_strategy,
            spot_pools,
            spot_max_price,
        } = self;
        let bounds = |Bounds { min, max }| block! { "min": min, "max": max };
        let overrides = match choices {
            InstanceTypes::Types(types) => {
                Value::list(types.iter().map(|name| block! { "instance_type": name }))
            }
            InstanceTypes::Requirements { cpus, memory, excluded, burstable } => block! {
                "instance_requirements": block! {
                    "vcpu_count": bounds(*cpus),
                    "memory_mib": bounds(*memory),
                    "excluded_instance_types": excluded,
                    "burstable_performance": burstable,
                },
            },
        };
        block! {
            "launch_template": block! {
                "launch_template_specification": block! {
                    "launch_template_id": template,
                    "version": AutoscalingGroup::TEMPLATE_VERSION,
                },
                "override": overrides,
            },
            "instances_distribution": block! {
                "on_demand_allocation_strategy": on_demand_strategy,
                "on_demand_base_capacity": on_demand_base,
                "on_demand_percentage_above_base_capacity": on_demand_percentage,
                "spot_allocation_strategy": spot_strategy,
                // Terraform keeps an earlier number unless it is given 0, and AWS refuses one
                // beside any strategy but `lowest-price`.
                "spot_instance_pools": spot_pools.unwrap_or(0),
                // Only an empty price removes an earlier one.
                "spot_max_price": spot_max_price.as_deref().unwrap_or_default(),
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LifecycleHook {
    pub group: Ref<AutoscalingGroup>,
    pub name: String,
    /// The transition that is paused, such as `autoscaling:EC2_INSTANCE_TERMINATING`.
    pub transition: String,
    /// The longest pause, in seconds.
    pub timeout: i32,
    /// `CONTINUE` or `ABANDON`: what follows when nobody answers.
    pub default_result: String,
}

impl Kind for LifecycleHook {
    const TERRAFORM_TYPE: &'static str = "aws_autoscaling_lifecycle_hook";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { group, name, transition, timeout, default_result } = self;
        vec![
            Field::identity("autoscaling_group_name", group),
            Field::identity("name", name),
            Field::mutable("lifecycle_transition", transition),
            Field::mutable("heartbeat_timeout", timeout),
            Field::mutable("default_result", default_result),
        ]
    }
}
