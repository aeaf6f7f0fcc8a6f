//! Changes a stored manifest, and nothing in the account.

use kelson_manifest::{Document, Documents, Kind, Sources};

use super::operation::{Leased, Operation};
use crate::cluster::{
    Claim, GivenDocuments, Opener, StoredManifest, parse_documents, region_change, verify,
};
use crate::review::keep_protection;
use crate::{Error, Result, Session};

/// Adds documents to a stored manifest, or puts them in place of their namesakes.
pub struct Edit {
    stored: StoredManifest,
    new: Documents,
    /// The text of `new`, which findings about those point into.
    written: Sources,
}

impl Edit {
    pub fn put(stored: StoredManifest, document: Document) -> Self {
        let written = Sources::single(document.title(), document.to_string());
        Self { stored, new: Documents(vec![document]), written }
    }

    /// Puts what the user has saved in an editor, which must be `original` alone. There is no edit
    /// if that is empty, or the same as what is stored.
    pub fn saved(
        stored: StoredManifest,
        original: &Document,
        written: Sources,
    ) -> Result<Option<Self>> {
        let new = parse_documents(&written)?;
        if new.0.is_empty() || (stored.has(original) && new.to_string() == original.to_string()) {
            return Ok(None);
        }
        if !matches!(&*new.0, [it] if (it.kind(), it.name()) == (original.kind(), original.name()))
        {
            let title = original.title();
            return Err(Error::other(format!("the file must hold {title} alone, under that name")));
        }
        Ok(Some(Self { stored, new, written }))
    }

    /// `create cluster`: the first manifest of the cluster `name`.
    pub async fn new_cluster(opener: &Opener, name: &str, written: Sources) -> Result<Self> {
        let stored = opener.manifest_or_new(name, None).await?;
        if stored.state.manifest.is_some() {
            return Err(Error::hinted(
                format!("cluster {name:?} already exists"),
                "apply changes with `kelson update cluster`",
            ));
        }
        Ok(Self { stored, new: parse_documents(&written)?, written })
    }

    /// `create -f`: documents of which none is stored yet.
    pub fn create(GivenDocuments { documents, stored, sources }: GivenDocuments) -> Result<Self> {
        if let Some(known) = documents.0.iter().find(|new| stored.has(new)) {
            let message = format!("{} already exists", known.title());
            return Err(Error::hinted(message, "use `kelson replace -f`"));
        }
        Ok(Self { stored, new: documents, written: sources })
    }

    /// `replace -f`: a new Cluster or InstanceGroup takes `force`. As in kOps, stored documents that
    /// the files lack stay as they are.
    pub fn replace(given: GivenDocuments, force: bool) -> Result<Self> {
        let GivenDocuments { mut documents, stored, sources } = given;
        keep_protection(&stored.documents, &mut documents)?;
        let needs_force = |it: &&Document| matches!(it.kind(), Kind::Cluster | Kind::InstanceGroup);
        if let Some(new) =
            documents.0.iter().filter(needs_force).find(|it| !force && !stored.has(it))
        {
            let message = format!("{} does not exist", new.title());
            return Err(Error::hinted(message, "pass --force to create it"));
        }
        Ok(Self { stored, new: documents, written: sources })
    }

    /// Makes the edit as a part of another operation.
    pub(super) async fn within(mut self, leased: &Leased) -> Result<()> {
        let text = self.prepare(leased).await?;
        self.carry_out(leased, text).await
    }

    pub fn remove(mut stored: StoredManifest, doomed: &Documents) -> Self {
        stored.documents.0.retain(|stored| doomed.position(stored).is_none());
        Self { stored, new: Documents::default(), written: Sources::default() }
    }
}

impl Operation for Edit {
    /// The text of the whole manifest, as it will be stored.
    type Preview = String;
    type Outcome = ();
    const NAME: &'static str = "edit";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.stored.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<String> {
        let Self { stored, new, written } = self;
        let others = stored.documents.0.iter().filter(|stored| new.position(stored).is_none());
        let mut whole = written.clone();
        let rest = Documents(others.cloned().collect()).to_string();
        whole.add(format!("the rest of {}", stored.name()), rest);
        whole.supplement.stored =
            whole.supplement.stored.or_else(|| stored.cluster().ok().cloned());
        let spec = verify(session, &whole)
            .map_err(|error| Error::other(format!("{error}, so nothing was stored")))?;
        spec.and_then(|spec| region_change(&stored.state, &spec)).map_or(Ok(()), Err)?;

        let mut documents = stored.documents.clone();
        new.0.iter().for_each(|document| documents.put(document.clone()));
        whole.supplement.pin_release(&mut documents).map_err(Error::other)?;
        Ok(documents.to_string())
    }

    async fn carry_out(&mut self, leased: &Leased, text: String) -> Result<()> {
        let stored = self.stored.state.manifest.as_ref();
        if stored.is_none_or(|stored| stored.value != text) {
            if let Some(stored) = stored {
                leased.state()?.keep_unedited(&stored.value).await?;
            }
            leased.write_manifest(self.stored.claim(), &text).await?;
        }
        Ok(())
    }
}
