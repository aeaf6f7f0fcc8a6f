//! `kelson get clusters`, `get instancegroups`, `get sshpublickeys` and `get all`

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kelson_manifest::{Document, Kind};
use kelson_ops::view::ShownManifest;
use serde_json::Value;

use super::Status;
use crate::context::Context;
use crate::failure::hinted;
use crate::output::documents::print_documents;
use crate::output::{Format, Table};

#[derive(Debug, clap::Args)]
pub(crate) struct ClusterArgs {
    /// The clusters [default: the one that --name names, or else all]
    clusters: Vec<String>,
    #[arg(long, hide = true)]
    full: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct GroupArgs {
    /// The groups [default: all]
    groups: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The cluster
    pub(super) cluster: Option<String>,
}

pub(crate) async fn clusters(
    args: ClusterArgs,
    format: Format,
    context: &Context,
) -> Result<Status> {
    if args.full {
        return Err(hinted(
            "kelson keeps no completed manifest",
            "leave out --full; `kelson plan` shows what the defaults come to",
        ));
    }
    let names = if args.clusters.is_empty() {
        context.named(None)?.into_iter().collect()
    } else {
        args.clusters
    };
    let mut listed = Vec::new();
    for name in &names {
        listed.push(manifest(Some(name), context).await?);
    }
    if names.is_empty() {
        listed = ShownManifest::all(&context.session, &context.opener).await?;
    }
    let clusters: Vec<_> = listed.iter().flat_map(|it| it.documents.of(Kind::Cluster)).collect();
    match format {
        Format::Table => context.printer.out(cluster_table(&listed)),
        _ => print_documents(&context.printer, &clusters, format, names.len() == 1)?,
    }
    Ok(Status::Success)
}

pub(crate) async fn groups(args: GroupArgs, format: Format, context: &Context) -> Result<Status> {
    let stored = manifest(None, context).await?;
    let groups = match &*args.groups {
        [] => sorted_groups(&stored),
        names => names.iter().map(|name| stored.group(name)).collect::<Result<_, _>>()?,
    };
    ensure!(!groups.is_empty(), "no InstanceGroup objects found");
    match format {
        Format::Table => context.printer.out(group_table(stored.cluster()?, &groups)),
        _ => print_documents(&context.printer, &groups, format, args.groups.len() == 1)?,
    }
    Ok(Status::Success)
}

pub(crate) async fn ssh_keys(args: Args, format: Format, context: &Context) -> Result<Status> {
    let stored = manifest(args.cluster.as_deref(), context).await?;
    let keys: Vec<_> = stored.documents.of(Kind::SshCredential).collect();
    ensure!(!keys.is_empty(), "no SSH public key found");
    let rows =
        keys.iter().map(|key| [key.name().to_owned(), cell(&key.to_json()["spec"]["publicKey"])]);
    match format {
        Format::Table => context.printer.out(Table::new(["NAME", "KEY"], rows)),
        _ => print_documents(&context.printer, &keys, format, false)?,
    }
    Ok(Status::Success)
}

pub(crate) async fn all(args: Args, format: Format, context: &Context) -> Result<Status> {
    let stored = manifest(args.cluster.as_deref(), context).await?;
    if format == Format::Table {
        let groups = group_table(stored.cluster()?, &sorted_groups(&stored));
        let clusters = cluster_table(&[stored]);
        context.printer.out(format_args!("Cluster\n{clusters}\n\nInstance Groups\n{groups}"));
    } else {
        print_documents(
            &context.printer,
            &stored.documents.0.iter().collect::<Vec<_>>(),
            format,
            false,
        )?;
    }
    Ok(Status::Success)
}

async fn manifest(argument: Option<&str>, context: &Context) -> Result<ShownManifest> {
    Ok(ShownManifest::of(&context.opener, &context.cluster_name(argument)?).await?)
}

fn sorted_groups(stored: &ShownManifest) -> Vec<&Document> {
    let mut groups: Vec<_> = stored.documents.of(Kind::InstanceGroup).collect();
    groups.sort_by_key(|group| group.name());
    groups
}

// The tables show what is written, so they also serve a manifest that has errors.

fn cluster_table(clusters: &[ShownManifest]) -> Table<6> {
    let rows = clusters.iter().flat_map(|ShownManifest { documents, is_applied, manager }| {
        documents.of(Kind::Cluster).map(move |cluster| {
            let written = cluster.to_json();
            [
                cluster.name().to_owned(),
                "aws".to_owned(),
                Some(zones(&written, &[])).filter(|it| !it.is_empty()).unwrap_or("-".to_owned()),
                cell(&written["spec"]["kubernetesVersion"]),
                if *is_applied { "yes" } else { "never" }.to_owned(),
                manager.to_string(),
            ]
        })
    });
    Table::new(["NAME", "CLOUD", "ZONES", "VERSION", "APPLIED", "MANAGER"], rows)
}

fn group_table(cluster: &Document, groups: &[&Document]) -> Table<6> {
    let cluster = cluster.to_json();
    let row = |group: &&Document| {
        let spec = &group.to_json()["spec"];
        let [role, kind, min, max] =
            ["role", "machineType", "minSize", "maxSize"].map(|key| cell(&spec[key]));
        let role = if role == "Master" { "ControlPlane".to_owned() } else { role };
        [group.name().to_owned(), role, kind, min, max, zones(&cluster, items(&spec["subnets"]))]
    };
    Table::new(["NAME", "ROLE", "MACHINETYPE", "MIN", "MAX", "ZONES"], groups.iter().map(row))
}

/// The zones of the subnets called `names`, or of all.
fn zones(cluster: &Value, names: &[Value]) -> String {
    let subnets = items(&cluster["spec"]["subnets"]).iter();
    let chosen = subnets.filter(|subnet| names.is_empty() || names.contains(&subnet["name"]));
    let zones: BTreeSet<_> = chosen.filter_map(|subnet| subnet["zone"].as_str()).collect();
    Vec::from_iter(zones).join(",")
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    }
}
