//! How far a machine has booted, as it tells S3, the join service and its console.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::steps::{AgentStep, StepId};

/// No line of a journal begins so: it begins with a date, or is indented.
const HEADING: &str = "==> ";

/// The state of every step that a machine has begun.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub instance: String,
    pub group: String,
    /// When the report last changed, by the machine's clock.
    pub updated: Timestamp,
    /// The steps, in the order they began.
    pub steps: Vec<Progress>,
    /// The end of each unit's journal, under its [`Self::heading`], while a step fails or the
    /// machine's API server is down.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub log: String,
}

impl Report {
    /// The units that kelson runs, as far as a machine has them.
    pub const UNITS: [&str; 12] = [
        "kelson-agent",
        "kelson-balancer",
        "containerd",
        "kubelet",
        "kube-proxy",
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "etcd-main",
        "etcd-events",
        "etcd-cilium",
        "etcd-leases",
    ];

    /// Whether a Node's boot has reached its end.
    pub fn is_complete(&self) -> bool {
        self.steps.contains(&Progress {
            step: StepId::Agent(AgentStep::StartKubelet),
            outcome: Outcome::Done,
        })
    }

    pub fn heading(unit: &str) -> String {
        format!("{HEADING}{unit}\n")
    }

    /// The lines of one unit. Format 1's agent did not keep them apart, so of it this is all.
    pub fn log_of(&self, unit: &str) -> &str {
        if !self.log.starts_with(HEADING) {
            return &self.log;
        }
        let from_there = self.log.split_once(&Self::heading(unit)).unwrap_or_default().1;
        from_there.split(&format!("\n{HEADING}")).next().unwrap_or_default()
    }

    pub fn failure(&self) -> Option<&Progress> {
        self.steps.iter().find(|progress| matches!(progress.outcome, Outcome::Failing { .. }))
    }
}

/// One step's state. It prints as a line of the console.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub step: StepId,
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// How far a step has come. The agent never gives up, so a repair needs no new machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Outcome {
    Running,
    Failing {
        /// The error with its causes, on one line.
        cause: String,
        /// Whether only a repair will help, rather than time.
        permanent: bool,
    },
    Done,
}

pub(crate) const CONSOLE_MARK: &str = "kelson-boot:";

impl Progress {
    /// Replaces the entry for this step in `steps`, or appends one.
    pub fn record_in(self, steps: &mut Vec<Self>) {
        match steps.iter_mut().find(|known| known.step == self.step) {
            Some(known) => *known = self,
            None => steps.push(self),
        }
    }

    /// The last state of each step that an instance's console output mentions.
    pub fn from_console(output: &str) -> Vec<Self> {
        let mut steps = Vec::new();
        for progress in output.lines().filter_map(Self::from_line) {
            progress.record_in(&mut steps);
        }
        steps
    }

    fn from_line(line: &str) -> Option<Self> {
        let (step, rest) = line.split_once(CONSOLE_MARK)?.1.trim().split_once(' ')?;
        let failing =
            |cause: &str, permanent| Outcome::Failing { cause: cause.to_owned(), permanent };
        let outcome = match rest.split_once(": ") {
            Some(("failing", cause)) => failing(cause, false),
            Some(("blocked", cause)) => failing(cause, true),
            None if rest == "running" => Outcome::Running,
            None if rest == "done" => Outcome::Done,
            _ => return None,
        };
        Some(Self { step: StepId::named(step)?, outcome })
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{CONSOLE_MARK} {} ", self.step)?;
        match &self.outcome {
            Outcome::Running => f.write_str("running"),
            Outcome::Failing { cause, permanent: false } => write!(f, "failing: {cause}"),
            Outcome::Failing { cause, permanent: true } => write!(f, "blocked: {cause}"),
            Outcome::Done => f.write_str("done"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::steps::AgentStep;

    #[test]
    fn each_unit_has_its_own_lines() {
        let log = [("etcd-main", "one\n"), ("kubelet", "two\nthree ==> four\n")];
        let report = Report {
            instance: String::new(),
            group: String::new(),
            updated: Timestamp::UNIX_EPOCH,
            steps: Vec::new(),
            log: log.map(|(unit, lines)| Report::heading(unit) + lines).concat(),
        };
        assert_eq!(
            ["etcd-main", "kubelet", "kube-proxy"].map(|unit| report.log_of(unit).trim_end()),
            ["one", "two\nthree ==> four", ""]
        );
    }

    #[test]
    fn the_console_gives_each_steps_last_state() {
        let cause = "refused: wrong role".to_owned();
        let said = [
            Progress { step: StepId::FetchAgent, outcome: Outcome::Running },
            Progress { step: StepId::FetchAgent, outcome: Outcome::Done },
            Progress {
                step: StepId::Agent(AgentStep::Join),
                outcome: Outcome::Failing { cause, permanent: true },
            },
        ];
        let console =
            said.each_ref().map(|line| format!("[ 4.2] agent[7]: {line}\r\nnoise\n")).concat();
        assert_eq!(Progress::from_console(&console), said[1..]);
    }
}
