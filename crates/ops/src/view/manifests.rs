//! The documents that `get` shows.

use futures::{StreamExt, TryStreamExt, stream};
use kelson_manifest::{Document, Documents};
use kelson_store::Store;

use crate::cluster::{
    Opener, Tool, cluster_among, group_among, parse_documents, passing_over_damage, stored_sources,
};
use crate::{Error, Event, Result, Session, kops};

const READS_AT_ONCE: usize = 16;

/// A cluster's documents, as they are written in the state store.
pub struct ShownManifest {
    pub documents: Documents,
    pub is_applied: bool,
    pub manager: Tool,
}

impl ShownManifest {
    pub async fn of(opener: &Opener, name: &str) -> Result<Self> {
        match opener.manifest(name).await {
            Err(Error::ManagedByKops(_)) => {
                kops::documents(&opener.store(name).await?).await.map(Self::of_kops)
            }
            stored => stored.map(|stored| Self {
                is_applied: stored.state.is_applied(),
                documents: stored.documents,
                manager: Tool::Kelson,
            }),
        }
    }

    /// Every cluster in the state store, of which there must be one. Only its Cluster is sure to be
    /// among the documents of each.
    pub async fn all(session: &Session, opener: &Opener) -> Result<Vec<Self>> {
        let (url, stores) = opener.stores().await?;
        let read = async |store: Store| match Self::listed(&store).await {
            // A cluster's read-only policy covers no other.
            Err(Error::Store(denial)) if denial.is_denied() => {
                let name = &store.location().cluster;
                session.emit(Event::Warning(&format!(
                    "{name} is left out: {}",
                    Error::from(denial).in_short()
                )));
                Ok(None)
            }
            listed => passing_over_damage(session, &store, listed),
        };
        let reads = stream::iter(stores).map(read).buffered(READS_AT_ONCE);
        let found: Vec<_> = reads.try_filter_map(async |found| Ok(found)).try_collect().await?;
        if found.is_empty() {
            return Err(Error::other(format!("no clusters found in {url}")));
        }
        Ok(found)
    }

    pub fn cluster(&self) -> Result<&Document> {
        cluster_among(&self.documents)
    }

    pub fn group(&self, name: &str) -> Result<&Document> {
        group_among(&self.documents, name)
    }

    async fn listed(store: &Store) -> Result<Option<Self>> {
        let keys = store.location().keys();
        let (text, is_applied) = tokio::try_join!(store.manifest(), store.bucket().lists(&keys))?;
        let Some(text) = text else { return Ok(kops::listed(store).await?.map(Self::of_kops)) };
        let documents = parse_documents(&stored_sources(store, &text.value))?;
        Ok(Some(Self { documents, is_applied, manager: Tool::Kelson }))
    }

    fn of_kops((documents, is_applied): (Documents, bool)) -> Self {
        Self { documents, is_applied, manager: Tool::Kops }
    }
}
