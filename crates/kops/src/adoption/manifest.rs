//! The manifest of the adopted cluster: the user's documents, with what kOps had decided for them,
//! and with what its add-ons expect of a machine.

use itertools::Itertools;
use kelson_manifest::{Dns, Documents, EditError, Kind, Sources};
use kelson_model::survey::Deployed;
use kelson_protocol::adoption::internal_host;
use serde_json::{Value, json};

use crate::Stored;
use crate::spec::Spec;

/// The path of the annotation that names the add-ons which are still kOps'.
pub const UNMANAGED: &str = "metadata.annotations.kelson/unmanaged-addons";

/// The defaults of kOps' that running pods depend on, and that kelson's may differ from.
const PINNED: [&str; 5] = [
    "kubernetesVersion",
    "podCIDR",
    "serviceClusterIPRange",
    "networking.cilium.version",
    "networking.cilium.enableBPFMasquerade",
];
/// The fields of `cloudConfig` that nodeup writes for the cloud controller, with their keys there.
const CLOUD_CONFIG: [(&str, &str); 4] = [
    ("disableSecurityGroupIngress", "DisableSecurityGroupIngress"),
    ("elbSecurityGroup", "ElbSecurityGroup"),
    ("nlbSecurityGroupMode", "NLBSecurityGroupMode"),
    ("nodeIPFamilies", "NodeIPFamilies"),
];

impl Stored {
    /// `documents` are all that the user has written.
    pub fn adopted(
        &self,
        mut documents: Documents,
        deployed: &Deployed,
    ) -> Result<Documents, EditError> {
        let read = kelson_manifest::read(&Sources::single("", documents.to_string())).cluster;
        let addons = read.iter().flat_map(kelson_addons::select).map(|it| it.name()).join(",");
        for cluster in documents.0.iter_mut().filter(|it| it.kind() == Kind::Cluster) {
            let written = Spec(cluster.to_json());
            let appended =
                [("fileAssets", vec![self.cloud_config()]), ("hooks", self.hosts(deployed))];
            let appended = appended.into_iter().filter(|(_, more)| !more.is_empty());
            let lists = appended.map(|(path, more)| {
                (path.to_owned(), json!([written.items(path), &more].concat()))
            });
            for (path, value) in self.pins(&written, deployed).into_iter().chain(lists) {
                cluster.set(&format!("spec.{path}={}", plain(&value)))?;
            }
            cluster.set(&format!("{UNMANAGED}={addons}"))?;
        }
        Ok(documents)
    }

    /// The value that each field has in effect, where the user has left it to kOps.
    fn pins(&self, written: &Spec, deployed: &Deployed) -> Vec<(String, Value)> {
        let issuer = "kubeAPIServer.serviceAccountIssuer";
        let usual = format!("https://{}", internal_host("api", self.name()));
        let has_own_issuer = self.cluster.iam.discovery.is_none() && *self.spec.at(issuer) != usual;
        let paths = PINNED.into_iter().chain(has_own_issuer.then_some(issuer));
        let mut pins: Vec<_> = paths.map(|it| (it.to_owned(), self.spec.at(it).clone())).collect();
        if let Some(live) = self.api_balancer(deployed) {
            let path = "api.loadBalancer.crossZoneLoadBalancing".to_owned();
            pins.push((path, live.balancer.resource.cross_zone.into()));
        }
        pins.retain(|(path, _)| written.at(path).is_null() || path == "kubernetesVersion");

        let running = self.etcd();
        for (place, etcd) in written.items("etcdClusters").iter().enumerate() {
            let mut applied = self.spec.items("etcdClusters").iter();
            let applied = applied.find(|it| it["name"] == etcd["name"]).unwrap_or(&Value::Null);
            pins.push((format!("etcdClusters[{place}].version"), applied["version"].clone()));
            let Some(running) = running.iter().find(|it| etcd["name"] == it.name) else { continue };
            for (seat, member) in etcd["etcdMembers"].as_array().into_iter().flatten().enumerate() {
                let name = member["name"].as_str().unwrap_or_default();
                let volume = running.volumes(name, &deployed.etcd_volumes).pop();
                let path = format!("etcdClusters[{place}].etcdMembers[{seat}].encryptedVolume");
                pins.extend(volume.map(|it| (path, it.volume.resource.disk.encrypted.into())));
            }
        }
        pins.retain(|(_, value)| !value.is_null());
        pins
    }

    fn cloud_config(&self) -> Value {
        let lines = CLOUD_CONFIG.into_iter().flat_map(|(field, key)| {
            let values = match &self.spec.at("cloudConfig")[field] {
                Value::Null => &[][..],
                Value::Array(all) => all,
                one => std::slice::from_ref(one),
            };
            values.iter().map(move |value| format!("{key} = {}\n", plain(value)))
        });
        json!({
            "name": "kops-cloud-config",
            "path": "/etc/kubernetes/cloud.config",
            "roles": ["ControlPlane"],
            "content": format!("[global]\n{}", lines.format("")),
        })
    }

    /// The hooks that put the API's internal name into `/etc/hosts`, where no zone has it.
    fn hosts(&self, deployed: &Deployed) -> Vec<Value> {
        let balancer =
            self.api_balancer(deployed).filter(|_| matches!(*self.cluster.dns, Dns::None));
        let Some(balancer) = balancer else { return Vec::new() };
        let host = internal_host("api", self.name());
        let hook = |name: &str, role: &str, addresses: Vec<String>| {
            let lines = addresses.iter().map(|address| format!("echo {address} {host};")).join(" ");
            let script = format!("grep -qF {host} /etc/hosts || {{ {lines} }} >> /etc/hosts");
            json!({
                "name": format!("kops-hosts-{name}.service"),
                "roles": [role],
                "before": ["kubelet.service"],
                "manifest": format!("Type=oneshot\nExecStart=/bin/sh -c '{script}'\n"),
            })
        };
        vec![
            hook("control-plane", "ControlPlane", vec!["127.0.0.1".to_owned()]),
            hook("node", "Node", balancer.addresses.keys().map(ToString::to_string).collect()),
        ]
    }
}

/// A text as it is, and anything else as JSON.
pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
