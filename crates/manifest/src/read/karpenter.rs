//! Reads a group that Karpenter manages.

use itertools::Itertools;
use kelson_protocol::Role;

use super::cursor::Cursor;
use super::forms::{is_dns_label, is_dns_name};
use super::machine::{INSTANCE_TYPE, is_instance_type};
use super::scaling::instance_requirements;
use super::{disruption, machine};
use crate::{KarpenterGroup, MixedInstances, Scaling, Spanned, codes};

/// The group's objects are an add-on, whose name is a label's value and starts with `karpenter.`.
const LONGEST_NAME: usize = 53;

/// The fields that have no counterpart in Karpenter, each with why.
const WITHOUT_EFFECT: [(&str, &str); 4] = [
    (
        "autoscale autoscalePriority capacityRebalance externalLoadBalancers instanceProtection \
         suspendProcesses warmPool",
        "Karpenter's machines are in no Auto Scaling group",
    ),
    (
        "compressUserData cpuCredits instanceInterruptionBehavior rootVolumeOptimization",
        "an EC2NodeClass has no such setting",
    ),
    (
        "mixedInstancesPolicy.onDemandAllocationStrategy mixedInstancesPolicy.onDemandBase \
         mixedInstancesPolicy.spotAllocationStrategy mixedInstancesPolicy.spotInstancePools",
        "Karpenter chooses each machine by its price and AWS's capacity",
    ),
    (
        "rollingUpdate.maxSurge rollingUpdate.maxUnavailable",
        "Karpenter goes by the budgets of the annotation `kelson/disruption`",
    ),
];

/// The group's pool, if it has `manager: Karpenter`.
pub(super) fn read<'a>(
    cluster: Cursor<'a>,
    root: Cursor<'a>,
    role: Role,
) -> Option<Spanned<KarpenterGroup>> {
    let (spec, manager) = (root.at("spec"), root.at("spec.manager"));
    let annotation = disruption::annotation(root);
    if !machine::is_karpenters(spec) {
        annotation.inspect(|it| it.ignore("the group has no `manager: Karpenter`"));
        return None;
    }
    if role != Role::Node {
        let refusal = format!("cannot be Karpenter for the role {role}");
        manager.error(codes::REFUSED, refusal, "remove it: Karpenter launches only workers");
    } else if !cluster.at("karpenter.enabled").is_on() {
        let hint = "write `karpenter: {enabled: true}` in the Cluster's spec";
        manager.error(codes::INCOMPLETE, "is Karpenter, which the cluster does not have", hint);
    }
    let name = root.at("metadata.name");
    if name.str().is_some_and(|name| !is_dns_name(name) || name.len() > LONGEST_NAME) {
        let hint = format!("use at most {LONGEST_NAME} lower-case letters, digits, `-` and `.`");
        name.error(codes::INVALID, "cannot be the name of a NodePool", hint);
    }
    for (fields, why) in WITHOUT_EFFECT {
        fields.split(' ').for_each(|field| spec.at(field).ignore(why));
    }

    let has_price = machine::spot(spec).is_some();
    if has_price {
        let reading = "is read as Spot machines, at up to the price on demand";
        spec.at("maxPrice").translated(reading, "to bound the cost, limit the types and maxSize");
    }
    let size = |field| spec.at(field).integer::<u32>().map(|size| size.value);
    let on_demand_share = size("mixedInstancesPolicy.onDemandAboveBase").unwrap_or(100);
    Some(manager.place(KarpenterGroup {
        replicas: size("minSize").filter(|size| *size > 0),
        max_nodes: size("maxSize"),
        on_demand: !has_price,
        spot: has_price || on_demand_share < 100,
        disruption: disruption::read(annotation, spec.at("maxInstanceLifetime")),
    }))
}

/// The group's `minSize` and `maxSize`.
pub(super) fn sizes(spec: Cursor<'_>, pool: &KarpenterGroup) -> (Spanned<u32>, Spanned<u32>) {
    let min = pool.replicas.unwrap_or(0);
    (spec.at("minSize").place(min), spec.at("maxSize").place(pool.max_nodes.unwrap_or(min.max(2))))
}

/// The types that Karpenter may choose among: as in kOps, those of both fields.
pub(super) fn scaling(spec: Cursor<'_>, pool: &KarpenterGroup) -> Scaling {
    let (own, policy) = (spec.at("machineType"), spec.at("mixedInstancesPolicy"));
    let in_list = |text: &str| {
        let types = text.split(',').map(str::trim);
        types.map(|it| is_instance_type(it).then(|| own.place(it.to_owned()))).collect()
    };
    let own: Vec<_> = own.parse(INSTANCE_TYPE, in_list).unwrap_or_default().value;
    let mixed = policy.at("instances").items();
    let mixed = mixed.filter_map(|it| it.checked(INSTANCE_TYPE, is_instance_type));
    let mut types = own.into_iter().chain(mixed).unique_by(|it| it.value.clone()).collect_vec();

    let requirements = policy.at("instanceRequirements");
    for excluded in requirements.at("excludedInstanceTypes").items() {
        let expected = "a type such as t2.micro, or a whole family such as t2.*";
        let is_family = |text: &str| text.strip_suffix(".*").is_some_and(is_dns_label);
        excluded.checked(expected, |text| is_instance_type(text) || is_family(text));
    }
    // As under Auto Scaling, `machineType` does not narrow what the requirements admit.
    if requirements.exists() && !policy.at("instances").exists() {
        types.clear();
    }
    let mixed = MixedInstances {
        requirements: (requirements.exists() || types.is_empty())
            .then(|| instance_requirements(requirements)),
        types,
        // Where both are allowed, Karpenter takes Spot for as long as there is any.
        on_demand_above_base: pool.spot.then(|| policy.place(0)),
        ..MixedInstances::default()
    };
    Scaling { mixed: Some(policy.place(mixed)), ..Scaling::default() }
}
