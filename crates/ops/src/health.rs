//! What operations report of a cluster's health: whether it is ready, and why not.

use kelson_manifest::Finding;
use kelson_model::Change;
use serde::Serialize;

/// Whether a cluster is ready, in the form of kOps' JSON.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Health {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Problem>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeHealth>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// What sort of thing is at fault, such as `Machine` or `Pod`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub name: String,
    /// What is wrong, in kOps' words where kOps has some.
    pub message: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeHealth {
    /// The Node's name, which is its instance's ID.
    pub name: String,
    pub zone: String,
    pub role: &'static str,
    pub hostname: String,
    /// The Ready condition: `True`, `False` or `Unknown`.
    pub status: String,
    #[serde(skip)]
    pub group: String,
    /// Why the Node is not ready, unless it is.
    #[serde(skip)]
    pub complaint: Option<String>,
}

impl Problem {
    pub(crate) fn new(kind: &'static str, name: impl Into<String>, message: String) -> Self {
        Self { kind, name: name.into(), message }
    }
}

impl Health {
    pub fn is_ready(&self) -> bool {
        self.failures.is_empty()
    }
}

#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The machines that are not ready, and the groups that lack some.
    pub troubles: Vec<Trouble>,
    /// What else is wrong: pods, add-ons, the way to the API.
    pub problems: Vec<Problem>,
    pub findings: Vec<Finding>,
    /// What `apply` would change. The check takes that as done, so it may hide the cause.
    pub drift: Vec<Change>,
}

/// Where one machine is stuck, or why a group cannot start one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trouble {
    pub group: String,
    pub instance: Option<String>,
    /// The boot step that the machine is at; or `launch` before the first, and `node` after the last.
    pub step: &'static str,
    /// Why the step fails. There is no cause while it is merely under way.
    pub cause: Option<String>,
    /// Whether only a repair will help, rather than time.
    pub permanent: bool,
    /// Where the cause was read, such as `console`.
    pub source: &'static str,
    /// The needs of the step which the check finds unmet.
    pub unmet: Vec<String>,
}

impl Trouble {
    /// The step of a machine that has not been heard from, or does not exist.
    pub const LAUNCH: &str = "launch";
    /// The step of a machine that has booted, and whose Node is not ready.
    pub const NODE: &str = "node";
}
