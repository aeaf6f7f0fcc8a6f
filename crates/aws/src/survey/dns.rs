//! Reads the hosted zones, and the records on the way down to the cluster's names.

use aws_sdk_route53::Client;
use aws_sdk_route53::types::{AliasTarget, ResourceRecord, ResourceRecordSet};
use futures::future::join_all;
use kelson_manifest::{Cluster, Dns, Zone};
use kelson_model::survey::{HostedZone, Record, Seen, encloses, names};

use super::{Surveyor, text, wanted};
use crate::drivers::dns::{self, plain};

pub(super) fn actions(cluster: &Cluster) -> Vec<&'static str> {
    let actions =
        ["route53:GetHostedZone", "route53:ListHostedZones", "route53:ListResourceRecordSets"];
    wanted([
        (matches!(*cluster.dns, Dns::Zone { .. }), &actions),
        (has_private_zone(cluster), &["route53:ListHostedZonesByVPC"]),
    ])
}

fn has_private_zone(cluster: &Cluster) -> bool {
    matches!(*cluster.dns, Dns::Zone { private, .. } if private || cluster.private_zone.is_some())
}

impl Surveyor<'_> {
    /// The account's zones, and the private zones of other accounts that answer in the VPC.
    pub(super) async fn zones(&self) -> (Seen<Vec<HostedZone>>, Vec<HostedZone>) {
        let (own, associated) = tokio::join!(self.own_zones(), self.associated_zones());
        let is_foreign = |zone: &HostedZone| {
            own.found().is_some_and(|own| own.iter().all(|other| other.id != zone.id))
        };
        let foreign = associated.into_iter().flatten().filter(is_foreign).collect();
        (own, foreign)
    }

    async fn associated_zones(&self) -> Option<Vec<HostedZone>> {
        if !has_private_zone(self.cluster) {
            return None;
        }
        let vpcs = self.scan.vpcs().await.ok()?;
        let vpc = vpcs.iter().find(|vpc| self.is_ours(vpc))?.vpc_id()?;
        let listing = self.ask("route53:ListHostedZonesByVPC", dns::zones_of(self.scan, vpc)).await;
        let zones = listing.found()?.iter().map(|zone| HostedZone {
            id: dns::bare_id(&zone.hosted_zone_id).to_owned(),
            name: plain(&zone.name),
            private: true,
            vpcs: Seen::Found(vec![vpc.to_owned()]),
            ..HostedZone::default()
        });
        Some(zones.collect())
    }

    async fn own_zones(&self) -> Seen<Vec<HostedZone>> {
        let Dns::Zone { zone: chosen, .. } = &*self.cluster.dns else { return Seen::Unseen };
        let client = client!(aws_sdk_route53, &self.config);
        let listing = dns::zones(self.scan);
        let Seen::Found(all) = self.ask("route53:ListHostedZones", listing).await else {
            return Seen::Unseen;
        };
        let internal = format!("api.internal.{}", self.cluster.name);
        let further = self.deployed.iter().flat_map(|it| &it.records).cloned().chain([internal]);
        let names: Vec<_> =
            names::records(self.cluster).map(|name| name.value).chain(further).collect();
        let zones = all.iter().map(|zone| async {
            let mut zone = HostedZone {
                id: zone.id.clone(),
                name: zone.name.clone(),
                private: zone.private,
                ..HostedZone::default()
            };
            let is_chosen = matches!(&**chosen, Zone::Id(id) if *id == zone.id);
            if is_chosen || names.iter().any(|name| encloses(&zone.name, name)) {
                ((zone.name_servers, zone.vpcs), zone.records) = tokio::join!(
                    self.audience(&client, &zone.id),
                    self.records(&client, &zone, &names)
                );
            }
            zone
        });
        Seen::Found(join_all(zones).await)
    }

    /// The zone's name servers and its VPCs.
    async fn audience(&self, client: &Client, id: &str) -> (Seen<Vec<String>>, Seen<Vec<String>>) {
        let answer =
            self.ask("route53:GetHostedZone", client.get_hosted_zone().id(id).send()).await;
        let servers = answer.as_ref().and_then(|answer| answer.delegation_set());
        (
            servers.map(|set| set.name_servers().iter().map(|server| plain(server)).collect()),
            answer
                .as_ref()
                .map(|answer| answer.vpcs().iter().map(|vpc| text(vpc.vpc_id())).collect()),
        )
    }

    /// One page holds most zones. In a larger one, each name that matters is asked for by itself.
    async fn records(
        &self,
        client: &Client,
        zone: &HostedZone,
        names: &[String],
    ) -> Seen<Vec<Record>> {
        let page = |start: Option<&str>| {
            let call = client.list_resource_record_sets().hosted_zone_id(&zone.id);
            self.ask(
                "route53:ListResourceRecordSets",
                call.set_start_record_name(start.map(str::to_owned)).send(),
            )
        };
        let mut domains: Vec<_> = names
            .iter()
            .flat_map(|name| {
                std::iter::successors(Some(name.as_str()), |name| Some(name.split_once('.')?.1))
            })
            .filter(|domain| encloses(&zone.name, domain))
            .collect();
        domains.sort_unstable();
        domains.dedup();

        let Seen::Found(first) = page(None).await else { return Seen::Unseen };
        let mut records = Vec::new();
        for domain in domains {
            let own_page = if first.is_truncated() {
                page(Some(domain)).await
            } else {
                Seen::Found(first.clone())
            };
            let Seen::Found(own_page) = own_page else { return Seen::Unseen };
            records.extend(
                own_page
                    .resource_record_sets()
                    .iter()
                    .map(record)
                    .filter(|record| record.name == domain),
            );
        }
        Seen::Found(records)
    }
}

fn record(set: &ResourceRecordSet) -> Record {
    let alias = set.alias_target().map(AliasTarget::dns_name);
    let values = set.resource_records().iter().map(ResourceRecord::value).chain(alias);
    Record {
        name: plain(set.name()),
        kind: set.r#type().as_str().to_owned(),
        values: values.map(plain).collect(),
    }
}
