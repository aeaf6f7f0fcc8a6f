//! kelson's add-ons, one to a file.

pub(crate) mod amazon_vpc;
pub(crate) mod calico;
mod cert_manager;
pub(crate) mod cilium;
mod cloud_controller;
pub(crate) mod cluster_autoscaler;
mod coredns;
pub(crate) mod ebs_csi;
mod external_dns;
mod flannel;
pub(crate) mod iam_authenticator;
pub mod karpenter;
mod load_balancer_controller;
mod metrics_server;
mod node_local_dns;
mod node_problem_detector;
mod nvidia;
mod pod_identity_webhook;
mod snapshot_controller;
mod storage_classes;
pub(crate) mod termination_handler;

use kelson_manifest::{Cluster, Finding, Options};

use crate::codes;
use crate::declaration::Declaration;
use crate::inputs::AddonInputs;

pub(crate) struct CatalogueEntry {
    /// Also the release's name. Changing it reinstalls the add-on in every cluster.
    pub(crate) name: &'static str,
    /// The add-on's fields, if the manifest asks for it.
    options: fn(&Cluster) -> Option<&Options>,
    pub(crate) declare: fn(&AddonInputs<'_>) -> Declaration,
    /// What would keep the add-on from working.
    pub(crate) findings: fn(&Cluster, &Options) -> Vec<Finding>,
}

impl CatalogueEntry {
    const fn new(
        name: &'static str,
        options: fn(&Cluster) -> Option<&Options>,
        declare: fn(&AddonInputs<'_>) -> Declaration,
    ) -> Self {
        Self { name, options, declare, findings: |_, _| Vec::new() }
    }

    const fn checked(self, findings: fn(&Cluster, &Options) -> Vec<Finding>) -> Self {
        Self { findings, ..self }
    }

    /// The add-on's fields, unless `cluster` does not ask for it or has it disabled.
    fn options_in<'a>(&self, cluster: &'a Cluster) -> Option<&'a Options> {
        (self.options)(cluster).filter(|_| !cluster.addons.disabled.contains(self.name))
    }
}

/// The entries that `cluster` has, each with its fields of the manifest.
pub(crate) fn of(cluster: &Cluster) -> impl Iterator<Item = (&'static CatalogueEntry, &Options)> {
    ENTRIES.iter().filter_map(|entry| Some((entry, entry.options_in(cluster)?)))
}

/// Whether `name` is that of one of kelson's add-ons, in any cluster.
pub(crate) fn contains(name: &str) -> bool {
    ENTRIES.iter().any(|entry| entry.name == name)
}

const ENTRIES: &[CatalogueEntry] = &[
    cilium::ENTRY,
    calico::ENTRY,
    flannel::ENTRY,
    amazon_vpc::ENTRY,
    coredns::ENTRY,
    node_local_dns::ENTRY,
    cloud_controller::ENTRY,
    ebs_csi::ENTRY,
    storage_classes::ENTRY,
    snapshot_controller::ENTRY,
    load_balancer_controller::ENTRY,
    cluster_autoscaler::ENTRY,
    karpenter::ENTRY,
    termination_handler::ENTRY,
    external_dns::ENTRY,
    cert_manager::ENTRY,
    pod_identity_webhook::ENTRY,
    metrics_server::ENTRY,
    node_problem_detector::ENTRY,
    nvidia::ENTRY,
    iam_authenticator::ENTRY,
];

/// An error if kube-proxy is off under a `network` that does not take over its work.
fn needs_kube_proxy(cluster: &Cluster, network: &str) -> Option<Finding> {
    (!*cluster.kube_proxy).then(|| {
        let message = format!("kube-proxy is off, and {network} does not implement Services");
        let finding = Finding::error(codes::ADDON_NEEDS, message);
        finding.at(cluster.kube_proxy.span).hint("remove kubeProxy.enabled: false")
    })
}

/// An error for each item of the list `field`, written with commas, that `addon` exits on.
fn unknown_choices(addon: &str, options: &Options, field: &str, known: &[&str]) -> Vec<Finding> {
    let Some(written) = options.fields.get(field) else { return Vec::new() };
    let items = written.as_str().unwrap_or_default().split(',');
    let finding = |item| {
        let message = format!("{addon} would not start: it cannot use the {field} `{item}`");
        let hint = format!("choose among {}", known.join(", "));
        Finding::error(codes::ADDON_SETTING, message).at(written.span).hint(hint)
    };
    items.filter(|item| !item.is_empty() && !known.contains(item)).map(finding).collect()
}
