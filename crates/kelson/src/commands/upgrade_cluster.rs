//! `kelson upgrade cluster`

use anyhow::Result;
use kelson_ops::roll::Survey;
use kelson_ops::upgrade::{self, EtcdVersion, Step, Wishes};
use kelson_ops::{AgentSources, Kubernetes, Subject};
use kelson_protocol::KubernetesVersion;

use super::change::{Leaving, Making, Outcome, Planning};
use super::flags::{Agents, Judging, Reach};
use super::replacing::{Pace, roll};
use super::stored::Stored;
use super::{Status, destroy_bootstrap};
use crate::context::Context;
use crate::output::counted;

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("yes", |flag| flag.help("Take the steps; without this they are only shown")),
    mut_arg("allow_data_loss", |flag| flag.hide(true))
)]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// The release of Kubernetes [default: the newest known one of the next minor]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<KubernetesVersion>,
    /// The release of etcd [default: the one that kelson gives a new cluster]
    #[arg(long, value_name = "VERSION")]
    etcd_version: Option<EtcdVersion>,
    #[command(flatten)]
    agents: Agents,
    /// Stay on the agent that the cluster is pinned to
    #[arg(long, conflicts_with = "given")]
    keep_agent: bool,
    /// Change only the stored manifest, as kOps does
    #[arg(long, conflicts_with = "given")]
    manifest_only: bool,
    /// kOps' source of releases; kelson has its own list
    #[arg(long, hide = true)]
    channel: Option<String>,
    #[command(flatten)]
    making: Making,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    pace: Pace,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let subject = context.stored(args.cluster.as_deref()).await?;
    let name = subject.cluster.name.to_string();
    let is_live = subject.state.keys.is_some() && !args.manifest_only;
    let kubernetes =
        if is_live { Some(args.reach.connect(context, &subject).await?) } else { None };
    let agents =
        if args.keep_agent { AgentSources::default() } else { args.agents.sources().unpinned() };
    let steps = steps(&args, context, &subject, kubernetes.as_ref(), &agents).await?;
    if steps.is_empty() {
        context.printer.out("No upgrade required");
        return Ok(Status::Success);
    }
    for (step, number) in steps.iter().zip(1..) {
        context.printer.out(format_args!("{number}. {step}"));
    }
    if !args.making.is_for_real() {
        context.printer.out("\nMust specify --yes to perform upgrade");
        return Ok(Status::Success);
    }
    let Some(kubernetes) = kubernetes else {
        for step in &steps {
            store(*step, &name, context).await?;
        }
        context.printer.out(format_args!(
            "\nThe manifest is changed. `kelson apply {name} --roll --yes` applies it."
        ));
        return Ok(Status::Success);
    };

    upgrade::begin(&subject, &steps).await?;
    let mut planning = Planning::of_stored(&name, args.judging);
    let api_server = args.reach.api_server.as_ref();
    let leaving = Leaving { api_server, cloud_only: false, options: args.pace.options() };
    let mut replaced = 0;
    for (step, number) in steps.iter().zip(1..) {
        context.printer.out(format_args!("\nStep {number} of {}: {step}", steps.len()));
        store(*step, &name, context).await?;
        planning.agent_sources = (*step == Step::Agent).then(|| agents.clone());
        match planning.make(&args.making, &leaving, false, context).await? {
            Outcome::Applied(mut subject, _) => {
                replaced += roll(context, &subject, Some(&kubernetes), &leaving.options).await?;
                destroy_bootstrap::tidy(context, &mut subject, &kubernetes).await?;
            }
            Outcome::Ended(Status::Success) => {
                upgrade::end(&subject).await?;
                let again = if number < steps.len() { ", and then this command again" } else { "" };
                context.printer.out(format_args!(
                    "Apply it, and run `kelson rolling-update cluster {name} --yes`{again}."
                ));
                return Ok(Status::Success);
            }
            Outcome::Ended(status) => return Ok(status),
        }
    }
    upgrade::end(&subject).await?;
    context
        .printer
        .out(format_args!("\n{name} is upgraded, with {} replaced.", counted(replaced, "machine")));
    Ok(Status::Success)
}

async fn steps(
    args: &Args,
    context: &Context,
    subject: &Subject,
    kubernetes: Option<&Kubernetes>,
    agents: &AgentSources,
) -> Result<Vec<Step>> {
    let survey = Survey::lenient(&context.session, subject, kubernetes).await?;
    let wishes = Wishes { kubernetes: args.kubernetes_version, etcd: args.etcd_version };
    let mut steps = Box::pin(upgrade::steps(subject, &survey, agents, wishes)).await?;
    steps.retain(|step| kubernetes.is_some() || step.assignment().is_some());
    Ok(steps)
}

/// Makes the step's change in the stored manifest, if it has one.
async fn store(step: Step, cluster: &str, context: &Context) -> Result<()> {
    let Some(assignment) = step.assignment() else { return Ok(()) };
    let mut stored = Stored::open(Some(cluster), context).await?;
    let mut document = stored.cluster()?.clone();
    document.set(&assignment)?;
    stored.put_one(document, context).await?;
    context.printer.note(format_args!(
        "The stored manifest has {assignment}. If you keep it in a file, change that too."
    ));
    Ok(())
}
