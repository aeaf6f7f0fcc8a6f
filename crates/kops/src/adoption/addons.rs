//! kOps' add-ons, and which of kelson's can take their place.

use std::collections::BTreeMap;

use kelson_protocol::addon::{Chart, Release};
use serde_json::Value;

use super::manifest::plain;
use crate::addons::listed;
use crate::{Layout, Place};

/// kelson's name for each add-on that can be converted, and what kOps' names for it begin with.
const COUNTERPARTS: [(&str, &str); 16] = [
    ("aws-cloud-controller-manager", "aws-cloud-controller."),
    ("aws-ebs-csi-driver", "aws-ebs-csi-driver."),
    ("aws-load-balancer-controller", "aws-load-balancer-controller."),
    ("aws-node-termination-handler", "node-termination-handler."),
    ("cert-manager", "certmanager."),
    ("cilium", "networking.cilium."),
    ("cluster-autoscaler", "cluster-autoscaler."),
    ("coredns", "coredns."),
    ("external-dns", "external-dns."),
    ("metrics-server", "metrics-server."),
    ("node-local-dns", "nodelocaldns."),
    ("node-problem-detector", "node-problem-detector."),
    ("nvidia-device-plugin", "nvidia."),
    ("objects", "cluster-addons."),
    ("pod-identity-webhook", "eks-pod-identity-webhook."),
    ("snapshot-controller", "snapshot-controller."),
];

/// The keys of `cilium-config` that all of a cluster's agents must agree on, with the chart's
/// values for them.
const DATAPATH: [(&str, &str); 6] = [
    ("ipam", "/ipam/mode"),
    ("routing-mode", "/routingMode"),
    ("tunnel-protocol", "/tunnelProtocol"),
    ("kube-proxy-replacement", "/kubeProxyReplacement"),
    ("enable-ipv4-masquerade", "/enableIPv4Masquerade"),
    ("ipv4-native-routing-cidr", "/ipv4NativeRoutingCIDR"),
];

/// What kOps' name for kelson's add-on `name` begins with, if the one can take the other's place.
pub fn counterpart(name: &str) -> Option<&'static str> {
    COUNTERPARTS.into_iter().find(|(ours, _)| *ours == name).map(|(_, theirs)| theirs)
}

/// An entry of kOps' channel.
#[derive(Clone, Debug)]
pub struct KopsAddon {
    name: String,
    pub manifest: Place,
}

impl KopsAddon {
    /// The entry of `channel` whose name begins with `start`.
    pub fn find(layout: &Layout, channel: &[u8], start: &str) -> Option<Self> {
        let found = listed(channel).into_iter().find(|it| it.name.starts_with(start))?;
        Some(Self { name: found.name, manifest: layout.addons().join(&found.manifest) })
    }

    /// The annotation of `kube-system` by which kOps knows that it has installed the add-on.
    pub fn mark(&self) -> String {
        format!("addons.k8s.io/{}", self.name)
    }

    /// The objects in the text of its [`Self::manifest`], unless that is damaged.
    pub fn objects(manifest: &[u8]) -> Option<Vec<Value>> {
        // Some are megabytes of definitions, which is past the parser's usual budget.
        let options = serde_saphyr::options! { budget: None, strict_booleans: true };
        let text = str::from_utf8(manifest).ok()?;
        let documents = serde_saphyr::from_multiple_with_options::<Value>(text, options).ok()?;
        Some(documents.into_iter().filter(Value::is_object).collect())
    }
}

/// How the agents of `release` would differ from those that run `image` with `config`, in a way
/// that keeps the two from carrying each other's traffic.
pub fn cilium_mismatch(
    image: &str,
    config: &BTreeMap<String, String>,
    Release { chart, values, .. }: &Release,
) -> Option<String> {
    if let Chart::Published { version: Some(version), .. } = chart
        && image.split('@').next().is_none_or(|it| !it.ends_with(&format!(":v{version}")))
    {
        return Some(format!("the cluster runs {image}, and the manifest has {version}"));
    }
    DATAPATH.into_iter().find_map(|(key, pointer)| {
        let (running, wanted) = (config.get(key)?, plain(values.pointer(pointer)?));
        (*running != wanted).then(|| format!("its {key} would change from {running} to {wanted}"))
    })
}
