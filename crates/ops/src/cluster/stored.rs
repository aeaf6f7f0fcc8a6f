//! Manifests as documents, which may be incomplete or have errors: for showing and editing them.

use kelson_kops::Layout;
use kelson_manifest::{
    Cluster, Document, Documents, Finding, Kind, Reading, Severity, Sources, codes,
};
use kelson_store::{Holder, State, Store};

use super::opener::Opener;
use super::{Claim, Reach};
use crate::{Error, Event, Result, Session};

/// A cluster's manifest, as it is in the state store. That of a new cluster has no documents.
#[derive(Clone)]
pub struct StoredManifest {
    pub documents: Documents,
    pub(crate) store: Store,
    pub(crate) state: State,
    pub(crate) opener: Opener,
}

/// Whose state a cluster's is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display, serde_with::SerializeDisplay)]
pub enum Tool {
    #[display("kelson")]
    Kelson,
    #[display("kOps")]
    Kops,
}

impl Opener {
    pub async fn manifest(&self, name: &str) -> Result<StoredManifest> {
        self.manifest_or_new(name, None).await?.existing().await
    }

    /// Removes a cluster's lease, and says who had it.
    pub async fn unlock(&self, name: &str) -> Result<Option<Holder>> {
        let store = self.store(name).await?;
        match store.unlock().await? {
            None if is_kops(&store).await? => Err(Error::ManagedByKops(name.to_owned())),
            holder => Ok(holder),
        }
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
        cluster_among(&self.documents)
    }

    pub fn group(&self, name: &str) -> Result<&Document> {
        group_among(&self.documents, name)
    }

    /// Whether a stored document describes the same thing as `document`.
    pub fn has(&self, document: &Document) -> bool {
        self.documents.position(document).is_some()
    }
}

pub(crate) fn cluster_among(documents: &Documents) -> Result<&Document> {
    let found = documents.of(Kind::Cluster).next();
    found.ok_or_else(|| Error::other("the stored manifest has no Cluster"))
}

pub(crate) fn group_among<'a>(documents: &'a Documents, name: &str) -> Result<&'a Document> {
    let found = documents.of(Kind::InstanceGroup).find(|group| group.name() == name);
    found.ok_or_else(|| {
        Error::hinted(format!("InstanceGroup {name:?} not found"), "`kelson get ig` lists them")
    })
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
pub(crate) fn passing_over_damage<T>(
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

pub(crate) fn stored_sources(store: &Store, manifest: &str) -> Sources {
    Sources::single(store.bucket().url(&store.location().manifest()), manifest)
}

/// Whether kOps has a cluster around `store` that kelson has not adopted. This takes no right to
/// read its files.
pub(crate) async fn is_kops(store: &Store) -> Result<bool> {
    let layout = Layout::around(store.location());
    let (config, kept) = (layout.config().key, layout.kept_config().key);
    let listed = store.bucket().list(&config).await?;
    Ok(listed.contains(&config) && !listed.contains(&kept))
}

/// Why there is no manifest. Whatever opens a stored cluster so refuses one of kOps'.
pub(super) async fn not_found(store: &Store) -> Error {
    let (name, url) = (&store.location().cluster, store.bucket().url(&store.location().manifest()));
    if is_kops(store).await.unwrap_or(false) {
        return Error::ManagedByKops(name.clone());
    }
    let hint = "`kelson get clusters` lists those of this state store; a manifest is given with -f";
    Error::hinted(format!("cluster not found {name:?}: there is no {url}"), hint)
}
