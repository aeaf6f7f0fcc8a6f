//! `status`: how a cluster stands, from as many of its parts as can be reached.

mod concerns;
mod observe;

use std::collections::BTreeMap;

use jiff::Timestamp;
use kelson_model::Action;
use kelson_model::explain::ForeignRule;
use kelson_protocol::KubernetesVersion;
use kelson_protocol::pki::Rotation;
use kelson_store::Sighting;
use serde::{Serialize, Serializer};

pub(crate) use self::concerns::first_of;
pub(crate) use self::observe::see;
use super::etcd::EtcdStatus;
use crate::cluster::{OpenCluster, Tool};
use crate::inspect::AdoptionStatus;
use crate::{Event, Problem, Session};

/// What a read gave, or why it gave nothing. In JSON the latter is `"unknown"`.
#[derive(Clone, Debug)]
pub enum Seen<T> {
    Known(T),
    Unknown(String),
}

#[derive(Debug, Serialize)]
pub struct ClusterStatus {
    pub name: String,
    pub manager: Tool,
    pub applied: bool,
    /// Since when the cluster is paused, if it is.
    pub paused: Option<Timestamp>,
    pub versions: Releases,
    /// There is nothing to observe of a cluster that was never applied.
    #[serde(flatten)]
    pub observation: Option<Observation>,
    /// What needs a person, in the order in which to see to it.
    pub concerns: Vec<Concern>,
}

/// What a machine that is launched now would run.
#[derive(Debug, Serialize)]
pub struct Releases {
    pub kubernetes: KubernetesVersion,
    pub etcd: String,
    pub agent: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Observation {
    pub groups: Seen<Vec<GroupSummary>>,
    /// What keeps the machines, the critical pods and the add-ons from being ready.
    pub failures: Seen<Vec<Problem>>,
    pub etcd: Seen<EtcdStatus>,
    /// When each certificate first expires: the authorities', and those that the control plane has
    /// reported.
    pub certificates: BTreeMap<String, Timestamp>,
    /// Whether each add-on is installed.
    pub addons: Seen<BTreeMap<String, bool>>,
    pub drift: Seen<Drift>,
    /// The release that an unfinished upgrade is heading for.
    pub upgrade: Seen<Option<KubernetesVersion>>,
    pub rotation: Option<Rotation>,
    pub adoption: Seen<Option<AdoptionStatus>>,
    pub bootstrap_machine: Seen<bool>,
    /// The Nodes that kelson has cordoned.
    pub cordons: Seen<Vec<String>>,
    pub lease: Seen<Option<Sighting>>,
}

#[derive(Debug, Serialize)]
pub struct GroupSummary {
    pub name: String,
    pub role: &'static str,
    pub desired: u32,
    #[serde(skip)]
    pub(crate) is_stopped: bool,
    pub machines: usize,
    /// How many of the machines are Ready Nodes. A bastion has no such number.
    pub ready: Option<Seen<usize>>,
    /// How many of the machines run each release of Kubernetes.
    pub kubernetes: BTreeMap<KubernetesVersion, usize>,
    /// Why each machine that is out of date is so, by its ID.
    pub outdated: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    /// What `apply` would do.
    pub changes: Vec<PendingChange>,
    /// The check's errors, which no `apply` mends.
    pub errors: Vec<String>,
    /// No `apply` removes these, and whoever added one may want it, so they raise no concern.
    pub foreign_rules: Vec<ForeignRule>,
    /// Whether the resources are kelson's to change, rather than Terraform's.
    #[serde(skip)]
    pub(crate) is_direct: bool,
}

#[derive(Debug, Serialize, derive_more::Display)]
#[display("{action} {kind} {name}")]
pub struct PendingChange {
    pub(crate) action: Action,
    pub(crate) kind: &'static str,
    pub(crate) name: String,
}

#[derive(Debug, Serialize)]
pub struct Concern {
    /// One word that a script can go by, such as `drift`.
    pub topic: &'static str,
    pub message: String,
    /// The command that mends it, or says more.
    pub next: String,
}

impl ClusterStatus {
    pub(crate) async fn of(session: &Session, cluster: &OpenCluster) -> Self {
        session.emit(Event::Began("Looking at the cluster"));
        let observation = match cluster.public_keys() {
            Ok(keys) => Some(Box::pin(Observation::of(cluster, keys)).await),
            Err(_) => None,
        };
        let (wanted, header) = (&cluster.spec.versions, &cluster.state.header);
        Self {
            name: cluster.spec.name.to_string(),
            manager: Tool::Kelson,
            applied: observation.is_some(),
            paused: header.pause.as_ref().map(|pause| pause.since),
            versions: Releases {
                kubernetes: wanted.kubernetes,
                etcd: wanted.etcd.clone(),
                agent: header.agent_releases.values().min().map(ToString::to_string),
            },
            concerns: concerns::of(cluster, observation.as_ref(), Timestamp::now()),
            observation,
        }
    }
}

impl<T> Seen<T> {
    pub fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Unknown(_) => None,
        }
    }

    pub(crate) fn why_unknown(&self) -> Option<&str> {
        match self {
            Self::Known(_) => None,
            Self::Unknown(why) => Some(why),
        }
    }

    pub(crate) fn and_then<U>(&self, derive: impl FnOnce(&T) -> Seen<U>) -> Seen<U> {
        match self {
            Self::Known(value) => derive(value),
            Self::Unknown(why) => Seen::Unknown(why.clone()),
        }
    }

    pub(crate) fn map<U>(&self, derive: impl FnOnce(&T) -> U) -> Seen<U> {
        self.and_then(|value| Seen::Known(derive(value)))
    }
}

impl<T: Serialize> Serialize for Seen<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Known(value) => value.serialize(serializer),
            Self::Unknown(_) => serializer.serialize_str("unknown"),
        }
    }
}
