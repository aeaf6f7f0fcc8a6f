//! How the settings of Kubernetes' programs differ between kOps' machines and kelson's.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_manifest::{Components, Finding};
use kelson_protocol::{ComponentSettings, NodeConfig};
use serde::Serialize;
use serde_json::Value;

use super::manifest::plain;
use super::refusal;
use crate::Stored;

/// The settings that tokens and running pods depend on.
const VITAL: [&str; 6] = [
    "--api-audiences",
    "--cluster-cidr",
    "--service-account-issuer",
    "--service-cluster-ip-range",
    "clusterDNS",
    "clusterDomain",
];

/// The fields of kOps' that no manifest may set, by program, each with its setting.
const RESERVED: [(&str, &str, &str); 10] = [
    (API_SERVER, "kubeAPIServer.requestheaderAllowedNames", "--requestheader-allowed-names"),
    (
        API_SERVER,
        "kubeAPIServer.requestheaderExtraHeaderPrefixes",
        "--requestheader-extra-headers-prefix",
    ),
    (API_SERVER, "kubeAPIServer.requestheaderGroupHeaders", "--requestheader-group-headers"),
    (API_SERVER, "kubeAPIServer.requestheaderUsernameHeaders", "--requestheader-username-headers"),
    (API_SERVER, "kubeAPIServer.securePort", "--secure-port"),
    (API_SERVER, "kubeAPIServer.serviceClusterIPRange", "--service-cluster-ip-range"),
    (CONTROLLER_MANAGER, "kubeControllerManager.cloudProvider", "--cloud-provider"),
    (
        CONTROLLER_MANAGER,
        "kubeControllerManager.useServiceAccountCredentials",
        "--use-service-account-credentials",
    ),
    ("kubelet", "kubelet.cgroupDriver", "cgroupDriver"),
    ("kubelet", "kubelet.cloudProvider", "--cloud-provider"),
];
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FlagChange {
    pub component: String,
    /// A flag with its dashes, or the path of a field in the component's file.
    pub flag: String,
    /// The value in kOps' completed Cluster.
    pub from: Option<String>,
    pub to: Option<String>,
    pub groups: Vec<String>,
}

impl FlagChange {
    /// The refusal of a change that the running cluster would not survive.
    pub fn refusal(&self) -> Option<Finding> {
        let Self { component, flag, from, to, .. } = self;
        let from = from.as_ref().filter(|_| VITAL.contains(&&**flag))?;
        let to = to.as_deref().unwrap_or("nothing");
        Some(refusal(
            format!("{component}'s {flag} would change from {from} to {to}"),
            "write the present value into the Cluster with `kops edit cluster`, and update",
        ))
    }
}

impl Stored {
    /// What differs on the machines of `configs`, whose programs have the settings that
    /// `settings_of` gives by their names. A path or an address that only kelson sets is left out.
    pub fn flag_changes<'a>(
        &self,
        configs: impl Iterator<Item = &'a NodeConfig>,
        settings_of: impl Fn(&NodeConfig) -> BTreeMap<String, ComponentSettings>,
    ) -> Vec<FlagChange> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for config in configs {
            let Some(group) = self.cluster.group(&config.group) else { continue };
            let mut both: Vec<_> = (settings_of(config).into_iter())
                .map(|(name, ours)| (self.settings(&group.components, &name), flat(&ours), name))
                .collect();
            let version = |text: &str| BTreeMap::from([("version".to_owned(), text.to_owned())]);
            let containerd = self.spec.text("containerd.version").map(version).unwrap_or_default();
            both.push((containerd, version(&config.versions.containerd), "containerd".to_owned()));
            for (before, after, component) in both {
                for flag in before.keys().chain(after.keys()).unique() {
                    let (from, to) = (before.get(flag).cloned(), after.get(flag).cloned());
                    if from != to && (from.is_some() || to.as_deref().is_some_and(is_behaviour)) {
                        let change = (component.clone(), flag.clone(), from, to);
                        groups.entry(change).or_default().push(config.group.clone());
                    }
                }
            }
        }
        let change = |((component, flag, from, to), groups)| FlagChange {
            component,
            flag,
            from,
            to,
            groups,
        };
        groups.into_iter().map(change).collect()
    }

    /// Those with which kOps runs the program of this `name`.
    fn settings(&self, components: &Components, name: &str) -> BTreeMap<String, String> {
        let mut all = flat(match name {
            API_SERVER => &components.api_server,
            CONTROLLER_MANAGER => &components.controller_manager,
            "kube-scheduler" => &components.scheduler,
            "kube-proxy" => &components.kube_proxy,
            _ => &components.kubelet,
        });
        for (_, field, setting) in RESERVED.into_iter().filter(|(program, ..)| *program == name) {
            flatten(setting.to_owned(), self.spec.at(field), &mut all);
        }
        all
    }
}

fn is_behaviour(value: &str) -> bool {
    !value.is_empty() && !value.starts_with('/') && !value.contains("://") && value != "0.0.0.0"
}

fn flat(settings: &ComponentSettings) -> BTreeMap<String, String> {
    let flags = settings.flags.iter().map(|(name, values)| (format!("--{name}"), values.join(",")));
    let mut all = flags.collect();
    let fields =
        settings.config.iter().filter(|(key, _)| !["apiVersion", "kind"].contains(&&***key));
    fields.for_each(|(key, value)| flatten(key.clone(), value, &mut all));
    all
}

fn flatten(path: String, value: &Value, all: &mut BTreeMap<String, String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| flatten(format!("{path}.{key}"), value, all));
        }
        Value::Array(items) => _ = all.insert(path, items.iter().map(plain).join(",")),
        value => _ = all.insert(path, plain(value)),
    }
}
