use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{HostedZone, Vpc};
use crate::field::{Field, Value, block};
use crate::kind::{Kind, Ref, Tagging};
use crate::late::Attr;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrivateZone {
    /// The name, in lower case and without the final dot.
    pub name: String,
    /// The VPCs in which the zone answers. kelson gives it one, and the user may add others.
    pub vpcs: BTreeSet<Ref<Vpc>>,
}

impl PrivateZone {
    pub const COMMENT: &str = "Made by kelson, and deleted with the cluster of this name";
}

impl Kind for PrivateZone {
    const TERRAFORM_TYPE: &'static str = "aws_route53_zone";
    const NAMED_BY: Attr = Attr::ZoneId;
    const CHANGED_BY_OTHERS: &'static [&'static str] = &["vpc"];

    fn fields(&self) -> Vec<Field> {
        let Self { name, vpcs } = self;
        vec![
            Field::fixed("name", name),
            Field::unread("comment", Self::COMMENT),
            Field::unread("force_destroy", true),
            Field::fixed("vpc", Value::list(vpcs.iter().map(|vpc| block! { "vpc_id": vpc }))),
        ]
    }

    fn accept(&mut self, found: &Self) {
        if found.vpcs.is_superset(&self.vpcs) {
            self.vpcs.clone_from(&found.vpcs);
        }
    }
}

/// What makes a private zone answer in the cluster's own VPC.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ZoneAssociation {
    pub zone: Ref<HostedZone>,
    pub vpc: Ref<Vpc>,
}

impl Kind for ZoneAssociation {
    const TERRAFORM_TYPE: &'static str = "aws_route53_zone_association";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { zone, vpc } = self;
        vec![Field::identity("zone_id", zone), Field::identity("vpc_id", vpc)]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub zone: Ref<HostedZone>,
    /// The name, in lower case and without the final dot.
    pub name: String,
    pub answer: RecordValue,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordValue {
    Addresses(BTreeSet<String>),
    Alias { host: String, zone: String },
    Name(String),
}

impl Record {
    /// The seconds for which an answer other than an alias may be cached.
    pub const TTL: i32 = 60;
}

impl RecordValue {
    pub fn record_type(&self) -> &'static str {
        if matches!(self, Self::Name(_)) { "CNAME" } else { "A" }
    }
}

impl Kind for Record {
    const TERRAFORM_TYPE: &'static str = "aws_route53_record";
    // Its driver marks it in another way, with the cluster's name from the tags.
    const TAGGING: Tagging = Tagging::AtCreation;

    fn fields(&self) -> Vec<Field> {
        let Self { zone, name, answer } = self;
        let (records, alias) = match answer {
            RecordValue::Addresses(addresses) => (Some(Value::list(addresses)), None),
            RecordValue::Name(host) => (Some(Value::list([host])), None),
            RecordValue::Alias { host, zone } => (
                None,
                Some(block! { "name": host, "zone_id": zone, "evaluate_target_health": false }),
            ),
        };
        vec![
            Field::identity("zone_id", zone),
            Field::identity("name", name),
            Field::fixed("type", answer.record_type()),
            Field::unread("ttl", records.is_some().then_some(Self::TTL)),
            Field::mutable("records", records),
            Field::mutable("alias", alias),
        ]
    }
}
