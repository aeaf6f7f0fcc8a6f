//! The programs that a cluster's machines download, and copying them ahead for an air gap.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kelson_protocol::Sha256;
use kelson_protocol::assets::Asset;

use crate::{Error, Event, Result, Session, Subject};

const AT_ONCE: usize = 4;
/// How long a download may stand still.
const STALL: Duration = Duration::from_mins(1);

/// Every asset of the cluster, with the hash that it is pinned to if it is.
pub async fn assets(subject: &Subject) -> Result<Vec<(Asset, Option<Sha256>)>> {
    let model = subject.model().await?;
    let groups = subject
        .cluster
        .groups
        .iter()
        .filter_map(|group| Some((group, model.groups.get(&*group.name)?.config.as_ref()?)));
    let assets: BTreeSet<_> = groups
        .flat_map(|(group, config)| config.versions.assets(group.role, group.machine.arch))
        .collect();
    let pins = assets
        .into_iter()
        .map(async |asset| Ok(subject.store.asset_pin(&asset).await.map(|pin| (asset, pin))?));
    futures::future::try_join_all(pins).await
}

/// Copies `assets` into the state, where machines find them, and fills in their hashes. All the
/// writes are create-only, so it needs no lease.
pub async fn copy_assets(
    session: &Session,
    subject: &Subject,
    assets: &mut [(Asset, Option<Sha256>)],
) -> Result<()> {
    let http = reqwest::Client::builder().connect_timeout(STALL).read_timeout(STALL).build();
    let (http, scratch) = (http.map_err(Error::connect)?, std::env::temp_dir());
    session.emit(Event::Began("Copying the assets"));
    let copies = assets.iter_mut().map(async |(asset, pin)| {
        *pin = Some(subject.store.ensure_asset(asset, &http, &scratch).await?);
        session.emit(Event::Happened(&format!("The state has {}", asset.path())));
        Ok(())
    });
    stream::iter(copies).buffer_unordered(AT_ONCE).try_collect().await
}
