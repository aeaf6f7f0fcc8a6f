//! A group's `nodeupconfig.yaml`, as far as it names things outside the machine.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use kelson_protocol::{Arch, Sha256};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct NodeConfig {
    /// Each is a hash, `@`, and URLs with commas between them.
    assets: BTreeMap<String, Vec<String>>,
    /// The trusted certificates of each authority, in PEM. Only the control plane is given them.
    #[serde(rename = "CAs")]
    pub(crate) authorities: BTreeMap<String, String>,
    /// The primary keypair of each keyset.
    #[serde(rename = "KeypairIDs")]
    pub(crate) keypairs: BTreeMap<String, String>,
    #[serde(rename = "etcdManifests")]
    pub(crate) etcd_manifests: Vec<String>,
    #[serde(rename = "channelsManifest")]
    pub(crate) channels_manifest: Option<String>,
    #[serde(rename = "staticManifests")]
    pub(crate) static_manifests: Vec<StaticManifest>,
    pub(crate) enable_lifecycle_hook: bool,
    pub(crate) kubelet_config: Value,
    kube_proxy: Value,
    #[serde(rename = "APIServerConfig")]
    api_server_config: Value,
    control_plane_config: Value,
    #[serde(rename = "containerdConfig")]
    containerd_config: Value,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct StaticManifest {
    /// The path under `configBase`.
    pub(crate) path: String,
}

impl NodeConfig {
    /// The hash by which user data names a configuration.
    pub(crate) fn hash(yaml: &[u8]) -> String {
        BASE64_STANDARD.encode(Sha256::of(yaml).as_bytes())
    }

    /// The mirrors of each file that nodeup downloads.
    pub(crate) fn downloads(&self, arch: Arch) -> impl Iterator<Item = Vec<String>> {
        self.assets.get(arch.name()).into_iter().flatten().map(|asset| {
            let urls = asset.split_once('@').map_or(asset.as_str(), |(_, urls)| urls);
            urls.split(',').map(str::to_owned).collect()
        })
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &str> {
        let has_proxy = self.kube_proxy["enabled"] != false;
        let images = [
            Some(&self.containerd_config["sandboxImage"]),
            Some(&self.kubelet_config["podInfraContainerImage"]),
            Some(&self.kube_proxy["image"]).filter(|_| has_proxy),
            Some(&self.api_server_config["KubeAPIServer"]["image"]),
            Some(&self.control_plane_config["KubeControllerManager"]["image"]),
            Some(&self.control_plane_config["KubeScheduler"]["image"]),
        ];
        images.into_iter().flatten().filter_map(Value::as_str)
    }
}
