//! Stores what a cluster's machines will read. None of this changes a live cluster.

use futures::future::try_join_all;
use kelson_store::{AgentPins, Versioned};

use super::operation::Leased;
use crate::cluster::{Draft, OpenCluster};
use crate::{Error, Event, Result};

/// Writes the keys, the node configurations and `manifest`, if there is one to store.
pub(super) async fn publish_draft(
    leased: &Leased,
    cluster: &mut OpenCluster,
    draft: &Draft,
    manifest: Option<String>,
) -> Result<()> {
    if let Some(arch) = draft.agents.missing.keys().next() {
        let hint = format!("pass --agent {arch}=PATH with a Linux build of kelson-agent");
        return Err(Error::hinted(format!("there is no agent for {arch}"), hint));
    }
    let (writer, OpenCluster { store, state, .. }) = (leased.state()?, cluster);
    leased.emit(Event::Began("Writing the state"));
    let stored = state.manifest.as_ref();
    let manifest = async {
        let Some(value) = manifest.filter(|text| stored.is_none_or(|stored| stored.value != *text))
        else {
            return Ok(stored.cloned());
        };
        let etag = writer.write_manifest(&value, stored.map(|stored| &stored.etag)).await;
        etag.map(|etag| Some(Versioned { value, etag }))
    };
    let keys = async {
        if let Some(keys) = &state.keys {
            return Ok(keys.clone());
        }
        let keys = store.inherit(draft.keys.clone()).await?;
        writer.found(&keys).await.map(|()| keys)
    };
    let configs = draft.model.groups.values().filter_map(|group| group.config.as_ref());
    let configs = writer.put_node_configs(configs);
    // Each of these ends before the lease is freed, even if another has failed.
    let (manifest, keys, configs) = tokio::join!(manifest, keys, configs);
    (state.manifest, state.keys) = (manifest?, Some(keys?));
    configs?;
    if let Some(authorisation) = &draft.authorisation {
        writer.authorise(authorisation).await?;
    }
    Ok(())
}

/// Uploads the agents that are new to the cluster, and then pins it to them.
pub(super) async fn publish_agents(
    leased: &Leased,
    cluster: &OpenCluster,
    draft: &Draft,
) -> Result<Versioned<AgentPins>> {
    let writer = leased.state()?;
    let uploads = draft.agents.files.iter().map(|(file, hash)| writer.put_agent(file, *hash));
    leased.interruptible(try_join_all(uploads)).await??;
    let value = draft.agents.pins.clone();
    let etag = match &cluster.state.agents {
        Some(pinned) if pinned.value == value => pinned.etag.clone(),
        pinned => writer.pin_agents(&value, pinned.as_ref().map(|pinned| &pinned.etag)).await?,
    };
    Ok(Versioned { value, etag })
}
