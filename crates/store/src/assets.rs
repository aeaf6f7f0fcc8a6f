//! The programs that machines run, copied into the state once and pinned by hash.
//!
//! The first to need an asset verifies it against the published checksum and writes the pin, which
//! nothing replaces. From then on, neither upstream nor a mirror can change what the cluster runs.

use std::path::Path;

use kelson_protocol::Sha256;
use kelson_protocol::assets::Asset;
use reqwest::Client;
use tempfile::TempPath;

use crate::download::{failed, fetch, folder_of, get, keep};
use crate::{Error, Result, Store};

/// No checksum file comes near this size.
const MAX_CHECKSUM_BYTES: usize = 1 << 20;

impl Store {
    pub async fn asset_pin(&self, asset: &Asset) -> Result<Option<Sha256>> {
        let key = self.location().asset_pin(asset);
        self.bucket().get(&key).await?.map(|pin| self.parse_pin(&key, &pin.value)).transpose()
    }

    /// Sees that the state holds `asset`, and returns its pinned hash. A download passes through
    /// the folder `scratch`.
    pub async fn ensure_asset(
        &self,
        asset: &Asset,
        http: &Client,
        scratch: &Path,
    ) -> Result<Sha256> {
        Ok(self.copy_asset(asset, http, scratch).await?.0)
    }

    /// Puts `asset` into the file `to`, verified against its pin, and sees that the state holds it.
    pub async fn fetch_asset(&self, asset: &Asset, http: &Client, to: &Path) -> Result<Sha256> {
        let (hash, downloaded) = self.copy_asset(asset, http, folder_of(to)).await?;
        match downloaded {
            Some(file) => keep(file, to)?,
            None => self.bucket().download(&self.location().asset(asset), hash, to).await?,
        }
        Ok(hash)
    }

    /// Returns the pinned hash, and the download if one was needed.
    async fn copy_asset(
        &self,
        asset: &Asset,
        http: &Client,
        scratch: &Path,
    ) -> Result<(Sha256, Option<TempPath>)> {
        let (key, pin_key) = (self.location().asset(asset), self.location().asset_pin(asset));
        let hash = match tokio::try_join!(self.asset_pin(asset), self.bucket().exists(&key))? {
            (Some(pinned), true) => return Ok((pinned, None)),
            (Some(pinned), false) => pinned,
            (None, _) => published_checksum(asset, http).await?,
        };

        let url = asset.url();
        let file = fetch(http, &url, &url, hash, scratch).await?;

        // The pin comes first: only bytes that match the winning pin may take the asset's key.
        let pinned = self.bucket().create(&pin_key, hash.to_string()).await?;
        let pinned = self.parse_pin(&pin_key, &pinned)?;
        if pinned != hash {
            return Err(Error::WrongHash { url, expected: pinned, found: hash });
        }
        self.bucket().upload(&key, &file, hash).await?;
        Ok((hash, Some(file)))
    }

    fn parse_pin(&self, key: &str, pin: &[u8]) -> Result<Sha256> {
        String::from_utf8_lossy(pin)
            .trim()
            .parse()
            .map_err(|error| self.bucket().damaged(key, error))
    }
}

async fn published_checksum(asset: &Asset, http: &Client) -> Result<Sha256> {
    let url = asset.checksum_url();
    let (mut response, mut text) = (get(http, &url, &url).await?, Vec::new());
    while text.len() < MAX_CHECKSUM_BYTES
        && let Some(chunk) = response.chunk().await.map_err(failed(&url))?
    {
        text.extend_from_slice(&chunk);
    }
    let checksum = asset.checksum_in(&String::from_utf8_lossy(&text));
    checksum.ok_or_else(|| Error::NoChecksum { url, file: asset.path().to_owned() })
}
