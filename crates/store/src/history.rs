//! Every manifest that has been stored, with who stored it.

use jiff::Timestamp;
use kelson_protocol::Sha256;
use serde::{Deserialize, Serialize};

use crate::{Bucket, ETag, Error, Result, StateWriter, Store, Versioned, to_json};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// Unknown where the manifest was stored by hand, by format 1, or by a run that was killed.
    pub author: Option<Author>,
    pub manifest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    /// `user@host`.
    pub who: String,
    /// The ARN of the credentials, if STS has answered.
    pub principal: Option<String>,
    /// The command without its arguments, which may hold a secret.
    pub command: String,
    pub time: Timestamp,
}

/// A revision as a listing shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RevisionId {
    /// Counts from 1.
    pub number: u32,
    pub manifest: Sha256,
}

impl RevisionId {
    /// The ID of `manifest` as the newest revision, unless that is what it is already.
    pub fn following(last: Option<&Self>, manifest: &str) -> Option<Self> {
        let (manifest, number) = (Sha256::of(manifest), last.map_or(0, |last| last.number));
        let is_new = last.is_none_or(|last| last.manifest != manifest);
        is_new.then_some(Self { number: number.saturating_add(1), manifest })
    }
}

impl Store {
    /// The revisions that have been kept, the oldest first.
    pub async fn revisions(&self) -> Result<Vec<RevisionId>> {
        list(self.bucket(), &self.location().history()).await
    }

    pub async fn revision(&self, RevisionId { number, manifest }: RevisionId) -> Result<Revision> {
        let (bucket, key) = (self.bucket(), self.location().revision(number, manifest));
        bucket.get_json(&key).await?.ok_or_else(|| Error::Missing(bucket.url(&key)))
    }
}

impl StateWriter {
    /// Stores the manifest, if the stored one is still `from`, or still absent.
    ///
    /// A revision is kept after its manifest, so none claims what did not happen. One that is
    /// lacking for that reason is kept before its manifest is overwritten.
    pub async fn write_manifest(
        &self,
        text: &str,
        from: Option<&Versioned<String>>,
        author: Author,
    ) -> Result<ETag> {
        let mut last = list(&self.bucket, &self.location.history()).await?.pop();
        if let Some(stored) = from {
            self.keep(&mut last, &stored.value, None).await?;
        }
        let (key, from) = (self.location.manifest(), from.map(|stored| &stored.etag));
        let etag = self.replace(&key, from, text.to_owned().into()).await?;
        self.keep(&mut last, text, Some(author)).await.map(|()| etag)
    }

    async fn keep(
        &self,
        last: &mut Option<RevisionId>,
        manifest: &str,
        author: Option<Author>,
    ) -> Result<()> {
        let Some(id) = RevisionId::following(last.as_ref(), manifest) else { return Ok(()) };
        *last = Some(id);
        let revision = to_json(&Revision { author, manifest: manifest.to_owned() });
        self.bucket.put(&self.location.revision(id.number, id.manifest), revision).await
    }
}

async fn list(bucket: &Bucket, folder: &str) -> Result<Vec<RevisionId>> {
    let id = |key: &String| {
        let (number, manifest) =
            key.strip_prefix(folder)?.strip_suffix(".json")?.split_once('-')?;
        Some(RevisionId { number: number.parse().ok()?, manifest: manifest.parse().ok()? })
    };
    Ok(bucket.list(folder).await?.iter().filter_map(id).collect())
}
