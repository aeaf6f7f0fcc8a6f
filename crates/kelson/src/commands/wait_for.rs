use std::time::Duration;

use anyhow::Result;
use kelson_ops::inspect::{WaitOptions, await_bootstrap, validate};
use kelson_text::duration;

use super::Status;
use super::flags::{ApiArgs, ManifestArgs};
use crate::context::Context;
use crate::failure::hinted;
use crate::output::health::Explanation;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to wait for
    #[arg(value_enum)]
    stage: Stage,
    #[command(flatten)]
    manifest: ManifestArgs,
    /// How long to wait
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = duration::parse)]
    wait: Duration,
    #[command(flatten)]
    api: ApiArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Stage {
    /// The control plane is healthy, and can do without the bootstrap machine
    BootstrapComplete,
    /// Every machine, system pod and add-on is ready
    InstallComplete,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let cluster = context.open(args.manifest.source(context).await?, args.api.access()).await?;
    let (session, name, wait) = (&context.session, &cluster.spec.name, args.wait);
    let kubernetes = cluster.connect().await?;
    let (validation, what) = match args.stage {
        Stage::BootstrapComplete => {
            let validation = await_bootstrap(session, &cluster, &kubernetes, wait).await?;
            (validation, format!("The control plane of {name}"))
        }
        Stage::InstallComplete => {
            let options = WaitOptions::for_installation(&cluster.spec, wait);
            let validation = validate(session, &cluster, &kubernetes, options).await?;
            (validation, format!("Your cluster {name}"))
        }
    };
    context.printer.clear_status();
    let flag = context.conditions().command_suffix;
    if let Some(diagnosis) = validation.diagnosis {
        context.printer.note(Explanation(&diagnosis));
        let hint = format!("`kelson gather {name}{flag}` collects the logs");
        return Err(hinted(format!("{name} has not got that far: {}", diagnosis.cause()), hint));
    }
    context.printer.out(format_args!("{what} is ready."));
    if cluster.has_bootstrap_machine().await? {
        context.printer.out(format_args!(
            "It is safe to remove the bootstrap machine: kelson destroy bootstrap {name}{flag}"
        ));
    }
    Ok(Status::Success)
}
