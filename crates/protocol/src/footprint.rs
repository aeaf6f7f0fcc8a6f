//! What a manifest has put into the account that no listing shows to be the cluster's.
//!
//! AWS cannot say whose these are, so the state remembers them until a plan has removed them.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Footprint {
    /// The keys of `cloudLabels`.
    pub labels: BTreeSet<String>,
    /// The name of a route table, with the destination of one of its routes.
    pub routes: BTreeSet<(String, Ipv4Net)>,
    /// The issuer's documents.
    pub documents: BTreeSet<ObjectAddress>,
    /// The ID of a subnet that the user brought, with the key of a tag that kelson put on it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub subnet_tags: BTreeSet<(String, String)>,
    /// The names of the queues, which are looked up one by one.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub queues: BTreeSet<String>,
    /// The kinds of resource, for when their service is down and cannot show the tags.
    pub kinds: BTreeSet<String>,
    /// The IAM roles whose names were shortened. IAM lists roles without their tags, so where these
    /// are not known, every such role in the account has to be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortened_roles: Option<BTreeSet<String>>,
    /// The names of the resources that another tool has made for the cluster, by their kind. They
    /// count as kelson's until a plan has given them its marks.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub inherited: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(derive_more::Display)]
#[display("s3://{bucket}/{key}")]
pub struct ObjectAddress {
    pub bucket: String,
    pub region: String,
    pub key: String,
}

impl Footprint {
    pub fn extend(&mut self, other: Self) {
        let Self {
            labels,
            routes,
            documents,
            subnet_tags,
            queues,
            kinds,
            shortened_roles,
            inherited,
        } = other;
        self.inherited.extend(inherited);
        self.subnet_tags.extend(subnet_tags);
        self.labels.extend(labels);
        self.routes.extend(routes);
        self.documents.extend(documents);
        self.queues.extend(queues);
        self.kinds.extend(kinds);
        if let Some(roles) = shortened_roles {
            self.shortened_roles.get_or_insert_default().extend(roles);
        }
    }
}
