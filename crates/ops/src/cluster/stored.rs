//! Manifests as documents, which may be incomplete or have errors: for showing and editing them.

use futures::{StreamExt, TryStreamExt, stream};
use kelson_manifest::{
    Cluster, Document, Documents, Finding, Kind, Reading, Severity, Sources, codes,
};
use kelson_store::{State, Store};

use super::opener::Opener;
use super::{Claim, Reach};
use crate::{Error, Event, Result, Session};

const READS_AT_ONCE: usize = 16;

/// A cluster's manifest, as it is in the state store. That of a new cluster has no documents.
#[derive(Clone)]
pub struct StoredManifest {
    pub documents: Documents,
    pub(crate) store: Store,
    pub(crate) state: State,
    pub(crate) opener: Opener,
}

/// A cluster of the state store.
pub struct ListedCluster {
    pub documents: Documents,
    pub is_applied: bool,
}

impl From<StoredManifest> for ListedCluster {
    fn from(StoredManifest { documents, state, .. }: StoredManifest) -> Self {
        Self { documents, is_applied: state.is_applied() }
    }
}

impl Opener {
    pub async fn manifest(&self, name: &str) -> Result<StoredManifest> {
        self.manifest_or_new(name, None).await?.existing().await
    }

    /// Where nothing else names the state store, `given` does.
    pub(crate) async fn manifest_or_new(
        &self,
        name: &str,
        given: Option<&Cluster>,
    ) -> Result<StoredManifest> {
        let (store, state) = self.state(name, given).await?;
        StoredManifest::new(self, store, state)
    }

    /// Every cluster in the state store, of which there must be one.
    pub async fn clusters(&self, session: &Session) -> Result<Vec<ListedCluster>> {
        let (url, stores) = self.stores().await?;
        let read = async |store: Store| {
            let listed = async {
                let keys = store.location().keys();
                let (text, is_applied) =
                    tokio::try_join!(store.manifest(), store.bucket().lists(&keys))?;
                let Some(text) = text else { return Ok(None) };
                let documents = parse_documents(&stored_sources(&store, &text.value))?;
                Ok(Some(ListedCluster { documents, is_applied }))
            };
            passing_over_damage(session, &store, listed.await)
        };
        let reads = stream::iter(stores).map(read).buffered(READS_AT_ONCE);
        let found: Vec<_> = reads.try_filter_map(async |found| Ok(found)).try_collect().await?;
        if found.is_empty() {
            return Err(Error::other(format!("no clusters found in {url}")));
        }
        Ok(found)
    }
}

impl StoredManifest {
    pub(crate) fn new(opener: &Opener, store: Store, state: State) -> Result<Self> {
        let text = state.manifest.as_ref().map_or("", |manifest| &manifest.value);
        let documents = parse_documents(&stored_sources(&store, text))?;
        Ok(Self { documents, store, state, opener: opener.clone() })
    }

    pub(crate) fn claim(&self) -> Claim<'_> {
        Claim { opener: &self.opener, store: &self.store, state: &self.state, reach: Reach::State }
    }

    pub(super) async fn existing(self) -> Result<Self> {
        if self.state.manifest.is_none() { Err(not_found(&self.store).await) } else { Ok(self) }
    }

    pub fn name(&self) -> &str {
        &self.store.location().cluster
    }

    pub fn cluster(&self) -> Result<&Document> {
        let found = self.documents.of(Kind::Cluster).next();
        found.ok_or_else(|| Error::other("the stored manifest has no Cluster"))
    }

    pub fn group(&self, name: &str) -> Result<&Document> {
        let found = self.documents.of(Kind::InstanceGroup).find(|group| group.name() == name);
        found.ok_or_else(|| {
            Error::hinted(format!("InstanceGroup {name:?} not found"), "`kelson get ig` lists them")
        })
    }

    /// Whether a stored document describes the same thing as `document`.
    pub fn has(&self, document: &Document) -> bool {
        self.documents.position(document).is_some()
    }
}

/// The documents of `sources`, whatever their fields hold.
pub fn parse_documents(sources: &Sources) -> Result<Documents> {
    Documents::parse(sources).map_err(|findings| Error::invalid(sources.clone(), findings))
}

/// Tells the findings of a manifest that is to be stored, and fails on errors. It may be incomplete
/// for a while, since its documents can be stored one at a time; it then gives no cluster.
pub fn verify(session: &Session, sources: &Sources) -> Result<Option<Cluster>> {
    let Reading { cluster, mut findings } = kelson_manifest::read(sources);
    for finding in findings.iter_mut().filter(|finding| finding.code == codes::INCOMPLETE) {
        finding.severity = Severity::Warning;
    }
    session.emit(Event::Findings(sources, &findings));
    if findings.iter().any(Finding::is_error) {
        return Err(Error::other("the manifest has errors"));
    }
    Ok(cluster)
}

/// In a listing, one cluster that cannot be opened is a warning, and hides no other.
pub(super) fn passing_over_damage<T>(
    session: &Session,
    store: &Store,
    read: Result<Option<T>>,
) -> Result<Option<T>> {
    use kelson_store::Error::{Damaged, NewerFormat};
    match read {
        Err(
            error @ (Error::InvalidManifest(_) | Error::Store(Damaged { .. } | NewerFormat(_))),
        ) => {
            let name = &store.location().cluster;
            session.emit(Event::Warning(&format!("{name} is left out: {}", error.in_short())));
            Ok(None)
        }
        read => read,
    }
}

pub(super) fn stored_sources(store: &Store, manifest: &str) -> Sources {
    Sources::single(store.bucket().url(&store.location().manifest()), manifest)
}

pub(super) async fn not_found(store: &Store) -> Error {
    let (name, url) = (&store.location().cluster, store.bucket().url(&store.location().manifest()));
    let hint = if store.has_kops_state().await.unwrap_or(false) {
        "kOps has a cluster of that name here; `kops get all -o yaml | kelson check -f -` reads it"
    } else {
        "`kelson get clusters` lists those of this state store; a manifest is given with -f"
    };
    Error::hinted(format!("cluster not found {name:?}: there is no {url}"), hint)
}
