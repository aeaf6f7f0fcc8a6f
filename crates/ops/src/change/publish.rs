//! Stores what a cluster's machines will read. None of this changes a live cluster.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use kelson_model::kinds::{Image, Role};
use kelson_model::{Inventory, Key, Owner, names};
use kelson_protocol::pki::Keys;
use kelson_store::{Sealer, Versioned};

use super::Leased;
use super::hand_over::offer_keys;
use crate::cluster::{Draft, NodeConfigs, OpenCluster, lacks_id};
use crate::review::Review;
use crate::{Error, Event, Result};

/// Writes what has to be there before any resource: the keys, the header, the node configurations,
/// and `manifest` if there is one to store.
pub(super) async fn publish_draft(
    leased: &Leased,
    cluster: &mut OpenCluster,
    review: &Review,
    manifest: Option<String>,
) -> Result<()> {
    let Review { draft, repairs, .. } = review;
    if let Some(arch) = draft.agents.missing.keys().next() {
        let hint = format!("pass --agent {arch}=PATH with a Linux build of kelson-agent");
        return Err(Error::hinted(format!("there is no agent for {arch}"), hint));
    }
    let writer = leased.state()?;
    leased.emit(Event::Began("Writing the state"));
    let keys = async {
        let Some(keys) = draft.new_keys.clone() else { return Ok(None) };
        let keys = cluster.store.inherit(keys).await?;
        writer.found(&keys).await.map(|()| Some(keys))
    };
    let configs = draft.model.configs().filter(|config| repairs.configs.contains(&config.group));
    // Each of these ends before the lease is freed, even if another has failed.
    let (manifest, keys, configs) = tokio::join!(
        store_manifest(leased, cluster, manifest),
        keys,
        writer.put_node_configs(configs)
    );
    cluster.state.manifest = manifest?;
    if let Some(keys) = keys? {
        cluster.set_keys(keys);
    }
    configs?;
    if let Some(generation) = &repairs.generation {
        writer.begin(generation).await?;
    }
    if cluster.state.is_applied() && cluster.state.header.identity.is_none() {
        Box::pin(seal_running_assets(cluster)).await?;
    }
    record_header(leased, cluster, review).await?;
    if let Some(authorisation) = &draft.authorisation {
        writer.authorise(authorisation).await?;
    }
    Ok(())
}

/// Uploads the agents that the state lacks, and hands over the keys. Machines wait for both.
pub(super) async fn publish_downloads(
    leased: &Leased,
    cluster: &OpenCluster,
    review: &Review,
) -> Result<()> {
    let (writer, Review { draft, repairs, .. }) = (leased.state()?, review);
    let files: BTreeSet<_> = draft.agents.files.iter().chain(&repairs.agents).collect();
    let uploads = try_join_all(files.into_iter().map(|(file, hash)| writer.put_agent(file, *hash)));
    let (uploaded, offered) = tokio::join!(
        leased.interruptible(uploads),
        Box::pin(offer_keys(leased, cluster, &draft.model))
    );
    uploaded??;
    offered
}

/// Gives the manifest that is stored afterwards.
async fn store_manifest(
    leased: &Leased,
    cluster: &OpenCluster,
    text: Option<String>,
) -> Result<Option<Versioned<String>>> {
    let (writer, stored) = (leased.state()?, cluster.state.manifest.as_ref());
    let Some(value) = text else { return Ok(stored.cloned()) };
    let etag = match stored {
        Some(stored) if stored.value == value => stored.etag.clone(),
        _ => leased.write_manifest(cluster.claim(), &value).await?,
    };
    if stored.is_some() && cluster.store.unedited_manifest().await?.is_some() {
        writer.forget_unedited().await?;
    }
    Ok(Some(Versioned { value, etag }))
}

/// For a state of format 1, this is the migration.
async fn record_header(leased: &Leased, cluster: &mut OpenCluster, review: &Review) -> Result<()> {
    let Review { draft: Draft { model, new_keys, agents, .. }, inventory, plan, .. } = review;
    let is_adopted = inventory.found.iter().any(lacks_id);
    let identity =
        cluster.claim().identity(&model.cluster_id, &cluster.spec.region, is_adopted).await?;
    cluster.state.has_keys |= new_keys.is_some();
    let recorded = leased.state()?.record(&mut cluster.state, |header| {
        header.identity = Some(identity);
        header.keys = new_keys.as_ref().map(Keys::public).or(header.keys.take());
        (header.agents, header.agent_releases) = (agents.pins.clone(), agents.releases.clone());
        header.role_reads_keys = model.control_plane_reads_keys();
        // A pin that has found no image is for an upgrade to move.
        let images = header.images.get_or_insert_default();
        images.retain(|name, _| model.lookups.contains_key(&Key::of::<Image>(name)));
        images.extend(model.images(&inventory.answers));
        header.footprint.extend(model.footprint());
        header.footprint.subnet_tags.extend(plan.new_subnet_tags());
        // A header that named no roles had them all read. From now on only those in it are.
        header.footprint.shortened_roles.get_or_insert_default().extend(shortened_roles(inventory));
    });
    Ok(recorded.await?)
}

fn shortened_roles(inventory: &Inventory) -> impl Iterator<Item = String> {
    let own = inventory.all::<Role>().filter(|(found, _)| found.owner == Owner::Kelson);
    own.map(|(_, role)| role.name.clone()).filter(|name| names::is_shortened_role(name))
}

/// Format 1 sealed nothing. What its machines run already needs no second look at upstream, which a
/// VPC without a way out could not take.
async fn seal_running_assets(cluster: &OpenCluster) -> Result<()> {
    let machines = cluster.fleet().await?.machines;
    let launched_with = machines.iter().filter_map(|it| Some((&*it.group, it.config?)));
    let configs = NodeConfigs::read(cluster, launched_with).await?;
    let assets = machines.iter().filter_map(|machine| {
        let group = cluster.spec.group(&machine.group)?;
        Some(configs.versions(machine)?.assets(group.role, group.machine.arch))
    });
    for asset in assets.flatten().collect::<BTreeSet<_>>() {
        if let Some(hash) = cluster.store.asset_pin(asset.path()).await? {
            #[expect(clippy::disallowed_methods, reason = "the lease is held")]
            cluster.store.seal(asset.path(), hash, Sealer::Operator).await?;
        }
    }
    Ok(())
}
