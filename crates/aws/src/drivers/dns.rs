//! Route 53.
//!
//! A record has no tags. So each of kelson's is written in one batch with a TXT record under
//! `_kelson.<name>` that names the cluster, and no record without that mark is changed.

use std::collections::BTreeSet;
use std::rc::Rc;

use aws_sdk_route53::types::{self as api, ChangeAction, ResourceRecordSet, RrType};
use kelson_model::kinds::{Record, RecordValue, Vpc, ZoneAssociation};
use kelson_model::survey::encloses;
use kelson_model::{Attrs, Found, Owner, Ref, Tags};
use kelson_protocol::tags;

use crate::call::Cx;
use crate::driver::{Actions, Driver};
use crate::error::{Result, Tolerate};
use crate::observe::{Scan, untagged};

const MARK: &str = "_kelson.";

pub(crate) struct Zone {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) private: bool,
    pub(super) comment: String,
}

impl Zone {
    pub(crate) fn contains(&self, name: &str) -> bool {
        encloses(&self.name, name)
    }
}

pub(crate) fn bare_id(id: &str) -> &str {
    id.trim_start_matches("/hostedzone/")
}

pub(crate) fn plain(name: &str) -> String {
    name.trim_end_matches('.').to_lowercase()
}

pub(crate) async fn zones(scan: &Scan<'_>) -> Result<Rc<Vec<Zone>>> {
    scan.once(async || {
        let zones = items!(scan, scan.route53.list_hosted_zones())?.into_iter().map(|zone| Zone {
            id: bare_id(&zone.id).to_owned(),
            name: plain(&zone.name),
            private: zone.config().is_some_and(api::HostedZoneConfig::private_zone),
            comment: zone.config.and_then(|config| config.comment).unwrap_or_default(),
        });
        Ok(zones.collect())
    })
    .await
}

/// The record sets of `domain` and of all names under it. Route 53 lists them together.
pub(super) async fn record_sets(
    cx: &Cx<'_>,
    zone: &str,
    domain: &str,
) -> Result<Vec<ResourceRecordSet>> {
    let first = cx.route53.list_resource_record_sets().hosted_zone_id(zone);
    let (mut request, mut sets) = (first.clone().start_record_name(domain), Vec::new());
    loop {
        let page = call!(cx, request)?;
        sets.extend(
            page.resource_record_sets.into_iter().filter(|set| encloses(domain, &plain(&set.name))),
        );
        match page
            .next_record_name
            .filter(|next| page.is_truncated && encloses(domain, &plain(next)))
        {
            Some(next) => {
                request = first
                    .clone()
                    .start_record_name(next)
                    .set_start_record_type(page.next_record_type);
                request = request.set_start_record_identifier(page.next_record_identifier);
            }
            None => return Ok(sets),
        }
    }
}

fn values(set: &ResourceRecordSet) -> impl Iterator<Item = &str> {
    set.resource_records().iter().map(api::ResourceRecord::value)
}

fn answer(set: &ResourceRecordSet) -> Option<RecordValue> {
    match (&set.r#type, set.alias_target()) {
        (RrType::A, Some(alias)) => Some(RecordValue::Alias {
            host: plain(&alias.dns_name),
            zone: alias.hosted_zone_id.clone(),
        }),
        (RrType::A, None) => Some(RecordValue::Addresses(values(set).map(str::to_owned).collect())),
        (RrType::Cname, _) => Some(RecordValue::Name(values(set).map(plain).collect())),
        _ => None,
    }
}

fn record_set<'a>(
    name: &str,
    kind: &str,
    values: impl IntoIterator<Item = &'a String>,
) -> Result<ResourceRecordSet> {
    let values =
        values.into_iter().map(|value| api::ResourceRecord::builder().value(value).build());
    let set = ResourceRecordSet::builder().name(name).r#type(kind.into()).ttl(Record::TTL.into());
    Ok(set.set_resource_records(Some(values.collect::<Result<_, _>>()?)).build()?)
}

fn write(Record { name, answer, .. }: &Record) -> Result<ResourceRecordSet> {
    match answer {
        RecordValue::Addresses(addresses) => record_set(name, answer.record_type(), addresses),
        RecordValue::Name(host) => record_set(name, answer.record_type(), [host]),
        RecordValue::Alias { host, zone } => {
            let alias = api::AliasTarget::builder()
                .dns_name(host)
                .hosted_zone_id(zone)
                .evaluate_target_health(false);
            Ok(ResourceRecordSet::builder()
                .name(name)
                .r#type(RrType::A)
                .alias_target(alias.build()?)
                .build()?)
        }
    }
}

/// A TXT value has at most 255 characters, and so has a cluster's name.
fn mark_value(cluster: &str) -> String {
    format!("\"{cluster}\"")
}

/// The change that makes `record` one of `cluster`'s.
pub(crate) fn marking(record: &Record, cluster: &str) -> Result<(ChangeAction, ResourceRecordSet)> {
    let mark = record_set(&format!("{MARK}{}", record.name), "TXT", [&mark_value(cluster)])?;
    Ok((ChangeAction::Upsert, mark))
}

/// Makes all of the changes, or none.
pub(crate) async fn change(
    cx: &Cx<'_>,
    zone: &str,
    all: impl IntoIterator<Item = (ChangeAction, ResourceRecordSet)>,
) -> Result<Option<api::ChangeInfo>> {
    let all = all.into_iter().map(|(action, set)| {
        api::Change::builder().action(action).resource_record_set(set).build()
    });
    let batch =
        api::ChangeBatch::builder().set_changes(Some(all.collect::<Result<_, _>>()?)).build()?;
    let request = cx.route53.change_resource_record_sets().hosted_zone_id(zone);
    Ok(call!(cx, request.change_batch(batch))?.change_info)
}

/// Waits until all of Route 53's servers have `change`. Whoever asked one of them for a new name
/// before that would be told that there is none, and would believe it for a quarter of an hour.
async fn in_sync(cx: &Cx<'_>, change: Option<api::ChangeInfo>) -> Result<()> {
    let is_pending = |change: &api::ChangeInfo| change.status == api::ChangeStatus::Pending;
    let Some(change) = change.filter(is_pending) else { return Ok(()) };
    cx.until("Route 53 to serve the change", async || {
        let request = cx.route53.get_change().id(change.id.trim_start_matches("/change/"));
        Ok(!call!(cx, request)?.change_info().is_some_and(is_pending))
    })
    .await
}

async fn records_under(scan: &Scan<'_>, zone: &Zone, domain: &str) -> Result<Vec<Found<Record>>> {
    let sets = record_sets(scan, &zone.id, domain).await?;
    let marks =
        sets.iter().filter(|set| values(set).any(|value| value == mark_value(scan.cluster)));
    let marked: BTreeSet<_> =
        marks.filter_map(|set| set.name.strip_prefix(MARK).map(plain)).collect();
    let found = sets.iter().filter_map(|set| {
        let record =
            Record { zone: Ref::new(&zone.id), name: plain(&set.name), answer: answer(set)? };
        let is_own = marked.contains(&record.name) || scan.inherits::<Record>(&record.name);
        let owner = if is_own { Owner::Kelson } else { Owner::Foreign };
        let wanted = scan.wanted::<Record>().any(|(_, wanted)| wanted.name == record.name);
        (wanted || owner == Owner::Kelson)
            .then(|| untagged(record.name.clone(), record, Attrs::new(), owner))
    });
    Ok(found.collect())
}

impl Driver for Record {
    const ACTIONS: Actions = Actions {
        list: &["route53:ListHostedZones", "route53:ListResourceRecordSets"],
        create: &["route53:ChangeResourceRecordSets", "route53:GetChange"],
        update: &["route53:ChangeResourceRecordSets"],
        delete: &["route53:ChangeResourceRecordSets"],
    };

    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let elsewhere = scan
            .wanted::<Self>()
            .map(|(_, record)| record.name.as_str())
            .filter(|name| !encloses(scan.cluster, name));
        let (zones, mut found) = (zones(scan).await?, Vec::new());
        // One after the other, since an account gets five calls a second.
        for domain in elsewhere.chain([scan.cluster]) {
            for zone in
                zones.iter().filter(|zone| zone.contains(domain) || encloses(domain, &zone.name))
            {
                found.extend(
                    records_under(
                        scan,
                        zone,
                        if zone.contains(domain) { domain } else { &zone.name },
                    )
                    .await?,
                );
            }
        }
        found.sort_by(|a, b| (&a.resource.zone, &a.name).cmp(&(&b.resource.zone, &b.name)));
        found.dedup();
        Ok(found)
    }

    async fn create(&self, cx: &Cx<'_>, tags: &Tags) -> Result<Attrs> {
        let cluster = tags.get(tags::CLUSTER).map_or("", String::as_str);
        let both = [(ChangeAction::Create, write(self)?), marking(self, cluster)?];
        in_sync(cx, change(cx, self.zone.as_str(), both).await?).await?;
        Ok(Attrs::new())
    }

    async fn update(&self, cx: &Cx<'_>, _: &Found<Self>) -> Result<()> {
        change(cx, self.zone.as_str(), [(ChangeAction::Upsert, write(self)?)]).await.map(drop)
    }

    /// A delete has to repeat a record exactly, TTL and all, so the record is read again.
    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let (record, mark) = (&old.resource, format!("{MARK}{}", old.resource.name));
        let mut sets = record_sets(cx, record.zone.as_str(), &record.name).await?;
        sets.retain(|set| {
            plain(&set.name) == mark || plain(&set.name) == record.name && answer(set).is_some()
        });
        if sets.is_empty() {
            return Ok(());
        }
        change(cx, record.zone.as_str(), sets.into_iter().map(|set| (ChangeAction::Delete, set)))
            .await
            .map(drop)
    }
}

pub(super) fn vpc(cx: &Cx<'_>, id: &Ref<Vpc>) -> api::Vpc {
    api::Vpc::builder().vpc_id(id).vpc_region(cx.region().into()).build()
}

/// The IDs of the private zones that answer in `vpc`, but for those of AWS's own services.
pub(crate) async fn zones_of(scan: &Scan<'_>, vpc: &str) -> Result<Vec<api::HostedZoneSummary>> {
    let request =
        scan.route53.list_hosted_zones_by_vpc().vpc_id(vpc).vpc_region(scan.region().into());
    let (mut token, mut zones) = (None, Vec::new());
    loop {
        let page = call!(scan, request.clone().set_next_token(token))?;
        zones.extend(
            page.hosted_zone_summaries
                .into_iter()
                .filter(|zone| zone.owner().is_none_or(|it| it.owning_service.is_none())),
        );
        token = page.next_token;
        if token.is_none() {
            return Ok(zones);
        }
    }
}

impl Driver for ZoneAssociation {
    const ACTIONS: Actions = Actions {
        list: &["route53:ListHostedZones", "route53:ListHostedZonesByVPC", "ec2:DescribeVpcs"],
        create: &["route53:AssociateVPCWithHostedZone", "route53:GetChange"],
        update: &[],
        delete: &["route53:DisassociateVPCFromHostedZone"],
    };

    /// The user may add zones of their own, so none is removed but with the VPC.
    async fn list(scan: &Scan<'_>) -> Result<Vec<Found<Self>>> {
        let mut found = Vec::new();
        if scan.model.is_none() || scan.wanted::<Self>().next().is_some() {
            for vpc in scan.own::<Vpc>().await? {
                let mut associated = zones_of(scan, vpc.id()).await?;
                // The cluster's own zone is deleted whole.
                for own in zones(scan).await?.iter().filter(|zone| zone.is_of(scan.cluster)) {
                    associated.retain(|zone| bare_id(&zone.hosted_zone_id) != own.id);
                }
                found.extend(associated.into_iter().map(|zone| {
                    let id = bare_id(&zone.hosted_zone_id);
                    let owner = if scan.sweep { Owner::Kelson } else { Owner::Parent };
                    untagged(
                        plain(&zone.name),
                        Self { zone: Ref::new(id), vpc: Ref::new(vpc.id()) },
                        Attrs::new(),
                        owner,
                    )
                }));
            }
        }
        Ok(found)
    }

    async fn create(&self, cx: &Cx<'_>, _: &Tags) -> Result<Attrs> {
        let request = cx.route53.associate_vpc_with_hosted_zone().hosted_zone_id(&self.zone);
        in_sync(cx, call!(cx, request.vpc(vpc(cx, &self.vpc)))?.change_info).await?;
        Ok(Attrs::new())
    }

    async fn delete(old: &Found<Self>, cx: &Cx<'_>) -> Result<()> {
        let request =
            cx.route53.disassociate_vpc_from_hosted_zone().hosted_zone_id(&old.resource.zone);
        // A private zone has to keep one VPC, if only one that is gone.
        call!(cx, request.vpc(vpc(cx, &old.resource.vpc)))
            .unless(|error| error.code() == "LastVPCAssociation")
            .map(drop)
    }
}
