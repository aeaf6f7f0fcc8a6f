//! The node configurations that running machines were launched with.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use kelson_aws::Ec2Instance;
use kelson_protocol::Sha256;
use kelson_protocol::assets::Versions;
use serde_json::Value;

use super::open::OpenCluster;
use crate::Result;

const READS_AT_ONCE: usize = 8;

/// Stored configurations by hash. They are plain JSON here, since another release may have
/// written them.
pub(crate) struct NodeConfigs(pub(crate) BTreeMap<Sha256, Value>);

impl NodeConfigs {
    pub(crate) async fn read<'a>(
        cluster: &OpenCluster,
        which: impl Iterator<Item = (&'a str, Sha256)>,
    ) -> Result<Self> {
        let (bucket, location) = (cluster.store.bucket(), cluster.store.location());
        let read = async |(group, hash)| {
            let config = bucket.get_json(&location.node_config(group, hash)).await;
            kelson_store::Error::unless_damaged(config)
                .map(|config| (hash, config.unwrap_or_default()))
        };
        let reads = stream::iter(which.collect::<BTreeSet<_>>()).map(read);
        Ok(Self(reads.buffer_unordered(READS_AT_ONCE).try_collect().await?))
    }

    pub(crate) fn versions(&self, machine: &Ec2Instance) -> Option<Versions> {
        serde_json::from_value(self.0.get(&machine.config?)?.get("versions")?.clone()).ok()
    }
}
