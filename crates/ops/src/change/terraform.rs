//! Writes a cluster's Terraform, after storing what stays outside it: keys, configurations, agents.

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use kelson_model::kinds::SharedTag;
use kelson_model::terraform::{self, HEADER};
use kelson_model::{KindId, Plan};
use kelson_protocol::tags::INSTANCE_GROUP;

use super::etcd::Departures;
use super::hand_over::offer_keys_again;
use super::operation::Leased;
use super::publish::{publish_downloads, publish_draft};
use super::roll::{lift_cordons, nodes_group, removes_karpenter};
use super::terraform_targets::stage_targets;
use crate::cluster::OpenCluster;
use crate::review::{Review, Scope, made_by_kelson};
use crate::{Error, Event, Result};

const MAIN_FILE: &str = "kubernetes.tf";

/// Renders a review into the folder `out`. `manifest` is the text to store, if it came from files.
pub(super) async fn render(
    leased: &Leased,
    cluster: &mut OpenCluster,
    mut review: Review,
    manifest: Option<String>,
    scope: &Scope,
    out: &Path,
    allow_data_loss: bool,
) -> Result<()> {
    stage_targets(leased, cluster, &mut review).await?;
    let pins = review.draft.model.images(&review.inventory.answers);
    review.draft.model.pin_images(&pins);
    review.draft.model.leave_out_others_tags(&review.inventory);
    let Review { plan, draft, inventory, .. } = &review;
    // Volumes have `prevent_destroy`.
    let destroyed = plan.destructive().filter(|change| change.key.kind != KindId::Volume);
    let destroyed: Vec<_> = destroyed.map(|change| change.key.clone()).collect();
    if !destroyed.is_empty() && !allow_data_loss {
        return Err(Error::Destructive(destroyed));
    }
    Departures::of(cluster, plan).await?.ensure_retired(cluster).await?;
    keep_karpenter_for_its_machines(cluster, plan).await?;
    let previous = previous_output(&out.join(MAIN_FILE), &cluster.spec.name)?;
    if let (None, Some(key)) = (inventory.manager(), made_by_kelson(inventory)) {
        let warning = format!(
            "kelson made {key} and the rest directly; Terraform would make them a second time"
        );
        leased.emit(Event::Warning(&warning));
    }
    for kind in draft.model.kinds().into_iter().filter(|kind| scope.withholds(*kind)) {
        leased.emit(Event::Warning(&format!(
            "the output has the {kind} resources in spite of --lifecycle-overrides"
        )));
    }
    let groups = inventory.found.iter().filter_map(nodes_group);
    for group in groups.filter(|group| cluster.spec.group(group).is_none()) {
        leased.emit(Event::Warning(&format!(
            "Terraform will terminate the machines of {group}; unless `kelson delete ig` has drained \
             them, run `kubectl drain --ignore-daemonsets -l {INSTANCE_GROUP}={group}` first"
        )));
    }

    let files = terraform::render(&draft.model, &inventory.answers).map_err(Error::other)?;
    publish_draft(leased, cluster, &review, manifest).await?;
    // Terraform removes the tags that the output no longer has. Any that come back are the user's.
    let rendered = draft.model.all::<SharedTag>().map(|(_, tag)| tag.place()).collect();
    let state = &mut cluster.state;
    leased.state()?.record(state, |header| header.footprint.subnet_tags = rendered).await?;
    publish_downloads(leased, cluster, &review).await?;
    Box::pin(offer_keys_again(leased, cluster, &[])).await?;
    lift_cordons(leased, cluster).await?;
    write(out, &files, &previous)
}

/// Terraform would take the controller away together with the pools, and nothing would end their
/// machines.
async fn keep_karpenter_for_its_machines(cluster: &OpenCluster, plan: &Plan) -> Result<()> {
    if cluster.spec.addons.karpenter.is_some() || !removes_karpenter(plan, cluster) {
        return Ok(());
    }
    let machines = cluster.fleet().await?.machines;
    match machines.iter().find(|it| it.karpenter.is_some() && !it.is_ending()) {
        Some(machine) => Err(Error::hinted(
            format!("Karpenter is turned off, and still has machines, such as {}", machine.id),
            "remove its groups first and apply that; turn it off once their machines are gone",
        )),
        None => Ok(()),
    }
}

/// What kelson wrote to `path` before. Anything else there belongs to another cluster or tool.
fn previous_output(path: &Path, cluster: &str) -> Result<String> {
    match fs::read_to_string(path) {
        Ok(text) if text.starts_with(HEADER) && text.contains(&format!("\"{cluster}\"")) => {
            Ok(text)
        }
        Ok(_) => Err(Error::hinted(
            format!("{} was not written by kelson for this cluster", path.display()),
            "choose an empty folder: the addresses are kOps', so Terraform would rewrite the cluster that it has there",
        )),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(Error::file("read", path)(error)),
    }
}

fn write(out: &Path, files: &BTreeMap<String, String>, previous: &str) -> Result<()> {
    // The main file last, so that it never names a data file that is not there.
    let (main, data): (Vec<_>, Vec<_>) = files.iter().partition(|(name, _)| *name == MAIN_FILE);
    for (name, text) in data.into_iter().chain(main) {
        let path = out.join(name);
        replace(&path, text).map_err(Error::file("write", &path))?;
    }
    // Of the other data files, only those that the previous output named are kelson's to remove.
    for entry in fs::read_dir(out.join("data")).into_iter().flatten().flatten() {
        let name = format!("data/{}", entry.file_name().display());
        if !files.contains_key(&name) && previous.contains(&format!("/{name}\"")) {
            fs::remove_file(entry.path()).map_err(Error::file("remove", entry.path()))?;
        }
    }
    Ok(())
}

/// Writes a file in one step: half of `kubernetes.tf` would be a plan to destroy the other half.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
