//! One cluster's state, and the rule by which each part of it may be written.

use std::collections::BTreeMap;
use std::path::Path;

use aws_config::SdkConfig;
use bytes::Bytes;
use futures::future::{join3, try_join_all};
use kelson_protocol::etcd::Generation;
use kelson_protocol::pki::Keys;
use kelson_protocol::state::Location;
use kelson_protocol::{Arch, NodeConfig, Report, Roster, Sha256};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::{Bucket, ETag, Error, Holder, Lease, Result, StoreUrl, Swap, Versioned, to_json};

/// The version of the layout that this kelson reads and writes.
const FORMAT: u32 = 1;

/// The agent that a cluster's machines run, for each architecture.
pub type AgentPins = BTreeMap<Arch, Sha256>;

#[derive(Serialize, Deserialize)]
struct Header<Agents> {
    format: u32,
    #[serde(default)]
    agents: Agents,
}

/// What the CLI needs of the state. A cluster that was never stored has none of it.
#[derive(Clone, Default)]
pub struct State {
    /// The manifest, as it was written.
    pub manifest: Option<Versioned<String>>,
    /// The cluster's keys, from the first apply on.
    pub keys: Option<Keys>,
    /// The pinned agents, from the first apply on.
    pub agents: Option<Versioned<AgentPins>>,
}

/// What becomes of etcd's backups when the state is cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backups {
    Keep,
    Delete,
}

/// A client for one cluster's state.
#[derive(Clone, Debug)]
pub struct Store {
    bucket: Bucket,
    location: Location,
}

impl Store {
    /// The state at `location`. This makes no call.
    pub fn new(config: &SdkConfig, location: Location) -> Self {
        Self { bucket: Bucket::new(config, &location.bucket, &location.region), location }
    }

    /// The state of `cluster` in the store at `url`, whose bucket is `bucket`.
    pub fn within(bucket: Bucket, url: &StoreUrl, cluster: &str) -> Self {
        Self { location: url.location(cluster, bucket.region()), bucket }
    }

    /// Finds the bucket as [`Bucket::discover`] does, and reads the state of `cluster`. Most buckets
    /// are in the region `near`, and then the two take one round trip.
    pub async fn open(
        config: &SdkConfig,
        url: &StoreUrl,
        cluster: &str,
        near: &str,
    ) -> Result<(Self, State)> {
        let guess = Self::within(Bucket::new(config, &url.bucket, near), url, cluster);
        let (found, read) = tokio::join!(guess.bucket.clone().locate(config), guess.read());
        let store = Self::within(found?, url, cluster);
        let state = if store.bucket.region() == near { read } else { store.read().await }?;
        Ok((store, state))
    }

    /// The layout, which gives the key of each object.
    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn bucket(&self) -> &Bucket {
        &self.bucket
    }

    /// Reads the state in one round trip, and refuses one that a newer kelson wrote.
    pub async fn read(&self) -> Result<State> {
        let keys = self.location.keys();
        let (agents, manifest, keys) =
            Box::pin(join3(self.agent_pins(), self.manifest(), self.bucket.get_json(&keys))).await;
        // The format comes first: if it is newer, the others' errors mean nothing.
        Ok(State { agents: agents?, manifest: manifest?, keys: keys? })
    }

    /// The manifest, as it was written.
    pub async fn manifest(&self) -> Result<Option<Versioned<String>>> {
        let key = self.location.manifest();
        let Some(Versioned { value, etag }) = self.bucket.get(&key).await? else { return Ok(None) };
        let value =
            String::from_utf8(value.into()).map_err(|error| self.bucket.damaged(&key, error))?;
        Ok(Some(Versioned { value, etag }))
    }

    /// Stores the manifest, if the stored one is still at version `from`, or still absent.
    pub async fn write_manifest(&self, text: &str, from: Option<&ETag>) -> Result<ETag> {
        self.replace(&self.location.manifest(), from, text.to_owned().into()).await
    }

    /// Whether kOps keeps a cluster of the same name in this store.
    pub async fn has_kops_state(&self) -> Result<bool> {
        let root = self.location.root();
        let folder = root.strip_suffix("kelson/").unwrap_or(&root);
        self.bucket.exists(&format!("{folder}config")).await
    }

    /// The cluster's keys, which must exist.
    pub async fn keys(&self) -> Result<Keys> {
        let key = self.location.keys();
        self.bucket.get_json(&key).await?.ok_or_else(|| Error::Missing(self.bucket.url(&key)))
    }

    /// A new cluster's keys, but with the key for Secrets that a deleted cluster of the same name
    /// left beside its backups. Those can then be restored into it.
    pub async fn inherit(&self, mut keys: Keys) -> Result<Keys> {
        let key = self.location.kept_key();
        if let Some(kept) = self.bucket.get(&key).await? {
            let text = String::from_utf8(kept.value.into());
            keys.encryption = text.map_err(|error| self.bucket.damaged(&key, error))?.into();
        }
        Ok(keys)
    }

    /// The [`Roster`] that was last applied, if one was.
    pub async fn roster(&self) -> Result<Option<Roster>> {
        self.bucket.get_json(&self.location.roster()).await
    }

    /// Stores a new cluster's keys, and allows its etcd to start empty. It replaces no keys.
    pub async fn found(&self, keys: &Keys) -> Result<()> {
        // In this order, so that a cluster with keys always has a generation.
        self.create_json(&self.location.etcd_generation(), &Generation::FIRST).await?;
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

    /// Writes a record unless there is one, and returns what is there afterwards.
    pub async fn create_json<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        value: &T,
    ) -> Result<T> {
        self.bucket.parse(key, &self.bucket.create(key, to_json(value)).await?)
    }

    /// Records the format and the agents, if the record is still at version `from`, or still absent.
    pub async fn pin_agents(&self, agents: &AgentPins, from: Option<&ETag>) -> Result<ETag> {
        let header = to_json(&Header { format: FORMAT, agents });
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

    /// The text of a group's configuration, verified against its hash.
    pub async fn node_config(&self, group: &str, hash: Sha256) -> Result<Bytes> {
        let key = self.location.node_config(group, hash);
        let url = self.bucket.url(&key);
        let Some(config) = self.bucket.get(&key).await? else { return Err(Error::Missing(url)) };
        match Sha256::of(&config.value) {
            found if found == hash => Ok(config.value),
            found => Err(Error::WrongHash { url, expected: hash, found }),
        }
    }

    /// Replaces an instance's boot report.
    pub async fn put_report(&self, report: &Report) -> Result<()> {
        self.bucket.put(&self.location.report(&report.instance), to_json(report)).await
    }

    /// An instance's boot report, if it has made one.
    pub async fn report(&self, instance: &str) -> Result<Option<Report>> {
        self.bucket.get_json(&self.location.report(instance)).await
    }

    /// One of the user's secrets.
    pub async fn secret(&self, name: &str) -> Result<Option<Versioned<Bytes>>> {
        self.bucket.get(&self.location.secret(name)).await
    }

    /// Stores a secret, if the stored one is still at version `from`, or still absent.
    pub async fn write_secret(&self, name: &str, data: Bytes, from: Option<&ETag>) -> Result<()> {
        self.replace(&self.location.secret(name), from, data).await.map(drop)
    }

    /// Takes the lease. If someone has it, `on_wait` hears who, and the lease is watched: it is
    /// taken over if it proves abandoned, and [`Error::Locked`] results at any sign of life.
    /// There is no lease if `cancel` ends that wait.
    pub async fn lock(
        &self,
        holder: Holder,
        on_wait: impl FnOnce(&Holder),
        cancel: &CancellationToken,
    ) -> Result<Option<Lease>> {
        Lease::acquire(self.bucket.clone(), self.location.lease(), holder, on_wait, cancel).await
    }

    /// Removes the lease, and says who had it. A holder that still runs stops at its next renewal.
    pub async fn unlock(&self) -> Result<Option<Holder>> {
        let key = self.location.lease();
        let Some(lease) = self.bucket.get(&key).await? else { return Ok(None) };
        self.bucket.delete(&key).await?;
        Ok(Some(Holder::of(&lease.value)))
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

    async fn agent_pins(&self) -> Result<Option<Versioned<AgentPins>>> {
        let key = self.location.format();
        let Some(Versioned { value, etag }) = self.bucket.get(&key).await? else { return Ok(None) };
        let Header::<serde::de::IgnoredAny> { format, .. } = self.bucket.parse(&key, &value)?;
        if format > FORMAT {
            return Err(Error::NewerFormat(format));
        }
        let Header { agents, .. } = self.bucket.parse(&key, &value)?;
        Ok(Some(Versioned { value: agents, etag }))
    }

    async fn replace(&self, key: &str, from: Option<&ETag>, body: Bytes) -> Result<ETag> {
        match self.bucket.swap(key, from, body).await? {
            Swap::Written(etag) => Ok(etag),
            Swap::Refused(_) => Err(Error::Changed(self.bucket.url(key))),
        }
    }
}
