//! kOps' documents as plain JSON, for the fields that kelson's own `Cluster` has no use for.

use serde_json::Value;

use crate::etcd::Folder;
use crate::{Layout, Place};

/// A Cluster or an InstanceGroup.
#[derive(Clone, Debug, Default, derive_more::Deref)]
pub(crate) struct Spec(pub(crate) Value);

impl Spec {
    pub(crate) fn parse(yaml: &[u8]) -> Option<Self> {
        crate::parse(yaml).ok().map(Self)
    }

    /// The field at `path` under `spec`, such as `networking.cilium`.
    pub(crate) fn at(&self, path: &str) -> &Value {
        path.split('.').fold(&self["spec"], |value, key| &value[key])
    }

    pub(crate) fn text(&self, path: &str) -> Option<&str> {
        self.at(path).as_str()
    }

    pub(crate) fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    /// kOps counts the changes of a document.
    pub(crate) fn generation(&self) -> u64 {
        self["metadata"]["generation"].as_u64().unwrap_or_default()
    }

    pub(crate) fn key_store(&self, layout: &Layout) -> Place {
        self.text("keyStore").and_then(Place::parse).unwrap_or_else(|| layout.root.join("pki"))
    }

    pub(crate) fn secret_store(&self, layout: &Layout) -> Place {
        let named = self.text("secretStore").and_then(Place::parse);
        named.unwrap_or_else(|| layout.root.join("secrets"))
    }

    pub(crate) fn ssh_keys(&self, layout: &Layout) -> Place {
        self.key_store(layout).join("ssh/public")
    }

    /// Each etcd cluster's name, its fields, and its folder.
    pub(crate) fn etcd(&self, layout: &Layout) -> Vec<(&str, &Value, Folder)> {
        let named =
            self.items("etcdClusters").iter().filter_map(|it| Some((it["name"].as_str()?, it)));
        let placed = named.map(|(name, fields)| {
            let folder = fields["backups"]["backupStore"].as_str().and_then(Place::parse);
            let folder =
                folder.unwrap_or_else(|| layout.root.join(&format!("backups/etcd/{name}")));
            (name, fields, Folder(folder))
        });
        placed.collect()
    }

    /// The folder of the issuer's documents, if IAM is to trust it.
    pub(crate) fn discovery_store(&self) -> Option<Place> {
        let discovery = self.at("serviceAccountIssuerDiscovery");
        (discovery["enableAWSOIDCProvider"] == true).then_some(())?;
        Place::parse(discovery["discoveryStore"].as_str()?)
    }

    /// kOps writes Cilium's IPsec key into the add-on's manifest.
    pub(crate) fn has_secret_in_pod_network(&self) -> bool {
        *self.at("networking.cilium.enableEncryption") == true
            && self.text("networking.cilium.encryptionType") != Some("wireguard")
    }
}
