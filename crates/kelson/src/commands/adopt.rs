use anyhow::Result;
use kelson_ops::change::{
    Adopt, AdoptOptions, CommitAdoption, Conversion, ConvertAddon, RevertAdoption,
};
use kelson_ops::inspect::AdoptionStatus;
use serde_json::json;

use super::Status;
use super::apply_flags::DetailArgs;
use super::flags::{AgentArgs, ApiArgs, FindingArgs};
use super::roll_flags::RollArgs;
use crate::context::Context;
use crate::output::review::PlanView;
use crate::output::{Format, Table, adoption};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster, in kOps' state store
    cluster: Option<String>,
    /// Take the steps; without this they are only shown
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    step: Step,
    /// Let the API be down while a cluster's only control-plane node is replaced
    #[arg(long)]
    allow_api_pause: bool,
    /// With --revert, for a cluster that only kOps can mend: replace all machines without a drain,
    /// and wait for neither etcd nor the API
    #[arg(long, requires = "revert", conflicts_with_all = ["commit", "addon"])]
    cloudonly: bool,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    detail: DetailArgs,
    #[command(flatten)]
    findings: FindingArgs,
    #[command(flatten)]
    agents: AgentArgs,
    #[command(flatten)]
    api: ApiArgs,
    #[command(flatten)]
    rolling: RollArgs,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
struct Step {
    /// Give the cluster back to kOps, with its newest data
    #[arg(long)]
    revert: bool,
    /// Keep the cluster for good. This is the one step with no way back
    #[arg(long)]
    commit: bool,
    /// After the commit: have kelson's add-on of this name take the place of kOps'
    #[arg(long, value_name = "NAME")]
    addon: Option<String>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let name = context.named_outright(args.cluster.as_deref(), "adopt")?;
    match &args.step {
        Step { revert: true, .. } => Box::pin(revert(&args, &name, context)).await,
        Step { commit: true, .. } => Box::pin(commit(&args, &name, context)).await,
        Step { addon: Some(addon), .. } => Box::pin(convert(&args, &name, addon, context)).await,
        _ => Box::pin(adopt(&args, &name, context)).await,
    }
}

async fn adopt(args: &Args, name: &str, context: &Context) -> Result<Status> {
    let options = AdoptOptions {
        tolerance: args.findings.tolerance(),
        agents: args.agents.sources(),
        roll: args.rolling.options(),
        allow_api_pause: args.allow_api_pause,
        settings_of: kelson_node::component_settings,
    };
    let adopt = Adopt::open(&context.opener, name, args.api.access(), options).await?;
    let mut passed = false;
    let performing = context.perform(adopt, args.yes, |plan| {
        passed = plan.verdict.passed;
        adoption::show(args.view(context), &context.printer, plan)
    });
    performing.await?;
    let suffix = context.conditions().command_suffix;
    let done = format!(
        "{name} runs on kelson's machines, and may rest so. To keep it, or to give it back:\n\n    \
         kelson adopt {name} --commit{suffix}\n    kelson adopt {name} --revert{suffix}"
    );
    Ok(args.conclude(context, passed, "adopt", &done))
}

async fn commit(args: &Args, name: &str, context: &Context) -> Result<Status> {
    let cluster = context.stored(Some(name), args.api.access()).await?;
    let left: Vec<_> = cluster.spec.addons.unmanaged.iter().cloned().collect();
    let (tolerance, roll) = (args.findings.tolerance(), args.rolling.options());
    let mut passed = false;
    let performing =
        context.perform(CommitAdoption { cluster, tolerance, roll }, args.yes, |plan| {
            passed = plan.verdict.passed;
            adoption::show(args.view(context), &context.printer, plan)
        });
    performing.await?;
    let mut done = format!("{name} is kelson's.");
    if !left.is_empty() {
        let left = left.join(", ");
        done = format!(
            "{done} These add-ons are still kOps': {left}.\n\
             `kelson adopt {name} --addon NAME` converts one, or says why it cannot."
        );
    }
    Ok(args.conclude(context, passed, "commit, after which there is no way back to kOps", &done))
}

async fn revert(args: &Args, name: &str, context: &Context) -> Result<Status> {
    let (access, drain) = (args.api.access(), args.rolling.drain(args.cloudonly));
    let revert = RevertAdoption::open(&context.opener, name, access, drain).await?;
    let show = |status: &Option<AdoptionStatus>| {
        context.printer.data(args.output, &json!({"adoption": status}), || match status {
            Some(status) => format!("Adoption: {status}. kOps' machines will take their place."),
            None => {
                "kOps is not fenced out. Only what kelson has left in its store will go.".into()
            }
        })
    };
    context.perform(revert, args.yes, show).await?;
    let mut done = format!("{name} is kOps' again.");
    if args.cloudonly {
        done += " kelson's backups of etcd stay until you revert once more without --cloudonly.";
    }
    Ok(args.conclude(context, true, "revert", &done))
}

async fn convert(args: &Args, name: &str, addon: &str, context: &Context) -> Result<Status> {
    let cluster = context.stored(Some(name), args.api.access()).await?;
    let convert = ConvertAddon { cluster, name: addon.to_owned(), roll: args.rolling.options() };
    let show = |conversion: &Conversion| {
        let objects = conversion.objects().map(|(kind, name)| json!({"kind": kind, "name": name}));
        context.printer.data(args.output, &json!({"objects": objects.collect::<Vec<_>>()}), || {
            let rows = conversion.objects().map(|(kind, name)| [kind, name].map(str::to_owned));
            format!("kelson's {addon} takes the place of:\n{}", Table::new(["KIND", "NAME"], rows))
        })
    };
    context.perform(convert, args.yes, show).await?;
    Ok(args.conclude(context, true, "convert it", &format!("kelson manages {addon} now.")))
}

impl Args {
    fn view(&self, context: &Context) -> PlanView {
        PlanView { format: self.output, writes: true, rolls: true, ..self.detail.view(context) }
    }

    /// Says what is `done`, or that --yes is needed to `act`.
    fn conclude(&self, context: &Context, passed: bool, act: &str, done: &str) -> Status {
        let line = match (passed, self.yes) {
            (false, _) => "The errors above stand in the way. Nothing was changed.".to_owned(),
            (true, false) => format!("Must specify --yes to {act}"),
            (true, true) => done.to_owned(),
        };
        context.printer.note(format_args!("\n{line}"));
        if passed { Status::Success } else { Status::Found }
    }
}
