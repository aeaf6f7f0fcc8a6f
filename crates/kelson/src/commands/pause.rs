//! `pause` and `resume`.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use kelson_ops::change::{DrainOptions, Pause, Resizing, Resume, Shift};
use kelson_ops::inspect::Validation;
use kelson_text::duration;

use super::Status;
use super::flags::ApiArgs;
use super::roll_flags::DrainArgs;
use crate::context::Context;
use crate::failure::hinted;
use crate::output::cost::{difference, total, why_unknown};
use crate::output::health::Explanation;
use crate::output::{Format, Table, counted};

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct PauseArgs {
    /// The cluster
    cluster: Option<String>,
    /// Pause it; without this, what would stop and what that saves is only shown
    #[arg(short, long)]
    yes: bool,
    /// Also delete the NAT gateways that kelson made; their addresses stay
    #[arg(long)]
    delete_nat_gateways: bool,
    /// Go on even if PersistentVolumes have their data on the machines' own disks
    #[arg(long)]
    allow_data_loss: bool,
    /// Do without the API: terminate the workers without stopping their pods first
    #[arg(long)]
    cloudonly: bool,
    /// How long the machines may take to end; 0 returns once they have been told to
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = duration::parse)]
    wait: Duration,
    #[command(flatten)]
    api: ApiArgs,
    /// The form of the preview
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    drain: DrainArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ResumeArgs {
    /// The cluster
    cluster: Option<String>,
    /// Resume it; without this, what would start is only shown
    #[arg(short, long)]
    yes: bool,
    /// Do without the API: wait only until the groups have their machines
    #[arg(long)]
    cloudonly: bool,
    /// How long to wait for the cluster to be ready; 0 returns once the groups have their sizes
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = duration::parse)]
    wait: Duration,
    #[command(flatten)]
    api: ApiArgs,
    /// The form of the preview
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub(crate) async fn pause(args: PauseArgs, context: &Context) -> Result<Status> {
    let name = context.named_outright(args.cluster.as_deref(), "pause")?;
    let pause = Pause {
        cluster: context.stored(Some(&name), args.api.access()).await?,
        drain: DrainOptions { cloud_only: args.cloudonly, options: args.drain.options() },
        deletes_nat_gateways: args.delete_nat_gateways,
        allow_data_loss: args.allow_data_loss,
        wait: args.wait,
    };
    let show = |shift: &Shift| {
        context.printer.data(args.output, shift, || {
            let text = ShiftText { shift, gateways: "deleted" };
            format!(
                "{text}The machines are terminated. etcd's data and the EBS volumes of pods stay."
            )
        })
    };
    let resume = format!("kelson resume {name} --yes{}", context.conditions().command_suffix);
    let ending = match context.perform(pause, args.yes, show).await? {
        None => "Must specify --yes to pause".to_owned(),
        Some(()) => format!("{name} is paused until `{resume}`."),
    };
    context.printer.result(args.output, format_args!("\n{ending}"));
    Ok(Status::Success)
}

pub(crate) async fn resume(args: ResumeArgs, context: &Context) -> Result<Status> {
    let cluster = context.stored(args.cluster.as_deref(), args.api.access()).await?;
    let (name, is_paused) = (cluster.spec.name.to_string(), cluster.is_paused());
    let resume = Resume { cluster, cloud_only: args.cloudonly, wait: args.wait };
    let show = |shift: &Option<Shift>| {
        let Some(shift) = shift else {
            let nothing = serde_json::json!({"groups": [], "natGateways": []});
            return context
                .printer
                .data(args.output, &nothing, || format!("{name} is not paused."));
        };
        context.printer.data(args.output, shift, || ShiftText { shift, gateways: "made" })
    };
    let suffix = context.conditions().command_suffix;
    let validate = format!("kelson validate cluster {name} --wait 15m{suffix}");
    let ending = match context.perform(resume, args.yes, show).await? {
        None if !is_paused => return Ok(Status::Success),
        None => "Must specify --yes to resume".to_owned(),
        Some(None) => format!("The groups have their sizes. `{validate}` waits until it is ready."),
        Some(Some(Validation { health, diagnosis: None })) => {
            format!("Your cluster {name} is ready, with {}.", counted(health.nodes.len(), "node"))
        }
        Some(Some(Validation { diagnosis: Some(diagnosis), .. })) => {
            context.printer.note(format_args!("\n{}", Explanation(&diagnosis)));
            let message = format!("{name} is resumed, but not ready: {}", diagnosis.cause());
            return Err(hinted(
                message,
                format!("the machines keep trying; `{validate}` waits for them"),
            ));
        }
    };
    context.printer.result(args.output, format_args!("\n{ending}"));
    Ok(Status::Success)
}

struct ShiftText<'a> {
    shift: &'a Shift,
    /// What becomes of the NAT gateways.
    gateways: &'a str,
}

impl fmt::Display for ShiftText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shift { groups, nat_gateways, cost, cost_afterwards, .. } = self.shift;
        let rows = groups.iter().map(|Resizing { name, from, to, .. }| {
            [name.clone(), from.to_string(), to.to_string()]
        });
        writeln!(f, "{}\n", Table::new(["GROUP", "MACHINES", "AFTERWARDS"], rows))?;
        for name in nat_gateways {
            writeln!(f, "The NAT gateway {name} is {}, and keeps its address.", self.gateways)?;
        }
        if !cost.estimate.items.is_empty() {
            writeln!(f, "The cost changes by {}.", difference(cost))?;
        }
        writeln!(f, "The cost afterwards is {}.", total(cost_afterwards))?;
        why_unknown(cost)
            .or_else(|| why_unknown(cost_afterwards))
            .map_or(Ok(()), |it| writeln!(f, "{it}"))
    }
}
