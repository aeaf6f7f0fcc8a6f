//! One cluster's state: reading it, and the writes that take no lease.

use aws_config::SdkConfig;
use bytes::Bytes;
use futures::future::join3;
use kelson_protocol::pki::Keys;
use kelson_protocol::state::Location;
use kelson_protocol::{KubernetesVersion, Report, Roster, Sha256};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::header::{AgentPins, FORMAT, Header};
use crate::{Bucket, Error, Holder, Lease, Result, StateWriter, StoreUrl, Versioned, to_json};

/// What the CLI needs of the state. A cluster that was never stored has none of it.
#[derive(Clone, Default)]
pub struct State {
    pub manifest: Option<Versioned<String>>,
    /// The cluster's keys, from the first apply on.
    pub keys: Option<Keys>,
    /// The pinned agents, from the first apply on.
    pub agents: Option<Versioned<AgentPins>>,
}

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

    pub async fn manifest(&self) -> Result<Option<Versioned<String>>> {
        let key = self.location.manifest();
        let Some(Versioned { value, etag }) = self.bucket.get(&key).await? else { return Ok(None) };
        let value =
            String::from_utf8(value.into()).map_err(|error| self.bucket.damaged(&key, error))?;
        Ok(Some(Versioned { value, etag }))
    }

    pub async fn has_kops_state(&self) -> Result<bool> {
        let root = self.location.root();
        let folder = root.strip_suffix("kelson/").unwrap_or(&root);
        // An operator may list the whole bucket, but read only kelson's own folder.
        let config = format!("{folder}config");
        Ok(self.bucket.list(&config).await?.contains(&config))
    }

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

    pub async fn roster(&self) -> Result<Option<Roster>> {
        self.bucket.get_json(&self.location.roster()).await
    }

    /// The release of Kubernetes that an unfinished upgrade heads for.
    pub async fn upgrade(&self) -> Result<Option<KubernetesVersion>> {
        self.bucket.get_json(&self.location.upgrade()).await
    }

    /// Writes a record unless there is one, and returns what is there afterwards.
    pub async fn create_json<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        value: &T,
    ) -> Result<T> {
        self.bucket.parse(key, &self.bucket.create(key, to_json(value)).await?)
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

    pub async fn put_report(&self, report: &Report) -> Result<()> {
        self.bucket.put(&self.location.report(&report.instance), to_json(report)).await
    }

    pub async fn report(&self, instance: &str) -> Result<Option<Report>> {
        self.bucket.get_json(&self.location.report(instance)).await
    }

    pub async fn secret(&self, name: &str) -> Result<Option<Versioned<Bytes>>> {
        self.bucket.get(&self.location.secret(name)).await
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
        let Self { bucket, location } = self.clone();
        Box::pin(Lease::acquire(StateWriter { bucket, location }, holder, on_wait, cancel)).await
    }

    /// Removes the lease, and says who had it. A holder that still runs stops at its next renewal.
    pub async fn unlock(&self) -> Result<Option<Holder>> {
        let key = self.location.lease();
        let Some(lease) = self.bucket.get(&key).await? else { return Ok(None) };
        self.bucket.delete(&key).await?;
        Ok(Some(Holder::of(&lease.value)))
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
}
