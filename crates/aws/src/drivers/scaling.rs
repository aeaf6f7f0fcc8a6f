use std::collections::BTreeSet;

use aws_sdk_autoscaling::operation::describe_auto_scaling_groups::builders::DescribeAutoScalingGroupsFluentBuilder;
use aws_sdk_autoscaling::types as api;
use itertools::Itertools;
use kelson_model::kinds::{
    AutoscalingGroup, Bounds, InstanceTypes, LaunchTemplate, MixedInstancesPolicy, Placement,
    WarmPool,
};
use kelson_model::{Attr, Attrs, Found, Ref, Tags};
use kelson_protocol::tags::{OWNED, ownership};

use super::{attrs, changes, list, nonempty, refs};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::Result;
use crate::observe::Scan;

const ATTACH_BATCH: usize = 10;

fn owned_by(cx: &Cx<'_>, cluster: &str) -> DescribeAutoScalingGroupsFluentBuilder {
    let owned =
        api::Filter::builder().name(format!("tag:{}", ownership(cluster))).values(OWNED).build();
    cx.autoscaling.describe_auto_scaling_groups().filters(owned).max_records(100)
}

/// The groups of `cluster`, with their instances.
pub(crate) async fn describe(cx: &Cx<'_>, cluster: &str) -> Result<Vec<api::AutoScalingGroup>> {
    items!(cx, owned_by(cx, cluster))
}

pub(crate) fn tags(group: &api::AutoScalingGroup) -> Tags {
    group
        .tags()
        .iter()
        .filter_map(|tag| Some((tag.key.clone()?, tag.value.clone().unwrap_or_default())))
        .collect()
}

fn tag(group: &str, key: &str, value: Option<&String>) -> api::Tag {
    let tag = api::Tag::builder().resource_type("auto-scaling-group").resource_id(group);
    tag.key(key)
        .set_value(value.cloned())
        .propagate_at_launch(AutoscalingGroup::propagates(key))
        .build()
}

fn tag_list(group: &str, tags: &Tags) -> Vec<api::Tag> {
    tags.iter().map(|(key, value)| tag(group, key, Some(value))).collect()
}

fn group_attrs(name: &str) -> Attrs {
    attrs([(Attr::Id, name), (Attr::Name, name)])
}

/// Completes a `CreateAutoScalingGroup` or an `UpdateAutoScalingGroup`, which take the same
/// settings. The place and the template are left out where the group `$has` them already.
macro_rules! configured {
    ($request:expr, $group:expr, $has:expr) => {{
        let has: Option<&AutoscalingGroup> = $has;
        let request = $request
            .auto_scaling_group_name(&$group.name)
            .min_size($group.min)
            .max_size($group.max)
            // Zero removes a lifetime, and a create that has it is refused.
            .set_max_instance_lifetime($group.max_lifetime.or(has.map(|_| 0)))
            .new_instances_protected_from_scale_in($group.protect_from_scale_in)
            .capacity_rebalance($group.capacity_rebalance);
        let request = match &$group.placement {
            same if has.is_some_and(|old| old.placement == *same) => request,
            Placement::Subnets(subnets) => {
                request.vpc_zone_identifier(subnets.iter().map(Ref::as_str).join(","))
            }
            Placement::Zone(zone) => request.availability_zones(zone),
        };
        match &$group.mix {
            Some(mix) => request.mixed_instances_policy(write_mix(mix, &$group.template)),
            None if has.is_some_and(|old| old.mix.is_none() && old.template == $group.template) => {
                request
            }
            None => request.launch_template(latest(&$group.template)),
        }
    }};
}

impl Driver for AutoscalingGroup {
    const ACTIONS: Actions = Actions {
        list: &["autoscaling:DescribeAutoScalingGroups"],
        // Auto Scaling tries out the template in the caller's name.
        create: &[
            "autoscaling:CreateAutoScalingGroup",
            "autoscaling:CreateOrUpdateTags",
            "autoscaling:EnableMetricsCollection",
            "ec2:RunInstances",
            "ec2:CreateTags",
        ],
        update: &[
            "autoscaling:UpdateAutoScalingGroup",
            "autoscaling:CreateOrUpdateTags",
            "autoscaling:DeleteTags",
            "autoscaling:DeleteWarmPool",
            "autoscaling:DetachLoadBalancerTargetGroups",
            "autoscaling:DetachLoadBalancers",
            "autoscaling:EnableMetricsCollection",
            "autoscaling:ResumeProcesses",
            "ec2:RunInstances",
        ],
        delete: &["autoscaling:DeleteAutoScalingGroup"],
    };
    const UNTAG: &str = "autoscaling:DeleteTags";
    const MADE_BY_KUBERNETES: bool = true;

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let groups = items!(scan, owned_by(scan, scan.cluster).include_instances(false))?;
        // Only a group that is being deleted has a status.
        let lasting =
            groups.iter().filter(|group| scan.sweep || nonempty(group.status()).is_none());
        Ok(lasting.filter_map(|group| found(scan, group)).collect())
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = configured!(cx.autoscaling.create_auto_scaling_group(), self, None)
            .set_target_group_arns(list(&self.target_groups))
            .set_load_balancer_names(list(&self.classic_balancers))
            .set_tags(Some(tag_list(&self.name, tags)));
        call!(cx, request)?;
        let made = Self {
            suspended: BTreeSet::new(),
            metrics: BTreeSet::new(),
            warm_pool: None,
            ..self.clone()
        };
        adjust(cx, &made, self).await?;
        Ok(group_attrs(&self.name))
    }

    /// Auto Scaling tries out any template that it is sent, and a control-plane node's names an
    /// interface that the running machine holds.
    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        if old.resource.warm_pool.is_some() && self.warm_pool.is_none() {
            Box::pin(remove_warm_pool(cx, self)).await?;
        }
        let request = cx.autoscaling.update_auto_scaling_group();
        call!(cx, configured!(request, self, Some(&old.resource)))?;
        attach(cx, &old.resource, self).await?;
        adjust(cx, &old.resource, self).await
    }

    async fn untag(old: &Found<Self>, cx: &Cx<'_>, keys: Vec<String>) -> Result<()> {
        let tags = keys.iter().map(|key| tag(&old.resource.name, key, None)).collect();
        call!(cx, cx.autoscaling.delete_tags().set_tags(Some(tags))).map(drop)
    }

    async fn tag(old: &Found<Self>, cx: &Cx<'_>, set: &Tags) -> Result<()> {
        let tags = tag_list(&old.resource.name, set);
        call!(cx, cx.autoscaling.create_or_update_tags().set_tags(Some(tags))).map(drop)
    }

    /// A forced delete takes the instances and the warm pool along, and waits for no hook.
    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let name = &old.resource.name;
        call!(
            cx,
            cx.autoscaling
                .delete_auto_scaling_group()
                .auto_scaling_group_name(name)
                .force_delete(true)
        )?;
        cx.until("the group's machines to terminate", async || {
            Ok(items!(
                cx,
                cx.autoscaling.describe_auto_scaling_groups().auto_scaling_group_names(name)
            )?
            .is_empty())
        })
        .await
    }

    fn optional_actions(&self) -> Vec<&'static str> {
        let all = [
            (!self.suspended.is_empty(), "autoscaling:SuspendProcesses"),
            (self.warm_pool.is_some(), "autoscaling:PutWarmPool"),
            (!self.target_groups.is_empty(), "autoscaling:AttachLoadBalancerTargetGroups"),
            (!self.classic_balancers.is_empty(), "autoscaling:AttachLoadBalancers"),
        ];
        all.into_iter().filter_map(|(needed, action)| needed.then_some(action)).collect()
    }
}

/// Changes the load balancers that the group's machines join.
async fn attach(cx: &Cx<'_>, old: &AutoscalingGroup, new: &AutoscalingGroup) -> Result<()> {
    let (client, name) = (&cx.autoscaling, &new.name);
    let batches = |names: Option<Vec<String>>| {
        names.unwrap_or_default().chunks(ATTACH_BATCH).map(list).collect_vec()
    };
    let (add, remove) = changes(&old.target_groups, &new.target_groups);
    for arns in batches(add) {
        let request = client.attach_load_balancer_target_groups().auto_scaling_group_name(name);
        call!(cx, request.set_target_group_arns(arns))?;
    }
    for arns in batches(remove) {
        let request = client.detach_load_balancer_target_groups().auto_scaling_group_name(name);
        call!(cx, request.set_target_group_arns(arns))?;
    }
    let (add, remove) = changes(&old.classic_balancers, &new.classic_balancers);
    for names in batches(add) {
        let request = client.attach_load_balancers().auto_scaling_group_name(name);
        call!(cx, request.set_load_balancer_names(names))?;
    }
    for names in batches(remove) {
        let request = client.detach_load_balancers().auto_scaling_group_name(name);
        call!(cx, request.set_load_balancer_names(names))?;
    }
    Ok(())
}

/// Changes the settings that neither the create nor the update call takes.
async fn adjust(cx: &Cx<'_>, old: &AutoscalingGroup, new: &AutoscalingGroup) -> Result<()> {
    let (client, name) = (&cx.autoscaling, &new.name);
    let (suspend, resume) = changes(&old.suspended, &new.suspended);
    if suspend.is_some() {
        call!(
            cx,
            client.suspend_processes().auto_scaling_group_name(name).set_scaling_processes(suspend)
        )?;
    }
    if resume.is_some() {
        call!(
            cx,
            client.resume_processes().auto_scaling_group_name(name).set_scaling_processes(resume)
        )?;
    }
    if let (enable @ Some(_), _) = changes(&old.metrics, &new.metrics) {
        let request = client.enable_metrics_collection().auto_scaling_group_name(name);
        call!(cx, request.granularity(AutoscalingGroup::METRICS_GRANULARITY).set_metrics(enable))?;
    }
    match new.warm_pool {
        Some(pool) if new.warm_pool != old.warm_pool => put_warm_pool(cx, name, pool).await,
        _ => Ok(()),
    }
}

pub(crate) async fn put_warm_pool(cx: &Cx<'_>, group: &str, pool: WarmPool) -> Result<()> {
    let request = cx.autoscaling.put_warm_pool().auto_scaling_group_name(group).min_size(pool.min);
    call!(cx, request.max_group_prepared_capacity(pool.max_prepared.unwrap_or(-1))).map(drop)
}

/// A group is refused a mix with Spot instances for as long as it has a warm pool.
async fn remove_warm_pool(cx: &Cx<'_>, new: &AutoscalingGroup) -> Result<()> {
    let (client, name) = (&cx.autoscaling, &new.name);
    call!(cx, client.delete_warm_pool().auto_scaling_group_name(name).force_delete(true))?;
    if new.mix.is_none() {
        return Ok(());
    }
    cx.until("the warm pool to be deleted", async || {
        let seen =
            items!(cx, client.describe_auto_scaling_groups().auto_scaling_group_names(name))?;
        Ok(seen.iter().all(|group| group.warm_pool_configuration().is_none()))
    })
    .await
}

fn latest(template: &Ref<LaunchTemplate>) -> api::LaunchTemplateSpecification {
    let specification = api::LaunchTemplateSpecification::builder().launch_template_id(template);
    specification.version(AutoscalingGroup::TEMPLATE_VERSION).build()
}

fn write_mix(
    mix: &MixedInstancesPolicy,
    template: &Ref<LaunchTemplate>,
) -> api::MixedInstancesPolicy {
    let choice = api::LaunchTemplateOverrides::builder;
    let overrides = match &mix.choices {
        InstanceTypes::Types(types) => {
            types.iter().map(|name| choice().instance_type(name).build()).collect()
        }
        InstanceTypes::Requirements { cpus, memory, excluded, burstable } => {
            let requirements = api::InstanceRequirements::builder()
                .v_cpu_count(
                    api::VCpuCountRequest::builder().min(cpus.min).set_max(cpus.max).build(),
                )
                .memory_mib(
                    api::MemoryMiBRequest::builder().min(memory.min).set_max(memory.max).build(),
                )
                .burstable_performance(burstable.as_str().into())
                .set_excluded_instance_types(list(excluded));
            vec![choice().instance_requirements(requirements.build()).build()]
        }
    };
    let launch = api::LaunchTemplate::builder()
        .launch_template_specification(latest(template))
        .set_overrides(Some(overrides));
    let distribution = api::InstancesDistribution::builder()
        .on_demand_allocation_strategy(&mix.on_demand_strategy)
        .on_demand_base_capacity(mix.on_demand_base)
        .on_demand_percentage_above_base_capacity(mix.on_demand_percentage)
        .spot_allocation_strategy(&mix.spot_strategy)
        // A plan carries the group's old number along, which any other strategy refuses.
        .set_spot_instance_pools(mix.spot_pools.filter(|_| mix.spot_strategy == "lowest-price"))
        // Only an empty price removes an earlier one.
        .spot_max_price(mix.spot_max_price.clone().unwrap_or_default());
    api::MixedInstancesPolicy::builder()
        .launch_template(launch.build())
        .instances_distribution(distribution.build())
        .build()
}

pub(crate) fn found(
    scan: &Scan<'_>,
    group: &api::AutoScalingGroup,
) -> Option<Found<AutoscalingGroup>> {
    let name = group.auto_scaling_group_name()?;
    Some(scan.tagged(name, read(group)?, group_attrs(name), tags(group)))
}

pub(crate) fn template_of(
    group: &api::AutoScalingGroup,
) -> Option<&api::LaunchTemplateSpecification> {
    (group.mixed_instances_policy())
        .and_then(|it| it.launch_template()?.launch_template_specification())
        .or(group.launch_template())
}

fn read(group: &api::AutoScalingGroup) -> Option<AutoscalingGroup> {
    let (policy, template) = (group.mixed_instances_policy(), template_of(group));
    Some(AutoscalingGroup {
        name: group.auto_scaling_group_name.clone()?,
        min: group.min_size?,
        max: group.max_size?,
        placement: match nonempty(group.vpc_zone_identifier()) {
            Some(subnets) => Placement::Subnets(refs(subnets.split(',').map(str::trim))),
            None => Placement::Zone(group.availability_zones().join(",")),
        },
        template: Ref::new(template.and_then(|it| it.launch_template_id()).unwrap_or_default()),
        mix: policy.and_then(read_mix),
        target_groups: refs(group.target_group_arns()),
        classic_balancers: group.load_balancer_names().iter().cloned().collect(),
        suspended: group
            .suspended_processes()
            .iter()
            .filter_map(|it| it.process_name.clone())
            .collect(),
        metrics: group.enabled_metrics().iter().filter_map(|it| it.metric.clone()).collect(),
        max_lifetime: group.max_instance_lifetime.filter(|seconds| *seconds > 0),
        protect_from_scale_in: group.new_instances_protected_from_scale_in == Some(true),
        capacity_rebalance: group.capacity_rebalance == Some(true),
        warm_pool: group.warm_pool_configuration().filter(|pool| pool.status().is_none()).map(
            |pool| WarmPool {
                min: pool.min_size.unwrap_or_default(),
                max_prepared: pool.max_group_prepared_capacity.filter(|size| *size >= 0),
            },
        ),
    })
}

fn read_mix(policy: &api::MixedInstancesPolicy) -> Option<MixedInstancesPolicy> {
    let (overrides, distribution) =
        (policy.launch_template()?.overrides(), policy.instances_distribution()?);
    let choices = match overrides.iter().find_map(|choice| choice.instance_requirements()) {
        Some(wanted) => InstanceTypes::Requirements {
            cpus: wanted.v_cpu_count().and_then(|it| Some(Bounds { min: it.min?, max: it.max }))?,
            memory: wanted
                .memory_mib()
                .and_then(|it| Some(Bounds { min: it.min?, max: it.max }))?,
            excluded: wanted.excluded_instance_types().iter().cloned().collect(),
            burstable: wanted
                .burstable_performance()
                .map_or("excluded", |it| it.as_str())
                .to_owned(),
        },
        None => InstanceTypes::Types(
            overrides.iter().filter_map(|choice| choice.instance_type.clone()).collect(),
        ),
    };
    Some(MixedInstancesPolicy {
        choices,
        on_demand_strategy: distribution.on_demand_allocation_strategy.clone().unwrap_or_default(),
        on_demand_base: distribution.on_demand_base_capacity.unwrap_or_default(),
        on_demand_percentage: distribution.on_demand_percentage_above_base_capacity.unwrap_or(100),
        spot_strategy: distribution.spot_allocation_strategy.clone().unwrap_or_default(),
        spot_pools: distribution.spot_instance_pools,
        spot_max_price: nonempty(distribution.spot_max_price()),
    })
}

#[cfg(test)]
mod tests {
    use aws_sdk_autoscaling::operation::create_auto_scaling_group::CreateAutoScalingGroupInput;
    use aws_sdk_autoscaling::operation::update_auto_scaling_group::UpdateAutoScalingGroupInput;

    use super::*;

    #[test]
    fn only_the_lowest_price_is_spread_over_pools() {
        for (strategy, pools) in [("lowest-price", Some(2)), ("capacity-optimized", None)] {
            let mix = MixedInstancesPolicy {
                choices: InstanceTypes::Types(Vec::new()),
                on_demand_strategy: "prioritized".to_owned(),
                on_demand_base: 0,
                on_demand_percentage: 0,
                spot_strategy: strategy.to_owned(),
                spot_pools: Some(2),
                spot_max_price: None,
            };
            let policy = write_mix(&mix, &Ref::new("lt-1"));
            assert_eq!(policy.instances_distribution.unwrap().spot_instance_pools, pools);
        }
    }

    #[test]
    fn only_an_update_sends_a_lifetime_of_zero() {
        let group = AutoscalingGroup {
            name: "nodes".to_owned(),
            min: 1,
            max: 1,
            placement: Placement::Zone("us-east-1a".to_owned()),
            template: Ref::new("lt-1"),
            mix: None,
            target_groups: BTreeSet::new(),
            classic_balancers: BTreeSet::new(),
            suspended: BTreeSet::new(),
            metrics: BTreeSet::new(),
            max_lifetime: None,
            protect_from_scale_in: false,
            capacity_rebalance: false,
            warm_pool: None,
        };
        let create = configured!(CreateAutoScalingGroupInput::builder(), group, None);
        assert_eq!(*create.get_max_instance_lifetime(), None);
        let update = configured!(UpdateAutoScalingGroupInput::builder(), group, Some(&group));
        assert_eq!(*update.get_max_instance_lifetime(), Some(0));
    }
}
