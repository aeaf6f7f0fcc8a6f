//! How far the agent of a machine has got, by its boot report and its console.

use kelson_aws::Ec2Instance;
use kelson_manifest::Group;
use kelson_protocol::report::{Outcome, Progress};

use crate::Trouble;
use crate::cluster::OpenCluster;

pub(super) async fn trouble(
    cluster: &OpenCluster,
    group: &Group,
    machine: &Ec2Instance,
    complaint: Option<String>,
) -> Option<Trouble> {
    // What cannot be read is no evidence. The other source may still tell.
    let (report, console) =
        tokio::join!(cluster.store.report(&machine.id), cluster.cloud.console(&machine.id));
    let report = report.ok().flatten().map(|report| report.steps).unwrap_or_default();
    let console = Progress::from_console(&console.unwrap_or_default());

    let trouble = |step, source| Trouble::new(group, Some(&machine.id), step, source);
    match (furthest(&report, &console), complaint) {
        (Some((Progress { step, outcome: Outcome::Failing { cause, permanent } }, source)), _) => {
            Some(Trouble {
                cause: Some(cause.clone()),
                permanent: *permanent,
                ..trouble(step.name(), source)
            })
        }
        (_, cause @ Some(_)) => Some(Trouble { cause, ..trouble(Trouble::NODE, "Kubernetes") }),
        (Some((progress, source)), None) => Some(trouble(progress.step.name(), source)),
        (None, None) => {
            (report.is_empty() && console.is_empty()).then(|| trouble(Trouble::LAUNCH, "EC2"))
        }
    }
}

/// The step that a machine is at. Either source may lag: a report cannot be sent while the way out
/// is cut, and the console is copied only now and then. But no step that is done comes undone.
fn furthest<'a>(
    report: &'a [Progress],
    console: &'a [Progress],
) -> Option<(&'a Progress, &'static str)> {
    let done = |step| {
        report.iter().chain(console).any(|each| each.step == step && each.outcome == Outcome::Done)
    };
    let said = report
        .iter()
        .map(|each| (each, "boot report"))
        .chain(console.iter().map(|each| (each, "console")));
    said.filter(|(progress, _)| !done(progress.step))
        .min_by_key(|(progress, _)| progress.outcome == Outcome::Running)
}

#[cfg(test)]
mod tests {
    use kelson_protocol::steps::{AgentStep, StepId};

    use super::*;

    #[test]
    fn the_source_that_has_heard_more_is_believed() {
        let failing = Outcome::Failing { cause: "refused".to_owned(), permanent: true };
        let at = |outcome| [Progress { step: StepId::Agent(AgentStep::Join), outcome }];
        let (running, failing, done) = (at(Outcome::Running), at(failing), at(Outcome::Done));
        assert_eq!(furthest(&running, &failing), Some((&failing[0], "console")));
        assert_eq!(furthest(&failing, &running), Some((&failing[0], "boot report")));
        assert_eq!(furthest(&done, &failing), None);
    }
}
