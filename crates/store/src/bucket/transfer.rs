//! Objects that are too large to hold in memory.

use std::path::Path;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::config::Builder;
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::ChecksumMode;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use kelson_calls::SILENCE;
use kelson_protocol::{Hasher, Sha256};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Bucket;
use super::upload::while_it_moves;
use crate::download::{Download, folder_of, keep};
use crate::{Error, Result};

/// What is escaped in the source of a copy.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

impl Bucket {
    /// Uploads a file unless the key is taken. S3 refuses it unless it has the hash `hash`.
    pub async fn upload(&self, key: &str, file: &Path, hash: Sha256) -> Result<()> {
        match self.retrying(|| self.send(key, file, hash, Some("*"))).await {
            Err(error) if error.status() != Some(412) => Err(error),
            _ => Ok(()),
        }
    }

    /// Like [`Self::upload`], but replaces whatever is there.
    pub async fn overwrite(&self, key: &str, file: &Path, hash: Sha256) -> Result<()> {
        self.retrying(|| self.send(key, file, hash, None)).await
    }

    /// Streams an object into the file `to`, which appears only if it has the hash `hash`.
    pub async fn download(&self, key: &str, hash: Sha256, to: &Path) -> Result<()> {
        let (mut body, mut download) = (self.stream(key).await?, Download::new(folder_of(to))?);
        while let Some(chunk) = self.next_chunk(key, &mut body).await? {
            download.write(&chunk).await?;
        }
        keep(download.finish(&self.url(key), hash).await?, to)
    }

    /// Whether the object at `key` has the hash `hash`. It is read only if S3 has kept no SHA-256.
    pub async fn holds(&self, key: &str, hash: Sha256) -> Result<bool> {
        let request = self.client.head_object().bucket(&self.name).key(key);
        let request = request.checksum_mode(ChecksumMode::Enabled);
        let head = self.call_head(key, || request.clone().send()).await;
        match self.unless_absent(key, head.map(|head| head.checksum_sha256)).await? {
            None => return Ok(false),
            Some(kept) if kept == Some(checksum(hash)) => return Ok(true),
            Some(_) => {}
        }
        let (mut body, mut hasher) = (self.stream(key).await?, Hasher::default());
        while let Some(chunk) = self.next_chunk(key, &mut body).await? {
            hasher.update(&chunk);
        }
        Ok(hasher.finish() == hash)
    }

    pub async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let source = format!("{}/{}", self.name, utf8_percent_encode(from, ESCAPED));
        let request = self.client.copy_object().bucket(&self.name).key(to).copy_source(source);
        // S3 begins its answer early, and keeps it moving until a large object is copied.
        let limits = || {
            let timeouts = TimeoutConfig::builder().disable_operation_timeout();
            (Builder::new().retry_config(RetryConfig::disabled()))
                .timeout_config(timeouts.read_timeout(SILENCE).build())
        };
        let copy = || request.clone().customize().config_override(limits()).send();
        self.call("s3:PutObject", to, copy).await.map(drop)
    }

    /// Reads an object, and stops soon after `limit` bytes.
    pub async fn beginning(&self, key: &str, limit: usize) -> Result<Vec<u8>> {
        let (mut body, mut bytes) = (self.stream(key).await?, Vec::new());
        while bytes.len() <= limit
            && let Some(chunk) = self.next_chunk(key, &mut body).await?
        {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    /// At most the first `length` bytes of an object that is not empty.
    pub(crate) async fn head(&self, key: &str, length: usize) -> Result<Bytes> {
        let request = self.client.get_object().bucket(&self.name).key(key);
        let request = request.range(format!("bytes=0-{}", length - 1));
        let start = self.call("s3:GetObject", key, || request.clone().send()).await?.body;
        let start = start.collect().await;
        Ok(start.map_err(|error| self.failed("s3:GetObject", key, error))?.into_bytes())
    }

    pub(crate) async fn stream(&self, key: &str) -> Result<ByteStream> {
        let get = || self.client.get_object().bucket(&self.name).key(key).send();
        let body = self.call("s3:GetObject", key, get).await.map(|got| got.body);
        self.unless_absent(key, body).await?.ok_or_else(|| Error::Missing(self.url(key)))
    }

    pub(crate) async fn next_chunk(
        &self,
        key: &str,
        body: &mut ByteStream,
    ) -> Result<Option<Bytes>> {
        body.try_next().await.map_err(|error| self.failed("s3:GetObject", key, error))
    }

    async fn send(&self, key: &str, file: &Path, hash: Sha256, unless: Option<&str>) -> Result<()> {
        const ACTION: &str = "s3:PutObject";
        let body = ByteStream::from_path(file).await;
        let body = body.map_err(std::io::Error::other).map_err(Error::file(file))?;
        let request = (self.client.put_object().bucket(&self.name).key(key))
            .set_if_none_match(unless.map(str::to_owned))
            .checksum_sha256(checksum(hash));
        let unlimited = TimeoutConfig::builder().disable_operation_timeout().build();
        let unlimited = Builder::new().timeout_config(unlimited);
        let send =
            |body| Box::pin(request.body(body).customize().config_override(unlimited).send());
        match while_it_moves(body, send).await {
            Some(outcome) => outcome.map(drop).map_err(|error| self.refusal(ACTION, key, error)),
            None => Err(self.failed(ACTION, key, "the connection fell silent")),
        }
    }
}

fn checksum(hash: Sha256) -> String {
    BASE64_STANDARD.encode(hash.as_bytes())
}
