//! What stands in the way of the plan itself, and what could not be seen.

use itertools::Itertools;
use kelson_manifest::{Severity, Span};
use kelson_model::kinds::{LoadBalancer, NetworkInterface, Subnet, Volume};
use kelson_model::{Action, Blocker, Change, Found, KindId, Owner, Ref, Resource, Variant};

use crate::codes::{
    DISRUPTIVE_CHANGE, IMPOSSIBLE_CHANGE, MANAGED_BY_KOPS, NAME_TAKEN, OFFLINE, UNSEEN,
};
use crate::network::id;
use crate::outcome::{Outcomes, error_if};
use crate::words::list;
use crate::world::World;

/// Reads whose answers only ever add a finding about an unusual account.
const ADVISORY: [&str; 5] = [
    "ec2:GetAllowedImagesSettings",
    "ec2:GetEbsDefaultKmsKeyId",
    "iam:GetAccountSummary",
    "iam:SimulatePrincipalPolicy",
    "servicequotas:GetServiceQuota",
];

pub(crate) fn check(world: &World<'_>, online: bool, out: &mut Outcomes) {
    let name = &world.cluster.name;
    if !online {
        let message = "the account was not read, so nothing that exists there was checked";
        out.add(
            Severity::Note,
            OFFLINE,
            Span::default(),
            message,
            "run the check with credentials too",
        );
    }
    if world.is_kops() {
        let message = format!(
            "kOps manages {name}; this check judges how kelson would boot it, not how kOps does"
        );
        out.add(
            Severity::Note,
            MANAGED_BY_KOPS,
            name.span,
            message,
            format!("`kelson check {name}` judges kOps' own boot; kelson will not write to it"),
        );
    }
    namesake(world, out);
    blockers(world, out);
    shrinking_volumes(world, out);
    volumes_in_use(world, out);
    public_addresses(world, out);
    moving_subnets(world, out);
    balancers_within_a_zone(world, out);
    gaps(world, out);
}

/// Once the cluster exists, this must not keep it from being changed.
fn namesake(world: &World<'_>, out: &mut Outcomes) {
    let Some(theirs) = world.inventory.of_eks() else { return };
    let is_new = world.inventory.found.iter().all(|found| found.owner != Owner::Kelson);
    let name = &world.cluster.name;
    let message = format!(
        "{} is of an EKS cluster that is also named {name}, so each cluster would take the \
         other's load balancers and volumes for its own",
        theirs.key()
    );
    out.add(error_if(is_new), NAME_TAKEN, name.span, message, "give the cluster another name");
}

fn blockers(world: &World<'_>, out: &mut Outcomes) {
    for blocker in &world.plan.blockers {
        match blocker {
            // The parts of the check that know these can say more about them.
            Blocker::Taken(key) if key.kind == KindId::Record || world.is_kops() => {}
            Blocker::Taken(key)
                if let Some(store) = &world.cluster.iam.discovery
                    && matches!(key.kind, KindId::Object | KindId::OidcProvider) =>
            {
                let message = format!(
                    "{key} of this discoveryStore exists already, and is not this cluster's"
                );
                let hint = "give each cluster a discoveryStore of its own: another's pods may \
                 depend on this one";
                out.error(NAME_TAKEN, store.bucket.span, message, hint);
            }
            Blocker::Taken(key) => {
                let span = world.span_of(key);
                let message = format!("{key} exists already, and is not this cluster's");
                let hint = "delete it if it is left over, or give the cluster another name";
                out.error(NAME_TAKEN, span.unwrap_or(world.cluster.name.span), message, hint);
            }
            Blocker::OtherLauncher { group, change } => {
                let span = world.cluster.group(group).map(|it| it.name.span).unwrap_or_default();
                let hint = "add a group of another name, and then delete this one";
                out.error(
                    IMPOSSIBLE_CHANGE,
                    span,
                    format!("instance group {group} {change}"),
                    hint,
                );
            }
            Blocker::Unanswered { .. } | Blocker::Unseen { .. } => {}
        }
    }
}

fn shrinking_volumes(world: &World<'_>, out: &mut Outcomes) {
    for change in world.plan.changes.iter().filter(|change| change.action == Action::Update) {
        let (Some(found), Some(wanted)) = (&change.found, &change.wanted) else { continue };
        if let Some((is, to)) = both::<Volume>(change)
            && to.disk.size < is.disk.size
        {
            let (id, has, wants) = (found.id(), is.disk.size, to.disk.size);
            let message =
                format!("etcd volume {id} has {has} GiB, and EBS cannot shrink it to {wants} GiB");
            let hint = format!("set volumeSize to {has} or more");
            out.error(IMPOSSIBLE_CHANGE, wanted.span.unwrap_or_default(), message, hint);
        }
    }
}

/// An etcd member leaves with its node. A volume cannot be taken from under a node that stays.
fn volumes_in_use(world: &World<'_>, out: &mut Outcomes) {
    let roster = world.applied_roster().and_then(Result::ok);
    let deleted = world.plan.destructive().filter_map(|change| change.found.as_ref()).collect_vec();
    for node in roster.iter().flat_map(|roster| &roster.control_plane) {
        let Some((group, model)) = world.groups().find(|(it, _)| *it.name == node.group) else {
            continue;
        };
        let moves = model.interface.iter().filter_map(Ref::key).any(|key| world.creates(&key));
        let is_its = |found: &&&Found| node.etcd.values().any(|member| member.volume == found.id());
        let volumes = deleted.iter().filter(is_its).map(|found| &found.name).collect_vec();
        if !moves && *group.max_size > 0 && !volumes.is_empty() {
            let (volumes, name) = (list(volumes), &group.name);
            let message =
                format!("the plan deletes {volumes}, which the machine of {name} goes on using");
            let hint =
                "put the etcd member on a control-plane group of another name, and remove this one";
            out.error(IMPOSSIBLE_CHANGE, name.span, message, hint);
        }
    }
}

/// An interface keeps the setting that its subnet had when the interface was made.
fn public_addresses(world: &World<'_>, out: &mut Outcomes) {
    let toggles = |change: &&Change| {
        change.action == Action::Update
            && change.differences.iter().any(|it| it.field == "map_public_ip_on_launch")
    };
    for change in world.plan.changes.iter().filter(toggles) {
        let mut inside = world
            .model
            .all::<NetworkInterface>()
            .filter(|(_, it)| it.subnet.key().as_ref() == Some(&change.key));
        if let Some((interface, _)) = inside.find(|(key, _)| world.plan.known.contains(key)) {
            let message = format!(
                "the plan changes whether {} gives public addresses, and {interface} in it would keep the old setting",
                change.key
            );
            let span = world.span_of(interface);
            out.error(
                IMPOSSIBLE_CHANGE,
                span.unwrap_or_default(),
                message,
                "leave the control plane's associatePublicIp and its subnet's type as they were",
            );
        }
    }
}

/// Subnets without a `cidr` share the VPC's range out anew whenever one is added.
fn moving_subnets(world: &World<'_>, out: &mut Outcomes) {
    for change in world.plan.changes.iter().filter(|change| change.action == Action::Replace) {
        if let Some((is, to)) = both::<Subnet>(change).filter(|(is, to)| is.cidr != to.cidr) {
            let (key, is, to) = (&change.key, is.cidr, to.cidr);
            let message = format!(
                "the range of {key} goes from {is} to {to}, which replaces it and all that is in it"
            );
            let hint = format!("to keep it, give it `cidr: {is}`");
            out.warn(DISRUPTIVE_CHANGE, world.span_of(key).unwrap_or_default(), message, hint);
        }
    }
}

/// A load balancer has to leave a zone before it takes another subnet there.
fn balancers_within_a_zone(world: &World<'_>, out: &mut Outcomes) {
    let subnets = |balancer: &LoadBalancer| {
        let ids = balancer.subnets.iter().map(|it| id(&world.plan.known, it.subnet.as_str()));
        ids.filter_map(|id| world.network.subnet(&id)).collect_vec()
    };
    for change in world.plan.changes.iter().filter(|change| change.action == Action::Update) {
        let Some((is, to)) = both::<LoadBalancer>(change) else { continue };
        let pairs = subnets(is).into_iter().cartesian_product(subnets(to));
        for (old, new) in pairs.filter(|(old, new)| old.zone == new.zone && old.id != new.id) {
            let (key, zone) = (&change.key, &old.zone);
            let (old, new) = (world.network.label(&old.id), world.network.label(&new.id));
            let message =
                format!("{key} would move from {old} to {new}, which AWS refuses within {zone}");
            let hint = "name the subnets that it has in api.loadBalancer.subnets; for a bastion's, give the new subnet a name that sorts last";
            out.error(IMPOSSIBLE_CHANGE, world.span_of(key).unwrap_or_default(), message, hint);
        }
    }
}

/// A resource as it is, and as it is to be.
fn both<K: Variant<Resource>>(change: &Change) -> Option<(&K, &K)> {
    K::within(&change.found.as_ref()?.resource).zip(K::within(&change.wanted.as_ref()?.resource))
}

pub(crate) fn gaps(world: &World<'_>, out: &mut Outcomes) {
    let hint = |denied| {
        if denied {
            "`kelson policy --read-only` prints the rights that the check needs"
        } else {
            "run the check again once AWS answers"
        }
    };
    let by_kind = world
        .survey
        .gaps
        .iter()
        .into_group_map_by(|gap| (ADVISORY.contains(&gap.action), gap.denied));
    for ((advisory, denied), gaps) in by_kind.into_iter().sorted_by_key(|(kind, _)| *kind) {
        let reads = gaps.iter().map(|gap| format!("{} ({})", gap.action, gap.reason)).join(", ");
        let message = format!("what depends on these reads was not checked: {reads}");
        let severity = if advisory { Severity::Note } else { Severity::Warning };
        out.add(severity, UNSEEN, Span::default(), message, hint(denied));
    }
    for (why, kinds) in world
        .inventory
        .unseen
        .iter()
        .map(|(kind, why)| (why, kind))
        .into_group_map()
        .into_iter()
        .sorted()
    {
        let message = format!("the account's {} resources could not be read: {why}", list(kinds));
        let denied = why.contains("AccessDenied") || why.contains("Unauthorized");
        out.warn(UNSEEN, Span::default(), message, hint(denied));
    }
}
