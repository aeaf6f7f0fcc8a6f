//! cert-manager, with the right to answer DNS challenges in the zones that the manifest lists.

use serde_json::json;

use super::CatalogueEntry;
use crate::declaration::{AwsClient, Declaration, SYSTEM, Workload};
use crate::inputs::AddonInputs;
use crate::objections;
use crate::placement;
use crate::rights::{self, AwsService, Scoped};

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.cert_manager.as_ref(), declare)
        .checked(objections::dns::of_cert_manager);

const NAME: &str = "cert-manager";
const VERSIONS: &[(u32, &str)] = &[(32, "v1.20.3"), (33, "v1.21.1")];

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let zones = inputs.list("hostedZoneIDs");
    let image = |part| format!("quay.io/jetstack/cert-manager-{part}");
    let anywhere = placement::control_plane_too(inputs.cluster);
    let part = |part| {
        json!({
            "image": {"repository": inputs.mirrored(&image(part))},
            "tolerations": anywhere,
        })
    };
    let gates =
        inputs.get("featureGates").and_then(|gates| gates.as_object()).into_iter().flatten();
    let gates: Vec<_> = gates.map(|(gate, on)| format!("{gate}={on}")).collect();
    let values = json!({
        "global": {
            "priorityClassName": "system-cluster-critical",
            "leaderElection": {"namespace": SYSTEM},
        },
        "crds": {"enabled": true},
        "image": inputs.image_values("image", &image("controller")),
        "featureGates": gates.join(","),
        "dns01RecursiveNameservers": inputs.list("nameservers").join(","),
        "ingressShim": inputs.text("defaultIssuer").map(|issuer| {
            json!({
                "defaultIssuerName": issuer,
                "defaultIssuerKind": "ClusterIssuer",
                "defaultIssuerGroup": "cert-manager.io",
            })
        }),
        "nodeSelector": inputs.node_selector().filter(|_| !zones.is_empty()),
        "tolerations": if zones.is_empty() { anywhere.clone() } else { inputs.tolerations() },
        "strategy": AddonInputs::strategy(),
        "webhook": part("webhook"),
        "cainjector": part("cainjector"),
        "acmesolver": {"image": {"repository": inputs.mirrored(&image("acmesolver"))}},
        // Helm would wait for this hook, and with it for the pod network.
        "startupapicheck": {"enabled": false},
    });

    let client = (!zones.is_empty()).then(|| {
        let mut grants = rights::records(inputs.cluster, &zones, "answer DNS challenges");
        let changes = AwsService::new(inputs.cluster, "route53")
            .allow_global("GetChange", &["change/*".into()]);
        grants.push(changes.because("wait for an answer to spread"));
        let workload = Workload::Controller(NAME);
        AwsClient { service_account: NAME, workload, container: "cert-manager-controller", grants }
    });
    let version = inputs.pin(VERSIONS);
    Declaration::chart("https://charts.jetstack.io", NAME, version, values)
        .running("/image", version)
        .running("/webhook/image", version)
        .running("/cainjector/image", version)
        .running("/acmesolver/image", version)
        .calling_aws(client)
}
