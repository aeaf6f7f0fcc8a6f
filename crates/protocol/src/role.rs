use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// A control-plane node: etcd, the API server, the controllers and the join service.
    ControlPlane,
    /// An API server without etcd or controllers.
    #[strum(to_string = "APIServer")]
    ApiServer,
    Node,
    /// A way in for SSH. It runs no agent and is no Node.
    Bastion,
    /// The temporary machine that hands control-plane nodes the keys. It is no Node, and in no
    /// manifest.
    Bootstrap,
}

impl Role {
    /// Every role that a manifest can give a group.
    pub const ALL: [Self; 4] = [Self::ControlPlane, Self::ApiServer, Self::Node, Self::Bastion];

    /// The name in `k8s.io/role/` tags.
    pub fn name(self) -> &'static str {
        match self {
            Self::ControlPlane => "control-plane",
            Self::ApiServer => "apiserver",
            Self::Node => "node",
            Self::Bastion => "bastion",
            Self::Bootstrap => "bootstrap",
        }
    }

    /// Whether the machine runs an API server, and so has the cluster's keys.
    pub fn serves_api(self) -> bool {
        matches!(self, Self::ControlPlane | Self::ApiServer)
    }

    /// Whether the machine reads the state with its own role, rather than asking a control-plane
    /// node.
    pub fn reads_state(self) -> bool {
        self.serves_api() || self == Self::Bootstrap
    }

    /// Whether the machine runs a kubelet.
    pub fn is_node(self) -> bool {
        self.node_label().is_some()
    }

    /// The label that marks Nodes of this role. It is also the key of the control plane's taints.
    pub fn node_label(self) -> Option<&'static str> {
        match self {
            Self::ControlPlane => Some("node-role.kubernetes.io/control-plane"),
            Self::ApiServer => Some("node-role.kubernetes.io/api-server"),
            Self::Node => Some("node-role.kubernetes.io/node"),
            Self::Bastion | Self::Bootstrap => None,
        }
    }
}
