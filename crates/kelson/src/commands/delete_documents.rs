//! `kelson delete instancegroup` and `kelson delete -f`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use kelson_manifest::{Document, Documents, Kind, Sources};
use kelson_ops::Error;
use kelson_ops::roll::Options;
use kelson_protocol::Role;
use url::Url;

use super::change::Leaving;
use super::flags::https;
use super::replacing::Pace;
use super::stored::{Given, Stored};
use super::{Status, delete_cluster};
use crate::context::Context;
use crate::failure::hinted;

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
    pace: Pace,
}

pub(crate) async fn group(args: GroupArgs, context: &Context) -> Result<Status> {
    let stored = Stored::open(None, context).await?;
    let doomed = Documents(vec![stored.group(&args.group)?.clone()]);
    let (api_server, options) = (args.api_server.as_ref(), args.pace.options());
    let leaving = Leaving { api_server, cloud_only: args.cloudonly, options };
    remove(stored, &doomed, args.yes, &leaving, context).await
}

pub(crate) async fn files(files: &[PathBuf], yes: bool, context: &Context) -> Result<Status> {
    let Given { documents, stored, .. } = Given::read(files, context).await?;
    if documents.of(Kind::Cluster).next().is_some() {
        return delete_cluster::by_name(stored.name(), yes, context).await;
    }
    for document in &documents.0 {
        ensure!(stored.documents.position(document).is_some(), "{} not found", document.title());
    }
    let leaving = Leaving { api_server: None, cloud_only: false, options: Options::default() };
    remove(stored, &documents, yes, &leaving, context).await
}

async fn remove(
    mut stored: Stored,
    doomed: &Documents,
    yes: bool,
    leaving: &Leaving<'_>,
    context: &Context,
) -> Result<Status> {
    let read = |documents: &Documents| {
        kelson_manifest::read(&Sources::single("stored", documents.to_string())).cluster
    };
    let before = read(&stored.documents);
    let groups = before.iter().flat_map(|cluster| &cluster.groups);
    let (going, staying): (Vec<_>, Vec<_>) =
        groups.partition(|group| doomed.of(Kind::InstanceGroup).any(|it| it.name() == *group.name));
    if !going.is_empty() && staying.iter().all(|group| group.role != Role::ControlPlane) {
        return Err(hinted(
            "cannot delete the only control plane instance group",
            "`kelson delete cluster` deletes all",
        ));
    }
    let titles: Vec<_> = doomed.0.iter().map(Document::title).collect();
    let quoted = titles.iter().map(|title| title.split_once(' ').unwrap_or((title, "")));
    for (kind, name) in quoted.clone() {
        context.printer.out(format_args!("{kind} {name:?} found for deletion"));
    }
    if !yes {
        let kind = quoted.clone().next().map_or("", |(kind, _)| kind).to_lowercase();
        context.printer.out(format_args!("\nMust specify --yes to delete {kind}"));
        return Ok(Status::Success);
    }

    // The machines go before the document, so that a run that is killed can be run again.
    let rest = stored.documents.0.iter().filter(|document| doomed.position(document).is_none());
    let is_live = stored.state.keys.is_some();
    if is_live && !going.is_empty() && read(&Documents(rest.cloned().collect())).is_some() {
        let going: Vec<_> =
            going.iter().map(|group| (group.name.to_string(), group.role)).collect();
        let mut subject = context.stored(Some(stored.name())).await?;
        subject.cluster.groups.retain(|group| going.iter().all(|(name, _)| *name != *group.name));
        let removal = leaving.removal(context, &subject).await?;
        match kelson_ops::remove_groups(&context.session, &subject, &going, &removal).await {
            Err(Error::ManagedByTerraform(_)) => {
                context.printer.note("Its machines go when you render again and apply that.");
            }
            outcome => outcome?,
        }
    }
    stored.remove(doomed, context).await?;
    if is_live {
        context.printer.note("`kelson update cluster --yes` removes whatever else belonged to it.");
    }
    for (kind, name) in quoted {
        context.printer.out(format_args!("\nDeleted {kind}: {name:?}"));
    }
    Ok(Status::Success)
}
