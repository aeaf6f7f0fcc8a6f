//! A file that is hashed while it is written, and never seen half-written.

use std::path::Path;

use kelson_protocol::{Hasher, Sha256};
use reqwest::{Client, Response};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::{Error, Result};

/// Downloads `url` into the file `to`, which appears only if it has the hash `hash`. Errors name
/// `shown_as`, since a presigned URL is a credential.
pub async fn download(
    http: &Client,
    url: &str,
    shown_as: &str,
    hash: Sha256,
    to: &Path,
) -> Result<()> {
    keep(fetch(http, url, shown_as, hash, folder_of(to)).await?, to)
}

/// Like [`download`], but into a temporary file in `folder`.
pub(crate) async fn fetch(
    http: &Client,
    url: &str,
    shown_as: &str,
    hash: Sha256,
    folder: &Path,
) -> Result<TempPath> {
    let (mut response, mut download) = (get(http, url, shown_as).await?, Download::new(folder)?);
    while let Some(chunk) = response.chunk().await.map_err(failed(shown_as))? {
        download.write(&chunk).await?;
    }
    download.finish(shown_as, hash).await
}

pub(crate) async fn get(http: &Client, url: &str, shown_as: &str) -> Result<Response> {
    http.get(url).send().await.and_then(Response::error_for_status).map_err(failed(shown_as))
}

pub(crate) fn failed(shown_as: &str) -> impl FnOnce(reqwest::Error) -> Error {
    |error| Error::Download { url: shown_as.to_owned(), source: error.without_url() }
}

pub(crate) struct Download {
    file: BufWriter<tokio::fs::File>,
    path: TempPath,
    hasher: Hasher,
}

impl Download {
    pub(crate) fn new(folder: &Path) -> Result<Self> {
        let (file, path) = NamedTempFile::new_in(folder).map_err(Error::file(folder))?.into_parts();
        let file = BufWriter::with_capacity(1 << 20, file.into());
        Ok(Self { file, path, hasher: Hasher::default() })
    }

    pub(crate) async fn write(&mut self, chunk: &[u8]) -> Result<()> {
        self.hasher.update(chunk);
        self.file.write_all(chunk).await.map_err(Error::file(&*self.path))
    }

    /// Gives the file, which is removed when dropped, if what came from `url` has the right hash.
    pub(crate) async fn finish(mut self, url: &str, expected: Sha256) -> Result<TempPath> {
        let found = self.hasher.finish();
        if found != expected {
            return Err(Error::WrongHash { url: url.to_owned(), expected, found });
        }
        self.file.flush().await.map_err(Error::file(&*self.path))?;
        self.file.get_ref().sync_all().await.map_err(Error::file(&*self.path))?;
        Ok(self.path)
    }
}

/// Where a download must start, for a rename to make it `file`.
pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new("."))
}

/// Makes a finished download the file `to`.
pub(crate) fn keep(download: TempPath, to: &Path) -> Result<()> {
    download.persist(to).map_err(|error| Error::file(to)(error.error))
}
