//! kOps' storage classes, under kOps' names so that users' claims keep working.

use std::sync::LazyLock;

use kelson_manifest::{Cluster, Options};
use serde_json::json;

use super::CatalogueEntry;
use super::ebs_csi::DRIVER;
use crate::declaration::{Declaration, object};
use crate::inputs::AddonInputs;

pub(super) const ENTRY: CatalogueEntry = CatalogueEntry::new("storage-classes", options, declare);

const DEFAULT: &str = "kops-csi-1-21";

fn options(cluster: &Cluster) -> Option<&Options> {
    static NONE: LazyLock<Options> = LazyLock::new(Options::default);
    cluster.addons.storage_classes.then(|| &*NONE)
}

fn declare(_: &AddonInputs<'_>) -> Declaration {
    let classes = [("default", "gp2"), ("gp2", "gp2"), ("kops-ssd-1-17", "gp2"), (DEFAULT, "gp3")];
    Declaration::objects(classes.map(|(name, kind)| {
        let default = (name == DEFAULT).to_string();
        let class = json!({
            "metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": default}},
            "provisioner": DRIVER,
            "parameters": {"type": kind, "encrypted": "true"},
            "allowVolumeExpansion": true,
            "volumeBindingMode": "WaitForFirstConsumer",
        });
        object("storage.k8s.io/v1", "StorageClass", name, class)
    }))
}
