//! What the files do not say, and has to come from flags, the state and the account.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use kelson_protocol::KubernetesVersion;

use crate::{Document, Documents, EditError, Kind};

/// What an install-config leaves to flags, the state and the account. A kOps manifest leaves at
/// most its release of Kubernetes.
#[derive(Clone, Debug, Default)]
pub struct Supplement {
    pub kubernetes_version: Option<String>,
    /// `--discovery-store`, to which the cluster's name is added.
    pub discovery_store: Option<String>,
    /// The Cluster document in the state, which keeps what flags and upgrades chose before.
    pub stored: Option<Document>,
    /// What the account said. Without it, the reader assumes what it must, and warns.
    pub answers: Option<AccountAnswers>,
}

impl Supplement {
    /// The release of Kubernetes that a flag or the stored Cluster names.
    pub(crate) fn chosen_release(&self) -> Option<&str> {
        let stored = || self.stored.as_ref()?.root.text_at(&["spec", "kubernetesVersion"]);
        self.kubernetes_version.as_deref().or_else(stored)
    }

    /// The release of Kubernetes for files that name none.
    pub(crate) fn kubernetes_release(&self) -> String {
        self.chosen_release().map_or_else(|| KubernetesVersion::DEFAULT.to_string(), str::to_owned)
    }

    /// Writes the release into a Cluster that names none, so that no later kelson chooses another.
    pub fn pin_release(&self, documents: &mut Documents) -> Result<(), EditError> {
        let mut clusters = documents.0.iter_mut().filter(|it| it.kind() == Kind::Cluster);
        let lacks_it =
            |it: &&mut Document| it.root.text_at(&["spec", "kubernetesVersion"]).is_none();
        clusters.find(lacks_it).map_or(Ok(()), |cluster| {
            cluster.set(&format!("spec.kubernetesVersion={}", self.kubernetes_release()))
        })
    }
}

/// What to ask the account about an install-config. It is empty for one with errors.
#[derive(Clone, Debug, Default)]
pub struct AccountQuery {
    pub cluster: String,
    pub region: String,
    /// Whether neither a pool nor a subnet tells a zone.
    pub lacks_zones: bool,
    /// The IDs of the subnets that the user brings.
    pub subnets: Vec<String>,
    /// The roles and profiles that the user brings.
    pub identities: Vec<PoolIdentity>,
}

#[derive(Clone, Debug, Default)]
pub struct AccountAnswers {
    pub zones: Vec<String>,
    pub subnets: Vec<FoundSubnet>,
    /// The ARN of the instance profile of each identity that has one.
    pub profiles: BTreeMap<PoolIdentity, String>,
}

#[derive(Clone, Debug)]
pub struct FoundSubnet {
    pub id: String,
    pub vpc: String,
    pub zone: String,
    /// `None` for a subnet without IPv4.
    pub range: Option<Ipv4Net>,
    /// Whether the subnet has a route to an internet gateway.
    pub is_public: bool,
}

/// What a pool's machines are to run as, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PoolIdentity {
    Profile(String),
    Role(String),
}
