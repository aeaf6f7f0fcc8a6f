//! Runs a step until it succeeds, and tells the console and the cluster how far it has come.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use kelson_protocol::Report;
use kelson_protocol::report::{Outcome, Progress};
use kelson_protocol::steps::{AgentStep, StepId};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::permanent::needs_repair;
use crate::system::systemd;

/// A new role's policy takes a while to apply, so a denial is not believed at first.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(20);
/// For this long a step is most likely waiting for another machine, and is quick to try again.
const EAGERNESS: Duration = Duration::from_mins(1);
const LONGEST_CAUSE: usize = 600;
/// How much of each unit's journal a report has. A worker's five have to fit into a request to the
/// join service.
const LONGEST_LOG: usize = 6 * 1024;

#[derive(Default)]
pub(crate) struct Reporter {
    steps: watch::Sender<Vec<Progress>>,
    is_api_down: AtomicBool,
}

impl Reporter {
    pub(crate) async fn step<T>(&self, step: AgentStep, attempt: impl AsyncFn() -> Result<T>) -> T {
        let value = self.persist(step, attempt).await;
        self.record(StepId::Agent(step), Outcome::Done);
        value
    }

    /// Runs a part of a step, again and again until it succeeds.
    pub(crate) async fn persist<T>(
        &self,
        step: AgentStep,
        attempt: impl AsyncFn() -> Result<T>,
    ) -> T {
        self.record(StepId::Agent(step), Outcome::Running);
        let (mut pause, mut doubted_since) = (Duration::from_millis(200), None);
        let began = Instant::now();
        loop {
            let error = match attempt().await {
                Ok(value) => return value,
                Err(error) => error,
            };
            doubted_since =
                needs_repair(&error).then(|| doubted_since.unwrap_or_else(Instant::now));
            let permanent = doubted_since.is_some_and(|since| since.elapsed() >= BENEFIT_OF_DOUBT);
            self.record(
                StepId::Agent(step),
                Outcome::Failing { cause: one_line(&error), permanent },
            );
            sleep(pause).await;
            let longest = match began.elapsed() {
                _ if permanent => 10,
                waited if waited < EAGERNESS => 1,
                _ => 3,
            };
            pause = (pause * 3 / 2).min(Duration::from_secs(longest));
        }
    }

    /// Notes a step's outcome, and prints it if it is news.
    #[expect(clippy::print_stdout, reason = "the unit's standard output is the console")]
    pub(crate) fn record(&self, step: StepId, outcome: Outcome) {
        let progress = Progress { step, outcome };
        self.steps.send_if_modified(|steps| {
            let news = !steps.contains(&progress);
            if news {
                println!("{progress}");
                progress.record_in(steps);
            }
            news
        });
    }

    /// While the machine's API server is down, nobody can read its journal. So each call then sends
    /// a report with the newest lines.
    pub(crate) fn note_api(&self, is_down: bool) {
        let was_down = self.is_api_down.swap(is_down, Relaxed);
        self.steps.send_if_modified(|_| is_down || was_down);
    }

    /// Sends the report whenever it changes. A report that cannot be sent never holds up the boot.
    pub(crate) async fn publish(
        &self,
        instance: &str,
        group: &str,
        send: impl AsyncFn(&Report) -> Result<()>,
    ) {
        let mut changes = self.steps.subscribe();
        loop {
            let steps = changes.borrow_and_update().clone();
            let mut report = Report {
                instance: instance.into(),
                group: group.into(),
                updated: Timestamp::now(),
                steps,
                log: String::new(),
            };
            if report.failure().is_some() || self.is_api_down.load(Relaxed) {
                report.log = logs().await;
            }
            if let Err(error) = send(&report).await {
                tracing::warn!("cannot send the boot report: {error:#}");
                sleep(Duration::from_secs(5)).await;
            } else if changes.changed().await.is_ok() {
                // Quick steps share one report.
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn logs() -> String {
    let mut all = String::new();
    for unit in Report::UNITS {
        let lines = systemd::last_log(unit, LONGEST_LOG).await;
        if !lines.is_empty() {
            all.extend([Report::heading(unit), lines]);
        }
    }
    all
}

pub(crate) fn one_line(error: &anyhow::Error) -> String {
    let text = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
    text.chars().take(LONGEST_CAUSE).collect()
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::permanent::Permanent;

    #[tokio::test(start_paused = true)]
    async fn a_denial_becomes_permanent_only_when_it_lasts_and_a_repair_still_helps() {
        let (reporter, seen, start) =
            (Reporter::default(), RefCell::new(Vec::new()), Instant::now());
        let attempt = async || {
            seen.borrow_mut().push(reporter.steps.borrow()[0].to_string());
            anyhow::ensure!(
                start.elapsed() > 2 * BENEFIT_OF_DOUBT,
                Permanent("not\nallowed".into())
            );
            Ok(())
        };
        reporter.step(AgentStep::Join, attempt).await;

        let mut seen = seen.into_inner();
        seen.dedup();
        let states = ["running", "failing: not allowed", "blocked: not allowed"];
        assert_eq!(seen, states.map(|state| format!("kelson-boot: join {state}")));
        assert_eq!(reporter.steps.borrow()[0].outcome, Outcome::Done);
    }
}
