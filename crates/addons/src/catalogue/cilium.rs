//! Cilium: an overlay or addresses of the VPC, with or without kube-proxy.

use kelson_iam::policy::Grant;
use kelson_manifest::{Cluster, Cni, Finding, Options};
use kelson_protocol::addon::marks;
use kelson_protocol::ports;
use serde_json::{Value, json};

use super::CatalogueEntry;
use crate::Protocol::{Icmp, Ip, Tcp, Udp};
use crate::codes;
use crate::declaration::{AwsClient, Declaration, Workload, object};
use crate::downloads::ChartImage;
use crate::inputs::{AddonInputs, pin};
use crate::objections;
use crate::placement;
use crate::rights::{self, AwsService, Scoped};
use crate::values::merged;

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new("cilium", options, declare).checked(findings);

/// Cilium moves one minor at a time, so neighbouring pins may be no further apart.
const VERSIONS: &[(u32, &str)] = &[(32, "1.18.12"), (34, "1.19.6"), (37, "1.20.5")];

fn options(cluster: &Cluster) -> Option<&Options> {
    if let Cni::Cilium(options) = &*cluster.cni { Some(options) } else { None }
}

pub(crate) fn version<'a>(cluster: &Cluster, options: &'a Options) -> &'a str {
    options.text("version").unwrap_or_else(|| pin(cluster, VERSIONS)).trim_start_matches('v')
}

pub(crate) fn tunnel<'a>(cluster: &Cluster, options: &'a Options) -> &'a str {
    let default = if cluster.cni.uses_vpc_addresses() { "disabled" } else { "vxlan" };
    options.text("tunnel").unwrap_or(default)
}

/// Masquerading in BPF is part of the replacement for kube-proxy.
pub(crate) fn replaces_kube_proxy(cluster: &Cluster, options: &Options) -> bool {
    let asks = |field| options.flag(field) == Some(true);
    asks("enableNodePort") || asks("enableBPFMasquerade") || !*cluster.kube_proxy
}

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let version = version(inputs.cluster, inputs.options);
    let eni = inputs.cluster.cni.uses_vpc_addresses();
    let tunnel = tunnel(inputs.cluster, inputs.options);
    let encryption = encryption(inputs.options);
    let values = [datapath(inputs, tunnel), features(inputs), pods(inputs)].into_iter();

    let operator = eni.then(|| AwsClient {
        service_account: "cilium-operator",
        workload: Workload::Controller("cilium-operator"),
        container: "cilium-operator",
        grants: operator_grants(inputs.cluster),
    });
    let values = values.fold(json!({}), merged);
    let mark = json!({"metadata": {"labels": {marks::CHANGES_WITH_MACHINES: "true"}}});
    Declaration::chart("https://helm.cilium.io", "cilium", version, values)
        .running_all(images(inputs, version))
        .patched(object("apps/v1", "DaemonSet", "cilium", mark))
        .port(tunnel == "vxlan", Udp(8472), "Cilium's VXLAN overlay")
        .port(tunnel == "geneve", Udp(6081), "Cilium's Geneve overlay")
        .port(true, Tcp(4240), "Cilium's health checks")
        .port(true, Icmp, "Cilium's health checks")
        .port(inputs.on("hubble.enabled"), Tcp(4244), "Hubble")
        .port(encryption == Some("wireguard"), Udp(51871), "Cilium's WireGuard tunnels")
        .port(encryption == Some("ipsec"), Ip(50), "Cilium's IPsec tunnels")
        .calling_aws(operator)
}

fn datapath(inputs: &AddonInputs<'_>, tunnel: &str) -> Value {
    let cluster = inputs.cluster;
    let eni = cluster.cni.uses_vpc_addresses();
    let native = tunnel == "disabled";
    // `hostscope` is the old name of the default.
    let ipam = inputs.options.text("ipam").filter(|mode| *mode != "hostscope");
    let masquerades = !inputs.on("disableMasquerade");
    // With addresses of the VPC, iptables has no range to know pods by, and needs the interfaces.
    let by_interface = eni && masquerades && !inputs.on("enableBPFMasquerade");
    let unmasked = cluster.network.non_masquerade_cidr.to_string();
    let tags = json!({rights::cluster_tag(cluster): "owned"});
    // Loose interfaces with these tags are deleted, and a control-plane node's is loose while the
    // node is replaced.
    let garbage = merged(json!({"io.cilium/cilium-managed": "true"}), tags.clone());
    json!({
        // Cilium starts before Services work.
        "k8sServiceHost": "127.0.0.1",
        "k8sServicePort": ports::LOCAL_API,
        "kubeProxyReplacement": replaces_kube_proxy(cluster, inputs.options),
        "ipam": {
            "mode": ipam.unwrap_or("kubernetes"),
            "operator": {"clusterPoolIPv4PodCIDRList": [cluster.network.pod_cidr.to_string()]},
        },
        "eni": eni.then(|| json!({"enabled": true, "eniTags": tags, "gcTags": garbage})),
        "routingMode": if native { "native" } else { "tunnel" },
        "tunnelProtocol": (!native).then_some(tunnel),
        "ipv4NativeRoutingCIDR": (native && !eni).then_some(unmasked),
        "autoDirectNodeRoutes": inputs.get("autoDirectNodeRoutes"),
        "enableIPv4Masquerade": masquerades,
        "egressMasqueradeInterfaces": by_interface.then_some("e+"),
        "bpf": {
            "masquerade": inputs.get("enableBPFMasquerade"),
            "preallocateMaps": inputs.get("preallocateBPFMaps"),
            "monitorAggregation": inputs.get("monitorAggregation"),
            "ctAnyMax": inputs.get("bpfCTGlobalAnyMax"),
            "ctTcpMax": inputs.get("bpfCTGlobalTCPMax"),
            "lbMapMax": inputs.get("bpfLBMapMax"),
            "natMax": inputs.get("bpfNATGlobalMax"),
            "neighMax": inputs.get("bpfNeighGlobalMax"),
            "policyMapMax": inputs.get("bpfPolicyMapMax"),
        },
        "loadBalancer": {
            "algorithm": inputs.get("bpfLBAlgorithm"),
            "serviceTopology": inputs.get("enableServiceTopology"),
        },
        "maglev": {"tableSize": inputs.get("bpfLBMaglevTableSize")},
        "socketLB": {
            "enabled": inputs.get("bpfLBSock"),
            "hostNamespaceOnly": inputs.get("bpfLBSockHostNSOnly"),
        },
        "cni": {"chainingMode": inputs.get("chainingMode"), "exclusive": inputs.get("cniExclusive")},
        "encryption": encryption(inputs.options).map(|kind| {
            json!({"enabled": true, "type": kind, "nodeEncryption": inputs.get("nodeEncryption")})
        }),
    })
}

fn features(inputs: &AddonInputs<'_>) -> Value {
    let prefixes = inputs.text("ingress.loadBalancerAnnotationPrefixes");
    let prefixes = prefixes.map(|text| text.split_whitespace().collect::<Value>());
    let unreachable = json!({"enable-unreachable-routes": inputs.text("enableUnreachableRoutes")});
    json!({
        "cluster": {"name": inputs.get("clusterName"), "id": inputs.get("clusterID")},
        "debug": {"enabled": inputs.get("debug")},
        "l7Proxy": inputs.get("enableL7Proxy"),
        "localRedirectPolicies": {"enabled": inputs.get("enableLocalRedirectPolicy")},
        "hostFirewall": {"enabled": inputs.get("enableHostFirewall")},
        "endpointHealthChecking": {"enabled": inputs.get("enableEndpointHealthChecking")},
        "policyEnforcementMode": inputs.get("enablePolicy"),
        "disableEndpointCRD": inputs.get("disableEndpointCRD"),
        "identityAllocationMode": inputs.get("identityAllocationMode"),
        "identityChangeGracePeriod": inputs.get("identityChangeGracePeriod"),
        "dnsProxy": {"dnsRejectResponseCode": inputs.get("toFqdnsDnsRejectResponseCode")},
        "prometheus": {
            "enabled": inputs.get("enablePrometheusMetrics"),
            "port": inputs.or("agentPrometheusPort", 9090),
            "metrics": inputs.get("metrics"),
        },
        "hubble": {
            "enabled": inputs.on("hubble.enabled"),
            "relay": {"enabled": inputs.on("hubble.enabled")},
            "metrics": {"enabled": inputs.get("hubble.metrics")},
        },
        "ingressController": {
            "enabled": inputs.on("ingress.enabled"),
            "enforceHttps": inputs.get("ingress.enforceHttps"),
            "loadbalancerMode": inputs.get("ingress.defaultLoadBalancerMode"),
            "ingressLBAnnotationPrefixes": prefixes,
            "secretsNamespace": {"sync": inputs.get("ingress.enableSecretsSync")},
            "service": {"name": inputs.get("ingress.sharedLoadBalancerServiceName")},
        },
        "gatewayAPI": {
            "enabled": inputs.on("gatewayAPI.enabled"),
            "secretsNamespace": {"sync": inputs.get("gatewayAPI.enableSecretsSync")},
        },
        "extraConfig": merged(unreachable, inputs.or("extraConfig", json!({}))),
    })
}

fn images(inputs: &AddonInputs<'_>, version: &str) -> Vec<ChartImage> {
    let image = |at, suffix| ChartImage::InValues { at, suffix, tag: format!("v{version}") };
    let operator = if inputs.cluster.cni.uses_vpc_addresses() { "-aws" } else { "-generic" };
    let relay = inputs.on("hubble.enabled").then(|| image("/hubble/relay/image", ""));
    [image("/image", ""), image("/operator/image", operator)].into_iter().chain(relay).collect()
}

fn pods(inputs: &AddonInputs<'_>) -> Value {
    let registry = inputs.text("registry").unwrap_or_else(|| "quay.io".into());
    let image = |name| json!({"repository": inputs.mirrored(&format!("{registry}/cilium/{name}"))});
    let eni = inputs.cluster.cni.uses_vpc_addresses();
    let anywhere = || placement::control_plane_too(inputs.cluster);
    let mut tolerations = if eni { inputs.tolerations() } else { anywhere() };
    // No Node is Ready before the operator has run.
    tolerations.push(placement::tolerate(placement::NOT_READY));
    json!({
        "image": image("cilium"),
        "resources": inputs.resources("25m", "128Mi"),
        "podAnnotations": inputs.get("agentPodAnnotations"),
        // The agents read their configuration only when they start.
        "rollOutCiliumPods": true,
        // A restart cuts the traffic of the Node's pods that passes the proxy.
        "updateStrategy": {"type": "OnDelete"},
        // The proxy runs inside the agent, which saves a pod on every Node.
        "envoy": {"enabled": false},
        "hubble": {"relay": {"image": image("hubble-relay"), "tolerations": anywhere()}},
        "operator": {
            "image": image("operator"),
            "replicas": inputs.replicas(),
            "rollOutPods": true,
            "podAnnotations": inputs.get("operatorPodAnnotations"),
            "nodeSelector": inputs.node_selector().filter(|_| eni),
            "tolerations": tolerations,
        },
    })
}

pub(crate) fn encryption(options: &Options) -> Option<&str> {
    options.flag("enableEncryption")?.then(|| options.text("encryptionType").unwrap_or("ipsec"))
}

fn findings(cluster: &Cluster, options: &Options) -> Vec<Finding> {
    let keys = (encryption(options) == Some("ipsec")).then(|| {
        Finding::warning(
            codes::ADDON_NEEDS,
            "Cilium waits for its IPsec keys, and no Node is Ready until then",
        )
        .at(options.span)
        .hint("create the Secret kube-system/cilium-ipsec-keys, or set encryptionType: wireguard")
    });
    keys.into_iter().chain(objections::cilium::findings(cluster, options)).collect()
}

fn operator_grants(cluster: &Cluster) -> Vec<Grant> {
    let mut grants = rights::pod_interfaces(cluster, &rights::cluster_tag(cluster), "owned");
    // A machine's first interface serves pods too, and Cilium does not tag it.
    let addresses =
        AwsService::new(cluster, "ec2").allow(rights::POD_ADDRESSES, &["network-interface/*"]);
    grants.push(addresses.because("give pods addresses"));
    grants
}
