//! Cilium: an overlay or addresses of the VPC, with or without kube-proxy.

use kelson_manifest::{Cluster, Cni, Finding, Options};
use kelson_protocol::ports;
use serde_json::{Value, json};

use super::Entry;
use crate::Protocol::{Icmp, Ip, Tcp, Udp};
use crate::codes;
use crate::declaration::{Caller, Declaration, Workload};
use crate::rights;
use crate::site::Site;
use crate::values::merged;

pub(super) const ENTRY: Entry = Entry::new("cilium", options, declare).checked(findings);

/// Cilium moves one minor at a time, so neighbouring pins may be no further apart.
const VERSIONS: &[(u32, &str)] = &[(32, "1.18.12"), (34, "1.19.6")];

fn options(cluster: &Cluster) -> Option<&Options> {
    if let Cni::Cilium(options) = &*cluster.cni { Some(options) } else { None }
}

fn declare(site: &Site<'_>) -> Declaration {
    let version = site.text("version").unwrap_or_else(|| site.pin(VERSIONS).to_owned());
    let eni = site.cluster.cni.uses_vpc_addresses();
    let tunnel =
        site.text("tunnel").unwrap_or_else(|| if eni { "disabled" } else { "vxlan" }.into());
    let encryption = encryption(site.options);
    let values = [datapath(site, &tunnel), features(site), pods(site)].into_iter();

    let operator = eni.then(|| Caller {
        service_account: "cilium-operator",
        workload: Workload::Controller("cilium-operator"),
        container: "cilium-operator",
        grants: rights::pod_interfaces(site.cluster, &rights::cluster_tag(site.cluster), "owned"),
    });
    let values = values.fold(json!({}), merged);
    Declaration::chart("https://helm.cilium.io", "cilium", version.trim_start_matches('v'), values)
        .port(tunnel == "vxlan", Udp(8472), "Cilium's VXLAN overlay")
        .port(tunnel == "geneve", Udp(6081), "Cilium's Geneve overlay")
        .port(true, Tcp(4240), "Cilium's health checks")
        .port(true, Icmp, "Cilium's health checks")
        .port(site.on("hubble.enabled"), Tcp(4244), "Hubble")
        .port(encryption == Some("wireguard"), Udp(51871), "Cilium's WireGuard tunnels")
        .port(encryption == Some("ipsec"), Ip(50), "Cilium's IPsec tunnels")
        .calling_aws(operator)
}

fn datapath(site: &Site<'_>, tunnel: &str) -> Value {
    let cluster = site.cluster;
    let eni = cluster.cni.uses_vpc_addresses();
    let native = tunnel == "disabled";
    // Masquerading in BPF is part of the replacement for kube-proxy.
    let replacement =
        site.on("enableNodePort") || site.on("enableBPFMasquerade") || !*cluster.kube_proxy;
    // `hostscope` is the old name of the default.
    let ipam = site.options.text("ipam").filter(|mode| *mode != "hostscope");
    let masquerades = !site.on("disableMasquerade");
    // With addresses of the VPC, iptables has no range to know pods by, and needs the interfaces.
    let by_interface = eni && masquerades && !site.on("enableBPFMasquerade");
    let unmasked = cluster.network.non_masquerade_cidr.to_string();
    let tags = json!({rights::cluster_tag(cluster): "owned"});
    // Loose interfaces with these tags are deleted, and a member's is loose while it is replaced.
    let garbage = merged(json!({"io.cilium/cilium-managed": "true"}), tags.clone());
    json!({
        // Cilium starts before Services work.
        "k8sServiceHost": "127.0.0.1",
        "k8sServicePort": ports::LOCAL_API,
        "kubeProxyReplacement": replacement,
        "ipam": {
            "mode": ipam.unwrap_or("kubernetes"),
            "operator": {"clusterPoolIPv4PodCIDRList": [cluster.network.pod_cidr.to_string()]},
        },
        "eni": eni.then(|| json!({"enabled": true, "eniTags": tags, "gcTags": garbage})),
        "routingMode": if native { "native" } else { "tunnel" },
        "tunnelProtocol": (!native).then_some(tunnel),
        "ipv4NativeRoutingCIDR": (native && !eni).then_some(unmasked),
        "autoDirectNodeRoutes": site.get("autoDirectNodeRoutes"),
        "enableIPv4Masquerade": masquerades,
        "egressMasqueradeInterfaces": by_interface.then_some("e+"),
        "bpf": {
            "masquerade": site.get("enableBPFMasquerade"),
            "preallocateMaps": site.get("preallocateBPFMaps"),
            "monitorAggregation": site.get("monitorAggregation"),
            "ctAnyMax": site.get("bpfCTGlobalAnyMax"),
            "ctTcpMax": site.get("bpfCTGlobalTCPMax"),
            "lbMapMax": site.get("bpfLBMapMax"),
            "natMax": site.get("bpfNATGlobalMax"),
            "neighMax": site.get("bpfNeighGlobalMax"),
            "policyMapMax": site.get("bpfPolicyMapMax"),
        },
        "loadBalancer": {
            "algorithm": site.get("bpfLBAlgorithm"),
            "serviceTopology": site.get("enableServiceTopology"),
        },
        "maglev": {"tableSize": site.get("bpfLBMaglevTableSize")},
        "socketLB": {
            "enabled": site.get("bpfLBSock"),
            "hostNamespaceOnly": site.get("bpfLBSockHostNSOnly"),
        },
        "cni": {"chainingMode": site.get("chainingMode"), "exclusive": site.get("cniExclusive")},
        "encryption": encryption(site.options).map(|kind| {
            json!({"enabled": true, "type": kind, "nodeEncryption": site.get("nodeEncryption")})
        }),
    })
}

fn features(site: &Site<'_>) -> Value {
    let prefixes = site.text("ingress.loadBalancerAnnotationPrefixes");
    let prefixes = prefixes.map(|text| text.split_whitespace().collect::<Value>());
    let unreachable = json!({"enable-unreachable-routes": site.text("enableUnreachableRoutes")});
    json!({
        "cluster": {"name": site.get("clusterName"), "id": site.get("clusterID")},
        "debug": {"enabled": site.get("debug")},
        "l7Proxy": site.get("enableL7Proxy"),
        "localRedirectPolicies": {"enabled": site.get("enableLocalRedirectPolicy")},
        "hostFirewall": {"enabled": site.get("enableHostFirewall")},
        "endpointHealthChecking": {"enabled": site.get("enableEndpointHealthChecking")},
        "policyEnforcementMode": site.get("enablePolicy"),
        "disableEndpointCRD": site.get("disableEndpointCRD"),
        "identityAllocationMode": site.get("identityAllocationMode"),
        "identityChangeGracePeriod": site.get("identityChangeGracePeriod"),
        "dnsProxy": {"dnsRejectResponseCode": site.get("toFqdnsDnsRejectResponseCode")},
        "prometheus": {
            "enabled": site.get("enablePrometheusMetrics"),
            "port": site.or("agentPrometheusPort", 9090),
            "metrics": site.get("metrics"),
        },
        "hubble": {
            "enabled": site.on("hubble.enabled"),
            "relay": {"enabled": site.on("hubble.enabled")},
            "metrics": {"enabled": site.get("hubble.metrics")},
        },
        "ingressController": {
            "enabled": site.on("ingress.enabled"),
            "enforceHttps": site.get("ingress.enforceHttps"),
            "loadbalancerMode": site.get("ingress.defaultLoadBalancerMode"),
            "ingressLBAnnotationPrefixes": prefixes,
            "secretsNamespace": {"sync": site.get("ingress.enableSecretsSync")},
            "service": {"name": site.get("ingress.sharedLoadBalancerServiceName")},
        },
        "gatewayAPI": {
            "enabled": site.on("gatewayAPI.enabled"),
            "secretsNamespace": {"sync": site.get("gatewayAPI.enableSecretsSync")},
        },
        "extraConfig": merged(unreachable, site.or("extraConfig", json!({}))),
    })
}

fn pods(site: &Site<'_>) -> Value {
    let registry = site.text("registry").unwrap_or_else(|| "quay.io".into());
    let image = |name| json!({"repository": site.mirrored(&format!("{registry}/cilium/{name}"))});
    let eni = site.cluster.cni.uses_vpc_addresses();
    json!({
        "image": image("cilium"),
        "resources": site.resources("25m", "128Mi"),
        "podAnnotations": site.get("agentPodAnnotations"),
        // The agents read their configuration only when they start.
        "rollOutCiliumPods": true,
        // The proxy runs inside the agent, which saves a pod on every Node.
        "envoy": {"enabled": false},
        "hubble": {"relay": {"image": image("hubble-relay")}},
        "operator": {
            "image": image("operator"),
            "replicas": site.replicas(),
            "rollOutPods": true,
            "podAnnotations": site.get("operatorPodAnnotations"),
            "nodeSelector": site.node_selector().filter(|_| eni),
        },
    })
}

fn encryption(options: &Options) -> Option<&str> {
    options.flag("enableEncryption")?.then(|| options.text("encryptionType").unwrap_or("ipsec"))
}

fn findings(_: &Cluster, options: &Options) -> Vec<Finding> {
    let keys = (encryption(options) == Some("ipsec")).then(|| {
        Finding::warning(
            codes::ADDON_NEEDS,
            "Cilium waits for its IPsec keys, and no Node is Ready until then",
        )
        .at(options.span)
        .hint("create the Secret kube-system/cilium-ipsec-keys, or set encryptionType: wireguard")
    });
    keys.into_iter().collect()
}
