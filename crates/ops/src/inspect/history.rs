//! The manifests that a cluster has had.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use kelson_manifest::compare::{SettingChange, changed_settings};
use kelson_manifest::{Documents, Kind, Sources};
use kelson_protocol::Sha256;
use kelson_store::{Author, Revision, RevisionId, Store};
use serde::Serialize;

use crate::cluster::Opener;
use crate::{Error, Result};

const READS_AT_ONCE: usize = 16;

pub struct History {
    store: Store,
    ids: Vec<RevisionId>,
    /// The stored manifest. It is the last of `ids`, whether or not it has been kept.
    stored: Option<String>,
    is_stored_kept: bool,
}

#[derive(Debug, Serialize)]
pub struct ListedRevision {
    pub revision: u32,
    #[serde(flatten)]
    pub author: Option<Author>,
    /// The settings that differ from the revision before, without their values.
    pub changes: Vec<String>,
    /// Whether this is the manifest that was last applied.
    pub applied: bool,
}

impl History {
    /// The stored manifest need not be valid: that is when an earlier one is wanted.
    pub async fn of(opener: &Opener, name: &str) -> Result<Self> {
        let store = opener.store(name).await?;
        let (mut ids, state) = tokio::try_join!(store.revisions(), store.salvage())?;
        let stored = state.manifest.map(|it| it.value);
        let unkept = stored.as_ref().and_then(|text| RevisionId::following(ids.last(), text));
        ids.extend(unkept);
        if ids.is_empty() {
            opener.manifest(name).await?;
        }
        Ok(Self { store, ids, stored, is_stored_kept: unkept.is_none() })
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// The last `most` revisions, the oldest first.
    pub async fn list(&self, most: usize) -> Result<Vec<ListedRevision>> {
        let shown = self.ids.len().saturating_sub(most);
        let applied = self.store.applied_manifest().await?.map(Sha256::of);
        let applied = self.ids.iter().rfind(|id| Some(id.manifest) == applied);
        let reads = stream::iter(&self.ids[shown.saturating_sub(1)..])
            .map(async |id| self.read(*id).await.map(|revision| (id, revision)));
        let mut reads = std::pin::pin!(reads.buffered(READS_AT_ONCE));
        let (mut listed, mut before) = (Vec::new(), None);
        while let Some((id, Revision { author, manifest })) = reads.try_next().await? {
            let now = Documents::parse(&Sources::single("revision", manifest)).ok();
            let changes = before.as_ref().zip(now.as_ref()).map(|(old, new)| {
                changed_settings(old, new).iter().map(describe).unique().collect()
            });
            listed.push(ListedRevision {
                revision: id.number,
                author,
                changes: changes.unwrap_or_default(),
                applied: Some(id) == applied,
            });
            before = now;
        }
        Ok(listed.split_off(usize::from(shown > 0)))
    }

    pub async fn manifest(&self, number: u32) -> Result<String> {
        let id = self.ids.iter().find(|id| id.number == number).ok_or_else(|| {
            let name = &self.store.location().cluster;
            let message = format!("{name} has no revision {number}");
            Error::hinted(message, format!("`kelson history {name}` lists them"))
        })?;
        Ok(self.read(*id).await?.manifest)
    }

    async fn read(&self, id: RevisionId) -> Result<Revision> {
        match &self.stored {
            Some(stored) if !self.is_stored_kept && self.ids.last() == Some(&id) => {
                Ok(Revision { author: None, manifest: stored.clone() })
            }
            _ => Ok(self.store.revision(id).await?),
        }
    }
}

fn describe(
    SettingChange { document, is_added, is_removed, field, .. }: &SettingChange<'_>,
) -> String {
    match document.kind() {
        _ if *is_added => format!("added {}", document.title()),
        _ if *is_removed => format!("removed {}", document.title()),
        Kind::Cluster => field.clone(),
        _ => format!("{field} of {}", document.name()),
    }
}
