//! The options of the pod network and of DNS, alone and together.

use kelson_addons::codes::{ADDON_CONFLICT, ADDON_SETTING, NAME_SERVER};
use kelson_check::codes::INVALID_SETTING;

use crate::case::Case;

fn network(name: &str, options: &str) -> Case {
    Case::existing().set(&format!("spec.networking={{{name}: {{{options}}}}}"))
}

fn dns(options: &str) -> Case {
    Case::existing().set(&format!("spec.kubeDNS={{{options}}}"))
}

#[test]
fn ciliums_options_have_to_agree() {
    let cilium = |options| network("cilium", options);
    for (options, word) in [
        ("ipam: eni, tunnel: vxlan", "ipam: eni"),
        ("autoDirectNodeRoutes: true", "tunnel vxlan"),
        ("ipam: eni, disableMasquerade: true, enableBPFMasquerade: true", "disableMasquerade"),
        ("enableEncryption: true, enableHostFirewall: true", "IPsec"),
        ("ingress: {}, enableL7Proxy: false", "enableL7Proxy"),
        ("identityAllocationMode: kvstore", "etcd"),
        ("clusterID: 2", "clusterName"),
        ("enableBPFMasquerade: true, extraConfig: {egress-masquerade-interfaces: e+}", "beside"),
        ("ipam: eni, extraConfig: {enable-bpf-masquerade: 'true'}", "interfaces beside"),
        ("extraConfig: {enable-ip-masq-agent: 'true'}", "without BPF"),
        ("extraConfig: {auto-direct-node-routes: 'true'}", "tunnel"),
    ] {
        cilium(options).fails(ADDON_CONFLICT, &[word]);
    }
    for (options, word) in [
        ("tunnel: disabled", "ipam: eni"),
        ("disableMasquerade: true", "no answer"),
        ("ipam: eni, disableMasquerade: true, enableBPFMasquerade: true, version: v1.18.2", "1.19"),
        ("encryptionType: wireguard", "enableEncryption"),
        ("nodeEncryption: true", "WireGuard"),
        ("enablePolicy: always", "kOps passes over"),
        ("gatewayAPI: {}", "enableNodePort"),
        ("chainingMode: aws-cni", "no other CNI"),
        ("ipam: crd", "CiliumNodes"),
    ] {
        cilium(options).warns(ADDON_CONFLICT, &[word]);
    }
    for options in [
        "ipam: eni, tunnel: disabled, disableMasquerade: true",
        "ipam: eni, extraConfig: {egress-masquerade-interfaces: ens+}",
        "enableBPFMasquerade: true, extraConfig: {enable-ip-masq-agent: 'true'}",
        "tunnel: geneve, enableBPFMasquerade: true, ingress: {}",
        "enableEncryption: true, encryptionType: wireguard, enableHostFirewall: true",
        "clusterID: 2, clusterName: shop, bpfLBAlgorithm: maglev, bpfLBMaglevTableSize: '251'",
    ] {
        cilium(options).is_clean();
    }
    cilium("clusterName: shop.example.com").fails(ADDON_SETTING, &["clusterName"]);
    cilium("bpfLBMaglevTableSize: '1000'").fails(ADDON_SETTING, &["1021"]);
    cilium("autoDirectNodeRoutes: true")
        .set("metadata.annotations={kelson/addon.cilium: 'values: {routingMode: native}'}")
        .warns(ADDON_CONFLICT, &["autoDirectNodeRoutes"]);
}

#[test]
fn calicos_options_have_to_agree_with_each_other_and_the_vpc() {
    let calico = |options| network("calico", options);
    calico("crossSubnet: true, awsSrcDstCheck: Enable").fails(ADDON_CONFLICT, &["crossSubnet"]);
    calico("awsSrcDstCheck: Enable").is_clean();
    calico("ipipMode: Never").fails(ADDON_CONFLICT, &["ipipMode", "subnets"]);
    calico("encapsulationMode: none").set("nodes:spec.subnets=[private-a]").is_clean();
    calico("encapsulationMode: vxlan, ipipMode: Always").warns(ADDON_CONFLICT, &["no effect"]);
    calico("encapsulationMode: vxlan, ipipMode: Never, mtu: 8951").is_clean();
    calico("encapsulationMode: vxlan, mtu: 8981").warns(ADDON_CONFLICT, &["50 bytes"]);
    calico("nftablesMode: Enabled").warns(ADDON_CONFLICT, &["proxyMode"]);
    calico("nftablesMode: Enabled").set("spec.kubeProxy.proxyMode=nftables").is_clean();
    calico("iptablesBackend: nftables").fails(ADDON_SETTING, &["NFT"]);
    calico("iptablesBackend: nft").is_clean();
}

#[test]
fn the_vpc_cnis_variables_have_to_agree() {
    let with = |variables: &[(&str, &str)]| {
        let env =
            variables.iter().map(|(name, value)| serde_json::json!({"name": name, "value": value}));
        network("amazonvpc", &format!("env: {}", env.collect::<serde_json::Value>()))
    };
    let prefixes = [("ENABLE_PREFIX_DELEGATION", "true"), ("WARM_PREFIX_TARGET", "0")];
    with(&prefixes).fails(ADDON_CONFLICT, &["WARM_PREFIX_TARGET"]);
    with(&prefixes[..1]).is_clean();
    with(&[prefixes[0], prefixes[1], ("WARM_IP_TARGET", "5")]).is_clean();
    with(&[("ENABLE_IPv6", "true")]).fails(ADDON_CONFLICT, &["IPv4"]);
    with(&[("AWS_VPC_ENI_MTU", "9216")]).fails(ADDON_SETTING, &["9216"]);
    with(&[("AWS_VPC_K8S_CNI_VETHPREFIX", "eth")]).fails(ADDON_SETTING, &["VETHPREFIX"]);
    with(&[("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "true")]).warns(ADDON_CONFLICT, &["ENIConfig"]);
    let external = || with(&[("AWS_VPC_K8S_CNI_EXTERNALSNAT", "true"), ("POD_MTU", "1500")]);
    external().is_clean();
    external().set("nodes:spec.subnets=[public-a]").warns(ADDON_CONFLICT, &["public-a"]);
}

#[test]
fn some_networks_need_a_range_for_each_node() {
    let unallocated =
        |name| network(name, "").set("spec.kubeControllerManager.allocateNodeCIDRs=false");
    for name in ["cilium", "flannel", "kubenet"] {
        unallocated(name).fails(INVALID_SETTING, &["allocateNodeCIDRs", name]);
    }
    unallocated("calico").is_clean();
}

#[test]
fn coredns_takes_only_addresses_that_lead_elsewhere() {
    for (options, word) in [
        ("upstreamNameservers: [dns.corp.test]", "no IP address"),
        ("upstreamNameservers: ['10.0.0.2,10.0.0.3']", "no IP address"),
        ("upstreamNameservers: [100.64.0.10]", "loop"),
        ("upstreamNameservers: ['127.0.0.53:53']", "loop"),
        ("stubDomains: {corp.test: [10.0.0.256]}", "for corp.test"),
        ("stubDomains: {corp.test: []}", "0 name servers"),
        ("stubDomains: {'.': [10.0.0.2]}", "serves already"),
        ("stubDomains: {corp.test: [10.0.0.2], Corp.test.: [10.0.0.3]}", "serves already"),
        ("stubDomains: {'corp.test:53': [10.0.0.2]}", "no domain"),
        ("stubDomains: {cluster.local: [10.0.0.2]}", "no Service"),
    ] {
        dns(options).fails(NAME_SERVER, &[word]);
    }
    dns("upstreamNameservers: [10.0.0.2, 127.0.0.1]").warns(NAME_SERVER, &["loop"]);
    dns("stubDomains: {corp.test: [100.64.0.10]}").warns(NAME_SERVER, &["loop"]);
    dns("stubDomains: {'*.corp.test': [10.0.0.2]}").warns(NAME_SERVER, &["wildcard"]);
    dns("upstreamNameservers: [10.0.0.2, 'tls://9.9.9.9', 'fd00::1', /etc/resolv.conf]").is_clean();
    dns("stubDomains: {consul: ['100.64.0.53:8600'], 10.in-addr.arpa: [10.0.0.2]}").is_clean();

    let cached = |forwards| {
        let cache = format!("nodeLocalDNS: {{enabled: true, forwardToKubeDNS: {forwards}}}");
        dns(&format!("stubDomains: {{corp.test: [10.0.0.2]}}, {cache}"))
    };
    cached(false).warns(ADDON_CONFLICT, &["forwardToKubeDNS"]);
    cached(true).is_clean();
    cached(true)
        .set("spec.kubeDNS.upstreamNameservers=[169.254.20.10]")
        .fails(NAME_SERVER, &["loop"]);
}

#[test]
fn a_corefile_has_to_parse_and_answer_the_probes() {
    let sound = r".:53 {\n health\n ready\n forward . 10.0.0.2 # not proxy {\n}";
    let corefile = |from, to| dns(&format!("externalCoreFile: \"{}\"", sound.replace(from, to)));
    corefile("", "").is_clean();
    corefile("ready", "errors").fails(ADDON_SETTING, &["readiness"]);
    corefile("forward", "proxy").fails(ADDON_SETTING, &["proxy"]);
    corefile("}", "").fails(ADDON_SETTING, &["braces"]);
    corefile("", "")
        .set("spec.kubeDNS.upstreamNameservers=[10.0.0.2]")
        .warns(ADDON_CONFLICT, &["no effect"]);
}

#[test]
fn cert_managers_name_servers_have_ports() {
    let asking = |server| {
        Case::existing()
            .set(&format!("spec.certManager={{enabled: true, nameservers: ['{server}']}}"))
    };
    asking("10.0.0.2").fails(NAME_SERVER, &["10.0.0.2:53"]);
    asking("10.0.0.2:53").is_clean();
}
