//! What operations report of a cluster's health: whether it is ready, and why not.

use std::fmt;

use kelson_manifest::{Finding, Group};
use kelson_model::Change;
use kelson_protocol::Role;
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

    pub(crate) fn node(&self, instance: &str) -> Option<&NodeHealth> {
        self.nodes.iter().find(|node| node.name == instance)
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

impl Diagnosis {
    pub fn is_well(&self) -> bool {
        let Self { troubles, problems, findings, drift } = self;
        troubles.is_empty() && problems.is_empty() && findings.is_empty() && drift.is_empty()
    }

    /// Of all that is wrong, the one line that the rest most likely follows from. Workers wait for
    /// the control plane, and a silent API is the symptom of nearly anything.
    pub fn cause(&self) -> String {
        let troubles = self.troubles.iter().map(|trouble| {
            let cause = trouble.unmet.first().or(trouble.cause.as_ref());
            let rank = match (trouble.role != Role::Node, trouble.permanent, cause) {
                (true, true, _) => 0,
                (false, true, _) => 1,
                (true, false, Some(_)) => 2,
                (true, false, None) => 4,
                (false, false, Some(_)) => 6,
                (false, false, None) => 7,
            };
            (rank, cause.map_or_else(|| trouble.to_string(), |why| format!("{trouble}: {why}")))
        });
        let findings = self.findings.iter().map(|finding| (3, finding.message.clone()));
        let problems = self.problems.iter().map(|problem| {
            let rank = match problem.kind {
                "Etcd" => 5,
                "API" => 9,
                _ => 8,
            };
            (rank, problem.message.clone())
        });
        let likeliest = troubles.chain(findings).chain(problems).min_by_key(|(rank, _)| *rank);
        let line = likeliest.map_or_else(|| "a machine has not joined yet".into(), |(_, it)| it);
        line.replace(char::is_control, " ")
    }
}

/// Where one machine is stuck, or why a group cannot start one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trouble {
    pub group: String,
    #[serde(skip)]
    pub role: Role,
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

    pub(crate) fn new(
        group: &Group,
        instance: Option<&str>,
        step: &'static str,
        source: &'static str,
    ) -> Self {
        Self {
            group: group.name.to_string(),
            role: group.role,
            instance: instance.map(str::to_owned),
            step,
            cause: None,
            permanent: false,
            source,
            unmet: Vec::new(),
        }
    }
}

/// Such as `i-0123 (workers) is blocked at step join`.
impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { group, instance, step, cause, permanent, .. } = self;
        let state = match (cause, permanent) {
            (None, _) => "is at",
            (Some(_), false) => "is retrying",
            (Some(_), true) => "is blocked at",
        };
        match (instance, *step, cause) {
            (None, _, None) => write!(f, "group {group} is launching a machine"),
            (None, ..) => write!(f, "group {group} cannot launch a machine"),
            (Some(id), Self::LAUNCH, _) => write!(f, "{id} ({group}) has not been heard from yet"),
            (Some(id), Self::NODE, None) => write!(f, "{id} ({group}) has joined"),
            (Some(id), Self::NODE, _) => write!(f, "{id} ({group}) has joined, and is not ready"),
            (Some(id), step, _) => write!(f, "{id} ({group}) {state} step {step}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_what_the_rest_follows_from() {
        let trouble = |role: Role, step, cause: &str| Trouble {
            group: role.name().to_owned(),
            role,
            instance: Some("i-1".to_owned()),
            step,
            cause: Some(cause.to_owned()),
            permanent: false,
            source: "console",
            unmet: Vec::new(),
        };
        let problem = |kind, message: &str| Problem::new(kind, "", message.to_owned());
        let mut diagnosis =
            Diagnosis { problems: vec![problem("API", "reset by peer")], ..Diagnosis::default() };
        assert_eq!(diagnosis.cause(), "reset by peer");
        diagnosis.troubles.push(trouble(Role::Node, "join", "refused"));
        assert_eq!(diagnosis.cause(), "i-1 (node) is retrying step join: refused");
        diagnosis.problems.push(problem("Etcd", "no space left"));
        assert_eq!(diagnosis.cause(), "no space left");
        diagnosis.troubles.push(trouble(Role::ControlPlane, "api", "bad level"));
        assert_eq!(diagnosis.cause(), "i-1 (control-plane) is retrying step api: bad level");
    }
}
