use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use kelson_ops::inspect::{EtcdStatus, Goal, Validation, WaitOptions};
use kelson_ops::view::View;
use kelson_ops::{Diagnosis, Health};
use kelson_text::duration;
use serde::Serialize;

use super::Status;
use super::flags::{ApiArgs, ManifestArgs};
use crate::context::Context;
use crate::output::etcd::MemberTable;
use crate::output::health::{Explanation, ValidationTables};
use crate::output::{Format, harmless};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// How long to wait for the cluster to be ready
    #[arg(long, default_value = "0", value_name = "DURATION", value_parser = duration::parse)]
    wait: Duration,
    /// With --wait, how many times in a row it must be found ready
    #[arg(long, default_value_t = 1)]
    count: u32,
    /// The longest pause between two looks
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = duration::parse)]
    interval: Duration,
    /// How many workers may be unready
    #[arg(long, default_value_t = 0, value_name = "COUNT")]
    max_unready_nodes: usize,
    #[command(flatten)]
    api: ApiArgs,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let Args { manifest, wait, count, interval, max_unready_nodes, api, output } = args;
    let cluster =
        View::open(&context.opener, manifest.source(context).await?, api.access()).await?;
    let goal = Goal::Ready { spare_workers: max_unready_nodes };
    let options = WaitOptions { goal, wait, interval, count };
    let (Validation { health, diagnosis }, etcd) =
        cluster.validate(&context.session, options).await?;
    context.printer.data(output, &Document { health: &health, etcd: &etcd }, || {
        ValidationTables {
            cluster: cluster.spec(),
            health: &health,
            etcd: MemberTable { status: &etcd, now: Timestamp::now() },
        }
    })?;
    let cause = diagnosis.as_ref().map(Diagnosis::cause);
    if let Some(mut diagnosis) = diagnosis {
        // The table above has these.
        diagnosis.problems.clear();
        context.printer.note(format_args!("\n{}", Explanation(&diagnosis)));
    }
    if let Some(cause) = cause.or_else(|| Some(health.failures.first()?.message.clone())) {
        bail!("validation failed: cluster not yet healthy: {}", harmless(&cause));
    }
    Ok(Status::Success)
}

/// kOps' JSON, and what kelson knows besides.
#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    health: &'a Health,
    #[serde(flatten)]
    etcd: &'a EtcdStatus,
}
