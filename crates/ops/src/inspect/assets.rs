use std::collections::BTreeSet;

use kelson_protocol::Sha256;
use kelson_protocol::assets::Asset;

use crate::Result;
use crate::cluster::OpenCluster;

/// Every asset of the cluster, with the hash that it is pinned to if it is.
pub async fn assets(cluster: &OpenCluster) -> Result<Vec<(Asset, Option<Sha256>)>> {
    let model = cluster.model().await?;
    let groups = cluster
        .spec
        .groups
        .iter()
        .filter_map(|group| Some((group, model.groups.get(&*group.name)?.config.as_ref()?)));
    let assets: BTreeSet<_> = groups
        .flat_map(|(group, config)| config.versions.assets(group.role, group.machine.arch))
        .collect();
    let pins = assets.into_iter().map(async |asset| {
        Ok(cluster.store.asset_pin(asset.path()).await.map(|pin| (asset, pin))?)
    });
    futures::future::try_join_all(pins).await
}
