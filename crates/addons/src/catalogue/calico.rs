//! Calico, through its operator.

use kelson_manifest::{Cluster, Cni, Finding, ImageMirror, Options};
use serde_json::{Value, json};

use super::{CatalogueEntry, needs_kube_proxy};
use crate::Protocol::{Ip, Tcp, Udp};
use crate::codes;
use crate::declaration::{Declaration, object};
use crate::downloads::ChartImage;
use crate::inputs::AddonInputs;
use crate::objections;
use crate::placement;
use crate::rights::{AwsService, Scoped};

pub(super) const ENTRY: CatalogueEntry =
    CatalogueEntry::new("calico", options, declare).checked(findings);

const REPOSITORY: &str = "https://docs.tigera.io/calico/charts";
const VERSION: &str = "v3.31.6";
/// The operator that the chart of [`VERSION`] has. The two follow no common rule.
const OPERATOR_VERSION: &str = "v1.40.13";

fn options(cluster: &Cluster) -> Option<&Options> {
    if let Cni::Calico(options) = &*cluster.cni { Some(options) } else { None }
}

/// When packets are wrapped (`Always`, `CrossSubnet` or `Never`), after the field that decides it.
///
/// kOps leaves traffic within a subnet unwrapped by default. That takes a right on every machine,
/// so here it has to be asked for.
pub(crate) fn wrapping(options: &Options) -> (&'static str, &str) {
    let field = match options.text("encapsulationMode") {
        Some("none") => return ("encapsulationMode", "Never"),
        Some("vxlan") => "vxlanMode",
        _ => "ipipMode",
    };
    match options.text(field) {
        None if options.flag("crossSubnet") == Some(true) => ("crossSubnet", "CrossSubnet"),
        mode => (field, mode.unwrap_or("Always")),
    }
}

fn declare(inputs: &AddonInputs<'_>) -> Declaration {
    let vxlan = inputs.options.text("encapsulationMode") == Some("vxlan");
    let (_, mode) = wrapping(inputs.options);
    let encapsulation = match (mode, vxlan) {
        ("Never", _) => "None",
        ("CrossSubnet", true) => "VXLANCrossSubnet",
        ("CrossSubnet", false) => "IPIPCrossSubnet",
        (_, true) => "VXLAN",
        (_, false) => "IPIP",
    };
    let source_check = inputs.options.text("awsSrcDstCheck");
    let source_check = source_check.or((mode != "Always").then_some("Disable"));

    let operator = inputs.mirrored("quay.io/tigera/operator");
    let (registry, image) = operator.split_once('/').unwrap_or_default();
    let values = json!({
        "installation": installation(inputs, encapsulation),
        "tigeraOperator": {"registry": registry, "image": image},
        "priorityClassName": "system-cluster-critical",
        "apiServer": {"enabled": false},
        "goldmane": {"enabled": false},
        "whisker": {"enabled": false},
    });
    let version = inputs.text("version").unwrap_or_else(|| VERSION.into());
    let mut calico = Declaration::chart(REPOSITORY, "tigera-operator", &version, values)
        .running_all(if version == VERSION { images(inputs, &operator) } else { Vec::new() })
        .in_namespace("tigera-operator")
        .with([felix(inputs, source_check)])
        .port(true, Tcp(5473), "Calico's Typha")
        .port(!encapsulation.starts_with("VXLAN"), Tcp(179), "Calico's BGP")
        .port(encapsulation.starts_with("IPIP"), Ip(4), "Calico's IP-in-IP overlay")
        .port(vxlan, Udp(4789), "Calico's VXLAN overlay")
        .port(inputs.on("wireguardEnabled"), Udp(51820), "Calico's WireGuard tunnels");

    if source_check.is_some_and(|action| action != "DoNothing") {
        let ec2 = AwsService::new(inputs.cluster, "ec2");
        calico.machine_grants = vec![
            ec2.unscoped("DescribeInstances").because("find the machine's first interface"),
            ec2.allow("ModifyNetworkInterfaceAttribute", &["network-interface/*"])
                .because("let pods' own addresses pass that interface"),
            ec2.allow("ModifyNetworkInterfaceAttribute", &["instance/*"])
                .of_cluster(inputs.cluster)
                .because("do so on the cluster's machines"),
        ];
    }
    calico
}

fn images(inputs: &AddonInputs<'_>, operator: &str) -> Vec<ChartImage> {
    let registry = registry(inputs).unwrap_or_else(|| "quay.io/".to_owned());
    let deployed = ["cni", "kube-controllers", "node", "pod2daemon-flexvol", "typha"]
        .map(|name| format!("{registry}calico/{name}:{VERSION}"));
    let all = deployed.into_iter().chain([format!("{operator}:{OPERATOR_VERSION}")]);
    all.map(ChartImage::Named).collect()
}

/// Where the operator takes its images from, with a `/` at the end, if not from its default.
fn registry(inputs: &AddonInputs<'_>) -> Option<String> {
    let proxy = match inputs.cluster.assets.images.as_deref() {
        Some(ImageMirror::Proxy(base)) => Some(base.clone()),
        Some(ImageMirror::Registry(_)) | None => None,
    };
    inputs.text("registry").or(proxy).map(|base| format!("{}/", base.trim_end_matches('/')))
}

fn installation(inputs: &AddonInputs<'_>, encapsulation: &str) -> Value {
    let dataplane = match inputs.options.text("nftablesMode") {
        Some("Enabled") => "Nftables",
        _ => "Iptables",
    };
    let port = |enabled, field, default: u16| inputs.on(enabled).then(|| inputs.or(field, default));
    let typha_port = port("typhaPrometheusMetricsEnabled", "typhaPrometheusMetricsPort", 9093);
    let node = json!({"name": "calico-node", "resources": inputs.resources("100m", "128Mi")});
    let controllers = json!({"tolerations": placement::control_plane_too(inputs.cluster)});
    json!({
        "registry": registry(inputs),
        "cni": {"type": "Calico"},
        // The default is a folder under /usr.
        "flexVolumePath": inputs.cluster.groups.iter().any(|it| it.machine.ignition).then_some("None"),
        "controlPlaneReplicas": inputs.replicas(),
        // Not `controlPlaneTolerations`: Typha would take them for its own, and never start.
        "calicoKubeControllersDeployment": {"spec": {"template": {"spec": controllers}}},
        "calicoNetwork": {
            "bgp": if encapsulation.starts_with("VXLAN") { "Disabled" } else { "Enabled" },
            "linuxDataplane": dataplane,
            "mtu": inputs.get("mtu"),
            "containerIPForwarding": inputs.on("allowIPForwarding").then_some("Enabled"),
            "nodeAddressAutodetectionV4": detection(inputs.options),
            "ipPools": [{
                "cidr": inputs.cluster.network.pod_cidr.to_string(),
                "encapsulation": encapsulation,
                "natOutgoing": "Enabled",
            }],
        },
        "nodeMetricsPort": port("prometheusMetricsEnabled", "prometheusMetricsPort", 9091),
        "typhaMetricsPort": typha_port,
        "calicoNodeDaemonSet": {"spec": {"template": {"spec": {"containers": [node]}}}},
    })
}

/// The operator's form of `ipv4AutoDetectionMethod`, unless it is none that Calico knows.
fn detection(options: &Options) -> Option<Value> {
    let method = options.text("ipv4AutoDetectionMethod").unwrap_or("kubernetes-internal-ip");
    Some(match method.split_once('=').unwrap_or((method, "")) {
        ("kubernetes-internal-ip", "") => json!({"kubernetes": "NodeInternalIP"}),
        ("first-found", "") => json!({"firstFound": true}),
        ("can-reach", address) => json!({"canReach": address}),
        ("interface", pattern) => json!({"interface": pattern}),
        ("skip-interface", pattern) => json!({"skipInterface": pattern}),
        ("cidr", ranges) => json!({"cidrs": ranges.split(',').collect::<Value>()}),
        _ => return None,
    })
}

fn felix(inputs: &AddonInputs<'_>, source_check: Option<&str>) -> Value {
    // The environment that kOps sets takes any case; the resource takes one.
    let capitalised = |field| {
        let text = inputs.text(field)?.to_ascii_lowercase();
        let (first, rest) = text.split_at_checked(1)?;
        Some(if text == "nft" { text.to_uppercase() } else { first.to_uppercase() + rest })
    };
    let spec = json!({
        "awsSrcDstCheck": source_check,
        "chainInsertMode": capitalised("chainInsertMode"),
        "iptablesBackend": capitalised("iptablesBackend"),
        "logSeverityScreen": capitalised("logSeverityScreen"),
        "prometheusMetricsEnabled": inputs.get("prometheusMetricsEnabled"),
        "prometheusGoMetricsEnabled": inputs.get("prometheusGoMetricsEnabled"),
        "prometheusProcessMetricsEnabled": inputs.get("prometheusProcessMetricsEnabled"),
        "wireguardEnabled": inputs.get("wireguardEnabled"),
    });
    object("crd.projectcalico.org/v1", "FelixConfiguration", "default", json!({"spec": spec}))
}

fn findings(cluster: &Cluster, options: &Options) -> Vec<Finding> {
    let method = detection(options).is_none().then(|| {
        Finding::error(codes::ADDON_SETTING, "Calico does not know this ipv4AutoDetectionMethod")
            .at(options.span)
            .hint(
                "use kubernetes-internal-ip, first-found, can-reach=, interface=, \
                 skip-interface= or cidr=",
            )
    });
    let flattened = matches!(cluster.assets.images.as_deref(), Some(ImageMirror::Registry(_)));
    let mirror = (flattened && options.get("registry").is_none()).then(|| {
        Finding::warning(
            codes::ADDON_NEEDS,
            "Calico's operator cannot use the names of containerRegistry, and pulls from quay.io",
        )
        .at(options.span)
        .hint("set networking.calico.registry to a mirror that keeps the images' paths")
    });
    let own = [needs_kube_proxy(cluster, "Calico"), method, mirror].into_iter().flatten();
    own.chain(objections::calico::findings(cluster, options)).collect()
}
