use anyhow::Result;
use kelson_aws::ScalingGroup;
use kelson_ops::change::{RollPlan, Rolled, RollingUpdate};
use kelson_ops::inspect::{GroupStatus, InstanceStatus, LifecycleState};
use serde::Serialize;

use super::Status;
use super::flags::ApiArgs;
use super::roll_flags::{RollArgs, SelectionArgs};
use crate::context::Context;
use crate::output::limit;
use crate::output::{Format, Table, harmless, roll_completed};

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are kOps' flags")]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// Replace the machines; without this they are only shown
    #[arg(short, long)]
    yes: bool,
    /// Replace those that are up to date too
    #[arg(long)]
    force: bool,
    /// Neither drain machines nor wait for their successors to join
    #[arg(long)]
    cloudonly: bool,
    /// Ask after each machine whether to go on
    #[arg(short, long)]
    interactive: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    api: ApiArgs,
    /// The form of the preview
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// kOps' lifetime of the certificate that it calls the API with
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "")]
    admin: Option<String>,
    #[command(flatten)]
    rolling: RollArgs,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let mut drain = args.rolling.drain(args.cloudonly);
    (drain.options.selection, drain.options.force) = (args.selection.selection(), args.force);
    let update = RollingUpdate {
        cluster: context.stored(args.cluster.as_deref(), args.api.access()).await?,
        drain,
        confirm: args.interactive.then_some(async |id: &str| agrees(context, id).await),
    };
    let say = |line: &str| match args.output {
        Format::Table => context.printer.out(format_args!("\n{line}")),
        Format::Json | Format::Yaml => context.printer.note(line),
    };
    let show = |plan: &RollPlan| {
        let preview = Preview::of(plan);
        context.printer.data(args.output, &preview, || &preview)?;
        if preview.machines.is_empty() {
            say("No rolling-update required.");
        } else if !args.yes {
            say("Must specify --yes to rolling-update.");
        }
        Ok(())
    };
    match context.perform(update, args.yes, show).await? {
        None | Some(Rolled::Unneeded) => {}
        Some(Rolled::Declined) => return Ok(Status::Declined),
        Some(Rolled::Replaced(replaced)) => say(&roll_completed(replaced)),
    }
    Ok(Status::Success)
}

/// Asks on the terminal. An input that has ended, or cannot be read, says no.
async fn agrees(context: &Context, id: &str) -> bool {
    context.printer.clear_status();
    context.printer.note(format_args!("Go on with {id}? [Y/n]"));
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    matches!(answer, Ok(Some(Ok(answer))) if ["", "y", "yes"].contains(&&*answer.trim().to_lowercase()))
}

/// kOps' table of groups, and under it the machines that would go.
#[derive(Serialize)]
struct Preview<'a> {
    #[serde(skip)]
    groups: &'a [GroupStatus],
    machines: Vec<StaleMachine<'a>>,
}

#[derive(Serialize)]
struct StaleMachine<'a> {
    id: &'a str,
    group: &'a str,
    reasons: Vec<&'a str>,
}

impl<'a> Preview<'a> {
    fn of(plan: &'a RollPlan) -> Self {
        let machines =
            plan.machines().map(|(group, InstanceStatus { id, reasons, .. })| StaleMachine {
                id,
                group: &group.name,
                reasons: if reasons.is_empty() {
                    vec!["--force"]
                } else {
                    reasons.iter().map(String::as_str).collect()
                },
            });
        Self { groups: &plan.groups, machines: machines.collect() }
    }
}

impl std::fmt::Display for Preview<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rows = self.groups.iter().map(|GroupStatus { name, scaling, machines, .. }| {
            let count = |counts: fn(&InstanceStatus) -> bool| {
                machines.iter().filter(|it| counts(it)).count()
            };
            let stale = count(InstanceStatus::is_stale);
            let cells: [&dyn ToString; 8] = [
                name,
                &if stale == 0 { "Ready" } else { "NeedsUpdate" },
                &stale,
                &count(|it| !it.is_stale() && it.lifecycle == LifecycleState::Serving),
                &scaling.min,
                &scaling.desired,
                &limit(Some(scaling.max).filter(|max| *max != ScalingGroup::UNLIMITED)),
                &count(|it| it.has_node),
            ];
            cells.map(ToString::to_string)
        });
        let heading = ["NAME", "STATUS", "NEEDUPDATE", "READY", "MIN", "TARGET", "MAX", "NODES"];
        writeln!(f, "{}\n", Table::new(heading, rows))?;
        self.machines.iter().try_for_each(|StaleMachine { id, group, reasons }| {
            writeln!(f, "{id} ({group}): {}", harmless(&reasons.join(", ")))
        })
    }
}
