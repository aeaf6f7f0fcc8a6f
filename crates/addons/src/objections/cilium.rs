//! What Cilium's chart and agent refuse, and what leaves its pods without a network.

use kelson_manifest::{Cluster, Finding, Options};
use serde_json::Value;

use super::Objections;
use crate::catalogue::cilium::{encryption, replaces_kube_proxy, tunnel, version};
use crate::codes::ADDON_CONFLICT;

pub(crate) fn findings(cluster: &Cluster, options: &Options) -> Vec<Finding> {
    let mut it = Objections::new(cluster, "cilium", "networking.cilium", options);
    routing(cluster, &mut it);
    features(cluster, &mut it);
    extra_config(cluster, &mut it);
    identity(&mut it);
    it.among("bpfLBAlgorithm", "maglev random");
    it.among("bpfLBMaglevTableSize", "251 509 1021 2039 4093 8191 16381 32749 65521 131071");
    it.among("enablePolicy", "always default never");
    it.found
}

fn routing(cluster: &Cluster, it: &mut Objections<'_>) {
    let (is_eni, tunnel) = (cluster.cni.uses_vpc_addresses(), tunnel(cluster, it.options));
    let is_native = tunnel == "disabled";
    if is_eni && !is_native {
        let problem = format!("is {tunnel}, and with `ipam: eni` Cilium's agent exits on a tunnel");
        it.conflict("tunnel", problem, "remove one of the two");
    }
    if it.on("autoDirectNodeRoutes") && !is_native {
        let problem = format!("is on, and Cilium's agent exits on that with the tunnel {tunnel}");
        it.conflict("autoDirectNodeRoutes", problem, "remove it");
    }
    let controller = cluster.addons.cloud_controller.as_ref();
    let is_routed = controller.and_then(|it| it.flag("configureCloudRoutes")) == Some(true);
    if is_native && !is_eni && !is_routed {
        it.doubt(
            "tunnel",
            "is disabled without `ipam: eni`, and the VPC drops packets with the pods' addresses",
            "remove it, or set `ipam: eni`, or cloudControllerManager.configureCloudRoutes",
        );
    }
    if it.on("disableMasquerade") && it.on("enableBPFMasquerade") {
        // Earlier agents turn the second off.
        let exits = !version(cluster, it.options).starts_with("1.18.");
        let problem = "contradicts disableMasquerade, and from 1.19 Cilium's agent exits on that";
        it.add(exits, ADDON_CONFLICT, "enableBPFMasquerade", problem, "remove one of the two");
    }
    if it.on("disableMasquerade") && !is_eni && !is_routed {
        it.doubt(
            "disableMasquerade",
            "is on without `ipam: eni`, so pods get no answer from outside the cluster",
            "remove it, unless something else masquerades",
        );
    }
    if it.options.text("ipam") == Some("crd") {
        let problem = "is crd, and nothing of kelson's gives the CiliumNodes their addresses";
        it.doubt("ipam", problem, "write kubernetes or eni");
    }
    if let Some(mode) = it.options.text("chainingMode").filter(|m| !["none", "portmap"].contains(m))
    {
        let problem = format!("is {mode}, and the cluster has no other CNI for Cilium to follow");
        it.doubt("chainingMode", problem, "remove it, unless you install that CNI");
    }
}

fn features(cluster: &Cluster, it: &mut Objections<'_>) {
    let encryption = encryption(it.options);
    if encryption == Some("ipsec") && it.on("enableHostFirewall") {
        let problem = "is on, and Cilium's agent exits on that with IPsec (enableEncryption)";
        it.conflict("enableHostFirewall", problem, "set encryptionType: wireguard");
    }
    if encryption.is_none() && it.options.get("encryptionType").is_some() {
        let problem = "encrypts nothing without enableEncryption";
        it.doubt("encryptionType", problem, "set enableEncryption: true");
    }
    if encryption != Some("wireguard") && it.on("nodeEncryption") {
        let hint = "set enableEncryption: true and encryptionType: wireguard";
        it.doubt("nodeEncryption", "has no effect without WireGuard", hint);
    }
    if let Some(mode @ ("always" | "never")) = it.options.text("enablePolicy") {
        let problem = format!("is {mode}, which kOps passes over and kelson applies");
        it.doubt("enablePolicy", problem, "remove it, unless you mean it");
    }
    for field in ["ingress.enabled", "gatewayAPI.enabled"] {
        if it.on(field) && it.options.flag("enableL7Proxy") == Some(false) {
            let problem = "requires the proxy that enableL7Proxy turns off, so the chart fails";
            it.conflict(field, problem, "remove enableL7Proxy");
        }
        if it.on(field) && !replaces_kube_proxy(cluster, it.options) {
            let problem = "serves nothing unless Cilium replaces kube-proxy";
            it.doubt(field, problem, "set enableNodePort: true");
        }
    }
}

/// `extraConfig` goes straight into the agent's settings, over what the options have set.
fn extra_config(cluster: &Cluster, it: &mut Objections<'_>) {
    let options = it.options;
    let extra = |key: &str| options.get("extraConfig")?.get(key)?.as_str();
    let is_on = |key: &str| extra(key).map(|value| value == "true");
    let in_bpf = is_on("enable-bpf-masquerade").unwrap_or(it.on("enableBPFMasquerade"));
    let masquerades = is_on("enable-ipv4-masquerade").unwrap_or(!it.on("disableMasquerade"));
    // kelson names the interfaces where pods have VPC addresses and iptables masquerades them.
    let has_interfaces = extra("egress-masquerade-interfaces")
        .map_or(cluster.cni.uses_vpc_addresses() && !it.on("enableBPFMasquerade"), |names| {
            !names.is_empty()
        });
    let is_tunnel = extra("routing-mode")
        .map_or(tunnel(cluster, options) != "disabled", |mode| mode == "tunnel");
    let is_set = |key| is_on(key) == Some(true);
    for (is_fatal, key, relation) in [
        (masquerades && in_bpf && has_interfaces, "egress-masquerade-interfaces", "beside"),
        (
            masquerades && in_bpf && is_set("enable-masquerade-to-route-source"),
            "enable-masquerade-to-route-source",
            "beside",
        ),
        (
            !(masquerades && in_bpf) && is_set("enable-ip-masq-agent"),
            "enable-ip-masq-agent",
            "without",
        ),
    ] {
        if is_fatal {
            let problem = format!("leaves {key} {relation} BPF masquerading, so the agent exits");
            it.conflict("extraConfig", problem, "remove it, or change enableBPFMasquerade");
        }
    }
    if is_tunnel && is_set("auto-direct-node-routes") {
        let problem = "has auto-direct-node-routes, and the agent exits on that with a tunnel";
        it.conflict("extraConfig", problem, "remove it");
    }
}

fn identity(it: &mut Objections<'_>) {
    let extra = it.options.get("extraConfig").and_then(Value::as_object);
    let mode = it.options.text("identityAllocationMode");
    if mode == Some("kvstore") && !extra.is_some_and(|config| config.contains_key("kvstore")) {
        let problem = "is kvstore, and kelson runs no etcd for Cilium";
        it.conflict("identityAllocationMode", problem, "remove it");
    }
    let name = it.options.text("clusterName").unwrap_or("default");
    let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
    if name.len() > 32 || name.trim_matches('-') != name || !name.chars().all(is_allowed) {
        let hint = "use at most 32 lower-case letters, digits and inner dashes";
        it.refuse("clusterName", format_args!("is {name}, which Cilium refuses"), hint);
    }
    if name == "default" && it.number("clusterID").is_some_and(|id| id != 0) {
        it.conflict("clusterID", "requires a clusterName other than default", "set clusterName");
    }
}
