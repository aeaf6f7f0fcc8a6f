//! The writes that only the holder of a cluster's lease may make.

use std::path::Path;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use kelson_protocol::bootstrap::Authorisation;
use kelson_protocol::etcd::Generation;
use kelson_protocol::pki::{Keys, Secret};
use kelson_protocol::state::Location;
use kelson_protocol::{KubernetesVersion, NodeConfig, Sha256};

use crate::header::{FORMAT, Formatted};
use crate::store::PLAINTEXT;
use crate::{AT_ONCE, Bucket, ETag, Error, Header, Result, State, Swap, to_json};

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
    /// Keeps `text` as the manifest from before the edits, unless an earlier edit has kept one.
    pub async fn keep_unedited(&self, text: &str) -> Result<()> {
        self.bucket.create(&self.location.unedited_manifest(), text.to_owned()).await.map(drop)
    }

    pub async fn forget_unedited(&self) -> Result<()> {
        self.bucket.delete(&self.location.unedited_manifest()).await
    }

    /// Notes that the account is now as the manifest `text` asks.
    pub async fn mark_applied(&self, text: &str) -> Result<()> {
        self.bucket.put(&self.location.applied_manifest(), text.to_owned()).await
    }

    /// Stores a new cluster's keys, and allows its etcd to start empty. It replaces no keys.
    pub async fn found(&self, keys: &Keys) -> Result<()> {
        // In this order, so that a cluster with keys has a generation, and no backups but its own.
        self.set_backups_aside().await?;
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

    /// Makes `change` to the header, in the store and in `state`, if it is still as `state` has it.
    pub async fn record(&self, state: &mut State, change: impl FnOnce(&mut Header)) -> Result<()> {
        let mut header = state.header.clone();
        change(&mut header);
        if header != state.header {
            let stored = to_json(&Formatted { format: FORMAT, content: &header });
            let etag =
                self.replace(&self.location.format(), state.header_etag.as_ref(), stored).await?;
            (state.header, state.header_etag) = (header, Some(etag));
        }
        Ok(())
    }

    /// Uploads an agent under its hash, unless it is there and whole.
    pub async fn put_agent(&self, file: &Path, hash: Sha256) -> Result<()> {
        let key = self.location.agent(hash);
        if self.bucket.holds(&key, hash).await? {
            Ok(())
        } else {
            self.bucket.overwrite(&key, file, hash).await
        }
    }

    /// Stores each configuration under its hash.
    pub async fn put_node_configs(
        &self,
        configs: impl IntoIterator<Item = &NodeConfig>,
    ) -> Result<()> {
        let put = async |config: &NodeConfig| {
            let key = self.location.node_config(&config.group, config.hash());
            self.bucket.put(&key, config.to_json()).await
        };
        stream::iter(configs).map(put).buffer_unordered(AT_ONCE).try_collect().await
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
    /// The keys that are needed to read their Secrets stay with them.
    pub async fn clear(&self, backups: Backups) -> Result<usize> {
        let Self { bucket, location } = self;
        let (kept, mut deleted): (Vec<_>, Vec<_>) =
            (bucket.list(&location.root()).await?.into_iter())
                .partition(|key| backups == Backups::Keep && key.starts_with(&location.backups()));
        if kept.iter().any(|key| key.ends_with(".backup"))
            && let Some(keys) =
                Error::unless_damaged(bucket.get_json::<Keys>(&location.keys()).await)?
        {
            let plaintext = keys.reads_plaintext.then_some(PLAINTEXT);
            let lines: Vec<_> = keys.for_secrets().map(Secret::expose).chain(plaintext).collect();
            bucket.put(&location.kept_key(), lines.join("\n")).await?;
        }
        // The manifest goes last, so that an interrupted run can be repeated by name.
        deleted.retain(|key| *key != location.lease() && *key != location.manifest());
        bucket.delete_all(&deleted).await?;
        bucket.delete(&location.manifest()).await?;
        Ok(kept.len())
    }

    /// Moves the backups of a deleted cluster to where its successor overwrites none.
    async fn set_backups_aside(&self) -> Result<()> {
        let Self { bucket, location } = self;
        let folder = location.etcd_backups();
        let held = bucket.list_filled(&folder).await?;
        let Some(last) = held.iter().map(|(_, written)| written).max() else { return Ok(()) };
        let aside = format!("{}{}/", location.former_backups(), last.strftime("%Y%m%dT%H%M%SZ"));
        let keys: Vec<_> = held.into_iter().map(|(key, _)| key).collect();
        let copy = async |key: &String| bucket.copy(key, &key.replacen(&folder, &aside, 1)).await;
        stream::iter(&keys).map(copy).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        bucket.delete_all(&keys).await
    }

    pub(crate) async fn replace(
        &self,
        key: &str,
        from: Option<&ETag>,
        body: Bytes,
    ) -> Result<ETag> {
        match self.bucket.swap(key, from, body).await? {
            Swap::Written(etag) => Ok(etag),
            Swap::Refused(_) => Err(Error::Changed(self.bucket.url(key))),
        }
    }
}
