//! metrics-server, for `kubectl top` and the pod autoscalers.

use serde_json::json;

use super::CatalogueEntry;
use crate::declaration::Declaration;
use crate::inputs::AddonInputs;
use crate::placement;

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.metrics_server.as_ref(), declare);

const NAME: &str = "metrics-server";

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    // The kubelets' certificates are the cluster's own, so unlike in kOps verifying is the default.
    let insecure = inputs.on("insecure");
    let values = json!({
        "image": inputs.image_values("image", "registry.k8s.io/metrics-server/metrics-server"),
        "args": [insecure.then_some("--kubelet-insecure-tls")],
        "apiService": {"insecureSkipTLSVerify": insecure},
        "tls": (!insecure).then(|| json!({
            "type": "helm",
            "clusterDomain": inputs.cluster.network.cluster_domain,
            // Nothing would renew it.
            "helm": {"certDurationDays": 3650},
        })),
        "replicas": inputs.replicas(),
        "tolerations": placement::control_plane_too(inputs.cluster),
    });
    Declaration::chart("https://kubernetes-sigs.github.io/metrics-server", NAME, "3.13.1", values)
        .running("/image", "v0.8.1")
}
