//! Objects that are too large to hold in memory.

use std::path::Path;

use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::ChecksumMode;
use backon::Retryable;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use kelson_protocol::{Hasher, Sha256};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Bucket, conflict_backoff, is_conflict};
use crate::download::{Download, folder_of, keep};
use crate::{Error, Result};

/// What is escaped in the source of a copy.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

impl Bucket {
    /// Uploads a file unless the key is taken. S3 refuses it unless it has the hash `hash`.
    pub async fn upload(&self, key: &str, file: &Path, hash: Sha256) -> Result<()> {
        let attempt = || self.send(key, file, hash, Some("*".to_owned()));
        match attempt.retry(conflict_backoff()).when(is_conflict).await {
            Err(error) if error.status() != Some(412) => Err(error),
            _ => Ok(()),
        }
    }

    /// Like [`Self::upload`], but replaces whatever is there.
    pub async fn overwrite(&self, key: &str, file: &Path, hash: Sha256) -> Result<()> {
        self.send(key, file, hash, None).await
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
        let head = request.checksum_mode(ChecksumMode::Enabled).send().await;
        match head.map_err(|error| Error::request("s3:GetObject", self.url(key), error)) {
            Err(error) if self.is_absent(key, &error).await => return Ok(false),
            head if head.as_ref().is_ok_and(|it| it.checksum_sha256 == Some(checksum(hash))) => {
                return Ok(true);
            }
            head => head?,
        };
        let (mut body, mut hasher) = (self.stream(key).await?, Hasher::default());
        while let Some(chunk) = self.next_chunk(key, &mut body).await? {
            hasher.update(&chunk);
        }
        Ok(hasher.finish() == hash)
    }

    pub async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let source = format!("{}/{}", self.name, utf8_percent_encode(from, ESCAPED));
        let sent = self.client.copy_object().bucket(&self.name).key(to).copy_source(source).send();
        sent.await.map(drop).map_err(|error| Error::request("s3:PutObject", self.url(to), error))
    }

    /// At most the first `length` bytes of an object that is not empty.
    pub(crate) async fn head(&self, key: &str, length: usize) -> Result<Bytes> {
        let request = self.client.get_object().bucket(&self.name).key(key);
        let got = request.range(format!("bytes=0-{}", length - 1)).send().await;
        let got = got.map_err(|error| Error::request("s3:GetObject", self.url(key), error))?;
        let start = got.body.collect().await;
        Ok(start.map_err(|error| self.failed("s3:GetObject", key, error))?.into_bytes())
    }

    pub(crate) async fn stream(&self, key: &str) -> Result<ByteStream> {
        Ok(self.open(key).await?.ok_or_else(|| Error::Missing(self.url(key)))?.value)
    }

    pub(crate) async fn next_chunk(
        &self,
        key: &str,
        body: &mut ByteStream,
    ) -> Result<Option<Bytes>> {
        body.try_next().await.map_err(|error| self.failed("s3:GetObject", key, error))
    }

    async fn send(
        &self,
        key: &str,
        file: &Path,
        hash: Sha256,
        unless: Option<String>,
    ) -> Result<()> {
        let body = ByteStream::from_path(file).await;
        let body = body.map_err(std::io::Error::other).map_err(Error::file(file))?;
        let request =
            self.client.put_object().bucket(&self.name).key(key).set_if_none_match(unless);
        let sent = request.checksum_sha256(checksum(hash)).body(body).send();
        sent.await.map(drop).map_err(|error| Error::request("s3:PutObject", self.url(key), error))
    }
}

fn checksum(hash: Sha256) -> String {
    BASE64_STANDARD.encode(hash.as_bytes())
}
