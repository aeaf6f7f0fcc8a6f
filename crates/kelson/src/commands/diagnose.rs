use std::path::PathBuf;

use anyhow::{Result, bail};
use kelson_ops::view::View;
use kelson_ops::{Problem, Trouble};
use kelson_protocol::join::is_instance_id;
use serde::Serialize;

use super::Status;
use super::flags::{ApiArgs, ManifestArgs};
use crate::context::Context;
use crate::output::Format;
use crate::output::changes::Changes;
use crate::output::findings::Findings;
use crate::output::health::Explanation;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A stored cluster's name, an instance's ID, or both
    #[arg(value_name = "CLUSTER|INSTANCE", num_args = 0..=2)]
    names: Vec<String>,
    /// The cluster's manifest, in place of its name
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    api: ApiArgs,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
struct Document<'a> {
    troubles: &'a [Trouble],
    failures: &'a [Problem],
    findings: Findings<'a>,
    changes: Changes<'a>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let (instances, mut clusters): (Vec<_>, Vec<_>) =
        args.names.into_iter().partition(|name| is_instance_id(name));
    if instances.len() > 1 || clusters.len() > 1 {
        bail!("name at most one cluster and one instance");
    }
    let manifest = ManifestArgs { cluster: clusters.pop(), files: args.files, ..<_>::default() };
    let cluster =
        View::open(&context.opener, manifest.source(context).await?, args.api.access()).await?;
    let instance = instances.first().map(String::as_str);
    let diagnosis = cluster.diagnose(&context.session, instance).await?;

    let document = Document {
        troubles: &diagnosis.troubles,
        failures: &diagnosis.problems,
        findings: Findings { sources: &cluster.sources(), findings: &diagnosis.findings },
        changes: Changes(&diagnosis.drift),
    };
    context.printer.data(args.output, &document, || {
        let readiness = match instance {
            _ if !diagnosis.troubles.is_empty() || !diagnosis.problems.is_empty() => String::new(),
            Some(id) => format!("{id} is ready.\n"),
            None => "Every machine, system pod and add-on is ready.\n".to_owned(),
        };
        format!("{readiness}{}", Explanation(&diagnosis))
    })?;
    Ok(if diagnosis.is_well() { Status::Success } else { Status::Failure })
}
