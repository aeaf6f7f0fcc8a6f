//! What every command reads of a cluster's state. None of it is secret.

use bytes::Bytes;
use futures::future::try_join;
use serde::de::IgnoredAny;

use crate::header::{FORMAT, Formatted};
use crate::{ETag, Error, Header, Result, Store, Versioned};

/// A cluster that was never stored has none of this.
#[derive(Clone, Default)]
pub struct State {
    pub manifest: Option<Versioned<String>>,
    pub header: Header,
    pub(crate) header_etag: Option<ETag>,
    /// Whether the private keys are there.
    pub has_keys: bool,
}

impl State {
    /// Whether anything may have been made for the cluster, which is never before it has keys.
    pub fn is_applied(&self) -> bool {
        self.header.keys.is_some()
    }

    /// Whether the account is still partly as kOps has made it.
    pub fn is_being_adopted(&self) -> bool {
        !self.header.footprint.inherited.is_empty()
    }
}

type Stored = Option<Versioned<Bytes>>;

impl Store {
    /// Reads the state in one round trip, and refuses one that a newer kelson wrote.
    pub async fn read(&self) -> Result<State> {
        let keys = self.location().keys();
        let ((header, manifest), has_keys) =
            Box::pin(try_join(self.header_and_manifest(), self.bucket().lists(&keys))).await?;
        // The format comes first: if it is newer, the others' errors mean nothing.
        let mut state = State {
            header: self.parse_header(header.as_ref())?,
            header_etag: header.map(|it| it.etag),
            manifest: self.parse_manifest(manifest)?,
            has_keys,
        };
        if has_keys && !state.is_applied() {
            // Format 1 kept the public keys only beside the private ones.
            state.header.keys = Some(Box::pin(self.keys()).await?.public());
        }
        Ok(state)
    }

    /// As much of the state as is not damaged. That is enough to clear it.
    pub async fn salvage(&self) -> Result<State> {
        let (header, manifest) = self.header_and_manifest().await?;
        let lossy = |Versioned { value, etag }: Versioned<Bytes>| Versioned {
            value: String::from_utf8_lossy(&value).into_owned(),
            etag,
        };
        Ok(State {
            header: Error::unless_damaged(self.parse_header(header.as_ref()).map(Some))?
                .unwrap_or_default(),
            header_etag: header.map(|it| it.etag),
            manifest: manifest.map(lossy),
            has_keys: self.bucket().lists(&self.location().keys()).await?,
        })
    }

    pub async fn manifest(&self) -> Result<Option<Versioned<String>>> {
        self.parse_manifest(self.bucket().get(&self.location().manifest()).await?)
    }

    /// The manifest as a file last gave it, if it has been edited in the store since.
    pub async fn unedited_manifest(&self) -> Result<Option<String>> {
        self.text(&self.location().unedited_manifest()).await
    }

    /// The manifest that was last applied, unless only an earlier release has applied one.
    pub async fn applied_manifest(&self) -> Result<Option<String>> {
        self.text(&self.location().applied_manifest()).await
    }

    async fn text(&self, key: &str) -> Result<Option<String>> {
        let stored = self.bucket().get(key).await?;
        Ok(stored.map(|stored| String::from_utf8_lossy(&stored.value).into_owned()))
    }

    /// Fails if another run has changed the state since it was read as `then`.
    pub async fn ensure_unchanged(&self, then: &State) -> Result<()> {
        let (header, manifest) = self.header_and_manifest().await?;
        let is_same = header.map(|it| it.etag) == then.header_etag
            && manifest.as_ref().map(|it| &it.etag) == then.manifest.as_ref().map(|it| &it.etag);
        if is_same { Ok(()) } else { Err(Error::Changed(self.location().to_string())) }
    }

    async fn header_and_manifest(&self) -> Result<(Stored, Stored)> {
        let (header, manifest) = (self.location().format(), self.location().manifest());
        Box::pin(try_join(self.bucket().get(&header), self.bucket().get(&manifest))).await
    }

    fn parse_header(&self, stored: Option<&Versioned<Bytes>>) -> Result<Header> {
        let Some(Versioned { value, .. }) = stored else { return Ok(Header::default()) };
        let key = self.location().format();
        let Formatted::<IgnoredAny> { format, .. } = self.bucket().parse(&key, value)?;
        if format > FORMAT {
            return Err(Error::NewerFormat(format));
        }
        self.bucket().parse(&key, value)
    }

    fn parse_manifest(&self, stored: Stored) -> Result<Option<Versioned<String>>> {
        let Some(Versioned { value, etag }) = stored else { return Ok(None) };
        let damaged = |error| self.bucket().damaged(&self.location().manifest(), error);
        Ok(Some(Versioned { value: String::from_utf8(value.into()).map_err(damaged)?, etag }))
    }
}
