//! Gathers what an install-config.yaml cannot say: from flags, the state and the account.

use kelson_aws::Cloud;
use kelson_manifest::{AccountQuery, Document, Documents, Kind, Sources};
use kelson_store::Store;

use super::opener::Opener;
use super::stored::{parse_documents, verify};
use crate::{Error, Result, Session};

/// Where the gaps of an install-config may be filled from, beside the flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LookUp {
    /// The command needs no credentials.
    Nothing,
    /// The account, and only if the file names something that exists there.
    NamedResources,
    StateAndAccount,
}

impl Opener {
    /// Completes the install-config among `files`, if there is one.
    pub(super) async fn complete(&self, mut files: Sources, look_up: LookUp) -> Result<Sources> {
        let Some(mut query) = kelson_manifest::account_query(&files) else {
            let has_flags = files.supplement.kubernetes_version.is_some()
                || files.supplement.discovery_store.is_some();
            // A file that cannot be parsed has errors of its own to show.
            if has_flags && Documents::parse(&files).is_ok() {
                return Err(misplaced_install_flags());
            }
            return Ok(files);
        };
        let asks = match look_up {
            LookUp::Nothing => false,
            LookUp::NamedResources => !query.subnets.is_empty() || !query.identities.is_empty(),
            LookUp::StateAndAccount => true,
        };
        if asks && !query.cluster.is_empty() {
            if look_up == LookUp::StateAndAccount {
                files.supplement.stored = self.stored_cluster(&query).await?;
                query.lacks_zones &= files.supplement.stored.is_none();
            }
            let cloud = Cloud::new(&self.aws(Some(&query.region)).await?);
            let answers = cloud.answer(&query).await;
            files.supplement.answers = Some(answers.map_err(|it| Error::other(Unanswered(it)))?);
        }
        Ok(files)
    }

    /// The kOps documents that the install-config among `files` stands for.
    pub async fn convert(&self, session: &Session, files: Sources) -> Result<Documents> {
        let sources = self.complete(files, LookUp::NamedResources).await?;
        verify(session, &sources)?;
        if kelson_manifest::account_query(&sources).is_none() {
            return Err(Error::hinted(
                "there is no install-config.yaml to convert",
                "kelson reads a kOps manifest as it is",
            ));
        }
        parse_documents(&sources)
    }

    async fn stored_cluster(&self, query: &AccountQuery) -> Result<Option<Document>> {
        let (url, bucket) = self.state_store(Some(&query.region)).await?;
        let manifest = Store::within(bucket, &url, &query.cluster).manifest().await?;
        let documents =
            manifest.and_then(|it| Documents::parse(&Sources::single("stored", it.value)).ok());
        Ok(documents.and_then(|documents| documents.of(Kind::Cluster).next().cloned()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot look up what the install-config names")]
struct Unanswered(#[source] kelson_aws::Error);

pub fn misplaced_install_flags() -> Error {
    Error::hinted(
        "--kubernetes-version and --discovery-store go only with `-f install-config.yaml`",
        "a kOps manifest has `kubernetesVersion` and `serviceAccountIssuerDiscovery`",
    )
}
