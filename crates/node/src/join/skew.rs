//! Keeps a worker's kubelet from being newer than an API server.
//!
//! A worker that starts in mid-upgrade has the new release in its configuration, while some API
//! servers still run the old one. It is given the programs of the old one, and keeps them until a
//! rolling update replaces it. So it joins at once, whoever changed its launch template and when.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use kelson_protocol::join::Instance;
use kelson_protocol::{KubernetesVersion, NodeConfig, tags};
use kelson_store::Store;
use tokio::sync::Mutex;

use crate::aws::Aws;
use crate::cache::Cache;

/// How long the oldest release is remembered: far less than a boot takes, so that a worker which
/// follows the last old API server is not held back.
const LIFETIME: Duration = Duration::from_secs(3);

pub(super) struct Skew {
    aws: Aws,
    oldest: Cache<(), Option<KubernetesVersion>>,
    /// The release to go by while EC2 does not answer. Releases only rise, so it is never too new.
    last_seen: Mutex<Option<KubernetesVersion>>,
}

impl Skew {
    pub(super) fn new(aws: Aws) -> Self {
        Self { aws, oldest: Cache::new(LIFETIME), last_seen: Mutex::default() }
    }

    /// `wanted`, or the release of the oldest API server if that is older.
    pub(super) async fn limit(
        &self,
        store: &Store,
        wanted: KubernetesVersion,
    ) -> Result<KubernetesVersion> {
        // EC2 also knows of an API server that is restarting or cut off.
        let oldest = self.oldest.get((), async {
            let mut last_seen = self.last_seen.lock().await;
            let servers = match self.aws.api_servers(&store.location().cluster).await {
                Err(_) if last_seen.is_some() => return Ok(*last_seen),
                servers => servers?,
            };
            let releases =
                try_join_all(servers.iter().map(|server| release_of(store, server))).await?;
            *last_seen = releases.into_iter().flatten().min();
            Ok(*last_seen)
        });
        let oldest = oldest.await.context("cannot learn which release the API servers run")?;
        Ok(oldest.map_or(wanted, |oldest| oldest.min(wanted)))
    }
}

async fn release_of(store: &Store, server: &Instance) -> Result<Option<KubernetesVersion>> {
    let Some(hash) = server.tags.get(tags::CONFIG) else { return Ok(None) };
    let config: NodeConfig =
        serde_json::from_slice(&store.node_config(server.group(), hash.parse()?).await?)?;
    Ok(Some(config.versions.kubernetes))
}
