use anyhow::Result;
use kelson_ops::change::Edit;
use kelson_protocol::Role;
use serde_json::Value;

use super::Status;
use super::editing::{SetArgs, edit_by_hand};
use super::flags::{role, switch};
use super::get_manifests::items;
use crate::context::Context;
use crate::failure::hinted;
use crate::output::Format;
use crate::output::documents::print_documents;

#[derive(Debug, clap::Args)]
#[command(mut_arg("edit", switch))]
pub(crate) struct Args {
    /// The group's name
    group: String,
    /// What its machines do: node, control-plane, apiserver or bastion
    #[arg(long, default_value = "node", value_parser = role)]
    role: Role,
    /// Its subnets [default: all but the utility subnets]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    subnet: Vec<String>,
    /// Take the subnets of these zones
    #[arg(long, value_delimiter = ',', conflicts_with = "subnet")]
    zone: Vec<String>,
    /// Whether to open it in $EDITOR first; --set and --unset imply that it is not
    #[arg(long, default_value_t = true)]
    edit: bool,
    #[command(flatten)]
    changes: SetArgs,
    /// Print it, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// The form in which --dry-run prints it [default: yaml]
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let stored = context.manifest(None).await?;
    let cluster = stored.cluster()?.to_json();
    let subnets = if args.subnet.is_empty() { subnets(&cluster, &args.zone) } else { args.subnet };
    if subnets.is_empty() {
        return Err(hinted(
            "the cluster has no subnet for machines there",
            "name one with --subnet",
        ));
    }
    let mut group =
        kelson_manifest::new_group(stored.name(), &args.group, args.role, &subnets, &Value::Null);
    args.changes.apply(&mut group)?;
    let mut zones = items(&cluster["spec"]["subnets"]).iter().filter_map(|it| it["zone"].as_str());
    if let Some(region) = zones.find_map(kelson_manifest::region_of) {
        kelson_manifest::complete_group(&mut group, region)?;
    }
    if args.dry_run {
        print_documents(&context.printer, &[&group], args.output.unwrap_or(Format::Yaml), true)?;
    } else if stored.has(&group) {
        return Err(hinted(
            format!("{} already exists", group.title()),
            "change it with `kelson edit ig`",
        ));
    } else if args.edit && args.changes.is_empty() {
        edit_by_hand(context, stored, &group).await?;
    } else {
        context.run(Edit::put(stored, group)).await?;
    }
    Ok(Status::Success)
}

fn subnets(cluster: &Value, zones: &[String]) -> Vec<String> {
    let is_fit = |subnet: &&Value| {
        subnet["type"] != "Utility"
            && (zones.is_empty() || zones.iter().any(|zone| subnet["zone"] == *zone))
    };
    let fit = items(&cluster["spec"]["subnets"]).iter().filter(is_fit);
    fit.filter_map(|subnet| Some(subnet["name"].as_str()?.to_owned())).collect()
}
