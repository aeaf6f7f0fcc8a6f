//! One cluster's state: reading it, and the writes that take no lease.

use std::collections::HashMap;

use aws_config::SdkConfig;
use bytes::Bytes;
use futures::future::{ok, try_join};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use kelson_protocol::pki::Keys;
use kelson_protocol::state::Location;
use kelson_protocol::{KubernetesVersion, NodeConfig, Report, Roster, Sha256};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::{
    AT_ONCE, Bucket, ETag, Error, Holder, Lease, Result, Sighting, State, StateWriter, StoreUrl,
    Versioned, to_json,
};

/// Stands among a deleted cluster's keys for Secrets if its backups may have some in the clear.
pub(crate) const PLAINTEXT: &str = "identity";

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
        let locate = guess.bucket.clone().locate();
        let (found, read) = try_join(locate, guess.read().map(Ok)).await?;
        let store = Self::within(found, url, cluster);
        let state = if store.bucket.region() == near { read } else { store.read().await }?;
        Ok((store, state))
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn bucket(&self) -> &Bucket {
        &self.bucket
    }

    pub async fn keys(&self) -> Result<Keys> {
        let key = self.location.keys();
        self.bucket.get_json(&key).await?.ok_or_else(|| Error::Missing(self.bucket.url(&key)))
    }

    /// A new cluster's keys, with those for Secrets that a deleted cluster of the same name left
    /// beside its backups. Those can then be restored into it.
    pub async fn inherit(&self, mut keys: Keys) -> Result<Keys> {
        let key = self.location.kept_key();
        if let Some(kept) = self.bucket.get(&key).await? {
            let text =
                str::from_utf8(&kept.value).map_err(|error| self.bucket.damaged(&key, error))?;
            let (plaintext, kept): (Vec<_>, _) =
                text.split_whitespace().partition(|line| *line == PLAINTEXT);
            keys.reads_plaintext |= !plaintext.is_empty();
            keys.decryption.extend(kept.into_iter().map(|key| key.to_owned().into()));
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

    /// Those of `configs` that are missing, or not whole.
    pub async fn lacking_configs<'a>(
        &self,
        configs: impl IntoIterator<Item = &'a NodeConfig>,
    ) -> Result<Vec<&'a NodeConfig>> {
        let stored = self.bucket.list_versions(&self.location.node_configs()).await?;
        let stored: HashMap<_, _> = stored.into_iter().collect();
        let lacks = async |config: &'a NodeConfig| {
            let (key, text) =
                (self.location.node_config(&config.group, config.hash()), config.to_json());
            let is_whole = match stored.get(&key) {
                None => false,
                Some(etag) if *etag == ETag::unencrypted(&text) => true,
                Some(_) => self.bucket.get(&key).await?.is_some_and(|it| it.value == text),
            };
            Ok((!is_whole).then_some(config))
        };
        let verdicts = stream::iter(configs).map(lacks).buffered(AT_ONCE);
        verdicts.try_filter_map(ok).try_collect().await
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

    /// Who has the lease, if anyone has. It takes some seconds to tell whether that run is alive.
    pub async fn watch_lease(&self) -> Result<Option<Sighting>> {
        Sighting::of(&self.bucket, &self.location.lease()).await
    }

    /// Removes the lease, and says who had it. A holder that still runs stops at its next renewal.
    pub async fn unlock(&self) -> Result<Option<Holder>> {
        let key = self.location.lease();
        let Some(mut lease) = self.bucket.get(&key).await? else { return Ok(None) };
        let holder = Holder::of(&lease.value);
        // With a condition, since a delete that is repeated could meet the next holder's lease.
        loop {
            self.bucket.delete_version(&key, &lease.etag).await?;
            match self.bucket.get(&key).await? {
                Some(now) if now.etag != lease.etag && Holder::of(&now.value) == holder => {
                    lease = now;
                }
                _ => return Ok(Some(holder)),
            }
        }
    }
}
