//! node-problem-detector, from the chart that its own documentation points to.

use serde_json::json;

use super::CatalogueEntry;
use crate::declaration::Declaration;
use crate::inputs::AddonInputs;

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.node_problem_detector.as_ref(), declare);

const NAME: &str = "node-problem-detector";

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let values = json!({
        "image": inputs.image_values("image", &format!("registry.k8s.io/{NAME}/{NAME}")),
        "resources": inputs.resources("20m", "100Mi"),
        // The chart's default also watches Docker, which no machine has.
        "settings": {
            "log_monitors": ["/config/kernel-monitor.json", "/config/readonly-monitor.json"],
        },
        "tolerations": [{"operator": "Exists"}],
    });
    Declaration::chart("oci://ghcr.io/deliveryhero/helm-charts", NAME, "2.4.1", values)
        .running("/image", "v1.35.1")
}
