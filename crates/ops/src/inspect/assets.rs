use std::collections::BTreeSet;

use kelson_manifest::Cluster;
use kelson_protocol::Sha256;
use kelson_protocol::assets::Asset;

use crate::Result;
use crate::cluster::OpenCluster;

/// The programs that the machines of `cluster` download.
pub fn programs(cluster: &Cluster) -> BTreeSet<Asset> {
    let nodes = cluster.groups.iter().filter(|group| group.role.is_node());
    nodes.flat_map(|group| cluster.versions.assets(group.role, group.machine.arch)).collect()
}

/// The [`programs`], each with the hash that it is pinned to if it is.
pub async fn assets(cluster: &OpenCluster) -> Result<Vec<(Asset, Option<Sha256>)>> {
    let pins = programs(&cluster.spec).into_iter().map(async |asset| {
        Ok(cluster.store.asset_pin(asset.path()).await.map(|pin| (asset, pin))?)
    });
    futures::future::try_join_all(pins).await
}
