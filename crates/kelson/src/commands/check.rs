use std::path::PathBuf;

use anyhow::{Context as _, Result};
use kelson_check::Evaluation;
use kelson_check::codes::NOT_JUDGED;
use kelson_manifest::Finding;
use kelson_ops::review::{Checked, ReviewOptions};
use kelson_ops::view::check;
use serde::Serialize;

use super::Status;
use super::flags::{AgentArgs, FindingArgs, ManifestArgs};
use crate::context::Context;
use crate::output::Format;
use crate::output::findings::Findings;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// Check only what needs no account, and no credentials
    #[arg(long)]
    offline: bool,
    /// Show each boot step, and why it holds or not
    #[arg(long)]
    explain: bool,
    /// Draw the network and the boot paths into this SVG file
    #[arg(long, value_name = "FILE")]
    graph: Option<PathBuf>,
    #[command(flatten)]
    findings: FindingArgs,
    #[command(flatten)]
    agents: AgentArgs,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
struct Document<'a> {
    findings: Findings<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    needs: Option<&'a [Evaluation]>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let (tolerance, agents) = (args.findings.tolerance(), args.agents.sources());
    let options = ReviewOptions { tolerance, agents, ..ReviewOptions::default() };
    let source = args.manifest.source(context).await?;
    let Checked { verdict, evidence } =
        check(&context.session, &context.opener, source, &options, args.offline).await?;
    if let Some((path, (model, report))) = args.graph.as_ref().zip(evidence.as_ref()) {
        let graph = kelson_check::graph(model, report);
        std::fs::write(path, graph).with_context(|| format!("cannot write {}", path.display()))?;
    }

    let is_asleep = (evidence.as_ref())
        .is_some_and(|(model, _)| model.cluster.groups.iter().all(|group| *group.max_size == 0));
    let report = evidence.map(|(_, report)| report);
    let is_in_doubt = report.iter().flat_map(|it| &it.findings).any(|it| it.code == NOT_JUDGED);
    let findings = Findings { sources: &verdict.sources, findings: &verdict.findings };
    let explained = report.as_ref().filter(|_| args.explain);
    let document = Document { findings, needs: explained.map(|report| &*report.needs) };
    context.printer.data(args.output, &document, || {
        let explanation = explained
            .map(|report| format!("{}\n\n", report.explain().trim_end()))
            .unwrap_or_default();
        let scope = match &report {
            None => "Nothing more was checked, as the manifest has errors.",
            Some(_) if args.offline => "The account was not looked at.",
            Some(_) if verdict.findings.iter().any(Finding::is_error) => "The cluster would fail.",
            Some(_) if is_in_doubt => "Whether the cluster would boot is unknown.",
            Some(_) if is_asleep => "No machine would run, as every group's maxSize is 0.",
            Some(_) => "Nothing was found that would keep the cluster from booting.",
        };
        format!("{explanation}{findings}{}. {scope}", findings.summary())
    })?;
    Ok(if verdict.passed { Status::Success } else { Status::Found })
}
