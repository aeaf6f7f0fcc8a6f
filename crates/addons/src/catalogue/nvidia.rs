//! NVIDIA's device plugin, on the machines that have its GPUs.

use std::collections::BTreeSet;

use kelson_manifest::{Cluster, Finding, Options, has_nvidia_gpu};
use serde_json::json;

use super::CatalogueEntry;
use crate::codes;
use crate::declaration::{Declaration, object};
use crate::inputs::AddonInputs;

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.nvidia.as_ref(), declare).checked(findings);

const NAME: &str = "nvidia-device-plugin";
const RUNTIME: &str = "nvidia";

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let term = |key: &str, values| {
        json!({
            "matchExpressions": [{"key": key, "operator": "In", "values": values}],
        })
    };
    let types = gpu_types(inputs.cluster);
    let terms = [
        (!types.is_empty()).then(|| term("node.kubernetes.io/instance-type", json!(types))),
        Some(term("nvidia.com/gpu.present", json!(["true"]))),
    ];
    let values = json!({
        "image": inputs.image_values("image", "nvcr.io/nvidia/k8s-device-plugin"),
        "runtimeClassName": RUNTIME,
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
            },
        },
        "tolerations": [{"operator": "Exists"}],
    });
    Declaration::chart("https://nvidia.github.io/k8s-device-plugin", NAME, "0.20.0", values)
        .running("/image", "v0.20.0")
        .with([object("node.k8s.io/v1", "RuntimeClass", RUNTIME, json!({"handler": RUNTIME}))])
}

fn gpu_types(cluster: &Cluster) -> BTreeSet<&str> {
    let types = cluster.groups.iter().flat_map(|group| {
        let mixed = group.scaling.mixed.iter().flat_map(|mixed| &mixed.types);
        mixed.chain([&group.machine.instance_type])
    });
    types.map(|name| name.as_str()).filter(|name| has_nvidia_gpu(name)).collect()
}

fn findings(_: &Cluster, options: &Options) -> Vec<Finding> {
    let message = "kelson installs NVIDIA's device plugin, but not its driver or container toolkit";
    let hint =
        "give the GPU groups an image that has both, with a containerd runtime called nvidia";
    vec![Finding::warning(codes::ADDON_NEEDS, message).at(options.span).hint(hint)]
}
