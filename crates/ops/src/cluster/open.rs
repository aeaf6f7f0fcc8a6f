//! The cluster that an operation is about.

use std::cell::OnceCell;
use std::path::PathBuf;

use aws_config::SdkConfig;
use futures::future::try_join_all;
use kelson_aws::{Cloud, Fleet};
use kelson_check::codes;
use kelson_manifest::{Cluster, Finding, Reading, Sources};
use kelson_model::karpenter::{self, NodePool};
use kelson_protocol::pki::{Keys, PublicKeys};
use kelson_store::{Header, State, Store, StoreUrl};
use url::Url;

use super::agents::Agents;
use super::install_config::LookUp;
use super::opener::Opener;
use super::stored::{StoredManifest, not_found, passing_over_damage, stored_sources};
use super::{Claim, Reach};
use crate::{Error, Result, Session};

#[derive(Clone)]
pub enum ManifestSource {
    Stored(String),
    /// Files, with the name that the cluster in them must have, if one was given.
    Files(Box<Sources>, Option<String>),
}

/// How the cluster's API is reached. By default that is at its own public address, with a
/// certificate from its keys.
#[derive(Clone, Debug, Default)]
pub struct ApiAccess {
    /// A URL to use instead, such as a tunnel's.
    pub url: Option<Url>,
    /// Whether to use a control-plane node's private address.
    pub internal: bool,
    /// Whether to use the address and the user of the cluster's context in the kubeconfig.
    pub use_kubeconfig: bool,
    /// The kubeconfig for that, if not one of those that kubectl reads.
    pub kubeconfig: Option<PathBuf>,
}

pub struct OpenCluster {
    /// What the cluster should be.
    pub spec: Cluster,
    pub sources: Sources,
    pub access: ApiAccess,
    pub(crate) findings: Vec<Finding>,
    /// Whether `sources` are files, which an apply stores.
    pub(crate) is_from_files: bool,
    pub(crate) store: Store,
    pub(crate) state: State,
    pub(crate) cloud: Cloud,
    pub(crate) opener: Opener,
    /// The API's own address, once it has been found.
    pub(crate) address: OnceCell<Url>,
    pub(super) aws: SdkConfig,
    private_keys: tokio::sync::OnceCell<Keys>,
}

impl Opener {
    /// Reads a cluster's manifest and its state. One with errors is [`Error::InvalidManifest`].
    pub async fn open(&self, source: ManifestSource) -> Result<OpenCluster> {
        let (files, named) = match source {
            ManifestSource::Files(files, named) => (*files, named),
            ManifestSource::Stored(name) => {
                let (store, state) = self.state(&name, None).await?;
                return self.open_stored(store, state).await;
            }
        };
        let mut manifest =
            ValidManifest::read(self.complete(files, LookUp::StateAndAccount).await?)?;
        let name = &manifest.spec.name;
        if let Some(named) = named.filter(|named| *named != **name) {
            return Err(Error::other(format!(
                "the manifest is of {name}, but --name says {named}"
            )));
        }
        let (store, state) = self.state(name, Some(&manifest.spec)).await?;
        if manifest.spec.has_default_version && state.manifest.is_some() {
            let stored = StoredManifest::new(self, store.clone(), state.clone())?;
            manifest.sources.supplement.stored = stored.cluster().ok().cloned();
            manifest = ValidManifest::read(manifest.sources)?;
        }
        let mut cluster = self.assemble(manifest, store, state).await?;
        cluster.is_from_files = true;
        cluster.findings.extend(state_mismatch(&cluster));
        Ok(cluster)
    }

    /// Every cluster of the state store that has been applied, and can be opened.
    pub async fn open_applied(&self, session: &Session) -> Result<Vec<OpenCluster>> {
        let mut clusters = Vec::new();
        for store in self.stores().await?.1 {
            let opened = async {
                let state = store.read().await?;
                if state.is_applied() {
                    self.open_stored(store.clone(), state).await.map(Some)
                } else {
                    Ok(None)
                }
            };
            clusters.extend(passing_over_damage(session, &store, opened.await)?);
        }
        Ok(clusters)
    }

    pub(crate) async fn open_stored(&self, store: Store, state: State) -> Result<OpenCluster> {
        let Some(manifest) = &state.manifest else { return Err(not_found(&store).await) };
        let manifest = ValidManifest::read(stored_sources(&store, &manifest.value))?;
        self.assemble(manifest, store, state).await
    }

    async fn assemble(
        &self,
        ValidManifest { mut spec, sources, findings }: ValidManifest,
        store: Store,
        state: State,
    ) -> Result<OpenCluster> {
        self.environment.adapt(&mut spec).await?;
        let aws = self.aws(Some(&spec.region)).await?;
        Ok(OpenCluster {
            spec,
            sources,
            access: ApiAccess::default(),
            findings,
            is_from_files: false,
            store,
            state,
            cloud: Cloud::new(&aws),
            opener: self.clone(),
            address: OnceCell::new(),
            aws,
            private_keys: tokio::sync::OnceCell::new(),
        })
    }
}

impl OpenCluster {
    pub fn reached_by(self, access: ApiAccess) -> Self {
        Self { access, ..self }
    }

    pub fn public_keys(&self) -> Result<&PublicKeys> {
        self.state.header.keys.as_ref().ok_or_else(|| Error::NotApplied(self.spec.name.to_string()))
    }

    /// The private keys, which are read only by what cannot do without them.
    pub(crate) async fn keys(&self) -> Result<&Keys> {
        self.public_keys()?;
        Ok(self.private_keys.get_or_try_init(|| Box::pin(self.store.keys())).await?)
    }

    pub fn is_paused(&self) -> bool {
        self.state.header.pause.is_some()
    }

    /// For what needs the machines.
    pub(crate) fn unless_paused(&self) -> Result<()> {
        if self.is_paused() { Err(Error::Paused(self.spec.name.to_string())) } else { Ok(()) }
    }

    /// The keys that a cluster which was never applied is to have, if not new ones.
    pub(super) fn brought_keys(&self) -> Option<Keys> {
        self.private_keys.get().cloned()
    }

    /// Takes note of keys that have just been stored, or are to be.
    pub(crate) fn set_keys(&mut self, keys: Keys) {
        self.private_keys = keys.into();
    }

    /// The agents that the cluster is pinned to.
    pub(crate) fn agents(&self) -> Agents {
        let Header { agents, agent_releases, .. } = &self.state.header;
        Agents { pins: agents.clone(), releases: agent_releases.clone(), ..Agents::default() }
    }

    pub(crate) fn claim(&self) -> Claim<'_> {
        Claim {
            opener: &self.opener,
            store: &self.store,
            state: &self.state,
            reach: Reach::Account(&self.spec.region),
        }
    }

    pub(crate) async fn fleet(&self) -> Result<Fleet> {
        let fleet = async { Ok(self.cloud.fleet(&self.spec.name).await?) };
        let (fleet, pools) = tokio::try_join!(fleet, Box::pin(self.pools()))?;
        Ok(fleet.with_pools(pools, self.is_paused()))
    }

    /// The pools of Karpenter's groups as they were last applied, whatever the manifest says now.
    async fn pools(&self) -> Result<Vec<NodePool>> {
        let (bucket, location) = (self.store.bucket(), self.store.location());
        let groups = self.spec.groups.iter().filter(|group| group.karpenter.is_some());
        let keys = groups.map(|group| location.addon(&karpenter::addon(&group.name)));
        let documents = try_join_all(keys.map(async |key| bucket.get(&key).await)).await?;
        let texts = documents.iter().flatten().map(|it| String::from_utf8_lossy(&it.value));
        Ok(texts.filter_map(|text| NodePool::parse(&text)).collect())
    }

    pub(crate) async fn reopen(&mut self) -> Result<()> {
        let state = self.store.read().await?;
        let reopened = self.opener.open_stored(self.store.clone(), state).await?;
        *self = Self { access: self.access.clone(), ..reopened };
        Ok(())
    }
}

pub(super) struct ValidManifest {
    pub(super) spec: Cluster,
    pub(super) sources: Sources,
    pub(super) findings: Vec<Finding>,
}

impl ValidManifest {
    pub(super) fn read(sources: Sources) -> Result<Self> {
        match kelson_manifest::read(&sources) {
            Reading { cluster: Some(spec), findings } => Ok(Self { spec, sources, findings }),
            Reading { cluster: None, findings } => Err(Error::invalid(sources, findings)),
        }
    }
}

fn state_mismatch(OpenCluster { spec, store, .. }: &OpenCluster) -> Option<Finding> {
    let (base, in_use) = (spec.config_base.as_ref()?, store.location());
    let named = StoreUrl::of_config_base(base, &spec.name).ok();
    let differs = named.is_none_or(|url| url.location(&spec.name, &in_use.region) != *in_use);
    differs.then(|| {
        let message = format!("the state is kept in {in_use}, not at {base}");
        let finding = Finding::warning(codes::STATE_MISMATCH, message).at(base.span);
        finding.hint("remove configBase, or name the same store in both places")
    })
}
