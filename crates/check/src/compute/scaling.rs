//! The settings of a group that Auto Scaling or EC2 would refuse.

use itertools::Itertools;
use kelson_manifest::{Group, MixedInstances, Span, Spanned};

use crate::codes::INVALID_GROUP;
use crate::outcome::Outcomes;
use crate::words::list;

const PROCESSES: [&str; 9] = [
    "AddToLoadBalancer",
    "AlarmNotification",
    "AZRebalance",
    "HealthCheck",
    "InstanceRefresh",
    "Launch",
    "ReplaceUnhealthy",
    "ScheduledActions",
    "Terminate",
];
const ON_DEMAND_STRATEGIES: [&str; 2] = ["lowest-price", "prioritized"];
const SPOT_STRATEGIES: [&str; 4] = [
    "capacity-optimized",
    "capacity-optimized-prioritized",
    "lowest-price",
    "price-capacity-optimized",
];
const DAY: u32 = 86_400;

pub(super) fn check(group: &Group, out: &mut Outcomes) {
    let mut rules = ScalingRules { group, out };
    rules.sizes();
    rules.machine();
    rules.processes();
    rules.warm_pool();
    if let Some(mixed) = &group.scaling.mixed {
        rules.mixed(mixed);
    }
}

struct ScalingRules<'a> {
    group: &'a Group,
    out: &'a mut Outcomes,
}

impl ScalingRules<'_> {
    fn refuse(&mut self, span: Span, problem: &str, hint: &str) {
        self.out.error(
            INVALID_GROUP,
            span,
            format!("instance group {} {problem}", self.group.name),
            hint,
        );
    }

    fn within(&mut self, field: &str, value: Option<Spanned<u32>>, least: u32, most: u32) {
        if let Some(value) = value.filter(|value| !(least..=most).contains(value)) {
            self.refuse(
                value.span,
                &format!(
                    "has the {field} {value}, and AWS takes at least {least} and at most {most}"
                ),
                "choose a value in that range",
            );
        }
    }

    fn among(&mut self, field: &str, value: Option<&Spanned<String>>, known: &[&str]) {
        if let Some(value) = value.filter(|value| !known.contains(&value.as_str())) {
            let hint = format!("choose among {}", known.join(", "));
            self.refuse(
                value.span,
                &format!("has the {field} {value}, which is unknown to Auto Scaling"),
                &hint,
            );
        }
    }

    fn sizes(&mut self) {
        let Group { min_size, max_size, scaling, .. } = self.group;
        if **min_size > **max_size {
            self.refuse(
                min_size.span,
                &format!(
                    "has a minSize of {min_size}, which is greater than its maxSize of {max_size}"
                ),
                "raise maxSize, or lower minSize",
            );
        }
        self.within(
            "maxInstanceLifetime, in seconds,",
            scaling.max_instance_lifetime,
            DAY,
            365 * DAY,
        );
    }

    fn machine(&mut self) {
        let machine = &self.group.machine;
        self.within("httpPutResponseHopLimit", Some(machine.metadata_hop_limit), 1, 64);
        if let Some(tenancy) = machine.tenancy.as_ref().filter(|tenancy| ***tenancy == "host") {
            self.refuse(
                tenancy.span,
                "has the tenancy host, which needs a host resource group",
                "use dedicated",
            );
        }
        let Some(spot) = &machine.spot else { return };
        if !spot.max_price.parse::<f64>().is_ok_and(|price| price > 0.001) {
            self.refuse(
                spot.span,
                &format!("has the invalid maxPrice {:?}", spot.max_price),
                "give dollars an hour, above 0.001",
            );
        }
        if let Some(behavior) = spot
            .interruption
            .as_ref()
            .filter(|it| ***it != "terminate" && self.group.scaling.mixed.is_none())
        {
            let problem = format!(
                "has the instanceInterruptionBehavior {behavior}, and Auto Scaling supports only terminate for spot machines"
            );
            self.refuse(behavior.span, &problem, "remove it");
        }
    }

    fn processes(&mut self) {
        for process in &self.group.scaling.suspended_processes {
            self.among("suspended process", Some(process), &PROCESSES);
            if **process == "Launch" {
                let message = format!(
                    "instance group {} suspends Launch, so it starts and replaces no machine",
                    self.group.name
                );
                self.out.warn(
                    INVALID_GROUP,
                    process.span,
                    message,
                    "remove it from suspendProcesses",
                );
            }
        }
    }

    fn warm_pool(&mut self) {
        let Some(pool) = &self.group.scaling.warm_pool else { return };
        if let Some(most) = pool.max_size.filter(|most| *most < pool.min_size) {
            self.refuse(
                pool.span,
                &format!(
                    "has a warm pool whose minSize, {}, is greater than its maxSize, {most}",
                    pool.min_size
                ),
                "raise maxSize",
            );
        }
        self.within(
            "lifecycleHookTimeout",
            pool.hook_timeout.map(|seconds| Spanned::new(seconds, pool.span)),
            30,
            7200,
        );
    }

    fn mixed(&mut self, mixed: &Spanned<MixedInstances>) {
        self.among(
            "onDemandAllocationStrategy",
            mixed.on_demand_strategy.as_ref(),
            &ON_DEMAND_STRATEGIES,
        );
        self.among("spotAllocationStrategy", mixed.spot_strategy.as_ref(), &SPOT_STRATEGIES);
        self.within("onDemandAboveBase", mixed.on_demand_above_base, 0, 100);
        self.within("onDemandBase", mixed.on_demand_base, 0, *self.group.max_size);
        self.within("spotInstancePools", mixed.spot_pools, 1, 20);
        let count =
            u32::try_from(mixed.types.len()).ok().filter(|_| self.group.karpenter.is_none());
        self.within(
            "number of instance types",
            count.map(|it| Spanned::new(it, mixed.span)),
            0,
            40,
        );
        let repeated = list(mixed.types.iter().map(|name| name.as_str()).duplicates());
        if !repeated.is_empty() {
            self.refuse(
                mixed.span,
                &format!("lists {repeated} twice, and Auto Scaling refuses a duplicate"),
                "list each type once",
            );
        }
        let Some(asked) = &mixed.requirements else { return };
        if asked.max_cpus.is_some_and(|most| most < asked.min_cpus)
            || asked.max_memory.is_some_and(|most| most < asked.min_memory)
        {
            self.refuse(
                mixed.span,
                "has instanceRequirements whose min is greater than their max",
                "correct them",
            );
        }
        let mut strategies = mixed.on_demand_strategy.iter().chain(&mixed.spot_strategy);
        if let Some(strategy) = strategies.find(|strategy| strategy.ends_with("prioritized")) {
            self.refuse(strategy.span, &format!("cannot use the strategy {strategy} with instanceRequirements, which have no order"), "choose another strategy");
        }
    }
}
