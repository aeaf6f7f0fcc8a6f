use std::collections::{BTreeMap, BTreeSet};

use kelson_manifest::{Group, InstanceRequirements, MixedInstances, Spanned};
use kelson_protocol::Role;
use kelson_protocol::config::WarmPool as WarmPoolConfig;

use super::firewall::egress_rule;
use super::roles::GroupBoot;
use super::{Builder, Infrastructure, int};
use crate::karpenter::NodePool;
use crate::kind::{Key, Ref, Tags};
use crate::kinds::{
    AutoscalingGroup, Bounds, InstanceTypes, LifecycleHook, MixedInstancesPolicy, Placement,
    WarmPool,
};
use crate::model::GroupModel;

/// These metrics cost nothing, and dashboards made for kOps' clusters show them.
const METRICS: [&str; 8] = [
    "GroupDesiredCapacity",
    "GroupInServiceInstances",
    "GroupMaxSize",
    "GroupMinSize",
    "GroupPendingInstances",
    "GroupStandbyInstances",
    "GroupTerminatingInstances",
    "GroupTotalInstances",
];

const LOWEST_PRICE: &str = "lowest-price";

impl<'a> Builder<'a> {
    /// Declares the roles of `groups`, and what launches their machines.
    pub(super) fn place(
        &mut self,
        infra: &Infrastructure,
        groups: impl IntoIterator<Item = &'a Group>,
        roster: Option<&Key>,
    ) -> BTreeMap<String, GroupModel> {
        let zone_id = infra.names.zone_id.as_deref();
        let boots = self.boots(groups, zone_id);
        let mut identities = self.identities(&boots, zone_id);

        let mut groups = BTreeMap::new();
        for GroupBoot { group, config, steps, grants, .. } in boots {
            let Some(identity) = identities.remove(group.name.as_str()) else { continue };
            let node = infra.control_plane.get(group.name.as_str());
            let (template, image) = self.template(infra, group, config.as_ref(), identity.profile);
            let needs =
                prerequisites(infra, group).chain(identity.rights).chain(node.and(roster).cloned());
            let (launcher, template) = if let Some(settings) = &group.karpenter {
                let document = self.node_pool(infra, (group, settings), (template, &image), needs);
                (document.clone(), document)
            } else {
                let template = self.launch_template(group, template);
                let scaling_group = self.scaling_group(infra, group, &template, needs);
                self.hooks(group, &scaling_group);
                (scaling_group, template)
            };
            let model = GroupModel {
                pool: self.resources.get(&launcher).and_then(|it| NodePool::within(&it.resource)),
                launcher,
                template,
                image,
                interface: node.map(|node| node.interface.clone()),
                volumes: node.map(|node| node.volumes.clone()).unwrap_or_default(),
                security_groups: infra.firewall.of(group),
                public_ip: self.wants_public_ip(group),
                role: identity.role,
                config,
                steps,
                grants,
            };
            groups.insert(group.name.to_string(), model);
        }
        groups
    }

    fn scaling_group(
        &mut self,
        infra: &Infrastructure,
        group: &Group,
        template: &Key,
        needs: impl Iterator<Item = Key>,
    ) -> Key {
        let (scaling, balancers) = (&group.scaling, &infra.balancers);
        let balancer = match group.role {
            Role::ControlPlane | Role::ApiServer => balancers.api.as_ref(),
            Role::Bastion => balancers.bastion.as_ref(),
            Role::Node | Role::Bootstrap => None,
        };
        let own_targets = balancer.into_iter().flat_map(|balancer| balancer.joined.iter().cloned());
        let listeners = balancer.into_iter().flat_map(|balancer| &balancer.ahead_of_machines);
        let needs = needs.chain(listeners.cloned());
        let settings = AutoscalingGroup {
            name: template.name.clone(),
            min: int(*group.min_size),
            max: int(*group.max_size),
            placement: match infra.control_plane.get(group.name.as_str()) {
                Some(node) => Placement::Zone(node.zone.clone()),
                None => Placement::Subnets(
                    group.subnets.iter().map(|name| infra.network.subnet(name)).collect(),
                ),
            },
            template: Ref::to(&template.name),
            mix: scaling.mixed.as_ref().map(|mixed| mix(mixed, group)),
            target_groups: scaling
                .target_groups
                .iter()
                .map(|arn| Ref::new(&arn.value))
                .chain(own_targets)
                .collect(),
            classic_balancers: texts(&scaling.classic_load_balancers),
            suspended: texts(&scaling.suspended_processes),
            metrics: METRICS.map(str::to_owned).into(),
            max_lifetime: scaling.max_instance_lifetime.map(|seconds| int(*seconds)),
            protect_from_scale_in: scaling.instance_protection,
            capacity_rebalance: scaling.capacity_rebalance,
            warm_pool: (scaling.warm_pool.as_ref()).map(|pool| WarmPool {
                min: int(pool.min_size),
                max_prepared: pool.max_size.map(int),
            }),
        };
        // kops-controller takes the role's label from a Node whose instance lacks the tag for it.
        let has_node_template = group.role == Role::Node || self.inputs.adoption.is_some();
        let of_node = node_template(group).into_iter().filter(|_| has_node_template);
        let tags = self.machine_tags(group).into_iter().chain(of_node);
        self.add(&template.name, settings).at(group.name.span).after(needs).tagged(tags).key()
    }

    fn hooks(&mut self, group: &Group, scaling_group: &Key) {
        let hook = |name: &str, transition: &str, timeout, default_result: &str| LifecycleHook {
            group: Ref::to(&scaling_group.name),
            // A group's name may have a dot, and AWS takes none in a hook's.
            name: name.replace('.', "-"),
            transition: transition.to_owned(),
            timeout: int(timeout),
            default_result: default_result.to_owned(),
        };
        // A control-plane node's successor needs its interface and volumes, so no hook may delay it.
        let queue = kelson_addons::termination_queue(self.cluster);
        if let Some(queue) = queue.filter(|_| matches!(group.role, Role::Node | Role::ApiServer)) {
            let (wanted, name) = (&queue.hook, format!("{}-{}", group.name, queue.hook.name));
            self.add(
                &name,
                hook(&name, wanted.transition, wanted.heartbeat_seconds, wanted.default_result),
            );
        }
        if let Some(timeout) = group.scaling.warm_pool.as_ref().and_then(|pool| pool.hook_timeout) {
            let warming = hook(
                WarmPoolConfig::HOOK,
                "autoscaling:EC2_INSTANCE_LAUNCHING",
                timeout,
                "ABANDON",
            );
            self.add(format!("{}-{}", WarmPoolConfig::HOOK, group.name), warming);
        }
    }
}

/// What has to be there when a machine starts. The agent would wait; the user's scripts do not.
fn prerequisites(infra: &Infrastructure, group: &Group) -> impl Iterator<Item = Key> + use<> {
    let routes = group
        .subnets
        .iter()
        .filter_map(|name| infra.network.connected.get(name.as_str()))
        .flatten();
    let own_groups = infra.firewall.of(group).into_iter().filter_map(|group| group.key());
    let node = infra.control_plane.get(group.name.as_str());
    let kept = node.into_iter().flat_map(|node| node.volumes.iter().chain(&node.association));
    let all: Vec<_> =
        routes.chain(kept).cloned().chain(own_groups.map(|key| egress_rule(&key.name))).collect();
    all.into_iter()
}

fn mix(mixed: &MixedInstances, group: &Group) -> MixedInstancesPolicy {
    let text = |value: &Option<Spanned<String>>, default: &str| {
        value.as_ref().map_or(default, |text| text).to_owned()
    };
    let number =
        |value: Option<Spanned<u32>>, default| value.map_or(default, |number| int(*number));
    let spot_strategy = text(&mixed.spot_strategy, LOWEST_PRICE);
    MixedInstancesPolicy {
        choices: match &mixed.requirements {
            Some(InstanceRequirements {
                min_cpus,
                max_cpus,
                min_memory,
                max_memory,
                excluded_types,
            }) => InstanceTypes::Requirements {
                cpus: Bounds { min: int(*min_cpus), max: max_cpus.map(int) },
                memory: Bounds { min: int(*min_memory), max: max_memory.map(int) },
                excluded: excluded_types.iter().cloned().collect(),
                // As in kOps. AWS's own default leaves them out.
                burstable: "included".to_owned(),
            },
            None => InstanceTypes::Types(mixed.types.iter().map(ToString::to_string).collect()),
        },
        on_demand_strategy: text(
            &mixed.on_demand_strategy,
            if mixed.requirements.is_some() { LOWEST_PRICE } else { "prioritized" },
        ),
        on_demand_base: number(mixed.on_demand_base, 0),
        on_demand_percentage: number(mixed.on_demand_above_base, 100),
        spot_pools: (spot_strategy == LOWEST_PRICE).then(|| number(mixed.spot_pools, 2)),
        spot_strategy,
        spot_max_price: group.machine.spot.as_ref().map(|spot| spot.max_price.clone()),
    }
}

/// What tells the autoscaler which Nodes a group would give while it has none.
fn node_template(group: &Group) -> Tags {
    const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template";
    let own = [(kelson_protocol::tags::INSTANCE_GROUP, group.name.as_str())];
    let role = group.role.node_label().map(|label| (label, ""));
    let labels = group
        .labels
        .iter()
        .map(|(key, value)| (key.as_str(), value.as_str()))
        .chain(own)
        .chain(role);
    let labels = labels.map(|(key, value)| (format!("{PREFIX}/label/{key}"), value.to_owned()));
    let taints = (group.taints.iter()).map(|taint| {
        (format!("{PREFIX}/taint/{}", taint.key), format!("{}:{}", taint.value.value, taint.effect))
    });
    labels.chain(taints).collect()
}

fn texts(values: &[Spanned<String>]) -> BTreeSet<String> {
    values.iter().map(ToString::to_string).collect()
}
