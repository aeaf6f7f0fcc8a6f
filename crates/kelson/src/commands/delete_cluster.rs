use std::time::Duration;

use anyhow::Result;
use kelson_model::{Found, Plan};
use kelson_ops::change::{DeleteCluster, DeleteOptions, Doomed, Extent};
use kelson_ops::cluster::ApiAccess;
use kelson_protocol::tags;
use kelson_store::Backups;
use kelson_text::duration;
use url::Url;

use super::Status;
use super::flags::https;
use crate::context::Context;
use crate::output::{Table, counted};

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// Delete it; without this, what would go is only shown
    #[arg(short, long)]
    yes: bool,
    /// Delete only the state, keys included, and leave what is in the account
    #[arg(long, conflicts_with = "external")]
    unregister: bool,
    /// Delete what has the cluster's tags in --region, and use no state
    #[arg(long, requires = "region")]
    external: bool,
    /// The region to look in, if there is no manifest to tell
    #[arg(long)]
    region: Option<String>,
    /// Delete etcd's backups too, and take no last one
    #[arg(long, conflicts_with = "external")]
    delete_backups: bool,
    /// Delete the volumes and snapshots that Kubernetes made, whatever their policy
    #[arg(long, conflicts_with = "unregister")]
    delete_volumes: bool,
    /// Reach the API at this URL, such as a tunnel's
    #[arg(long, value_name = "URL", value_parser = https)]
    api_server: Option<Url>,
    /// How long to keep trying [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    wait: Option<Duration>,
    /// The longest pause between two tries [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    interval: Option<Duration>,
    /// Give up after this many tries in a row that remove nothing
    #[arg(long)]
    count: Option<u32>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let name = context.named_outright(args.cluster.as_deref(), "delete")?;
    let usual = DeleteOptions::default();
    let options = DeleteOptions {
        extent: match args {
            Args { unregister: true, .. } => Extent::State,
            Args { external: true, .. } => Extent::Account,
            _ => Extent::Whole,
        },
        region: args.region,
        backups: if args.delete_backups { Backups::Delete } else { Backups::Keep },
        deletes_volumes: args.delete_volumes,
        access: ApiAccess { url: args.api_server, ..ApiAccess::default() },
        // As in kOps, zero sets no limit.
        wait: args.wait.or(usual.wait).filter(|wait| !wait.is_zero()),
        interval: args.interval.unwrap_or(usual.interval),
        count: args.count.filter(|count| *count > 0),
    };
    delete(name, options, args.yes, context).await
}

pub(super) async fn delete(
    name: String,
    options: DeleteOptions,
    yes: bool,
    context: &Context,
) -> Result<Status> {
    let printer = &context.printer;
    let verb = if options.extent == Extent::State { "unregister the" } else { "delete" };
    let deletion = DeleteCluster::new(&context.opener, name.clone(), options).await?;
    let show = |doomed: &Option<Doomed>| {
        if let Some(Doomed { plan, kept, .. }) = doomed {
            printer.out(doomed_resources(plan));
            if !yes && !kept.is_empty() {
                printer.out(format_args!(
                    "\nThese stay, unless --delete-volumes is given:\n{}",
                    volumes(kept)
                ));
            }
        }
        Ok(())
    };
    let Some(kept) = context.perform(deletion, yes, show).await? else {
        printer.out(format_args!("\nMust specify --yes to {verb} cluster"));
        return Ok(Status::Success);
    };
    if !kept.volumes.is_empty() {
        printer.out(format_args!(
            "\nThese stay, and are charged for until you delete them:\n{}",
            volumes(&kept.volumes)
        ));
    }
    if let Some((files, folder)) = kept.backups {
        let files = counted(files, "file");
        printer.note(format_args!(
            "Kept {files} of backups in {folder}; --delete-backups removes them."
        ));
    }
    printer.out(format_args!("\nDeleted cluster: {name:?}"));
    Ok(Status::Success)
}

fn doomed_resources(plan: &Plan) -> String {
    if plan.changes.is_empty() {
        return "No cloud resources to delete".to_owned();
    }
    let rows = plan.changes.iter().map(|change| {
        let id = change.found.as_ref().map(|found| found.handle().to_owned()).unwrap_or_default();
        [change.key.kind.to_string(), change.key.name.clone(), id]
    });
    Table::new(["TYPE", "NAME", "ID"], rows).to_string()
}

fn volumes(kept: &[Found]) -> Table<3> {
    let rows = kept.iter().map(|found| {
        let claim = ["namespace", "name"]
            .map(|part| found.tags.get(&format!("kubernetes.io/created-for/pvc/{part}")));
        let name = match claim {
            [Some(namespace), Some(name)] => format!("{namespace}/{name}"),
            _ => found.tags.get(tags::NAME).unwrap_or(&found.name).clone(),
        };
        [found.resource.kind().to_string(), name, found.id().to_owned()]
    });
    Table::new(["TYPE", "NAME", "ID"], rows)
}
