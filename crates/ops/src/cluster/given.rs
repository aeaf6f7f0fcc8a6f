//! The documents of `-f`, for the commands that store or delete some of a manifest's.

use kelson_manifest::{Document, Documents, Kind, Sources};

use super::install_config::LookUp;
use super::opener::Opener;
use super::stored::{StoredManifest, parse_documents};
use crate::{Error, Result};

/// Documents from files, and the stored manifest of the one cluster that they are about.
pub struct GivenDocuments {
    pub documents: Documents,
    pub stored: StoredManifest,
    pub(crate) sources: Sources,
}

impl Opener {
    /// Reads documents that are to be stored. `name` is given the cluster that they name, if they
    /// do, and says which is meant.
    pub async fn documents_to_store(
        &self,
        files: Sources,
        name: impl FnOnce(Option<&str>) -> Result<String>,
    ) -> Result<GivenDocuments> {
        self.documents(self.complete(files, LookUp::StateAndAccount).await?, name).await
    }

    /// Reads documents whose names alone matter, so that an install-config needs nothing looked up.
    pub async fn documents(
        &self,
        sources: Sources,
        name: impl FnOnce(Option<&str>) -> Result<String>,
    ) -> Result<GivenDocuments> {
        let documents = parse_documents(&sources)?;
        if documents.0.is_empty() {
            return Err(Error::other("the files hold no document"));
        }
        let mut names = documents.0.iter().filter_map(Document::cluster);
        let first = names.next();
        if let Some((first, other)) = first.zip(names.find(|name| Some(*name) != first)) {
            return Err(Error::other(format!(
                "the files are about two clusters, {first:?} and {other:?}; give one at a time"
            )));
        }
        let cluster = kelson_manifest::read(&sources).cluster;
        let stored = self.manifest_or_new(&name(first)?, cluster.as_ref()).await?;
        let has_cluster = documents.of(Kind::Cluster).next().is_some();
        let stored = if has_cluster { stored } else { stored.existing().await? };
        Ok(GivenDocuments { documents, stored, sources })
    }
}
