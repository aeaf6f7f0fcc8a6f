use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use kelson_ops::Error;
use kelson_ops::change;
use kelson_ops::change::{Departures, Restore, RestorePlan, RetireMembers};
use kelson_ops::cluster::ApiAccess;
use kelson_ops::inspect::{EtcdStatus, list_backups};
use kelson_protocol::etcd::Backup;
use kelson_text::duration;

use super::Status;
use super::flags::{ApiArgs, ManifestArgs};
use crate::context::{Context, Resumption};
use crate::failure::hinted;
use crate::output::changes::Changes;
use crate::output::etcd::{BackupTable, MemberTable, ago};
use crate::output::health::Explanation;
use crate::output::{Format, counted, harmless};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show etcd's members and the last backups; this needs no API
    Status(ShowArgs),
    /// Back up every etcd cluster now, and wait for that
    Backup(ShowArgs),
    /// List the backups, also of a deleted cluster
    List {
        #[command(flatten)]
        showing: ShowArgs,
        /// Download each, and compare it with its hash
        #[arg(long)]
        verify: bool,
    },
    /// Replace all of the cluster's data with a backup's
    Restore(RestoreArgs),
    /// Take the members that the manifest no longer has out of etcd, ahead of Terraform
    Retire {
        #[command(flatten)]
        manifest: ManifestArgs,
        /// Take them out; without this they are only shown
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Debug, clap::Args)]
struct ShowArgs {
    /// The cluster
    cluster: Option<String>,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Debug, clap::Args)]
struct RestoreArgs {
    /// The cluster
    cluster: Option<String>,
    /// The name of a backup of etcd main [default: the last]
    #[arg(long, value_name = "NAME")]
    backup: Option<String>,
    /// Restore it; without this, what would be done is only shown
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for etcd, and then for the cluster to be ready
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = duration::parse)]
    wait: Duration,
    #[command(flatten)]
    api: ApiArgs,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    match args.command {
        Command::Status(showing) => status(showing, context).await,
        Command::Backup(showing) => backup(showing, context).await,
        Command::List { showing, verify } => list(showing, verify, context).await,
        Command::Restore(args) => restore(args, context).await,
        Command::Retire { manifest, yes } => retire(&manifest, yes, context).await,
    }?;
    Ok(Status::Success)
}

async fn status(ShowArgs { cluster, output }: ShowArgs, context: &Context) -> Result<()> {
    let cluster = context.stored(cluster.as_deref(), ApiAccess::default()).await?;
    let (status, now) = (EtcdStatus::of(&cluster).await?, Timestamp::now());
    if status.etcd.is_empty() {
        bail!(Error::NotApplied(cluster.spec.name.to_string()));
    }
    context.printer.data(output, &status, || MemberTable { status: &status, now })?;

    let problems = status.problems().into_iter().chain(status.lapses(now));
    let problems: Vec<_> = problems.map(|it| harmless(&it.message)).collect();
    status.warnings().iter().for_each(|warning| context.printer.warn(harmless(warning)));
    if problems.is_empty() {
        Ok(())
    } else {
        Err(hinted(problems.join("\n       "), status.remedy()))
    }
}

async fn backup(ShowArgs { cluster, output }: ShowArgs, context: &Context) -> Result<()> {
    let cluster = context.stored(cluster.as_deref(), ApiAccess::default()).await?;
    let backups = change::backup(&context.session, &cluster).await?;
    context.printer.clear_status();
    // The name that `restore` takes, for a script to keep.
    context.printer.data(output, &backups, || backups.first().map(Backup::name).unwrap_or_default())
}

async fn list(
    ShowArgs { cluster, output }: ShowArgs,
    verify: bool,
    context: &Context,
) -> Result<()> {
    let store = context.opener.store(&context.cluster_name(cluster.as_deref())?).await?;
    let mut backups = list_backups(&store).await?;
    for stored in backups.iter_mut().filter(|_| verify) {
        stored.verify(&context.session, &store).await?;
    }
    context
        .printer
        .data(output, &backups, || BackupTable { backups: &backups, now: Timestamp::now() })?;
    if backups.is_empty() {
        let folder = store.bucket().url(&store.location().etcd_backups());
        context.printer.note(format_args!("There is no backup in {folder}."));
    }
    let damage: Vec<_> = backups.iter().filter_map(|stored| stored.damage.as_deref()).collect();
    for why in &damage {
        context.printer.warn(harmless(why));
    }
    if verify && !damage.is_empty() {
        bail!("{} cannot be restored", counted(damage.len(), "backup"));
    }
    Ok(())
}

async fn restore(args: RestoreArgs, context: &Context) -> Result<()> {
    let name = context.named_outright(args.cluster.as_deref(), "restore")?;
    let cluster = context.stored(Some(&name), args.api.access()).await?;
    let suffix = context.conditions().command_suffix;
    context.resume_with(Resumption::Unless {
        event: "it has said that the members are to restore",
        wait: format!("kelson validate cluster {name} --wait 15m{suffix}"),
    });
    let restore = Restore { cluster, backup: args.backup, wait: args.wait };
    let printer = &context.printer;
    let show = |plan: &RestorePlan| {
        if let changes @ [_, ..] = plan.changes() {
            printer.out(format_args!(
                "The control-plane nodes have to be made again:\n{}",
                Changes(changes)
            ));
        }
        for (_, backup) in &plan.backups {
            let (etcd, age) = (&backup.etcd, ago(backup.taken, Timestamp::now()));
            printer.out(format_args!("etcd {etcd} goes back to {}, taken {age}", backup.name()));
        }
        for etcd in &plan.empty {
            printer.out(format_args!("etcd {etcd} has no backup, and begins empty"));
        }
        printer.out(
            "All that was written since is replaced, after a backup if etcd works. The API is down \
             meanwhile.",
        );
        Ok(())
    };
    match context.perform(restore, args.yes, show).await? {
        None => context.printer.out("\nMust specify --yes to restore"),
        Some(None) => {
            context.printer.out(format_args!("\nYour cluster {name} is restored and ready"));
        }
        Some(Some(diagnosis)) => {
            context.printer.note(format_args!("\n{}", Explanation(&diagnosis)));
            let hint = "do not restore again; `kelson validate cluster --wait 15m` waits for it";
            let cause = diagnosis.cause();
            let message = format!("the data is restored, but {name} is not ready: {cause}");
            return Err(hinted(message, hint));
        }
    }
    Ok(())
}

async fn retire(manifest: &ManifestArgs, yes: bool, context: &Context) -> Result<()> {
    let (cluster, printer) =
        (context.opener.open(manifest.source(context).await?).await?, &context.printer);
    let show = |Departures { members, .. }: &Departures| {
        for (etcd, member) in members {
            printer.out(format_args!("{} ({}) leaves etcd {etcd}", member.name, member.group));
        }
        if members.is_empty() {
            printer.out("No member leaves etcd");
        }
        Ok(())
    };
    if context.perform(RetireMembers { cluster }, yes, show).await?.is_none() {
        printer.out("\nMust specify --yes to retire members");
    }
    Ok(())
}
