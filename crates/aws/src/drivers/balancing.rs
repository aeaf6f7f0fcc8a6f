//! Network load balancers.

use std::collections::BTreeMap;
use std::rc::Rc;

use aws_sdk_elasticloadbalancingv2::types as api;
use futures::future::try_join_all;
use kelson_model::kinds::{AccessLogs, LoadBalancer, SubnetMapping, TargetGroup};
use kelson_model::{Attr, Attrs, Found, Owner, Ref, Tags, names};

use super::{attrs, list, nonempty, refs};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Result, sent};
use crate::observe::Scan;

pub(super) const TAG_BATCH: usize = 20;

const CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";
const LOGS: &str = "access_logs.s3.enabled";
const LOG_BUCKET: &str = "access_logs.s3.bucket";
const LOG_PREFIX: &str = "access_logs.s3.prefix";

pub(super) type Attributes = BTreeMap<String, String>;

pub(super) fn is_on(attributes: &Attributes, key: &str) -> bool {
    attributes.get(key).is_some_and(|value| value == "true")
}

pub(super) fn tag_list(tags: &Tags) -> Vec<api::Tag> {
    tags.iter().map(|(key, value)| api::Tag::builder().key(key).value(value).build()).collect()
}

pub(super) async fn add_tags(cx: &Cx<'_>, arn: &str, tags: &Tags) -> Result<()> {
    call!(cx, cx.elb.add_tags().resource_arns(arn).set_tags(Some(tag_list(tags)))).map(drop)
}

pub(super) async fn remove_tags(cx: &Cx<'_>, arn: &str, keys: Vec<String>) -> Result<()> {
    call!(cx, cx.elb.remove_tags().resource_arns(arn).set_tag_keys(Some(keys))).map(drop)
}

pub(crate) async fn tags_of(cx: &Cx<'_>, arns: &[&str]) -> Result<BTreeMap<String, Tags>> {
    let mut tagged = BTreeMap::new();
    for batch in arns.chunks(TAG_BATCH) {
        let request = cx.elb.describe_tags().set_resource_arns(list(batch.iter().copied()));
        for api::TagDescription { resource_arn, tags, .. } in
            call!(cx, request)?.tag_descriptions.unwrap_or_default()
        {
            let pairs = tags
                .into_iter()
                .flatten()
                .filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())));
            tagged.insert(resource_arn.unwrap_or_default(), pairs.collect());
        }
    }
    Ok(tagged)
}

/// The items of `all` that are the cluster's or have one of its names, with their tags.
///
/// This API cannot filter by tag, so tags are read only where there is a reason to.
pub(super) async fn relevant<'a, T>(
    scan: &Scan<'_>,
    all: &'a [T],
    name_and_arn: impl Fn(&'a T) -> Option<(&'a str, &'a str)>,
) -> Result<Vec<(&'a T, Tags)>> {
    let own_names = names::BALANCER_PREFIXES.map(|prefix| names::balancer(scan.cluster, prefix));
    let candidates: Vec<_> = (all.iter())
        .filter_map(|item| {
            let (name, arn) = name_and_arn(item)?;
            let is_own = own_names.iter().any(|own| own == name);
            Some((item, arn, is_own || scan.inherits::<TargetGroup>(name)))
        })
        .filter(|(.., own_name)| *own_name || scan.sweep)
        .collect();
    let arns: Vec<_> = candidates.iter().map(|(_, arn, _)| *arn).collect();
    let mut tagged = tags_of(scan, &arns).await?;
    let with_tags = candidates
        .into_iter()
        .map(|(item, arn, own_name)| (item, tagged.remove(arn).unwrap_or_default(), own_name));
    Ok(with_tags
        .filter(|(_, tags, own_name)| *own_name || scan.owner(tags) != Owner::Foreign)
        .map(|(item, tags, _)| (item, tags))
        .collect())
}

fn balancer_attrs(balancer: &api::LoadBalancer) -> Option<Attrs> {
    Some(attrs([
        (Attr::Arn, balancer.load_balancer_arn()?),
        // Route 53 reports it in lower case.
        (Attr::DnsName, &balancer.dns_name()?.to_lowercase()),
        (Attr::ZoneId, balancer.canonical_hosted_zone_id()?),
    ]))
}

/// The relevant load balancers, without the settings that take a call for each.
pub(super) struct Balancers(pub(super) Vec<Found<LoadBalancer>>);

pub(super) async fn balancers(scan: &Scan<'_>) -> Result<Rc<Balancers>> {
    scan.once(async || {
        let all = items!(scan, scan.elb.describe_load_balancers())?;
        let relevant =
            relevant(scan, &all, |it| it.load_balancer_name().zip(it.load_balancer_arn())).await?;
        let found = relevant.into_iter().map(|(it, tags)| read_balancer(scan, it, tags));
        Ok(Balancers(found.collect::<Result<_>>()?))
    })
    .await
}

pub(crate) async fn with_attributes(
    scan: &Scan<'_>,
    mut found: Found<LoadBalancer>,
) -> Result<Found<LoadBalancer>> {
    if !scan.sweep {
        let request = scan.elb.describe_load_balancer_attributes();
        let answer = call!(scan, request.load_balancer_arn(found.attr(Attr::Arn)))?;
        let attributes: Attributes =
            answer.attributes.into_iter().flatten().filter_map(|it| it.key.zip(it.value)).collect();
        let text = |key| nonempty(attributes.get(key).map(String::as_str));
        found.resource.cross_zone = is_on(&attributes, CROSS_ZONE);
        found.resource.access_logs = (text(LOG_BUCKET).filter(|_| is_on(&attributes, LOGS)))
            .map(|bucket| AccessLogs { bucket, prefix: text(LOG_PREFIX) });
    }
    Ok(found)
}

pub(crate) fn read_balancer(
    scan: &Scan<'_>,
    balancer: &api::LoadBalancer,
    tags: Tags,
) -> Result<Found<LoadBalancer>> {
    let (name, attrs) = sent(
        balancer.load_balancer_name().zip(balancer_attrs(balancer)),
        "a load balancer's names",
    )?;
    let subnets = balancer.availability_zones().iter().filter_map(|zone| {
        let address = zone.load_balancer_addresses().first();
        Some(SubnetMapping {
            subnet: Ref::new(zone.subnet_id()?),
            address: address.and_then(|it| it.allocation_id()).map(Ref::new),
            private_ip: address.and_then(|it| it.private_ipv4_address.clone()),
        })
    });
    let settings = LoadBalancer {
        name: name.to_owned(),
        internal: balancer.scheme() == Some(&api::LoadBalancerSchemeEnum::Internal),
        subnets: subnets.collect(),
        groups: refs(balancer.security_groups()),
        cross_zone: false,
        access_logs: None,
    };
    // Creating one with the name of another succeeds, and returns the other.
    let wanted = scan.wanted::<LoadBalancer>().find(|(_, wanted)| wanted.name == name);
    Ok(scan.tagged(wanted.map_or(name, |(key, _)| &key.name), settings, attrs, tags))
}

fn mappings(balancer: &LoadBalancer) -> Vec<api::SubnetMapping> {
    let mappings = balancer.subnets.iter().map(|SubnetMapping { subnet, address, private_ip }| {
        let mapping = api::SubnetMapping::builder()
            .subnet_id(subnet)
            .set_allocation_id(address.as_ref().map(Into::into));
        mapping.set_private_ipv4_address(private_ip.clone().filter(|_| balancer.internal)).build()
    });
    mappings.collect()
}

async fn set_balancer_attributes(cx: &Cx<'_>, arn: &str, balancer: &LoadBalancer) -> Result<()> {
    let mut all = vec![
        (CROSS_ZONE, balancer.cross_zone.to_string()),
        (LOGS, balancer.access_logs.is_some().to_string()),
    ];
    if let Some(AccessLogs { bucket, prefix }) = balancer.access_logs.clone() {
        all.extend([(LOG_BUCKET, bucket), (LOG_PREFIX, prefix.unwrap_or_default())]);
    }
    let all = all
        .into_iter()
        .map(|(key, value)| api::LoadBalancerAttribute::builder().key(key).value(value).build());
    call!(
        cx,
        cx.elb
            .modify_load_balancer_attributes()
            .load_balancer_arn(arn)
            .set_attributes(Some(all.collect()))
    )
    .map(drop)
}

impl Driver for LoadBalancer {
    const ACTIONS: Actions = Actions {
        list: &[
            "elasticloadbalancing:DescribeLoadBalancers",
            "elasticloadbalancing:DescribeLoadBalancerAttributes",
            "elasticloadbalancing:DescribeTags",
            // The service looks at the VPC in the caller's name.
            "ec2:DescribeAccountAttributes",
            "ec2:DescribeInternetGateways",
            "ec2:GetSecurityGroupsForVpc",
        ],
        create: &["elasticloadbalancing:CreateLoadBalancer", "elasticloadbalancing:AddTags"],
        update: &[
            "elasticloadbalancing:ModifyLoadBalancerAttributes",
            "elasticloadbalancing:SetSecurityGroups",
            "elasticloadbalancing:SetSubnets",
            "elasticloadbalancing:AddTags",
        ],
        delete: &["elasticloadbalancing:DeleteLoadBalancer"],
    };
    const UNTAG: &str = "elasticloadbalancing:RemoveTags";
    const MADE_BY_KUBERNETES: bool = true;

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let balancers = balancers(scan).await?;
        try_join_all(balancers.0.iter().map(|found| with_attributes(scan, found.clone()))).await
    }

    /// A load balancer takes minutes to become active, in which the machines can boot.
    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let scheme = if self.internal {
            api::LoadBalancerSchemeEnum::Internal
        } else {
            api::LoadBalancerSchemeEnum::InternetFacing
        };
        let request = (cx.elb.create_load_balancer())
            .name(&self.name)
            .r#type(api::LoadBalancerTypeEnum::Network)
            .scheme(scheme)
            .set_subnet_mappings(Some(mappings(self)))
            .set_security_groups(list(&self.groups))
            .set_tags(Some(tag_list(tags)));
        let made = call!(cx, request)?;
        let attrs = sent(
            made.load_balancers().first().and_then(balancer_attrs),
            "the load balancer's names",
        )?;
        if let Some(arn) = attrs.get(&Attr::Arn).filter(|_| !self.optional_actions().is_empty()) {
            set_balancer_attributes(cx, arn, self).await?;
        }
        Ok(attrs)
    }

    async fn update(&self, cx: &Cx<'_>, old: &Found<Self>) -> Result<()> {
        let (arn, old) = (old.attr(Attr::Arn), &old.resource);
        if self.groups != old.groups {
            call!(
                cx,
                cx.elb
                    .set_security_groups()
                    .load_balancer_arn(arn)
                    .set_security_groups(list(&self.groups))
            )?;
        }
        if self.subnets != old.subnets {
            call!(
                cx,
                cx.elb
                    .set_subnets()
                    .load_balancer_arn(arn)
                    .set_subnet_mappings(Some(mappings(self)))
            )?;
        }
        set_balancer_attributes(cx, arn, self).await
    }

    async fn untag(old: &Found<Self>, cx: &Cx<'_>, keys: Vec<String>) -> Result<()> {
        remove_tags(cx, old.attr(Attr::Arn), keys).await
    }

    async fn tag(old: &Found<Self>, cx: &Cx<'_>, set: &Tags) -> Result<()> {
        add_tags(cx, old.attr(Attr::Arn), set).await
    }

    /// A load balancer's network interfaces linger, and the steps that need them gone wait that
    /// out.
    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        call!(cx, cx.elb.delete_load_balancer().load_balancer_arn(old.attr(Attr::Arn))).map(drop)
    }

    fn optional_actions(&self) -> Vec<&'static str> {
        let has_attributes = self.cross_zone || self.access_logs.is_some();
        Vec::from_iter(
            has_attributes.then_some("elasticloadbalancing:ModifyLoadBalancerAttributes"),
        )
    }
}
