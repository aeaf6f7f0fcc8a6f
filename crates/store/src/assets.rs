//! The programs and charts that machines run, copied into the state once and pinned by hash.
//!
//! The first to need an asset verifies it against upstream, and writes the pin and a seal. From
//! then on, neither upstream nor a mirror can change what the cluster runs. Any process with a
//! control-plane node's role can write a pin, but no seal, so a pin counts only with its seal.

use std::path::Path;
use std::time::Duration;

use kelson_protocol::Sha256;
use kelson_protocol::assets::Asset;
use kelson_protocol::pki::Keys;
use reqwest::Client;
use tempfile::TempPath;

use crate::download::{failed, fetch, folder_of, get, keep};
use crate::{Error, Result, Store};

/// No checksum file comes near this size.
const MAX_CHECKSUM_BYTES: usize = 1 << 20;

/// Who copies an asset, which decides how it is sealed.
#[derive(Clone, Copy)]
pub enum Sealer<'a> {
    /// The CLI, which may write where no machine may.
    Operator,
    /// A control-plane node, which has the cluster's keys.
    Node(&'a Keys),
}

impl Store {
    pub async fn asset_pin(&self, path: &str) -> Result<Option<Sha256>> {
        let key = self.location().asset_pin(path);
        self.bucket().get(&key).await?.map(|pin| self.parse_pin(&key, &pin.value)).transpose()
    }

    /// The hash of the asset at `path`, if it is pinned and has a seal that `reader` can verify.
    pub async fn sealed_pin(&self, path: &str, reader: Sealer<'_>) -> Result<Option<Sha256>> {
        let Some(hash) = self.asset_pin(path).await? else { return Ok(None) };
        for seal in [reader, Sealer::Operator].into_iter().flat_map(|it| self.seals(path, hash, it))
        {
            if self.bucket().lists(&seal).await? {
                return Ok(Some(hash));
            }
        }
        Ok(None)
    }

    /// Sees that the state holds `asset`, and returns its pinned hash. A download passes through
    /// the folder `scratch`.
    pub async fn ensure_asset(
        &self,
        asset: &Asset,
        sealer: Sealer<'_>,
        http: &Client,
        scratch: &Path,
    ) -> Result<Sha256> {
        Ok(Box::pin(self.copy_asset(asset, sealer, http, scratch)).await?.0)
    }

    /// Puts `asset` into the file `to`, verified against its pin, and sees that the state holds it.
    pub async fn fetch_asset(
        &self,
        asset: &Asset,
        sealer: Sealer<'_>,
        http: &Client,
        to: &Path,
    ) -> Result<Sha256> {
        let (hash, downloaded) =
            Box::pin(self.copy_asset(asset, sealer, http, folder_of(to))).await?;
        match downloaded {
            Some(file) => keep(file, to)?,
            None => self.bucket().download(&self.location().asset(asset.path()), hash, to).await?,
        }
        Ok(hash)
    }

    /// Stores `file`, which came from upstream and has the hash `hash`, as the asset at `path`.
    pub async fn keep_asset(
        &self,
        path: &str,
        file: &Path,
        hash: Sha256,
        sealer: Sealer<'_>,
    ) -> Result<()> {
        // The pin comes first: only bytes that match the winning pin may take the asset's key.
        self.pin(path, hash).await?;
        self.bucket().upload(&self.location().asset(path), file, hash).await?;
        self.seal(path, hash, sealer).await
    }

    /// Vouches that the asset at `path` has the hash `hash`.
    pub async fn seal(&self, path: &str, hash: Sha256, sealer: Sealer<'_>) -> Result<()> {
        self.bucket().create(&self.seals(path, hash, sealer)[0], "").await.map(drop)
    }

    /// Returns the pinned hash, and the download if one was needed.
    async fn copy_asset(
        &self,
        asset: &Asset,
        sealer: Sealer<'_>,
        http: &Client,
        scratch: &Path,
    ) -> Result<(Sha256, Option<TempPath>)> {
        let (path, key) = (asset.path(), self.location().asset(asset.path()));
        let hash =
            match tokio::try_join!(self.sealed_pin(path, sealer), self.bucket().exists(&key))? {
                (Some(pinned), true) => return Ok((pinned, None)),
                (Some(pinned), false) => pinned,
                (None, _) => self.published_checksum(asset, http).await?,
            };
        let url = asset.url();
        let file = fetch(http, &self.link(&url).await?, &url, hash, scratch).await?;
        self.keep_asset(path, &file, hash, sealer).await?;
        Ok((hash, Some(file)))
    }

    /// The URL from which to download `url`. For an object in S3 that is a credential.
    async fn link(&self, url: &str) -> Result<String> {
        let Some((bucket, key)) = url.strip_prefix("s3://").and_then(|it| it.split_once('/'))
        else {
            return Ok(url.to_owned());
        };
        Box::pin(self.bucket().other(bucket)).await?.presign(key, Duration::from_mins(5)).await
    }

    async fn published_checksum(&self, asset: &Asset, http: &Client) -> Result<Sha256> {
        let url = asset.checksum_url();
        let (mut response, mut text) =
            (get(http, &self.link(&url).await?, &url).await?, Vec::new());
        while text.len() < MAX_CHECKSUM_BYTES
            && let Some(chunk) = response.chunk().await.map_err(failed(&url))?
        {
            text.extend_from_slice(&chunk);
        }
        let checksum = asset.checksum_in(&String::from_utf8_lossy(&text));
        checksum.ok_or_else(|| Error::NoChecksum { url, file: asset.path().to_owned() })
    }

    async fn pin(&self, path: &str, hash: Sha256) -> Result<()> {
        let key = self.location().asset_pin(path);
        if self.parse_pin(&key, &self.bucket().create(&key, hash.to_string()).await?)? == hash {
            return Ok(());
        }
        Err(Error::Unsealed { url: self.bucket().url(&self.location().asset(path)) })
    }

    /// The objects whose existence would be a seal of `sealer`. It writes the first.
    fn seals(&self, path: &str, hash: Sha256, sealer: Sealer<'_>) -> Vec<String> {
        let location = self.location();
        match sealer {
            Sealer::Operator => vec![location.operator_seal(path, hash)],
            Sealer::Node(keys) => {
                keys.for_secrets().map(|key| location.node_seal(path, hash, key)).collect()
            }
        }
    }

    fn parse_pin(&self, key: &str, pin: &[u8]) -> Result<Sha256> {
        String::from_utf8_lossy(pin)
            .trim()
            .parse()
            .map_err(|error| self.bucket().damaged(key, error))
    }
}
