//! The add-ons and roles that manifests lead to.
#![cfg(test)]

mod documents;
mod findings;
mod placement;
mod rights;

use std::collections::BTreeMap;

use kelson_addons::{LateValues, select, service_account_roles};
use kelson_manifest::Cluster;
use kelson_protocol::addon::Document;

const EVERYTHING: &str = include_str!("everything.yaml");
const ZONE: Option<&str> = Some("ZONE");

/// The edits that take IRSA away from [`EVERYTHING`].
const WITHOUT_IRSA: [&str; 3] = [
    "spec.serviceAccountIssuerDiscovery",
    "spec.iam.serviceAccountExternalPermissions",
    "spec.podIdentityWebhook",
];

const REQUEST: &str = include_str!("request.yaml");

/// The cluster's documents by name. Each role's ARN is `role/` and its identity's key.
fn documents(cluster: &Cluster) -> BTreeMap<String, Document> {
    let keys = service_account_roles(cluster, ZONE).into_iter().map(|identity| identity.key());
    let context = LateValues {
        vpc_id: "vpc-1".into(),
        zone_id: ZONE.map(Into::into),
        queue_url: Some("https://queue".into()),
        interruption_queue: Some("interruptions".into()),
        role_arns: keys.map(|key| (key.clone(), format!("role/{key}"))).collect(),
    };
    select(cluster).iter().map(|addon| (addon.name().into(), addon.document(&context))).collect()
}
