//! What the CLI tells the leading control-plane node about an add-on, and what that answers.
//!
//! The CLI publishes one [`Document`] per add-on in the state. The leader records a [`Status`] for
//! each in a ConfigMap, which outlives any one leader and is all that `validate` needs to read.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The namespace of the ConfigMaps that hold each add-on's [`Status`].
pub const STATUS_NAMESPACE: &str = "kube-system";

/// The label that marks a status's ConfigMap. Its value is the add-on's name.
pub const STATUS_LABEL: &str = "kelson/addon";

pub const STATUS_KEY: &str = "status";

/// How an API server and aws-iam-authenticator, which runs beside it, find each other.
pub mod authenticator {
    /// The port on localhost at which the authenticator reviews tokens.
    pub const PORT: u16 = 21362;

    /// The folder in which the agent keeps the authenticator's `cert.pem` and `key.pem`.
    pub const FOLDER: &str = "/etc/kubernetes/aws-iam-authenticator";
}

/// The labels and annotations by which an add-on's object asks for more than being applied.
pub mod marks {
    /// The annotation of a Deployment that gets a replica for this many workers, if that is more
    /// than its `replicas`.
    pub const WORKERS_PER_REPLICA: &str = "kelson/workers-per-replica";

    /// The annotation of a webhook's configuration that is applied only once the Deployment of this
    /// name, in the namespace of the webhook's Service, has a pod available.
    pub const SERVED_BY: &str = "kelson/served-by";

    /// The label of an `OnDelete` DaemonSet whose outdated pod makes its machine out of date.
    pub const CHANGES_WITH_MACHINES: &str = "kelson/changes-with-machines";
}

/// One add-on as it should be in the cluster: a chart, plain objects, or both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    /// The add-on's name, which is also its Helm release's.
    pub name: String,
    /// The namespace of the release, and of objects that need one and name none.
    pub namespace: String,
    /// Add-ons that are installed before this one, if the cluster has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// Objects to apply. They come after the chart, so they may be of the kinds that it defines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub chart: Chart,
    pub values: Value,
    /// Fields for which the chart has no value, as partial objects to apply over the chart's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Chart {
    Published {
        /// The chart's name in `repository`, or else its `oci://` or archive URL.
        reference: String,
        repository: Option<String>,
        /// The chart's version, which an archive does not need.
        version: Option<String>,
    },
    /// A chart that travels in the document: the text of each file, by relative path.
    Files(BTreeMap<String, String>),
}

impl Chart {
    /// The chart `name` of a Helm repository or an `oci://` path; with neither, `name` is a URL.
    pub fn published(repository: Option<&str>, name: &str, version: Option<&str>) -> Self {
        let (reference, repository) = match repository {
            Some(path) if path.starts_with("oci://") => {
                (format!("{}/{name}", path.trim_end_matches('/')), None)
            }
            other => (name.to_owned(), other.map(str::to_owned)),
        };
        Self::Published { reference, repository, version: version.map(str::to_owned) }
    }

    /// Takes the same chart from another repository.
    pub fn move_to(&mut self, repository: &str) {
        if let Self::Published { reference, version, .. } = self {
            // The reference of a chart in an OCI registry is its whole address.
            let name = reference.rsplit('/').next().unwrap_or_default();
            *self = Self::published(Some(repository), name, version.as_deref());
        }
    }

    /// Whether `path` stays inside the folder of a chart.
    pub fn holds(path: &str) -> bool {
        path.split('/').all(|part| !matches!(part, "" | "." | ".."))
    }
}

impl Document {
    /// The text to publish. Equal documents give equal text.
    pub fn to_json(&self) -> String {
        let mut value = serde_json::json!(self);
        value.sort_all_objects();
        format!("{value:#}\n")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The SHA-256, in hex, of the published text that `state` is about.
    pub digest: String,
    pub state: State,
    /// The namespace of the Helm release that may exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release_namespace: Option<String>,
    /// The plain objects that may exist. Each is listed before it is applied, so that none is
    /// forgotten when the leader dies in between.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub objects: BTreeSet<ObjectId>,
    /// The release's objects that may carry a patch.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub patched: BTreeSet<ObjectId>,
    /// The objects that the release made, once that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released: Option<BTreeSet<ObjectId>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// No attempt at this document has ended yet.
    #[default]
    #[display("is being installed")]
    Installing,
    /// The API server has accepted the whole add-on.
    #[display("is installed")]
    Installed,
    /// The attempt failed for this cause, and will be repeated.
    #[display("failed: {_0}")]
    Failed(String),
}

/// What identifies a Kubernetes object, whichever version of its API it was written in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(derive_more::Display)]
#[display("{kind} {name}")]
pub struct ObjectId {
    /// The API group, which is empty for the core.
    pub group: String,
    pub kind: String,
    /// The namespace, which means nothing if the kind has none.
    pub namespace: String,
    pub name: String,
}
