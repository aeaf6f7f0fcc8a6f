//! Flannel: a plain overlay.

use kelson_manifest::{Cluster, Cni, Finding, Options};
use serde_json::json;

use super::{CatalogueEntry, needs_kube_proxy};
use crate::Protocol::Udp;
use crate::declaration::Declaration;
use crate::inputs::AddonInputs;

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new("flannel", options, declare).checked(findings);

fn options(cluster: &Cluster) -> Option<&Options> {
    if let Cni::Flannel(options) = &*cluster.cni { Some(options) } else { None }
}

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let image =
        |name| json!({"repository": inputs.mirrored(&format!("ghcr.io/flannel-io/{name}"))});
    let values = json!({
        "podCidr": inputs.cluster.network.pod_cidr.to_string(),
        "flannel": {
            "backend": "vxlan",
            "args": [
                "--ip-masq",
                "--kube-subnet-mgr",
                inputs.flag("iptables-resync", "iptablesResyncSeconds"),
            ],
            "image": image("flannel"),
            "flannel_cni": {"image": image("flannel-cni-plugin")},
        },
    });
    Declaration::chart("https://flannel-io.github.io/flannel", "flannel", "v0.28.9", values)
        .running("/flannel/image", "v0.28.9")
        .running("/flannel/flannel_cni/image", "v1.9.1-flannel3")
        .in_namespace("kube-flannel")
        .port(true, Udp(8472), "Flannel's VXLAN overlay")
}

fn findings(cluster: &Cluster, _: &Options) -> Vec<Finding> {
    needs_kube_proxy(cluster, "Flannel").into_iter().collect()
}
