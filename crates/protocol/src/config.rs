//! All that one group's machines need to know to become Nodes.
//!
//! A configuration is immutable and named by its hash. It says nothing of other groups, of
//! add-ons or of what AWS chooses, so that a change to those makes no machine stale.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::adoption::Adoption;
use crate::assets::{Program, Versions};
use crate::{ComponentSettings, HostSettings, Role, Sha256};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeConfig {
    pub cluster: String,
    pub group: String,
    pub role: Role,
    pub versions: Versions,
    pub network: Network,
    pub host: HostSettings,
    pub kubelet: ComponentSettings,
    /// kube-proxy's settings, unless the CNI replaces it.
    pub kube_proxy: Option<ComponentSettings>,
    /// Whether kelson has given the instance's role the right to pull from ECR.
    pub ecr: bool,
    pub warm_pool: Option<WarmPool>,
    /// Present where the role [serves the API](Role::serves_api).
    pub control_plane: Option<ControlPlane>,
}

impl NodeConfig {
    /// The stored form. Equal configurations give equal text.
    #[expect(clippy::missing_panics_doc, reason = "every map in it has strings for keys")]
    pub fn to_json(&self) -> String {
        let mut value = serde_json::to_value(self).expect("a configuration is plain data");
        value.sort_all_objects();
        format!("{value:#}\n")
    }

    pub fn hash(&self) -> Sha256 {
        Sha256::of(self.to_json())
    }

    pub fn keys_on_volume(&self) -> bool {
        self.control_plane.as_ref().is_some_and(|plane| plane.keys_on_volume)
    }

    pub fn keys_handed_over(&self) -> bool {
        self.control_plane.as_ref().is_some_and(|plane| plane.keys_handed_over)
    }

    pub fn adoption(&self) -> Option<&Adoption> {
        self.control_plane.as_ref()?.adoption.as_ref()
    }

    pub fn proxy_mode(&self) -> Option<&str> {
        self.kube_proxy.as_ref()?.config.get("mode")?.as_str()
    }

    /// The programs that a machine installs while it boots. Helm waits for the first chart.
    pub fn programs(&self) -> impl Iterator<Item = Program> {
        Program::of(self.role).iter().copied().filter(|program| match program {
            Program::KubeProxy => self.kube_proxy.is_some(),
            Program::Containerd | Program::Runc => !self.host.containerd.skip_install,
            Program::Helm => false,
            _ => !program.is_tool(),
        })
    }

    /// The programs that a machine installs once it has booted.
    pub fn tools(&self) -> impl Iterator<Item = Program> {
        Program::of(self.role).iter().copied().filter(|program| program.is_tool())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    /// The range that Nodes get their pods' ranges from. None where pods have VPC addresses.
    pub pods: Option<Ipv4Net>,
    /// The range of Services. The API's is its first address.
    pub services: Ipv4Net,
    /// The range inside which pods keep their source address.
    pub non_masquerade: Ipv4Net,
    /// The domain of Services, such as `cluster.local`.
    pub dns_domain: String,
    /// The name server that pods are given.
    pub dns_address: Ipv4Addr,
    /// Whether the agent sets up the bridge network (`kubenet`). Otherwise it writes no CNI file.
    pub bridge: bool,
}

/// The launch hook that holds an instance back until it has installed what it needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WarmPool {
    pub auto_scaling_group: String,
}

impl WarmPool {
    pub const HOOK: &str = "kops-warmpool";
}

/// The settings of a control-plane node, or of a machine that runs only an API server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "the stored form is fixed")]
pub struct ControlPlane {
    pub api_server: ComponentSettings,
    pub controller_manager: ComponentSettings,
    pub scheduler: ComponentSettings,
    /// The etcd clusters. One is named `main`.
    pub etcd: Vec<EtcdCluster>,
    /// The `iss` of service accounts' tokens. With a discovery store, that store's URL.
    pub service_account_issuer: String,
    /// The node is given the keys once, and keeps them on its volume.
    pub keys_on_volume: bool,
    /// They come through a hand-over object, and not from the bootstrap machine.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keys_handed_over: bool,
    /// Encrypt with the user's secret [`crate::state::ENCRYPTION_CONFIG`] before kelson's key.
    pub custom_encryption: bool,
    /// Have the API server ask the aws-iam-authenticator add-on about tokens.
    pub iam_authenticator: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adoption: Option<Adoption>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EtcdCluster {
    /// One of [`crate::ports::ETCD_CLUSTERS`].
    pub name: String,
    pub settings: ComponentSettings,
}
