//! The cluster that a manifest describes: plain data, with every default filled in.
//!
//! Names that refer to one another are known to resolve. Values are well formed, but may still be
//! ones that AWS or Kubernetes would reject; finding those is the check's job.

mod addons;
mod api;
mod etcd;
mod group;
mod iam;
mod karpenter;
mod network;

use std::collections::BTreeMap;
use std::time::Duration;

use kelson_iam::Partition;
use kelson_protocol::assets::Versions;
use kelson_protocol::{KubernetesVersion, Role};
use serde_json::Value;

pub use self::addons::*;
pub use self::api::*;
pub use self::etcd::*;
pub use self::group::*;
pub use self::iam::*;
pub use self::karpenter::*;
pub use self::network::*;
use crate::Spanned;

#[derive(Clone, Debug)]
pub struct Cluster {
    /// A DNS name, in lower case.
    pub name: Spanned<String>,
    /// The region of the subnets' zones.
    pub region: Spanned<String>,
    pub version: Spanned<KubernetesVersion>,
    /// Whether the manifest names no release of Kubernetes, and has that of its
    /// [`Supplement`](crate::Supplement).
    pub has_default_version: bool,
    /// The versions of all programs, and their mirror.
    pub versions: Versions,
    /// `configBase`: the state store, followed by the cluster's name.
    pub config_base: Option<Spanned<String>>,
    /// Whether the annotation `kelson/protect` forbids deleting the cluster.
    pub protected: bool,
    /// `kelson/bootstrap: temporary`: the control plane gets the keys from a temporary machine.
    pub temporary_bootstrap: Spanned<bool>,
    /// `kelson/certificate-lifetime`: how long the certificates of machines last, if written.
    pub certificate_lifetime: Option<Duration>,
    /// `cloudLabels`, for every resource.
    pub tags: Tags,
    pub network: Network,
    pub cni: Spanned<Cni>,
    pub kube_proxy: Spanned<bool>,
    pub api: Api,
    pub dns: Spanned<Dns>,
    /// `kelson/private-zone`, beside a public zone: where the names are published in the VPC.
    pub private_zone: Option<Spanned<Zone>>,
    /// `kelson/trust-bundle`: further authorities for the machines to trust, in PEM.
    pub trust_bundle: Option<String>,
    pub access: Access,
    /// The way in to the bastion groups; present exactly when there is one.
    pub bastion: Option<Bastion>,
    /// The etcd clusters, `main` first. Each has one member on every control-plane group.
    pub etcd: Vec<EtcdCluster>,
    pub iam: Iam,
    /// The instance groups, sorted by name. At least one is of the control plane.
    pub groups: Vec<Group>,
    pub ssh_key: Option<Spanned<SshKey>>,
    /// `encryptionConfig`: the API server uses the stored secret of that name, not kelson's key.
    pub own_encryption_config: Spanned<bool>,
    /// The components' settings as written, for findings. [`Group::components`] has their effect.
    pub settings: Vec<Setting>,
    pub addons: Addons,
    pub assets: Assets,
    pub terraform: Terraform,
}

impl Cluster {
    /// The name of the bootstrap machine's group, which is then not free for another.
    pub const BOOTSTRAP_GROUP: &str = "kelson-bootstrap";

    pub fn partition(&self) -> Partition {
        Partition::of(&self.region)
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| *group.name == name)
    }

    pub fn groups_of(&self, role: Role) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(move |group| group.role == role)
    }

    pub fn subnet(&self, name: &str) -> Option<&Subnet> {
        self.network.subnets.iter().find(|subnet| *subnet.name == name)
    }

    pub fn subnets_of<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = &'a Subnet> {
        group.subnets.iter().filter_map(|name| self.subnet(name))
    }

    /// The etcd members that live on `group`, one of each etcd cluster.
    pub fn etcd_on<'a>(
        &'a self,
        group: &'a Group,
    ) -> impl Iterator<Item = (&'a EtcdCluster, &'a EtcdMember)> {
        self.etcd.iter().filter_map(|cluster| {
            Some((cluster, cluster.members.iter().find(|member| member.group == group.name)?))
        })
    }

    /// Each feature gate that the manifest sets: its component, name and value.
    pub fn feature_gates(&self) -> impl Iterator<Item = (Component, Spanned<&str>, bool)> {
        self.settings.iter().filter_map(|setting| {
            let name = setting.field.strip_prefix("featureGates.")?;
            let name = Spanned::new(name, setting.value.span);
            Some((setting.component, name, setting.value.as_bool()?))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SshKey {
    /// `sshKeyName`: a key pair that EC2 already has.
    Existing(String),
    /// An SSHCredential: the line of an OpenSSH public key, to import.
    Public(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Component {
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubelet,
    KubeProxy,
}

impl Component {
    /// The name of the component's binary.
    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubelet => "kubelet",
            Self::KubeProxy => "kube-proxy",
        }
    }
}

/// One honoured field of a component, from the cluster or from a group.
#[derive(Clone, Debug)]
pub struct Setting {
    pub component: Component,
    /// kOps' name, such as `auditPolicyFile`. A gate is `featureGates.NAME`.
    pub field: String,
    /// Of the type that the field table gives.
    pub value: Spanned<Value>,
}

/// `assets`. The mirror of files is in [`Cluster::versions`].
#[derive(Clone, Debug, Default)]
pub struct Assets {
    pub images: Option<Spanned<ImageMirror>>,
    /// Where `kelson/mirror` has the charts, as an `oci://` path.
    pub charts: Option<Spanned<String>>,
    /// The bucket of a `fileRepository` in S3.
    pub file_bucket: Option<Spanned<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageMirror {
    /// `containerProxy`: replaces an image's host, and keeps its path.
    Proxy(String),
    /// `containerRegistry`: holds copies, with the slashes of each path turned into dashes.
    Registry(String),
}

impl ImageMirror {
    /// Where the mirror has `image`, by kOps' rules, so that a mirror filled for kOps still serves.
    pub fn remap(&self, image: &str) -> String {
        match self {
            Self::Proxy(base) | Self::Registry(base) if image.starts_with(&format!("{base}/")) => {
                image.to_owned()
            }
            Self::Proxy(base) => match image.split_once('/') {
                Some((host, path)) if host.contains(['.', ':']) => format!("{base}/{path}"),
                _ => format!("{base}/{image}"),
            },
            Self::Registry(base) => {
                let path = image.strip_prefix("registry.k8s.io/").unwrap_or(image);
                format!("{base}/{}", path.replace('/', "-"))
            }
        }
    }
}

/// `target.terraform`: extra arguments of the provider blocks. Keys are HCL identifiers.
#[derive(Clone, Debug, Default)]
pub struct Terraform {
    /// For the `aws` provider.
    pub provider: BTreeMap<String, String>,
    /// For the `aws.files` provider, which writes to the state store.
    pub files_provider: BTreeMap<String, String>,
}
