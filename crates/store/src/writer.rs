//! The writes that only the holder of a cluster's lease may make.

use std::path::Path;

use bytes::Bytes;
use futures::future::try_join_all;
use kelson_protocol::bootstrap::Authorisation;
use kelson_protocol::etcd::Generation;
use kelson_protocol::pki::Keys;
use kelson_protocol::state::Location;
use kelson_protocol::{KubernetesVersion, NodeConfig, Sha256};

use crate::header::{AgentPins, Header};
use crate::{Bucket, ETag, Error, Result, Swap, to_json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backups {
    Keep,
    Delete,
}

/// Writes one cluster's state. Only a [`Lease`](crate::Lease) has one.
#[derive(Debug)]
pub struct StateWriter {
    pub(crate) bucket: Bucket,
    pub(crate) location: Location,
}

impl StateWriter {
    /// Stores the manifest, if the stored one is still at version `from`, or still absent.
    pub async fn write_manifest(&self, text: &str, from: Option<&ETag>) -> Result<ETag> {
        self.replace(&self.location.manifest(), from, text.to_owned().into()).await
    }

    /// Stores a new cluster's keys, and allows its etcd to start empty. It replaces no keys.
    pub async fn found(&self, keys: &Keys) -> Result<()> {
        // In this order, so that a cluster with keys always has a generation.
        self.bucket.create(&self.location.etcd_generation(), to_json(&Generation::FIRST)).await?;
        self.replace(&self.location.keys(), None, to_json(keys)).await.map(drop)
    }

    /// Stores the next stage of a rotation, if the stored keys are still `from`.
    pub async fn rotate(&self, from: &Keys, to: &Keys) -> Result<()> {
        let key = self.location.keys();
        match self.bucket.get(&key).await? {
            Some(stored) if self.bucket.parse::<Keys>(&key, &stored.value)? == *from => {
                self.replace(&key, Some(&stored.etag), to_json(to)).await.map(drop)
            }
            _ => Err(Error::Changed(self.bucket.url(&key))),
        }
    }

    /// Records the format and the agents, if the record is still at version `from`, or still absent.
    pub async fn pin_agents(&self, agents: &AgentPins, from: Option<&ETag>) -> Result<ETag> {
        let header = to_json(&Header::new(agents));
        self.replace(&self.location.format(), from, header).await
    }

    /// Uploads an agent under its hash, unless it is there.
    pub async fn put_agent(&self, file: &Path, hash: Sha256) -> Result<()> {
        let key = self.location.agent(hash);
        if self.bucket.exists(&key).await? {
            Ok(())
        } else {
            self.bucket.upload(&key, file, hash).await
        }
    }

    /// Stores each configuration under its hash, unless it is there.
    pub async fn put_node_configs(
        &self,
        configs: impl IntoIterator<Item = &NodeConfig>,
    ) -> Result<()> {
        let stored = self.bucket.list(&self.location.node_configs()).await?;
        let writes = configs.into_iter().map(async |config| {
            let key = self.location.node_config(&config.group, config.hash());
            if !stored.contains(&key) {
                self.bucket.create(&key, config.to_json()).await?;
            }
            Ok(())
        });
        try_join_all(writes).await.map(drop)
    }

    /// Stores a secret, if the stored one is still at version `from`, or still absent.
    pub async fn write_secret(&self, name: &str, data: Bytes, from: Option<&ETag>) -> Result<()> {
        self.replace(&self.location.secret(name), from, data).await.map(drop)
    }

    pub async fn authorise(&self, authorisation: &Authorisation) -> Result<()> {
        self.bucket.put(&self.location.bootstrap_authorisation(), to_json(authorisation)).await
    }

    /// Has the members give up their data for that of `generation`.
    pub async fn begin(&self, generation: &Generation) -> Result<()> {
        self.bucket.put(&self.location.etcd_generation(), to_json(generation)).await
    }

    /// Copies the backup at `key` to where no later one overwrites it, and returns the copy's key.
    pub async fn stage_backup(&self, key: &str, generation: u32, etcd: &str) -> Result<String> {
        let copy = self.location.etcd_restore(generation, etcd);
        self.bucket.copy(key, &copy).await.map(|()| copy)
    }

    pub async fn delete_staged_backups(&self) -> Result<()> {
        self.bucket.delete_all(&self.bucket.list(&self.location.etcd_restores()).await?).await
    }

    pub async fn begin_upgrade(&self, to: KubernetesVersion) -> Result<()> {
        self.bucket.put(&self.location.upgrade(), to_json(&to)).await
    }

    pub async fn end_upgrade(&self) -> Result<()> {
        self.bucket.delete(&self.location.upgrade()).await
    }

    /// Deletes the state, except for the lease. Returns how many objects of backups were kept.
    /// The one key that is needed to read those stays with them.
    pub async fn clear(&self, backups: Backups) -> Result<usize> {
        let Self { bucket, location } = self;
        let (kept, mut deleted): (Vec<_>, Vec<_>) =
            (bucket.list(&location.root()).await?.into_iter())
                .partition(|key| backups == Backups::Keep && key.starts_with(&location.backups()));
        if kept.iter().any(|key| key.starts_with(&location.etcd_backups()))
            && let Some(keys) = bucket.get_json::<Keys>(&location.keys()).await?
        {
            bucket.put(&location.kept_key(), keys.encryption.expose().to_owned()).await?;
        }
        // The manifest goes last, so that an interrupted run can be repeated by name.
        deleted.retain(|key| *key != location.lease() && *key != location.manifest());
        bucket.delete_all(&deleted).await?;
        bucket.delete(&location.manifest()).await?;
        Ok(kept.len())
    }

    async fn replace(&self, key: &str, from: Option<&ETag>, body: Bytes) -> Result<ETag> {
        match self.bucket.swap(key, from, body).await? {
            Swap::Written(etag) => Ok(etag),
            Swap::Refused(_) => Err(Error::Changed(self.bucket.url(key))),
        }
    }
}
