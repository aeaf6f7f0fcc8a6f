//! The kubelet and kube-proxy.

use kelson_iam::Partition;
use kelson_protocol::join::Instance;
use kelson_protocol::slices::Slices;
use kelson_protocol::{ComponentSettings, NodeConfig, ports};
use serde_json::json;

use super::{configured, flags, json_file, kubeconfig, service};
use crate::credential_provider;
use crate::paths::{self, Pem};
use crate::system::files::File;
use crate::system::systemd::Service;

/// Where an image can put drop-ins for the kubelet's configuration.
pub(crate) const KUBELET_DROP_INS: &str = "/etc/kubernetes/kubelet.conf.d";
/// Where a file asset becomes a static pod.
pub(crate) const STATIC_PODS: &str = "/etc/kubernetes/manifests";

const KUBELET_API: &str = "kubelet.config.k8s.io/v1beta1";
const KUBELET_KIND: &str = "KubeletConfiguration";

/// The kubelet. `resolv_conf` must name servers that pods can reach.
pub(crate) fn kubelet(config: &NodeConfig, instance: &Instance, resolv_conf: &str) -> Service {
    const NAME: &str = "kubelet";
    let mut file = json!({
        "apiVersion": KUBELET_API,
        "kind": KUBELET_KIND,
        "authentication": {"x509": {"clientCAFile": Pem::CA.certificate()}},
        "tlsCertFile": Pem::KUBELET_SERVER.certificate(),
        "tlsPrivateKeyFile": Pem::NODE.key(),
        // The join service makes the Node, with labels that a kubelet may not give itself.
        "registerNode": false,
        "cgroupDriver": "systemd",
        "containerRuntimeEndpoint": format!("unix://{}", paths::CONTAINERD_SOCKET),
        "clusterDNS": [config.network.dns_address],
        "clusterDomain": config.network.dns_domain,
        "resolvConf": resolv_conf,
        "staticPodPath": STATIC_PODS,
        "failCgroupV1": false,
        "failSwapOn": false,
        // As in kOps. Unpacking a large image can take longer than the kubelet's two minutes.
        "runtimeRequestTimeout": "15m",
    });
    // kOps' thresholds, which the user's replace as a whole. The kubelet's own would evict pods as
    // soon as it starts to collect images.
    if !config.kubelet.config.contains_key("evictionHard") {
        file["evictionHard"] = json!({
            "memory.available": "100Mi",
            "nodefs.available": "10%",
            "nodefs.inodesFree": "5%",
            "imagefs.available": "10%",
            "imagefs.inodesFree": "5%",
        });
    }
    let users = json!(config.kubelet).to_string();
    // `kelson gather` reads the units' logs this way. The kubelet exits if it is half turned off.
    if !users.contains("NodeLogQuery") {
        file["featureGates"] = json!({"NodeLogQuery": true});
        file["enableSystemLogQuery"] = true.into();
    }
    // kOps' periods, and its exception for pods with the VPC's addresses. The kubelet exits if the
    // user's settings contradict them.
    let has_own = ["shutdownGrace", "shutdown-grace", r#""GracefulNodeShutdown":false"#]
        .iter()
        .any(|it| users.contains(it));
    if !has_own && config.network.pods.is_some() {
        file["shutdownGracePeriod"] = "30s".into();
        file["shutdownGracePeriodCriticalPods"] = "10s".into();
    }
    let provider = paths::config("credential-provider");
    let ours = configured(NAME, file).overlay(&flags([
        ("config-dir", KUBELET_DROP_INS),
        ("kubeconfig", &paths::kubeconfig(NAME)),
        ("hostname-override", &instance.id),
        ("node-ip", &instance.address.to_string()),
        ("cloud-provider", "external"),
        // The right to pull from ECR may come from a policy that kelson does not see.
        ("image-credential-provider-config", &provider),
        ("image-credential-provider-bin-dir", paths::BIN),
    ]));
    let mut kubelet = service(NAME, config, ours, &config.kubelet);
    let login = credential_provider::config(Partition::of(&instance.zone), paths::AGENT);
    kubelet.files.push(json_file(provider, &login));
    let slices = Slices::of(&config.kubelet);
    kubelet.unit.extend(slices.all().map(|slice| format!("Wants={slice}\nAfter={slice}")));
    kubelet.process.extend(slices.kubelet.map(|slice| format!("Slice={slice}")));
    let (renewed, served) = (Pem::KUBELET_SERVER.certificate(), paths::KUBELET_SERVED);
    kubelet.process.push(format!("ExecStartPre=-/bin/cp {renewed} {served}"));
    kubelet.unit.push("After=containerd.service kelson-balancer.service".into());
    kubelet.files.push(kubeconfig(NAME, ports::LOCAL_API, Pem::NODE, Pem::NODE));
    kubelet
}

/// A drop-in that lowers the kubelet's limit of pods, unless the manifest has its own.
pub(crate) fn pod_limit(users: &ComponentSettings, max_pods: u32) -> Option<File> {
    let drop_in = json!({"apiVersion": KUBELET_API, "kind": KUBELET_KIND, "maxPods": max_pods});
    // The last drop-in wins, so any of the user's overrules this one.
    let path = format!("{KUBELET_DROP_INS}/00-kelson-pods.conf");
    (!users.config.contains_key("maxPods")).then(|| json_file(path, &drop_in))
}

/// kube-proxy. It exits if told to size a connection table that the kernel does not let it.
pub(crate) fn kube_proxy(
    config: &NodeConfig,
    users: &ComponentSettings,
    instance: &Instance,
    sizes_conntrack: bool,
) -> Service {
    const NAME: &str = "kube-proxy";
    let file = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": paths::kubeconfig(NAME)},
        "hostnameOverride": instance.id,
        // Upstream's default is to become nftables, which needs another program on the machine.
        "mode": "iptables",
        "clusterCIDR": config.network.pods.map(|pods| pods.to_string()).unwrap_or_default(),
        "conntrack": {"maxPerCore": if sizes_conntrack { 131_072 } else { 0 }},
    });
    let mut kube_proxy = service(NAME, config, configured(NAME, file), users);
    kube_proxy.files.push(kubeconfig(NAME, ports::LOCAL_API, Pem::KUBE_PROXY, Pem::NODE));
    kube_proxy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manifests_limit_of_pods_stands() {
        let mut users = ComponentSettings::default();
        let drop_in = pod_limit(&users, 16).unwrap();
        let drop_in: serde_json::Value = serde_json::from_slice(&drop_in.content).unwrap();
        assert_eq!(drop_in["maxPods"], 16);
        users.config.insert("maxPods".into(), 110.into());
        assert!(pod_limit(&users, 16).is_none());
    }
}
