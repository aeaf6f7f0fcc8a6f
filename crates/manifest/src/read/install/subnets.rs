//! The subnets: new ones in each zone, or the user's, of which the file gives only the IDs.
//!
//! As in `create cluster`, the subnet for a zone's machines has the name of the zone.

use ipnet::Ipv4Net;
use itertools::Itertools;
use serde::Serialize;

use super::config::InstallConfig;
use super::pools::Pools;
use crate::read::cursor::Cursor;
use crate::{Finding, FoundSubnet, Spanned, SubnetKind, codes};

/// Each further zone costs a NAT gateway, and three are enough for a quorum.
const DEFAULT_ZONES: usize = 3;

#[derive(Default)]
pub(super) struct Subnets {
    /// The VPC's ID, if it exists.
    pub vpc: Option<Spanned<String>>,
    pub declared: Vec<Spanned<Subnet>>,
    /// The names of the subnets that have the role of the API's load balancer.
    pub for_api: Vec<Spanned<String>>,
}

#[derive(Serialize)]
pub(super) struct Subnet {
    name: String,
    zone: String,
    #[serde(rename = "type")]
    kind: &'static str,
    id: Option<String>,
    pub cidr: Option<Ipv4Net>,
}

impl Subnet {
    fn new(zone: &str, has_machines: bool, is_public: bool, cidr: Option<Ipv4Net>) -> Self {
        let (prefix, kind) = match (has_machines, is_public) {
            (true, false) => ("", SubnetKind::Private),
            (true, true) => ("", SubnetKind::Public),
            (false, true) => ("utility-", SubnetKind::Utility),
            (false, false) => ("api-", SubnetKind::Private),
        };
        Self {
            name: format!("{prefix}{zone}"),
            zone: zone.to_owned(),
            kind: kind.name(),
            id: None,
            cidr,
        }
    }
}

/// A private and a utility subnet in each zone.
///
/// A zone's letter picks its eighth of `range`, so that adding or dropping one moves no other.
pub(super) fn new(
    config: &InstallConfig<'_>,
    pools: &mut Pools<'_>,
    range: Spanned<Ipv4Net>,
) -> Subnets {
    let mut zones = pools.written_zones().cloned().collect_vec();
    if zones.is_empty() {
        zones = default_zones(config)
            .into_iter()
            .map(|zone| config.region.clone().map(|_| zone))
            .collect();
    }
    pools.spread_over(&zones);
    if range.prefix_len() > 24 {
        let message = format!("the machine network {range} is too small to cut into subnets");
        let finding = Finding::error(codes::INVALID, message).at(range.span);
        config.root.report().add(finding.hint("write a range from /16 to /24"));
    }
    let sixteenths = range.subnets(range.prefix_len() + 4).into_iter().flatten().collect_vec();
    let pairs = zones.iter().sorted_by_key(|zone| &zone.value).flat_map(|zone| {
        let letter = usize::from(zone.bytes().last().unwrap_or_default().wrapping_sub(b'a'));
        [false, true].map(|is_public| {
            let cidr = sixteenths.get(2 * letter + usize::from(is_public)).copied();
            Spanned::new(Subnet::new(zone, !is_public, is_public, cidr), zone.span)
        })
    });
    Subnets { declared: pairs.collect(), ..Subnets::default() }
}

/// The zones that the stored cluster has, or else the region's first.
fn default_zones(config: &InstallConfig<'_>) -> Vec<String> {
    let stored = config.stored["subnets"].as_array().into_iter().flatten();
    let stored = stored.filter_map(|subnet| subnet["zone"].as_str());
    let stored = stored.filter(|zone| zone.starts_with(&*config.region));
    let stored = stored.unique().map(str::to_owned).collect_vec();
    let offered = config.supplement.answers.as_ref().map_or(&[][..], |answers| &answers.zones);
    if !stored.is_empty() {
        return stored;
    }
    if !offered.is_empty() {
        return offered.iter().take(DEFAULT_ZONES).cloned().collect();
    }
    let guessed = guessed_zones(config).take(DEFAULT_ZONES).collect_vec();
    let assumption = format!("the zones are taken to be {}", guessed.join(", "));
    let hint = "name them in `platform.aws.defaultMachinePlatform.zones`";
    InstallConfig::assume(config.aws.at("region"), &assumption, hint);
    guessed
}

fn guessed_zones(config: &InstallConfig<'_>) -> impl Iterator<Item = String> {
    ('a'..='z').map(|letter| format!("{}{letter}", config.region))
}

pub(super) struct ListedSubnet<'a> {
    pub id: Spanned<String>,
    item: Cursor<'a>,
    roles: Vec<&'a str>,
}

pub(super) fn named(aws: Cursor<'_>) -> Vec<ListedSubnet<'_>> {
    let (list, old) = (aws.at("vpc.subnets"), aws.at("subnets"));
    if list.items().next().is_some() && old.items().next().is_some() {
        old.error(codes::INVALID, "is beside `vpc.subnets`", "keep `vpc.subnets`");
    }
    let new = list.items().map(|item| {
        let roles = item.at("roles").items().filter_map(|role| role.at("type").str());
        (item.require("id", "write the subnet's ID"), roles.collect())
    });
    let all = new.chain(old.items().map(|item| (item, Vec::new())));
    all.filter_map(|(item, roles)| Some(ListedSubnet { id: item.id("subnet")?, item, roles }))
        .collect()
}

pub(super) fn existing(config: &InstallConfig<'_>, pools: &mut Pools<'_>) -> Option<Subnets> {
    let named = named(config.aws);
    let first = named.first()?.item;
    let found = match &config.supplement.answers {
        Some(answers) => answers.subnets.clone(),
        None => assumed(config, pools, &named),
    };
    let placed =
        named.iter().filter_map(|subnet| Some((subnet, find(subnet, &found)?))).collect_vec();
    let is_external = config.is_external();
    let balancer = if *is_external { "ControlPlaneExternalLB" } else { "ControlPlaneInternalLB" };
    let has_roles = named.iter().any(|subnet| !subnet.roles.is_empty());
    let has_private = placed.iter().any(|(_, found)| !found.is_public);

    let mut subnets = Subnets::default();
    for &(ListedSubnet { id, item, roles }, found) in &placed {
        let vpc = subnets.vpc.get_or_insert_with(|| item.place(found.vpc.clone()));
        if **vpc != found.vpc {
            let predicate = format_args!("is in {}, but the first is in {vpc}", found.vpc);
            item.error(codes::INVALID, predicate, "name subnets of one VPC");
        }
        let has_machines =
            if has_roles { roles.contains(&"ClusterNode") } else { found.is_public != has_private };
        let is_edge = found.zone.len() > config.region.len() + 1;
        if is_edge || (has_roles && !has_machines && !roles.contains(&balancer)) {
            item.ignore(&format!("neither a machine nor the API's load balancer goes into {id}"));
            continue;
        }
        let subnet = Subnet::new(&found.zone, has_machines, found.is_public, found.range);
        if subnets.declared.iter().any(|other| other.name == subnet.name) {
            let predicate = format_args!("is a second subnet of its kind in {}", found.zone);
            item.error(codes::DUPLICATE, predicate, "name one private and one public in each zone");
        }
        subnets.for_api.extend(roles.contains(&balancer).then(|| item.place(subnet.name.clone())));
        subnets.declared.push(item.place(Subnet { id: Some(id.to_string()), ..subnet }));
    }
    if placed.len() == named.len() {
        require_enough(&subnets, pools, first, is_external);
    }
    let for_machines = subnets.declared.iter().filter(|subnet| subnet.name == subnet.zone);
    let zones = for_machines.map(|subnet| Spanned::new(subnet.zone.clone(), subnet.span));
    pools.spread_over(&zones.sorted_by(|a, b| a.cmp(b)).collect_vec());
    Some(subnets)
}

fn find<'a>(subnet: &ListedSubnet<'_>, found: &'a [FoundSubnet]) -> Option<&'a FoundSubnet> {
    let found = found.iter().find(|found| found.id == *subnet.id);
    if found.is_none() {
        let predicate = format_args!("names {}, which the region does not have", subnet.id);
        subnet.item.error(codes::DANGLING, predicate, "check the ID, the region and the account");
    }
    found
}

/// Reports machines and load balancers that have no subnet to go into.
fn require_enough(
    subnets: &Subnets,
    pools: &Pools<'_>,
    first: Cursor<'_>,
    is_external: Spanned<bool>,
) {
    let refuse = |span, message: String, hint| {
        first.report().add(Finding::error(codes::MISSING, message).at(span).hint(hint));
    };
    let has = |wanted: &dyn Fn(&Subnet) -> bool| subnets.declared.iter().any(|it| wanted(it));
    if !has(&|subnet| subnet.name == subnet.zone) {
        refuse(first.span(), "no subnet is for machines".into(), "give some the role ClusterNode");
    }
    for zone in pools.written_zones().filter(|zone| !has(&|subnet| subnet.name == ***zone)) {
        let message = format!("none of the subnets for machines is in {zone}");
        refuse(zone.span, message, "add one, or remove the zone");
    }
    if *is_external && !has(&|subnet| subnet.kind != SubnetKind::Private.name()) {
        let message = "the API is published externally, but no subnet has an internet gateway";
        refuse(
            is_external.span,
            message.into(),
            "add a public subnet in each zone, or write `publish: Internal`",
        );
    }
}

/// A layout that fits the file, for commands that do without the account.
fn assumed(
    config: &InstallConfig<'_>,
    pools: &Pools<'_>,
    named: &[ListedSubnet<'_>],
) -> Vec<FoundSubnet> {
    let Some(first) = named.first() else { return Vec::new() };
    let assumption = "the subnets' VPC and zones are made up";
    InstallConfig::assume(first.item, assumption, "`kelson check` looks them up");
    let is_public = |index, subnet: &ListedSubnet<'_>| match *subnet.roles {
        [] => *config.is_external() && 2 * index + 1 >= named.len(),
        ref roles => roles.contains(&"ControlPlaneExternalLB"),
    };
    let sorts = named.iter().enumerate().map(|(index, subnet)| {
        ((is_public(index, subnet), subnet.roles.contains(&"ClusterNode")), subnet)
    });
    let zones = pools.written_zones().map(ToString::to_string).chain(guessed_zones(config));
    let zones = zones.unique().collect_vec();
    let placed = sorts.into_group_map().into_iter().flat_map(|((is_public, _), subnets)| {
        subnets.into_iter().zip(&zones).map(move |(subnet, zone)| FoundSubnet {
            id: subnet.id.to_string(),
            vpc: "vpc-unknown".to_owned(),
            zone: zone.clone(),
            range: None,
            is_public,
        })
    });
    placed.collect()
}
