/// The agent, Kubernetes, etcd, containerd, runc and Helm.
pub(crate) const BIN: &str = "/opt/kelson/bin";
pub(crate) const AGENT: &str = "kelson-agent";
pub(crate) const CNI_BIN: &str = "/opt/cni/bin";
/// Downloads in progress, and a mark for each asset that is installed.
pub(crate) const DOWNLOADS: &str = "/opt/kelson/downloads";
/// The control-plane nodes' addresses, which the agent keeps current for the balancer.
pub(crate) const API_SERVERS: &str = "/etc/kelson/members.json";
/// A host at which the balancer seeks the API when none of those answers.
pub(crate) const API_FALLBACK: &str = "/etc/kelson/api-fallback";
/// A mark for each unit that has changed since it was last started.
pub(crate) const STALE_UNITS: &str = "/run/kelson/stale";
pub(crate) const CONTAINERD_SOCKET: &str = kelson_protocol::containerd::SOCKET;
pub(crate) const DOCKER_CONFIG: &str = "/var/lib/kubelet/config.json";
/// The public keys under which service accounts' tokens are accepted.
pub(crate) const TOKEN_KEYS: &str = "/etc/kubernetes/pki/service-account.pub";
/// A copy of the serving certificate that the kubelet last started with.
pub(crate) const KUBELET_SERVED: &str = "/etc/kubernetes/pki/kubelet-server.served";

pub(crate) fn program(name: &str) -> String {
    format!("{BIN}/{name}")
}

/// A `PATH` on which kelson's programs come before the image's.
pub(crate) fn search_path() -> String {
    format!("{BIN}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
}

pub(crate) fn config(name: &str) -> String {
    format!("/etc/kubernetes/{name}.json")
}

pub(crate) fn kubeconfig(name: &str) -> String {
    format!("/etc/kubernetes/{name}.kubeconfig")
}

pub(crate) fn etcd_volume(cluster: &str) -> String {
    format!("/var/lib/etcd/{cluster}")
}

/// A certificate, a key, or both, under one name.
#[derive(Clone, Copy)]
pub(crate) struct Pem(pub(crate) &'static str);

impl Pem {
    /// The cluster's authority. Like the other two, it has a second certificate during a rotation.
    pub(crate) const CA: Self = Self("ca");
    /// The certificate of [`Self::CA`] that signs.
    pub(crate) const SIGNER: Self = Self("signer");
    pub(crate) const ETCD_CA: Self = Self("etcd-ca");
    pub(crate) const FRONT_PROXY_CA: Self = Self("front-proxy-ca");
    pub(crate) const SERVICE_ACCOUNT: Self = Self("service-account");
    /// The machine's one key as a Node, with the kubelet's client certificate.
    pub(crate) const NODE: Self = Self("node");
    /// The kubelet's serving certificate, for the key of [`Self::NODE`].
    pub(crate) const KUBELET_SERVER: Self = Self("kubelet-server");
    /// kube-proxy's client certificate, for the key of [`Self::NODE`].
    pub(crate) const KUBE_PROXY: Self = Self("kube-proxy");
    pub(crate) const ETCD: Self = Self("etcd");
    pub(crate) const ETCD_CLIENT: Self = Self("etcd-client");
    pub(crate) const API_SERVER: Self = Self("kube-apiserver");
    pub(crate) const KUBELET_CLIENT: Self = Self("kubelet-client");
    pub(crate) const FRONT_PROXY_CLIENT: Self = Self("front-proxy-client");
    pub(crate) const CONTROLLER_MANAGER: Self = Self("kube-controller-manager");
    pub(crate) const SCHEDULER: Self = Self("kube-scheduler");
    pub(crate) const ADMIN: Self = Self("admin");

    pub(crate) fn certificate(self) -> String {
        format!("/etc/kubernetes/pki/{}.crt", self.0)
    }

    pub(crate) fn key(self) -> String {
        format!("/etc/kubernetes/pki/{}.key", self.0)
    }
}
