//! Whether the buckets keep what the cluster cannot do without.

use itertools::Itertools;
use kelson_check::codes::{STATE_EXPIRES, STATE_VERSIONING};
use kelson_manifest::{Finding, Severity};
use kelson_model::survey::{LifecycleRule, Seen};

use crate::Place;
use crate::boot::Observed;

/// The size of a marker that is yet to be written.
const SMALL: i64 = 1;

pub(super) fn check(Observed { stored, account, .. }: Observed<'_>) -> Vec<Finding> {
    let (contents, layout) = (&stored.contents, &stored.contents.layout);
    let size = |place: &Place| contents.entry(place).found().map_or(SMALL, |entry| entry.size);
    let etcd = stored.etcd();
    let reset =
        "after which etcd-manager throws all of etcd's data away and founds an empty cluster";
    let markers = etcd.iter().map(|it| (it.folder.marker(), reset));
    let folders = [
        stored.spec.key_store(layout).join("private"),
        stored.spec.secret_store(layout),
        layout.node_configs(),
        layout.manifests(),
    ];
    let others = folders.iter().flat_map(|folder| contents.under(folder)).map(|(it, _)| it.clone());
    let others = others.chain(etcd.iter().map(|it| it.folder.spec()));
    let others = others.map(|place| (place, "without which no new machine boots"));
    let written = [(layout.config(), "without which kOps no longer knows the cluster")];
    let vital = markers.chain(others).chain(written).collect_vec();

    let mut findings = Vec::new();
    for name in vital.iter().map(|(place, _)| &place.bucket).unique() {
        let Seen::Found(bucket) = account.survey.buckets.get(name) else { continue };
        let rules = bucket.lifecycle.found().into_iter().flatten();
        findings.extend(rules.filter(|rule| rule.expires || rule.archives).filter_map(|rule| {
            let (place, loss) = vital
                .iter()
                .find(|(place, _)| place.bucket == *name && takes(rule, &place.key, size(place)))?;
            Some(finding(rule, place, loss))
        }));
        if bucket.is_versioned == Seen::Found(false) {
            let message = format!(
                "bucket {name} keeps no versions, so a key that is overwritten or deleted is lost"
            );
            let hint = format!(
                "run `aws s3api put-bucket-versioning --bucket {name} --versioning-configuration \
                 Status=Enabled`"
            );
            findings.push(Finding::warning(STATE_VERSIONING, message).hint(hint));
        }
    }
    findings
}

fn takes(rule: &LifecycleRule, key: &str, size: i64) -> bool {
    key.starts_with(&rule.prefix) && rule.larger_than.is_none_or(|least| size > least)
}

/// S3 archives no small object unless the bucket is set to, which cannot be seen here.
fn finding(rule: &LifecycleRule, place: &Place, loss: &str) -> Finding {
    let LifecycleRule { id, expires, .. } = rule;
    let (severity, fate) = if *expires {
        (Severity::Error, format!("will expire {place}, {loss}"))
    } else {
        (Severity::Warning, format!("may archive {place}, which then cannot be read"))
    };
    let message = format!("the lifecycle rule {id:?} of bucket {} {fate}", place.bucket);
    let hint = "remove the rule, or have it apply only to noncurrent versions; etcd-manager deletes \
                old backups by itself, after manager.backupRetentionDays (`kops edit cluster`)";
    Finding::new(severity, STATE_EXPIRES, message).hint(hint)
}
