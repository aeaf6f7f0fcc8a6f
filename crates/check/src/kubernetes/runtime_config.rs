//! The API groups and versions that `runtimeConfig` may name.
//!
//! The API server exits on one that is not compiled into it, even if that is to be switched off.
//! The tables are those of the module k8s.io/api, with the API server's two groups of its own.

use std::ops::RangeInclusive;

use itertools::Itertools;
use kelson_text::spelling::nearest;

use super::settings::{Name, Rules};

const RUNTIME_CONFIG: Name<'_> = ("runtimeConfig", "runtime-config");

/// Each group, with every version that some supported minor has.
const GROUPS: [(&str, &str); 27] = [
    ("admission.k8s.io", "v1 v1beta1"),
    ("admissionregistration.k8s.io", "v1 v1alpha1 v1beta1"),
    ("apidiscovery.k8s.io", "v2 v2beta1"),
    ("apiextensions.k8s.io", "v1 v1beta1"),
    ("apiregistration.k8s.io", "v1 v1beta1"),
    ("apps", "v1 v1beta1 v1beta2"),
    ("authentication.k8s.io", "v1 v1alpha1 v1beta1"),
    ("authorization.k8s.io", "v1 v1beta1"),
    ("autoscaling", "v1 v2 v2beta1 v2beta2"),
    ("batch", "v1 v1beta1"),
    ("certificates.k8s.io", "v1 v1alpha1 v1beta1"),
    ("coordination.k8s.io", "v1 v1alpha2 v1beta1"),
    ("discovery.k8s.io", "v1 v1beta1"),
    ("events.k8s.io", "v1 v1beta1"),
    ("extensions", "v1beta1"),
    ("flowcontrol.apiserver.k8s.io", "v1 v1beta1 v1beta2 v1beta3"),
    ("imagepolicy.k8s.io", "v1alpha1"),
    ("internal.apiserver.k8s.io", "v1alpha1"),
    ("lifecycle.k8s.io", "v1alpha1"),
    ("networking.k8s.io", "v1 v1alpha1 v1beta1"),
    ("node.k8s.io", "v1 v1alpha1 v1beta1"),
    ("policy", "v1 v1beta1"),
    ("rbac.authorization.k8s.io", "v1 v1alpha1 v1beta1"),
    ("resource.k8s.io", "v1 v1alpha3 v1beta1 v1beta2"),
    ("scheduling.k8s.io", "v1 v1alpha1 v1alpha2 v1alpha3 v1beta1"),
    ("storage.k8s.io", "v1 v1alpha1 v1beta1"),
    ("storagemigration.k8s.io", "v1 v1alpha1 v1beta1"),
];
/// The versions that only some minors have.
const MINORS: [(&str, RangeInclusive<u32>); 12] = [
    ("autoscaling/v2beta1", 0..=35),
    ("autoscaling/v2beta2", 0..=35),
    ("lifecycle.k8s.io/v1alpha1", 37..=u32::MAX),
    ("networking.k8s.io/v1alpha1", 0..=33),
    ("resource.k8s.io/v1", 34..=u32::MAX),
    ("resource.k8s.io/v1beta2", 33..=u32::MAX),
    ("scheduling.k8s.io/v1alpha1", 0..=35),
    ("scheduling.k8s.io/v1alpha2", 36..=36),
    ("scheduling.k8s.io/v1alpha3", 37..=u32::MAX),
    ("storagemigration.k8s.io/v1", 37..=u32::MAX),
    ("storagemigration.k8s.io/v1alpha1", 0..=34),
    ("storagemigration.k8s.io/v1beta1", 35..=u32::MAX),
];
/// The last minor whose versions are those of its release. The next one's are from before it.
const KNOWN_TO: u32 = 36;

pub(super) fn check(rules: &mut Rules<'_>) {
    let field = RUNTIME_CONFIG.0;
    for item in rules.items(RUNTIME_CONFIG) {
        let (key, value) = item.split_once('=').unwrap_or((item, ""));
        // Outside the wildcards, nothing means true.
        let is_switch = value.is_empty() || kelson_text::boolean::parse(value).is_some();
        let is_valid = match key.split('/').collect_vec()[..] {
            ["api", "all" | "alpha" | "beta" | "ga"] => ["true", "false"].contains(&value),
            ["api", "legacy" | "v1", ..] | ["v1", ..] | ["", "v1", ..] => is_switch,
            [group, version] | [group, version, _] => {
                exists(rules, group, version);
                is_switch
            }
            _ => {
                let problem = format!("has {key}, which is no version of an API group");
                rules.refuse(field, &problem, "write GROUP/VERSION, such as batch/v1");
                continue;
            }
        };
        if !is_valid {
            rules.refuse(field, &format!("sets {key} to `{value}`"), "write true or false");
        }
    }
}

fn exists(rules: &mut Rules<'_>, group: &str, version: &str) {
    let minor = rules.cluster.version.minor;
    let is_in_minor = |version: &&str| {
        let name = format!("{group}/{version}");
        MINORS.iter().all(|(bounded, minors)| *bounded != name || minors.contains(&minor))
    };
    let versions = GROUPS.iter().filter(|it| it.0 == group).flat_map(|it| it.1.split(' '));
    let versions = versions.filter(is_in_minor).collect_vec();
    if versions.contains(&version) {
        return;
    }
    let hint = if versions.is_empty() {
        let others = GROUPS.iter().map(|it| it.0).filter(|name| *name != group);
        nearest(group, others).map_or("remove it".to_owned(), |it| format!("did you mean {it}?"))
    } else {
        format!("remove it; of {group} it knows {}", versions.join(", "))
    };
    let problem = format!("has {group}/{version}, which Kubernetes 1.{minor} lacks");
    rules.report(minor <= KNOWN_TO, RUNTIME_CONFIG.0, &problem, &hint);
}
