use anyhow::Result;
use kelson_ops::change::{Rotate, describe_stage};
use kelson_protocol::pki::{Rotated, Rotation};

use super::Status;
use super::flags::{ADMIN_LIFETIME, KubeconfigArgs};
use super::roll_flags::RollArgs;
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
    rolling: RollArgs,
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Key {
    /// The authorities of the cluster, of etcd and of the front proxy
    #[value(alias = "kubernetes-ca")]
    Ca,
    /// The key that signs service accounts' tokens, with its JWKS
    ServiceAccount,
    /// The key that encrypts Secrets; the old one stays, for the backups
    Encryption,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let cluster = context.stored(args.cluster.as_deref(), args.kubeconfig.access()).await?;
    let name = cluster.spec.name.to_string();
    let key = match args.key {
        Key::Ca => Rotated::Ca,
        Key::ServiceAccount => Rotated::ServiceAccount,
        Key::Encryption => Rotated::Encryption,
    };
    let (roll, kubeconfig) =
        (args.rolling.options(), args.kubeconfig.options(Some(ADMIN_LIFETIME)));
    let rotate = Rotate { cluster, key, one_stage: args.one_stage, roll, kubeconfig };
    // A run tells each stage as it comes to it.
    let show = |stages: &Vec<Rotation>| {
        stages.iter().filter(|_| !args.yes).for_each(|it| context.printer.out(describe_stage(*it)));
        Ok(())
    };
    context.printer.out(match context.perform(rotate, args.yes, show).await? {
        None => "\nMust specify --yes to rotate".to_owned(),
        Some(false) => "That stage is done. Run this command again for the next.".to_owned(),
        Some(true) => format!("The {key} key of {name} is replaced."),
    });
    Ok(Status::Success)
}
