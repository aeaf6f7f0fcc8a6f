//! Reads what goes into an Auto Scaling group.

use kelson_protocol::Role;

use super::cursor::Cursor;
use super::machine::{INSTANCE_TYPE, is_instance_type};
use super::units;
use crate::{InstanceRequirements, MachineSpec, MixedInstances, Scaling, Spanned, WarmPool, codes};

pub(super) fn read<'a>(
    cluster: Cursor<'a>,
    spec: Cursor<'a>,
    role: Role,
    machine: &MachineSpec,
) -> Scaling {
    let balancers = || spec.at("externalLoadBalancers").items();
    let lifetime = spec.at("maxInstanceLifetime");
    let lifetime = lifetime.parse("at most a year", |text| units::whole(units::seconds(text)?));
    let mixed = mixed_instances(spec.at("mixedInstancesPolicy"), role, machine);
    let is_uniform = mixed.is_none() && machine.spot.is_none();
    Scaling {
        mixed,
        warm_pool: warm_pool(cluster.at("warmPool"), spec.at("warmPool"), role, is_uniform),
        target_groups: balancers().filter_map(|it| it.at("targetGroupArn").arn()).collect(),
        classic_load_balancers: balancers()
            .filter_map(|it| it.at("loadBalancerName").word())
            .collect(),
        suspended_processes: spec.at("suspendProcesses").words(),
        instance_protection: spec.at("instanceProtection").is_on(),
        capacity_rebalance: spec.at("capacityRebalance").is_on(),
        max_instance_lifetime: lifetime.filter(|seconds| **seconds != 0),
        autoscale: !spec.at("autoscale").is_off() && role == Role::Node,
        autoscale_priority: spec.at("autoscalePriority").integer().map_or(0, |it| it.value),
    }
}

fn mixed_instances(
    policy: Cursor<'_>,
    role: Role,
    machine: &MachineSpec,
) -> Option<Spanned<MixedInstances>> {
    if !policy.exists() {
        return None;
    }
    if role == Role::ControlPlane {
        let hint =
            "give it one `machineType`: a control-plane node's fixed interface rules out a mix";
        policy.json();
        policy.translated(format_args!("is read as one on-demand {}", machine.instance_type), hint);
        return None;
    }
    let types = policy.at("instances").items();
    let mut types: Vec<_> =
        types.filter_map(|it| it.checked(INSTANCE_TYPE, is_instance_type)).collect();
    let requirements = policy.at("instanceRequirements");
    if types.is_empty() && !requirements.exists() {
        types.push(machine.instance_type.clone());
    } else if !types.is_empty() && requirements.exists() {
        policy.error(codes::INVALID, "has both `instances` and `instanceRequirements`", "keep one");
    }
    Some(policy.place(MixedInstances {
        types,
        requirements: requirements.exists().then(|| instance_requirements(requirements)),
        on_demand_strategy: policy.at("onDemandAllocationStrategy").word(),
        on_demand_base: policy.at("onDemandBase").integer(),
        on_demand_above_base: policy.at("onDemandAboveBase").integer(),
        spot_strategy: policy.at("spotAllocationStrategy").word(),
        spot_pools: policy.at("spotInstancePools").integer(),
    }))
}

pub(super) fn instance_requirements(requirements: Cursor<'_>) -> InstanceRequirements {
    const MIB: f64 = 1024.0 * 1024.0;
    let amount = |path, unit: f64| {
        let parse = |text| units::whole(units::amount(text)? / unit);
        requirements.at(path).parse("a smaller amount", parse).map(|amount| amount.value)
    };
    InstanceRequirements {
        min_cpus: amount("cpu.min", 1.0).unwrap_or(0),
        max_cpus: amount("cpu.max", 1.0),
        min_memory: amount("memory.min", MIB).unwrap_or(0),
        max_memory: amount("memory.max", MIB),
        excluded_types: requirements.at("excludedInstanceTypes").strings(),
    }
}

/// A group's pool takes from the cluster's each field that it lacks.
fn warm_pool<'a>(
    cluster: Cursor<'a>,
    own: Cursor<'a>,
    role: Role,
    is_uniform: bool,
) -> Option<Spanned<WarmPool>> {
    let may_have = matches!(role, Role::Node | Role::ApiServer);
    let pool = if may_have { own.or(cluster) } else { own };
    let field = |name| own.at(name).or(cluster.at(name));
    let number = |name| field(name).integer::<u32>().map(|number| number.value);
    if !pool.exists() || number("maxSize") == Some(0) {
        return None;
    }
    let hint = "write `warmPool: {maxSize: 0}` in this group";
    if !may_have {
        pool.error(codes::REFUSED, format_args!("is not supported for the role {role}"), hint);
    } else if !is_uniform {
        own.error(codes::REFUSED, "cannot have a warm pool beside spot or mixed instances", hint);
    }
    Some(
        pool.place(WarmPool {
            min_size: number("minSize").unwrap_or(0),
            max_size: number("maxSize"),
            hook_timeout: (field("enableLifecycleHook").is_on())
                .then(|| number("lifecycleHookTimeout").unwrap_or(600)),
        }),
    )
}
