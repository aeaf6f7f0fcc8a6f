//! AWS's limits on tags, names and user data.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use kelson_manifest::codes::DUPLICATE;
use kelson_manifest::{MAX_TAGS, Span};
use kelson_model::karpenter::NodePool;
use kelson_model::{Key, KindId, Resource, Tags, any_kind, late};

use crate::codes::LIMIT;
use crate::outcome::Outcomes;
use crate::world::World;

const TAG_KEY: usize = 128;
const TAG_VALUE: usize = 256;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let mut counted = false;
    for (key, declared) in &world.model.resources {
        let span = declared.span.unwrap_or(world.cluster.name.span);
        let demand = demand(&declared.resource);
        if let Demand::NameWithin(own, limit) = demand {
            name(key, own, limit, span, out);
        }
        tags(world, &declared.tags, matches!(demand, Demand::StrictTags), span, out);
        // Every resource has the cluster's tags, so one of them speaks for all.
        if declared.tags.len() > MAX_TAGS && (!counted || key.kind == KindId::AutoscalingGroup) {
            counted = true;
            let also =
                if key.kind == KindId::AutoscalingGroup { ", nodeLabels and taints" } else { "" };
            let message = format!(
                "{key} would have too many tags: {} exceed AWS's limit of {MAX_TAGS}",
                declared.tags.len()
            );
            out.error(
                LIMIT,
                span,
                message,
                format!("kelson needs a few of its own; have fewer cloudLabels{also}"),
            );
        }
    }
    shared_names(world, out);
    for (group, placed) in world.groups() {
        if let Some(pool) = &placed.pool {
            pool_tags(world, pool, group.name.span, out);
        }
        let Some(data) = world.model.template_of(placed).and_then(|it| it.user_data.as_ref())
        else {
            continue;
        };
        let text = late::replace(&data.text, |_| "255.255.255.255".to_owned());
        let (size, form) = if data.compressed {
            (gzipped(&text), " even when compressed")
        } else {
            (text.len(), "")
        };
        let limit = kelson_protocol::UserData::LIMIT;
        if size > limit {
            let message = format!(
                "the user data of instance group {} is too large: {size} bytes{form} exceed EC2's limit of {limit} (16 KiB)",
                group.name
            );
            let span = group.user_data.first().map_or(group.name.span, |part| part.span);
            out.error(LIMIT, span, message, "move files from additionalUserData to fileAssets and hooks, which have no such limit");
        }
    }
}

fn pool_tags(world: &World<'_>, pool: &NodePool, span: Span, out: &mut Outcomes) {
    let all = pool.tags(&world.cluster.name);
    tags(world, &all, false, span, out);
    // Karpenter adds the NodeClaim's name later.
    let count = all.len() + 1;
    if count > MAX_TAGS {
        let message = format!(
            "the machines of {} would have too many tags: {count} exceed AWS's limit of {MAX_TAGS}",
            pool.name
        );
        out.error(LIMIT, span, message, "kelson and Karpenter need a few; have fewer cloudLabels");
    }
}

/// Workers called `a.masters` would have the resources of a control-plane node called `a`.
fn shared_names(world: &World<'_>, out: &mut Outcomes) {
    let mut seen = BTreeMap::new();
    for (group, placed) in world.groups() {
        if let Some(first) = seen.insert(&placed.launcher, &group.name) {
            let message = format!(
                "instance groups {first} and {} would share {}",
                group.name, placed.launcher
            );
            out.error(DUPLICATE, group.name.span, message, "rename one of them");
        }
    }
}

fn gzipped(text: &str) -> usize {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder
        .write_all(text.as_bytes())
        .and_then(|()| encoder.finish())
        .map_or(text.len(), |bytes| bytes.len())
}

fn tags(world: &World<'_>, tags: &Tags, strict: bool, span: Span, out: &mut Outcomes) {
    let refused = |text: &str| {
        strict.then(|| text.chars().find(|c| !c.is_alphanumeric() && !" _.:/=+-@".contains(*c)))?
    };
    let mut folded = HashSet::new();
    for (key, value) in tags {
        let is_twin = strict && !folded.insert(key.to_ascii_lowercase());
        let (problem, hint) = if key.get(..4).is_some_and(|it| it.eq_ignore_ascii_case("aws:")) {
            ("starts with the prefix aws:, which is reserved".to_owned(), "rename it")
        } else if !(1..=TAG_KEY).contains(&key.chars().count()) {
            (
                format!(
                    "has a key of {} characters, and AWS's limit is {TAG_KEY}",
                    key.chars().count()
                ),
                "shorten it, or the name or label that it is made from",
            )
        } else if value.chars().count() > TAG_VALUE {
            (
                format!(
                    "has a value that is too long: {} characters exceed AWS's limit of {TAG_VALUE}",
                    value.chars().count()
                ),
                "shorten it",
            )
        } else if let Some(c) = refused(key).or_else(|| refused(value)) {
            (
                format!(
                    "({value:?}) has the invalid character {c:?}, which IAM and load balancers refuse"
                ),
                "use only letters, digits, spaces and _.:/=+-@",
            )
        } else if is_twin {
            (
                "is a duplicate of another but for case, which IAM refuses".to_owned(),
                "remove one of them",
            )
        } else {
            continue;
        };
        let written = world
            .cluster
            .groups
            .iter()
            .find_map(|group| group.tags.get(key).filter(|it| ***it == *value));
        let origin = if written.is_some() { " in cloudLabels" } else { "" };
        out.error(
            LIMIT,
            written.map_or(span, |value| value.span),
            format!("the tag {key:?}{origin} {problem}"),
            hint,
        );
    }
}

/// What AWS demands of one resource, beyond the limits on all tags.
enum Demand<'a> {
    /// This name, which neither kOps nor the model shortens, has a longest length.
    NameWithin(&'a str, usize),
    /// Tags have few characters to choose from, and their keys ignore case.
    StrictTags,
    Nothing,
}

fn demand(resource: &Resource) -> Demand<'_> {
    match resource {
        Resource::LaunchTemplate(it) => Demand::NameWithin(&it.name, 128),
        Resource::SecurityGroup(it) => Demand::NameWithin(&it.name, 255),
        Resource::KeyPair(it) => Demand::NameWithin(&it.name, 255),
        Resource::RolePolicy(it) => Demand::NameWithin(&it.name, 128),
        Resource::LifecycleHook(it) => Demand::NameWithin(&it.name, 255),
        any_kind!(
            EventRule InstanceProfile Listener LoadBalancer ManagedPolicy OidcProvider Queue Role
            TargetGroup
        ) => Demand::StrictTags,
        any_kind!(
            Vpc VpcRange DhcpOptions DhcpAssociation Subnet SharedTag SecurityGroupRule
            NetworkInterface ElasticIp AddressAssociation InternetGateway NatGateway RouteTable
            Route RouteTableAssociation VpcEndpoint RoleAttachment Volume Object ClassicLoadBalancer
            PrivateZone ZoneAssociation Record EventTarget AutoscalingGroup Instance Snapshot
            IpTarget
        ) => Demand::Nothing,
    }
}

fn name(key: &Key, name: &str, limit: usize, span: Span, out: &mut Outcomes) {
    if name.len() > limit {
        let message = format!(
            "the name of {key} is too long: {} characters exceed AWS's limit of {limit}",
            name.len()
        );
        out.error(LIMIT, span, message, "shorten the name of the instance group or of the cluster");
    }
}
