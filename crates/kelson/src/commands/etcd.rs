//! `kelson etcd`

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use kelson_ops::etcd::{self, Departures, Restoration};
use kelson_ops::{Goal, Session, Waiting, bootstrap};
use kelson_protocol::etcd::Backup;

use super::Status;
use super::flags::Reach;
use crate::context::{Context, Which};
use crate::failure::hinted;
use crate::input;
use crate::output::changes::Changes;
use crate::output::etcd::{Listing, Members, ago};
use crate::output::health::Explanation;
use crate::output::{Format, counted, harmless};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show the members and the last backups; this needs no API
    Status(Showing),
    /// Back up every etcd cluster now, and wait for that
    Backup(Showing),
    /// List the backups, also of a deleted cluster
    List {
        #[command(flatten)]
        showing: Showing,
        /// Download each, and compare it with its hash
        #[arg(long)]
        verify: bool,
    },
    /// Replace all of the cluster's data with a backup's
    Restore(Restore),
    /// Take the members that the manifest no longer has out of etcd, ahead of Terraform
    Retire {
        #[command(flatten)]
        which: Which,
        /// Take them out; without this they are only shown
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Debug, clap::Args)]
struct Showing {
    /// The cluster
    cluster: Option<String>,
    /// The form of the output
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Debug, clap::Args)]
struct Restore {
    /// The cluster
    cluster: Option<String>,
    /// The name of a backup of etcd main [default: the last]
    #[arg(long, value_name = "NAME")]
    backup: Option<String>,
    /// Restore it; without this, what would be done is only shown
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for etcd, and then for the cluster to be ready
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = input::duration)]
    wait: Duration,
    #[command(flatten)]
    reach: Reach,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    match args.command {
        Command::Status(showing) => status(showing, context).await,
        Command::Backup(showing) => backup(showing, context).await,
        Command::List { showing, verify } => list(showing, verify, context).await,
        Command::Restore(args) => restore(args, context).await,
        Command::Retire { which, yes } => retire(&which, yes, context).await,
    }?;
    Ok(Status::Success)
}

async fn status(Showing { cluster, output }: Showing, context: &Context) -> Result<()> {
    let subject = context.stored(cluster.as_deref()).await?;
    let (survey, now) = (etcd::survey(&subject).await?, Timestamp::now());
    if survey.etcd.is_empty() {
        bail!(kelson_ops::Error::NotApplied(subject.cluster.name.to_string()));
    }
    context.printer.data(output, &survey, || Members { survey: &survey, now })?;

    let problems = survey.problems().into_iter().chain(survey.lapses(now));
    let problems: Vec<_> = problems.map(|it| harmless(&it.message)).collect();
    let hint = if survey.etcd.iter().any(|etcd| etcd.quorum().is_none()) {
        "etcd waits for a majority of its members, and never starts empty; if their volumes are \
         lost, run `kelson etcd restore`"
    } else {
        "`kelson diagnose` says what holds a member up"
    };
    if problems.is_empty() { Ok(()) } else { Err(hinted(problems.join("\n       "), hint)) }
}

async fn backup(Showing { cluster, output }: Showing, context: &Context) -> Result<()> {
    let subject = context.stored(cluster.as_deref()).await?;
    let backups = etcd::backup(&context.session, &subject).await?;
    context.printer.clear_status();
    // The name that `restore` takes, for a script to keep.
    context.printer.data(output, &backups, || backups.first().map(Backup::name).unwrap_or_default())
}

async fn list(Showing { cluster, output }: Showing, verify: bool, context: &Context) -> Result<()> {
    let store = context.store(&context.cluster_name(cluster.as_deref())?).await?;
    let mut backups = etcd::list(&store).await?;
    for stored in backups.iter_mut().filter(|_| verify) {
        stored.verify(&context.session, &store).await?;
    }
    context.printer.clear_status();
    context
        .printer
        .data(output, &backups, || Listing { backups: &backups, now: Timestamp::now() })?;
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

async fn restore(args: Restore, context: &Context) -> Result<()> {
    let mut subject = context.stored(args.cluster.as_deref()).await?;
    let (store, name) = (subject.store.clone(), args.backup.as_deref());
    if !args.yes {
        show(&Restoration::prepare(&context.session, &subject, name).await?, context);
        context.printer.out("\nMust specify --yes to restore");
        return Ok(());
    }
    let work = async |session: &Session| {
        let restoration = Restoration::prepare(session, &subject, name).await?;
        show(&restoration, context);
        Box::pin(restoration.run(session, &mut subject, args.wait)).await?;
        let kubernetes = args.reach.connect(context, &subject).await?;
        Box::pin(bootstrap::finish(session, &mut subject, &kubernetes, args.wait)).await?;
        anyhow::Ok(kubernetes)
    };
    let kubernetes = context.session.locked(&store, "etcd restore", work).await?;

    etcd::await_kubelets(&context.session, &subject, &kubernetes).await?;
    let (goal, interval) = (Goal::Ready { spare_workers: 0 }, Duration::from_secs(5));
    let waiting = Waiting { goal, wait: args.wait, interval, count: 1 };
    let validation = kelson_ops::validate(&context.session, &subject, &kubernetes, waiting).await?;
    context.printer.clear_status();
    let name = &subject.cluster.name;
    if let Some(diagnosis) = validation.diagnosis {
        context.printer.note(format_args!("\n{}", Explanation(&diagnosis)));
        let hint = "do not restore again; `kelson validate cluster --wait 15m` waits for it";
        return Err(hinted(format!("the data is restored, but {name} is not ready"), hint));
    }
    context.printer.out(format_args!("\nYour cluster {name} is restored and ready"));
    Ok(())
}

fn show(restoration: &Restoration, context: &Context) {
    let printer = &context.printer;
    printer.clear_status();
    if let changes @ [_, ..] = restoration.changes() {
        printer.out(format_args!("The members have to be made again:\n{}", Changes(changes)));
    }
    for (_, backup) in &restoration.backups {
        let (etcd, age) = (&backup.etcd, ago(backup.taken, Timestamp::now()));
        printer.out(format_args!("etcd {etcd} goes back to {}, taken {age}", backup.name()));
    }
    for etcd in &restoration.empty {
        printer.out(format_args!("etcd {etcd} has no backup, and begins empty"));
    }
    printer.out("All that was written since is lost, and the API is down meanwhile.");
}

async fn retire(which: &Which, yes: bool, context: &Context) -> Result<()> {
    let subject = context.open(which).await?;
    let work = async |session: &Session| {
        let departures = Departures::wanted(session, &subject).await?;
        context.printer.clear_status();
        for (etcd, member) in &departures.members {
            context
                .printer
                .out(format_args!("{} ({}) leaves etcd {etcd}", member.name, member.group));
        }
        if departures.members.is_empty() {
            context.printer.out("No member leaves etcd");
        }
        if yes {
            departures.carry_out(session, &subject).await?;
        } else {
            context.printer.out("\nMust specify --yes to retire members");
        }
        anyhow::Ok(())
    };
    if yes {
        context.session.locked(&subject.store, "etcd retire", work).await
    } else {
        work(&context.session).await
    }
}
