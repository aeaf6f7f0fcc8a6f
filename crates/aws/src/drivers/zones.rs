//! The private hosted zone that kelson makes.
//!
//! Route 53 takes no tags when it makes a zone, but it takes a comment. So the comment says whose
//! the zone is, and a run that is killed before the tags are on leaves nothing unclaimed.

use std::time::SystemTime;

use aws_sdk_route53::types::{self as api, ChangeAction, RrType, TagResourceType};
use itertools::Itertools;
use kelson_model::kinds::PrivateZone;
use kelson_model::{Attr, Attrs, Found, Owner, Tags};

use super::dns::{self, Zone};
use super::{attrs, refs};
use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Result, sent};
use crate::observe::Scan;

const TAGS_AT_ONCE: usize = 10;
/// How many records are deleted in one batch, which holds 1,000 values at most.
const RECORDS_AT_ONCE: usize = 50;

impl Zone {
    pub(super) fn is_of(&self, cluster: &str) -> bool {
        self.private && self.name == cluster && self.comment == PrivateZone::COMMENT
    }
}

async fn read(scan: &Scan<'_>, zone: &Zone) -> Result<Found<PrivateZone>> {
    let details = call!(scan, scan.route53.get_hosted_zone().id(&zone.id))?;
    let request = scan.route53.list_tags_for_resource().resource_type(TagResourceType::Hostedzone);
    let tags =
        call!(scan, request.resource_id(&zone.id))?.resource_tag_set.and_then(|set| set.tags);
    let tags = tags
        .into_iter()
        .flatten()
        .filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())));
    let vpcs = refs(details.vpcs().iter().filter_map(api::Vpc::vpc_id));
    Ok(Found {
        name: zone.name.clone(),
        resource: PrivateZone { name: zone.name.clone(), vpcs },
        attrs: attrs([(Attr::ZoneId, &zone.id)]),
        tags: tags.collect(),
        owner: Owner::Kelson,
    })
}

async fn tag(cx: &Cx<'_>, id: &str, tags: &Tags) -> Result<()> {
    let tags = tags.iter().map(|(key, value)| api::Tag::builder().key(key).value(value).build());
    for some in tags.collect_vec().chunks(TAGS_AT_ONCE) {
        let request =
            cx.route53.change_tags_for_resource().resource_type(TagResourceType::Hostedzone);
        call!(cx, request.resource_id(id).set_add_tags(Some(some.to_vec())))?;
    }
    Ok(())
}

impl Driver for PrivateZone {
    const ACTIONS: Actions = Actions {
        list: &["route53:ListHostedZones", "route53:GetHostedZone", "route53:ListTagsForResource"],
        create: &["route53:CreateHostedZone", "route53:ChangeTagsForResource", "ec2:DescribeVpcs"],
        update: &["route53:ChangeTagsForResource"],
        delete: &[
            "route53:DeleteHostedZone",
            "route53:ListResourceRecordSets",
            "route53:ChangeResourceRecordSets",
        ],
    };
    const UNTAG: &str = "route53:ChangeTagsForResource";

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let mut found = Vec::new();
        for zone in dns::zones(scan).await?.iter().filter(|zone| zone.is_of(scan.cluster)) {
            found.push(read(scan, zone).await?);
        }
        Ok(found)
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        // Route 53 refuses a reference that it has ever seen, even of a zone that is gone.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let config = api::HostedZoneConfig::builder().private_zone(true).comment(Self::COMMENT);
        let request = cx
            .route53
            .create_hosted_zone()
            .name(&self.name)
            .caller_reference(format!("kelson-{}", now.as_nanos()))
            .hosted_zone_config(config.build())
            .set_vpc(self.vpcs.first().map(|vpc| dns::vpc(cx, vpc)));
        let zone = sent(call!(cx, request)?.hosted_zone, "the hosted zone")?;
        let id = dns::bare_id(&zone.id);
        tag(cx, id, tags).await?;
        Ok(attrs([(Attr::ZoneId, id)]))
    }

    async fn untag(old: &Found<Self>, cx: &Cx<'_>, keys: Vec<String>) -> Result<()> {
        for some in keys.chunks(TAGS_AT_ONCE) {
            let request =
                cx.route53.change_tags_for_resource().resource_type(TagResourceType::Hostedzone);
            let request = request.resource_id(old.attr(Attr::ZoneId));
            call!(cx, request.set_remove_tag_keys(Some(some.to_vec())))?;
        }
        Ok(())
    }

    async fn tag(old: &Found<Self>, cx: &Cx<'_>, set: &Tags) -> Result<()> {
        tag(cx, old.attr(Attr::ZoneId), set).await
    }

    /// Route 53 deletes only an empty zone, and external-dns may have left records in it.
    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let (id, name) = (old.attr(Attr::ZoneId), &old.resource.name);
        let mut sets = dns::record_sets(cx, id, name).await?;
        sets.retain(|set| {
            !matches!(set.r#type, RrType::Soa | RrType::Ns) || dns::plain(&set.name) != *name
        });
        for some in sets.chunks(RECORDS_AT_ONCE) {
            dns::change(cx, id, some.iter().map(|set| (ChangeAction::Delete, set.clone()))).await?;
        }
        call!(cx, cx.route53.delete_hosted_zone().id(id)).map(drop)
    }
}
