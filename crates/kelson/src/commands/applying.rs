//! The one request behind `apply`, `update cluster`, `reconcile cluster` and `create cluster`, and
//! its output.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use kelson_ops::Error;
use kelson_ops::change::{Applied, AppliedCluster, Apply, ApplyOptions, Operation};
use kelson_ops::cluster::{ApiAccess, KubeconfigOptions, ManifestSource, OpenCluster};
use kelson_ops::inspect::{Goal, Validation};
use kelson_ops::review::{Explain, Review, ReviewOptions};

use super::Status;
use crate::context::Context;
use crate::failure::{describe, hinted};
use crate::input::is_on_path;
use crate::output::health::Explanation;
use crate::output::outlook::{owed_roll, roll_command};
use crate::output::review::PlanView;
use crate::output::{Format, counted, roll_completed};

pub(super) struct ApplyRequest {
    pub(super) source: ManifestSource,
    pub(super) access: ApiAccess,
    pub(super) options: ApplyOptions,
    pub(super) kubeconfig: Option<KubeconfigOptions>,
    pub(super) roll: bool,
    /// How long to wait for the cluster. kOps' verbs have no wait, and end in kOps' words.
    pub(super) wait: Option<Duration>,
    /// Whether the changes are made, or only shown.
    pub(super) writes: bool,
    pub(super) view: PlanView,
}

impl ApplyRequest {
    pub(super) async fn run(self, context: &Context) -> Result<Status> {
        let Self { source, access, mut options, kubeconfig, roll, wait, writes, view } = self;
        let (began, printer) = (Instant::now(), &context.printer);
        let view = PlanView { writes, rolls: roll, ..view };
        options.review.explain = if writes || roll { Explain::Machines } else { Explain::Changes };
        let opened = open_for_review(context, source, access, &options.review, view).await?;
        let Some(cluster) = opened else { return Ok(Status::Found) };
        let mut ending = Ending {
            name: cluster.spec.name.to_string(),
            format: view.format,
            began,
            names_kubeconfig: kubeconfig.as_ref().is_some_and(|it| it.path.is_some()),
            is_first: false,
            is_paused: cluster.is_paused(),
            owed_roll: None,
        };
        let apply = Apply { cluster, options, kubeconfig, roll, wait: wait.unwrap_or_default() };

        let say = |line: &str| printer.result(view.format, line);
        if !writes {
            let review = apply.prepare(&context.session).await?;
            let has_more = (review.explanation.as_ref())
                .is_some_and(|it| !it.settings.is_empty() || it.outlook.needs_roll());
            let has_changes = preview(context, review, &apply.options.delete_groups, view)?;
            if has_changes == Some(true) || has_more {
                say("\nMust specify --yes to apply changes");
            }
            return Ok(has_changes.map_or(Status::Found, |_| Status::Success));
        }
        let show = |review: &Review| {
            if let Some(explanation) = &review.explanation {
                let command = roll_command(&ending.name, view.command_suffix);
                ending.is_first = explanation.is_first;
                ending.owed_roll = owed_roll(&explanation.outlook, &command);
            }
            view.show_review(printer, review)
        };
        let applied = Box::pin(apply.run(&context.session, show)).await?;
        match (applied, wait) {
            (Applied::Rejected, _) => return Ok(Status::Found),
            (Applied::Whole(applied), Some(_)) => ending.report(context, *applied).await?,
            (Applied::InPart, Some(_)) => {}
            (Applied::Rendered(out), _) => say(&rendered(&out)),
            (applied, None) => {
                if let Applied::Whole(applied) = applied {
                    applied.kubeconfig.transpose()?;
                }
                say("Cluster changes have been applied to the cloud.");
                ending.remind(context);
            }
        }
        Ok(Status::Success)
    }
}

/// What the last lines of a run that has made its changes depend on.
struct Ending {
    name: String,
    format: Format,
    began: Instant,
    /// Whether kubectl has to be told the file.
    names_kubeconfig: bool,
    is_first: bool,
    is_paused: bool,
    /// What to say of the machines that the changes leave out of date, if there are any.
    owed_roll: Option<String>,
}

impl Ending {
    /// Says what `apply` has reached, and what comes next.
    async fn report(mut self, context: &Context, applied: AppliedCluster) -> Result<()> {
        let (printer, format) = (&context.printer, self.format);
        let say = |line: &str| printer.result(format, line);
        printer.clear_status();
        if let Some(replaced) = applied.replaced {
            say(&roll_completed(replaced));
            self.owed_roll = None;
        }
        let name = &self.name;
        let (conditions, kubeconfig) = (context.conditions(), applied.kubeconfig.transpose());
        let validate =
            format!("kelson validate cluster {name} --wait 15m{}", conditions.command_suffix);
        let Some((goal, Validation { health, diagnosis })) = applied.readiness else {
            say(&match conditions.no_machines {
                _ if self.is_paused => {
                    let resume = format!("kelson resume {name} --yes{}", conditions.command_suffix);
                    format!("Applied. The cluster stays paused until `{resume}`.")
                }
                Some(why) => format!("Applied. {why}, so there is nothing to wait for."),
                None => format!("Applied. `{validate}` waits until it is ready."),
            });
            self.remind(context);
            return Ok(kubeconfig.map(drop)?);
        };
        if let Some(diagnosis) = diagnosis {
            printer.note(format_args!("\n{}", Explanation(&diagnosis)));
            self.remind(context);
            if let Err(error) = kubeconfig {
                printer.note(describe(&error.into()));
            }
            let hint = format!("the machines keep trying; `{validate}` waits for them");
            let cause = diagnosis.cause();
            let message = format!("the changes are made, but {name} is not ready: {cause}");
            return Err(hinted(message, hint));
        }
        let nodes = counted(health.nodes.len(), "node");
        let state = match goal {
            Goal::Registered => format!("has {nodes}, which wait for your pod network"),
            Goal::ControlPlane | Goal::Ready { .. } | Goal::ReadyToRotate { .. } => {
                format!("is ready, with {nodes}")
            }
        };
        let (seconds, lead) =
            (self.began.elapsed().as_secs(), if self.is_first { " Try:" } else { "" });
        say(&format!("\nYour cluster {name} {state}, after {seconds} s.{lead}"));
        self.remind(context);
        let kubeconfig = kubeconfig?.filter(|_| self.names_kubeconfig);
        if self.is_first {
            say(&format!("\n    {} get nodes", kubectl(context, kubeconfig.as_deref()).await?));
            conditions.lifetime.inspect(|lifetime| say(&format!("\n{lifetime}")));
        }
        Ok(())
    }

    fn remind(&self, context: &Context) {
        if let Some(reminder) = &self.owed_roll {
            context.printer.result(self.format, format_args!("\n{reminder}"));
        }
    }
}

/// Opens a cluster. If its manifest has errors, they are shown as a review's, and there is none.
pub(super) async fn open_for_review(
    context: &Context,
    source: ManifestSource,
    access: ApiAccess,
    options: &ReviewOptions,
    view: PlanView,
) -> Result<Option<OpenCluster>> {
    match context.open(source, access).await {
        Err(Error::InvalidManifest(manifest)) => {
            let verdict = options.tolerance.judge_invalid(*manifest);
            view.show_verdict(&context.printer, &verdict).map(|()| None)
        }
        opened => Ok(Some(opened?)),
    }
}

/// Shows a review that is not acted on, and says whether it has changes, if it has passed.
pub(super) fn preview(
    context: &Context,
    mut review: Review,
    delete_groups: &[String],
    view: PlanView,
) -> Result<Option<bool>> {
    view.show_review(&context.printer, &review)?;
    review.passed()?;
    let Some(plan) = review.approved_plan() else { return Ok(None) };
    if let Some(change) = plan.destructive().next() {
        let key = &change.key;
        context
            .printer
            .warn(format_args!("the plan destroys {key}, so applying it takes --allow-data-loss"));
    }
    for omission in review.omissions_but(delete_groups) {
        context.printer.warn(format_args!(
            "{omission}, so applying the plan takes --delete-group {}",
            omission.group
        ));
    }
    Ok(Some(!plan.changes.is_empty()))
}

pub(super) fn rendered(out: &Path) -> String {
    format!("Terraform output has been placed into {}", out.display())
}

/// The command that reaches the cluster from the user's shell.
async fn kubectl(context: &Context, kubeconfig: Option<&Path>) -> Result<String> {
    let provided =
        if is_on_path("kubectl") { None } else { context.opener.environment.kubectl().await? };
    let mut words = vec![provided.unwrap_or_else(|| "kubectl".into()).display().to_string()];
    if let Some(kubeconfig) = kubeconfig {
        words.extend(["--kubeconfig".to_owned(), kubeconfig.display().to_string()]);
    }
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}
