//! Target groups and their targets.

use std::collections::BTreeMap;
use std::rc::Rc;

use aws_sdk_elasticloadbalancingv2::types::{self as api, TargetHealthStateEnum as State};
use futures::future::try_join_all;
use kelson_model::kinds::{IpTarget, TargetGroup, TargetType};
use kelson_model::{Attr, Attrs, Found, Owner, Ref, Tags};

use super::attrs;
use super::balancing::{Attributes, add_tags, is_on, relevant, remove_tags, tag_list};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Result, Tolerate, sent};
use crate::observe::{Scan, untagged};

const PRESERVE_CLIENT_IP: &str = "preserve_client_ip.enabled";
const DEREGISTRATION_DELAY: &str = "deregistration_delay.timeout_seconds";
const CLOSE_ON_DEREGISTRATION: &str = "deregistration_delay.connection_termination.enabled";

/// The state of each target of a group, by its instance ID or address.
#[derive(Clone, Debug, Default)]
pub(crate) struct Health(pub(crate) BTreeMap<String, State>);

impl Health {
    pub(crate) async fn of(cx: &Cx<'_>, group: &str) -> Result<Self> {
        let answer = call!(cx, cx.elb.describe_target_health().target_group_arn(group))?;
        let states = (answer.target_health_descriptions.into_iter().flatten())
            .filter_map(|it| Some((it.target?.id?, it.target_health?.state?)));
        Ok(Self(states.collect()))
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.0.values().any(|state| *state == State::Healthy)
    }

    /// Whether the group serves, and every target has had its first health checks.
    pub(crate) fn is_warm(&self) -> bool {
        self.is_serving() && self.0.values().all(|state| *state != State::Initial)
    }

    /// The targets that are not on their way out.
    pub(crate) fn registered(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, state)| **state != State::Draining).map(|(target, _)| target)
    }
}

pub(crate) fn target_type(group: &api::TargetGroup) -> TargetType {
    match group.target_type() {
        Some(api::TargetTypeEnum::Ip) => TargetType::Ip,
        _ => TargetType::Instance,
    }
}

/// The relevant target groups, without the settings that take a call for each.
struct Groups(Vec<(api::TargetGroup, Tags)>);

async fn groups(scan: &Scan<'_>) -> Result<Rc<Groups>> {
    scan.once(async || {
        let all = items!(scan, scan.elb.describe_target_groups())?;
        let relevant =
            relevant(scan, &all, |it| it.target_group_name().zip(it.target_group_arn())).await?;
        Ok(Groups(relevant.into_iter().map(|(group, tags)| (group.clone(), tags)).collect()))
    })
    .await
}

/// The settings that a listing has. The others take a call of their own.
pub(crate) fn listed(group: &api::TargetGroup) -> TargetGroup {
    TargetGroup {
        name: group.target_group_name.clone().unwrap_or_default(),
        vpc: Ref::new(group.vpc_id().unwrap_or_default()),
        port: group.port.and_then(|port| port.try_into().ok()).unwrap_or_default(),
        protocol: group.protocol().map(ToString::to_string).unwrap_or_default(),
        target_type: target_type(group),
        preserve_client_ip: false,
        deregistration_delay: 0,
        close_on_deregistration: false,
    }
}

async fn read_group(
    scan: &Scan<'_>,
    group: &api::TargetGroup,
    tags: Tags,
) -> Result<Found<TargetGroup>> {
    let (name, arn) =
        sent(group.target_group_name().zip(group.target_group_arn()), "a target group's names")?;
    let mut attributes = Attributes::new();
    if !scan.sweep {
        let answer =
            call!(scan, scan.elb.describe_target_group_attributes().target_group_arn(arn))?;
        attributes
            .extend(answer.attributes.into_iter().flatten().filter_map(|it| it.key.zip(it.value)));
    }
    let settings = TargetGroup {
        preserve_client_ip: is_on(&attributes, PRESERVE_CLIENT_IP),
        deregistration_delay: attributes
            .get(DEREGISTRATION_DELAY)
            .and_then(|it| it.parse().ok())
            .unwrap_or_default(),
        close_on_deregistration: is_on(&attributes, CLOSE_ON_DEREGISTRATION),
        ..listed(group)
    };
    Ok(scan.tagged(name, settings, attrs([(Attr::Arn, arn)]), tags))
}

async fn set_target_attributes(cx: &Cx<'_>, arn: &str, group: &TargetGroup) -> Result<()> {
    let all = [
        (PRESERVE_CLIENT_IP, group.preserve_client_ip.to_string()),
        (DEREGISTRATION_DELAY, group.deregistration_delay.to_string()),
        (CLOSE_ON_DEREGISTRATION, group.close_on_deregistration.to_string()),
    ];
    let all =
        all.map(|(key, value)| api::TargetGroupAttribute::builder().key(key).value(value).build());
    call!(
        cx,
        cx.elb
            .modify_target_group_attributes()
            .target_group_arn(arn)
            .set_attributes(Some(all.into()))
    )
    .map(drop)
}

impl Driver for TargetGroup {
    const ACTIONS: Actions = Actions {
        list: &[
            "elasticloadbalancing:DescribeTargetGroups",
            "elasticloadbalancing:DescribeTargetGroupAttributes",
            "elasticloadbalancing:DescribeTags",
        ],
        create: &[
            "elasticloadbalancing:CreateTargetGroup",
            "elasticloadbalancing:ModifyTargetGroupAttributes",
            "elasticloadbalancing:AddTags",
        ],
        update: &[
            "elasticloadbalancing:ModifyTargetGroupAttributes",
            "elasticloadbalancing:AddTags",
        ],
        delete: &["elasticloadbalancing:DeleteTargetGroup"],
    };
    const UNTAG: &str = "elasticloadbalancing:RemoveTags";
    const MADE_BY_KUBERNETES: bool = true;

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let groups = groups(scan).await?;
        try_join_all(groups.0.iter().map(|(group, tags)| read_group(scan, group, tags.clone())))
            .await
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let request = (cx.elb.create_target_group())
            .name(&self.name)
            .vpc_id(&self.vpc)
            .port(self.port.into())
            .protocol(self.protocol.as_str().into())
            .target_type(self.target_type.to_string().as_str().into())
            .health_check_protocol(api::ProtocolEnum::Tcp)
            .health_check_interval_seconds(Self::CHECK_INTERVAL)
            .healthy_threshold_count(Self::CHECK_THRESHOLD)
            .unhealthy_threshold_count(Self::CHECK_THRESHOLD)
            .set_tags(Some(tag_list(tags)));
        let made = call!(cx, request)?;
        let arn = sent(
            made.target_groups().first().and_then(|it| it.target_group_arn()),
            "the target group's ARN",
        )?;
        set_target_attributes(cx, arn, self).await?;
        Ok(attrs([(Attr::Arn, arn)]))
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        set_target_attributes(cx, old.attr(Attr::Arn), self).await
    }

    async fn untag(old: &Found<Self>, cx: &Cx<'_>, keys: Vec<String>) -> Result<()> {
        remove_tags(cx, old.attr(Attr::Arn), keys).await
    }

    async fn tag(old: &Found<Self>, cx: &Cx<'_>, set: &Tags) -> Result<()> {
        add_tags(cx, old.attr(Attr::Arn), set).await
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.elb.delete_target_group().target_group_arn(old.attr(Attr::Arn))).map(drop)
    }
}

fn described(target: &IpTarget) -> api::TargetDescription {
    api::TargetDescription::builder().id(&target.address).build()
}

pub(crate) async fn register(cx: &Cx<'_>, target: &IpTarget) -> Result<()> {
    let request = cx.elb.register_targets().target_group_arn(&target.group);
    call!(cx, request.targets(described(target))).map(drop)
}

pub(crate) async fn deregister(cx: &Cx<'_>, target: &IpTarget) -> Result<()> {
    let request = cx.elb.deregister_targets().target_group_arn(&target.group);
    call!(cx, request.targets(described(target))).map(drop)
}

async fn targets_of(scan: &Scan<'_>, group: &api::TargetGroup) -> Result<Vec<Found<IpTarget>>> {
    let (name, arn) =
        sent(group.target_group_name().zip(group.target_group_arn()), "a target group's names")?;
    let health = Health::of(scan, arn).await.or_absent()?.unwrap_or_default();
    let found = health.registered().map(|address| {
        let target = IpTarget { group: Ref::new(arn), address: address.clone() };
        untagged(format!("{name}-{address}"), target, Attrs::new(), Owner::Kelson)
    });
    Ok(found.collect())
}

impl Driver for IpTarget {
    const ACTIONS: Actions = Actions {
        list: &["elasticloadbalancing:DescribeTargetHealth"],
        create: &["elasticloadbalancing:RegisterTargets"],
        update: &[],
        delete: &["elasticloadbalancing:DeregisterTargets"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        // Targets go with their groups.
        if scan.sweep {
            return Ok(Vec::new());
        }
        let groups = groups(scan).await?;
        let own = groups.0.iter().filter(|(group, tags)| {
            scan.owner(tags) == Owner::Kelson && target_type(group) == TargetType::Ip
        });
        Ok(try_join_all(own.map(|(group, _)| targets_of(scan, group))).await?.concat())
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        register(cx, self).await.map(|()| Attrs::new())
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        deregister(cx, &old.resource).await
    }
}
