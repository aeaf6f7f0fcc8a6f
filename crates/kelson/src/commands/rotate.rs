//! `kelson rotate`

use anyhow::Result;
use kelson_ops::{Kubernetes, Session, Subject, keys};
use kelson_protocol::pki::{Rotated, Rotation, Stage};

use super::Status;
use super::flags::{ADMIN_LIFETIME, Exporting};
use super::replacing::{Pace, explained};
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to replace
    #[arg(value_enum)]
    key: Key,
    /// The cluster
    cluster: Option<String>,
    /// Take the stages; without this they are only shown
    #[arg(short, long)]
    yes: bool,
    /// Stop after one stage, so that kubeconfigs can be handed out before the next
    #[arg(long)]
    one_stage: bool,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    exporting: Exporting,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Key {
    /// The authorities of the cluster, of etcd and of the front proxy
    #[value(alias = "kubernetes-ca")]
    Ca,
    /// The key that signs service accounts' tokens, with its JWKS
    ServiceAccount,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let mut subject = context.stored(args.cluster.as_deref()).await?;
    let of = match args.key {
        Key::Ca => Rotated::Ca,
        Key::ServiceAccount => Rotated::ServiceAccount,
    };
    let reached = keys::reached(&subject, of)?;
    if !args.yes {
        for stage in Stage::ALL.into_iter().filter(|stage| Some(*stage) >= reached) {
            context.printer.out(describe(Rotation { of, stage }));
        }
        context.printer.out("\nMust specify --yes to rotate");
        return Ok(Status::Success);
    }

    let store = subject.store.clone();
    let work = async |session: &Session| rotate(&args, of, context, session, &mut subject).await;
    context.session.locked(&store, "rotate", work).await?;
    context.printer.clear_status();
    context.printer.out(match subject.keys()?.rotation {
        Some(_) => "That stage is done. Run this command again for the next.".to_owned(),
        None => format!("The {of} key of {} is replaced.", subject.cluster.name),
    });
    Ok(Status::Success)
}

async fn rotate(
    args: &Args,
    of: Rotated,
    context: &Context,
    session: &Session,
    subject: &mut Subject,
) -> Result<()> {
    let Exporting { api_server, internal, .. } = &args.exporting;
    let endpoint = context.endpoint(subject, api_server.as_ref(), *internal).await?;
    keys::begin(session, subject, of).await?;
    while let Some(rotation) = subject.keys()?.rotation {
        context.printer.note(describe(rotation));
        if of == Rotated::Ca {
            args.exporting.export(context, subject, &endpoint, Some(ADMIN_LIFETIME))?;
        }
        let kubernetes = Kubernetes::as_admin(&endpoint, subject.keys()?).await?;
        let rolled = keys::roll_out(session, subject, &kubernetes, &args.pace.options()).await;
        // A stored stage takes effect on any member that boots, so the pause comes before that.
        let has_replaced = rolled.map_err(|error| explained(context, error))?;
        if args.one_stage && has_replaced && rotation.stage != Stage::Distrust {
            break;
        }
        keys::move_on(session, subject, &kubernetes).await?;
    }
    Ok(())
}

fn describe(rotation: Rotation) -> String {
    let number = Stage::ALL.iter().take_while(|stage| **stage <= rotation.stage).count();
    let machines = if rotation.replaces_workers() { "every machine" } else { "the control plane" };
    format!("Stage {number} of {}: {}, and replace {machines}", Stage::ALL.len(), rotation.stage)
}
