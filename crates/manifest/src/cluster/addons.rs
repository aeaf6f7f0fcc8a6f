//! What is installed into the cluster: the pod network, kOps' add-ons, and the user's own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::{Span, Spanned};

#[derive(Clone, Debug)]
pub enum Cni {
    /// A bridge on each node, with routes between them.
    Kubenet,
    /// `cni: {}`: the user installs one.
    Own {
        /// `usesSecondaryIP`: its pods take addresses of the VPC.
        vpc_addresses: bool,
    },
    /// Cilium. Each section that is written, such as `hubble`, has its `enabled`.
    Cilium(Options),
    Calico(Options),
    Flannel(Options),
    AmazonVpc(Options),
}

impl Cni {
    /// The pod network's key under `networking`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Kubenet => "kubenet",
            Self::Own { .. } => "cni",
            Self::Cilium(_) => "cilium",
            Self::Calico(_) => "calico",
            Self::Flannel(_) => "flannel",
            Self::AmazonVpc(_) => "amazonvpc",
        }
    }

    /// Whether pods take addresses of the VPC, and not of the pod range.
    pub fn uses_vpc_addresses(&self) -> bool {
        match self {
            Self::Kubenet | Self::Calico(_) | Self::Flannel(_) => false,
            Self::Own { vpc_addresses } => *vpc_addresses,
            Self::Cilium(options) => options.text("ipam") == Some("eni"),
            Self::AmazonVpc(_) => true,
        }
    }
}

/// The fields written for one add-on, by kOps' name below the add-on's own, such as `cpuRequest`
/// or `hubble.enabled`.
///
/// Each has the type that the [field table](crate::fields) gives it. A list or a map is one value.
/// Nothing is defaulted: what is absent is left to the add-on.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub span: Span,
    pub fields: BTreeMap<String, Spanned<Value>>,
}

impl Options {
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.fields.get(field).map(|written| &written.value)
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.get(field)?.as_str()
    }

    pub fn flag(&self, field: &str) -> Option<bool> {
        self.get(field)?.as_bool()
    }
}

/// The add-ons. One that is `None` is off, or is managed by the user.
#[derive(Clone, Debug, Default)]
pub struct Addons {
    /// `kubeDNS`. On in every manifest.
    pub core_dns: Option<Options>,
    /// `kubeDNS.nodeLocalDNS`. Its `localIP` is always set, and the kubelets point at it.
    pub node_local_dns: Option<Options>,
    /// `cloudControllerManager`, with `cloudConfig`'s own fields. On in every manifest.
    pub cloud_controller: Option<Options>,
    /// `cloudConfig.awsEBSCSIDriver`. On by default.
    pub ebs_csi: Option<Options>,
    /// `cloudConfig.manageStorageClasses`. On by default.
    pub storage_classes: bool,
    pub load_balancer_controller: Option<Options>,
    pub cluster_autoscaler: Option<Options>,
    pub karpenter: Option<Options>,
    /// `nodeTerminationHandler`. On by default.
    pub termination_handler: Option<TerminationHandler>,
    /// `externalDns`, with the provider `external-dns`.
    pub external_dns: Option<Options>,
    pub cert_manager: Option<Options>,
    /// Whether the user installs cert-manager: `enabled`, but not `managed`.
    pub own_cert_manager: bool,
    pub metrics_server: Option<Options>,
    pub snapshot_controller: Option<Options>,
    pub node_problem_detector: Option<Options>,
    pub pod_identity_webhook: Option<Options>,
    /// `containerd.nvidiaGPU`, of the cluster or of any group.
    pub nvidia: Option<Options>,
    /// `authentication.aws`.
    pub iam_authenticator: Option<Options>,
    /// `kelson/disable-addons`: the names of add-ons to leave out, whatever else asks for them.
    pub disabled: BTreeSet<String>,
    /// `kelson/unmanaged-addons`: the names of add-ons that get all they need of AWS, and that
    /// somebody else installs.
    pub unmanaged: BTreeSet<String>,
    /// `kelson/addon.NAME`: the user's charts, and changes to kelson's.
    pub charts: Vec<Spanned<UserAddon>>,
    /// The manifest's other documents: Kubernetes objects with an `apiVersion`, a `kind` and a
    /// `metadata.name`, in the order written.
    pub objects: Vec<Spanned<Value>>,
}

#[derive(Clone, Debug)]
pub struct TerminationHandler {
    /// Whether the handler reads a queue, and not each machine's metadata service.
    pub queue: bool,
    /// Whether rebalance recommendations are sent to the queue: `enableRebalanceDraining`.
    pub rebalance: bool,
    /// `managedASGTag`: the tag that marks the groups that the handler manages.
    pub managed_tag: String,
    pub options: Options,
}

/// A Helm chart of the user's or, under the name of one of kelson's add-ons, changes to that.
#[derive(Clone, Debug, Default)]
pub struct UserAddon {
    /// The release's name: a DNS label of at most 53 characters.
    pub name: String,
    pub namespace: Option<String>,
    /// The URL of a Helm repository or an OCI registry.
    pub repository: Option<String>,
    pub chart: Option<String>,
    pub version: Option<String>,
    /// A chart written in place: the text of each file, by a relative path without `..`.
    pub files: BTreeMap<String, String>,
    pub values: Map<String, Value>,
}
