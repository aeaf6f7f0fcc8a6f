//! The controller of VolumeSnapshots. Kubernetes publishes no chart for it; this is Piraeus'.

use serde_json::json;

use super::{CatalogueEntry, ebs_csi};
use crate::declaration::{Declaration, object};
use crate::inputs::AddonInputs;
use crate::placement;

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new(NAME, |c| c.addons.snapshot_controller.as_ref(), declare);

const NAME: &str = "snapshot-controller";

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let values = json!({"controller": {
        "image": {"repository": inputs.mirrored("registry.k8s.io/sig-storage/snapshot-controller")},
        "replicaCount": inputs.replicas(),
        "priorityClassName": "system-cluster-critical",
        "tolerations": placement::control_plane_too(inputs.cluster),
    }});
    let class = inputs.on("installDefaultClass").then(|| {
        let class = json!({
            "metadata": {
                "annotations": {"snapshot.storage.kubernetes.io/is-default-class": "true"},
            },
            "driver": ebs_csi::DRIVER,
            "deletionPolicy": "Delete",
        });
        // kOps' name for it.
        object("snapshot.storage.k8s.io/v1", "VolumeSnapshotClass", "csi-hostpath-snapclass", class)
    });
    Declaration::chart("https://piraeus.io/helm-charts", NAME, "5.2.0", values)
        .running("/controller/image", "v8.6.0")
        .with(class)
}
