//! The account's quotas, against what the plan adds.

use std::collections::BTreeMap;

use kelson_manifest::Span;
use kelson_model::KindId;
use kelson_model::kinds::{Direction, Peer, SecurityGroup, SecurityGroupRule};
use kelson_model::survey::names::{self, CpuQuota};

use crate::codes::QUOTA;
use crate::outcome::{Outcomes, error_if};
use crate::world::World;

const RAISE: &str = "have the quota raised in Service Quotas";
/// AWS's defaults, for quotas that could not be read.
const GROUPS_PER_INTERFACE: usize = 5;
const RULES_PER_GROUP: usize = 60;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let compute = &world.survey.compute;
    let addresses =
        compute.addresses.found().map(|all| all.iter().filter(|address| address.counted).count());
    counted(world, "Elastic IP", KindId::ElasticIp, addresses, compute.quotas.addresses, out);
    counted(world, "VPC", KindId::Vpc, compute.vpcs.found().copied(), compute.quotas.vpcs, out);
    cpus(world, out);
    security_groups(world, out);
}

fn counted(
    world: &World<'_>,
    what: &str,
    kind: KindId,
    used: Option<usize>,
    quota: Option<usize>,
    out: &mut Outcomes,
) {
    let (Some(used), Some(quota)) = (used, quota) else { return };
    let replaced = world
        .plan
        .changes
        .iter()
        .filter(|it| it.key.kind == kind && it.action == kelson_model::Action::Replace)
        .count();
    let new = world.created(kind).count().saturating_sub(replaced);
    if new > 0 && used + new > quota {
        let span = world.created(kind).find_map(|key| world.span_of(key));
        let message = format!(
            "the plan exceeds the {what} quota in {}: it needs {new} more, and {used} of the limit of {quota} are in use",
            world.cluster.region
        );
        out.error(
            QUOTA,
            span.unwrap_or(world.cluster.name.span),
            message,
            format!("release or delete some that are not needed, or {RAISE}"),
        );
    }
}

/// Only the cluster's own machines are counted: listing the account's would take calls without bound.
fn cpus(world: &World<'_>, out: &mut Outcomes) {
    let compute = &world.survey.compute;
    let mut needs = BTreeMap::<_, (u64, u64)>::new();
    for group in &world.cluster.groups {
        let kind = names::instance_types(group)
            .first()
            .and_then(|name| compute.types.get(name).found().copied());
        let Some((quota, kind)) = names::cpu_quota(group).zip(kind) else { continue };
        let (least, most) = needs.entry(quota).or_default();
        *least += u64::from(kind.cpus) * u64::from(*group.min_size);
        *most += u64::from(kind.cpus) * u64::from(*group.max_size);
    }
    for (CpuQuota { code, families, spot }, (least, most)) in needs {
        let Some(quota) = compute.quotas.cpus.get(code).map(|quota| *quota as u64) else {
            continue;
        };
        if most.max(least) > quota {
            let market = if spot { "spot" } else { "on-demand" };
            let message = format!(
                "the groups need {least} to {most} vCPUs of {families} {market} instances, and the account's quota ({code}) is {quota}"
            );
            out.add(error_if(least > quota), QUOTA, world.cluster.name.span, message, RAISE);
        }
    }
}

fn security_groups(world: &World<'_>, out: &mut Outcomes) {
    let quotas = &world.survey.compute.quotas;
    let mut against = |what: String,
                       count: usize,
                       quota: Option<usize>,
                       default: usize,
                       span: Span,
                       fewer: &str| {
        let limit = quota.unwrap_or(default);
        if count > limit {
            let whose = if quota.is_some() { "the account's" } else { "AWS's default" };
            out.add(
                error_if(quota.is_some()),
                QUOTA,
                span,
                format!("{what}, which exceeds {whose} quota of {limit}"),
                format!("{fewer}, or {RAISE}"),
            );
        }
    };
    for (group, placed) in world.groups() {
        let count = placed.security_groups.len();
        let what = format!(
            "instance group {} would have {count} security groups on one network interface",
            group.name
        );
        let span = group.additional_security_groups.last().map_or(group.name.span, |id| id.span);
        against(
            what,
            count,
            quotas.groups_per_interface,
            GROUPS_PER_INTERFACE,
            span,
            "name fewer additionalSecurityGroups",
        );
    }
    for (key, group) in world.model.all::<SecurityGroup>() {
        let rules = world.model.all::<SecurityGroupRule>();
        let rules: Vec<_> = rules
            .filter(|(_, rule)| {
                rule.direction == Direction::Ingress && rule.group.key().as_ref() == Some(key)
            })
            .collect();
        // A prefix list counts as all the entries that it may have, and IPv6 is counted apart.
        let weight = |rule: &SecurityGroupRule| match &rule.peer {
            Peer::PrefixList(id) => world
                .survey
                .named
                .prefix_lists
                .get(id)
                .found()
                .map_or(1, |entries| **entries as usize),
            Peer::Range(range) => usize::from(range.addr().is_ipv4()),
            Peer::Group(_) => 1,
        };
        let count = rules.iter().map(|(_, rule)| weight(rule)).sum();
        let span = rules.iter().find_map(|(key, _)| world.span_of(key)).unwrap_or_default();
        let what = format!("security group {} would have {count} inbound rules", group.name);
        against(
            what,
            count,
            quotas.rules_per_group,
            RULES_PER_GROUP,
            span,
            "merge the ranges of kubernetesApiAccess, sshAccess and nodePortAccess",
        );
    }
}
