//! external-dns: records for Services and Ingresses in the cluster's zone. Boot does not use it.

use kelson_manifest::{Cluster, Dns, Finding, Options};
use serde_json::json;

use super::CatalogueEntry;
use crate::codes;
use crate::declaration::{AwsClient, Declaration, Workload};
use crate::inputs::AddonInputs;
use crate::rights;

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.external_dns.as_ref(), declare).checked(findings);

const NAME: &str = "external-dns";

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let zone = inputs.late.zone_id.as_ref();
    let ingress = inputs.options.flag("watchIngress") != Some(false);
    let values = json!({
        "image": {"repository": inputs.mirrored("registry.k8s.io/external-dns/external-dns")},
        "provider": {"name": "aws"},
        // It deletes only records that carry this owner, which the API's do not.
        "policy": "sync",
        "txtOwnerId": format!("kops-{}", inputs.cluster.name),
        "sources": ["service", "pod", ingress.then_some("ingress")],
        "triggerLoopOnEvent": true,
        "extraArgs": {
            "compatibility": "kops-dns-controller",
            "aws-prefer-cname": (!inputs.cluster.partition().has_alias_records()).then_some(true),
            "zone-id-filter": zone,
            "namespace": inputs.text("watchNamespace"),
        },
        "priorityClassName": inputs.or("priorityClassName", "system-cluster-critical"),
        "nodeSelector": inputs.node_selector(),
        "tolerations": inputs.tolerations(),
    });
    let client = zone.map(|zone| AwsClient {
        service_account: NAME,
        workload: Workload::Controller(NAME),
        container: NAME,
        grants: rights::records(
            inputs.cluster,
            std::slice::from_ref(zone),
            "publish Services and Ingresses",
        ),
    });
    Declaration::chart("https://kubernetes-sigs.github.io/external-dns", NAME, "1.21.1", values)
        .running("/image", "v0.21.0")
        .calling_aws(client)
}

fn findings(cluster: &Cluster, options: &Options) -> Vec<Finding> {
    if !matches!(*cluster.dns, Dns::None) {
        return Vec::new();
    }
    let finding = Finding::error(codes::ADDON_NEEDS, "external-dns has no hosted zone to write to");
    vec![
        finding
            .at(options.span)
            .hint("set topology.dns.type to Public or Private, or remove externalDns"),
    ]
}
