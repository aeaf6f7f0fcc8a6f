//! `kelson delete instancegroup` and `kelson delete -f`

use std::path::PathBuf;

use anyhow::Result;
use kelson_manifest::{Documents, Kind};
use kelson_ops::change::{DeleteDocuments, DeleteOptions};
use kelson_ops::cluster::{ApiAccess, GivenDocuments};
use url::Url;

use super::flags::https;
use super::roll_flags::RollArgs;
use super::{Status, delete_cluster};
use crate::context::Context;
use crate::input;
use crate::output::documents::kind_and_name;

#[derive(Debug, clap::Args)]
pub(crate) struct GroupArgs {
    /// The group
    group: String,
    /// Delete it and its machines; without this, nothing is changed
    #[arg(short, long)]
    yes: bool,
    /// Terminate its machines without draining them
    #[arg(long)]
    cloudonly: bool,
    /// Reach the API at this URL, such as a tunnel's
    #[arg(long, value_name = "URL", value_parser = https)]
    api_server: Option<Url>,
    #[command(flatten)]
    rolling: RollArgs,
}

pub(crate) async fn group(args: GroupArgs, context: &Context) -> Result<Status> {
    let stored = context.manifest(None).await?;
    let deletion = DeleteDocuments {
        doomed: Documents(vec![stored.group(&args.group)?.clone()]),
        stored,
        access: ApiAccess { url: args.api_server, ..ApiAccess::default() },
        drain: args.rolling.drain(args.cloudonly),
    };
    delete(deletion, args.yes, context).await
}

pub(crate) async fn files(files: &[PathBuf], yes: bool, context: &Context) -> Result<Status> {
    let opener = &context.opener;
    let files = input::manifests(files, opener).await?;
    let GivenDocuments { documents: doomed, stored, .. } =
        opener.documents(files, |name| context.cluster_name(name)).await?;
    if doomed.of(Kind::Cluster).next().is_some() {
        let name = stored.name().to_owned();
        return delete_cluster::delete(name, DeleteOptions::default(), yes, context).await;
    }
    let (access, drain) = Default::default();
    delete(DeleteDocuments { stored, doomed, access, drain }, yes, context).await
}

async fn delete(deletion: DeleteDocuments, yes: bool, context: &Context) -> Result<Status> {
    let titles: Vec<_> = deletion.doomed.0.iter().map(kind_and_name).collect();
    let show = |_: &_| {
        for (kind, name) in &titles {
            context.printer.out(format_args!("{kind} {name:?} found for deletion"));
        }
        Ok(())
    };
    if context.perform(deletion, yes, show).await?.is_some() {
        for (kind, name) in &titles {
            context.printer.out(format_args!("\nDeleted {kind}: {name:?}"));
        }
    } else if let Some((kind, _)) = titles.first() {
        context.printer.out(format_args!("\nMust specify --yes to delete {}", kind.to_lowercase()));
    }
    Ok(Status::Success)
}
