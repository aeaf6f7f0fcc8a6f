//! Builds a cluster's model. It writes nothing.

use jiff::Timestamp;
use kelson_manifest::{Cluster, Finding, Sources};
use kelson_model::{BuildError, Inputs, Model, Plan};
use kelson_protocol::bootstrap::Authorisation;
use kelson_protocol::pki::Keys;
use kelson_protocol::state::Location;
use kelson_store::{Bucket, StoreUrl};

use super::agents::{AgentSources, Agents};
use super::custody::KeyCustody;
use super::environment::wants_fips;
use super::install_config::LookUp;
use super::open::{ManifestSource, OpenCluster, ValidManifest};
use super::opener::Opener;
use crate::{Error, Result};

/// Stands in a model for the state's bucket, where none is named and none is needed.
pub const UNNAMED_BUCKET: &str = "STATE-BUCKET";

/// A model, and the parts of it that the state may not hold yet.
pub struct Draft {
    pub model: Model,
    /// Made up on the spot for a cluster that has none, and kept only by an apply.
    pub(crate) keys: Keys,
    pub(crate) agents: Agents,
    /// For the control-plane nodes that lack the keys, if any do and there is a bootstrap machine.
    pub(crate) authorisation: Option<Authorisation>,
}

/// A model that was made without a look at the account, with its manifest's text and warnings.
pub struct OfflineDraft {
    pub draft: Draft,
    pub(crate) sources: Sources,
    pub(crate) findings: Vec<Finding>,
}

impl Opener {
    /// The model of a cluster in files takes no credentials, since the cluster is taken to be new.
    /// It is not for applying.
    pub async fn draft_offline(
        &self,
        source: ManifestSource,
        agents: &AgentSources,
    ) -> Result<OfflineDraft> {
        let ManifestSource::Files(files, _) = source else {
            let cluster = self.open(source).await?;
            let draft = cluster.draft(agents).await?;
            return Ok(OfflineDraft {
                draft,
                sources: cluster.sources,
                findings: cluster.findings,
            });
        };
        let ValidManifest { spec, sources, findings } =
            ValidManifest::read(self.complete(*files, LookUp::Nothing).await?)?;
        let unnamed = StoreUrl { bucket: UNNAMED_BUCKET.to_owned(), prefix: String::new() };
        let inputs = DraftInputs {
            state: self
                .state_url(Some(&spec))?
                .unwrap_or(unnamed)
                .location(&spec.name, &spec.region),
            discovery_region: None,
            custody: KeyCustody::of_new(&spec),
            fips: wants_fips(),
        };
        let draft = inputs.build(&spec, Keys::stand_in(), agents.stand_ins(&spec)?)?;
        Ok(OfflineDraft { draft, sources, findings })
    }
}

impl OpenCluster {
    pub(crate) async fn draft(&self, agents: &AgentSources) -> Result<Draft> {
        let pinned = self.state.agents.as_ref().map(|pins| pins.value.clone()).unwrap_or_default();
        let (discovery_region, custody) =
            tokio::try_join!(self.discovery_region(), KeyCustody::of(self))?;
        // For a new cluster, making an RSA key and hashing the agent each take a noticeable time.
        let stored = self.state.keys.clone();
        let (keys, agents) = std::thread::scope(|scope| {
            let keys = scope.spawn(|| stored.map_or_else(|| Keys::generate(Timestamp::now()), Ok));
            let agents = agents.resolve(&self.spec, pinned);
            (keys.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), agents)
        });
        let (state, fips) =
            (self.store.location().clone(), self.aws.use_fips() == Some(true) || wants_fips());
        DraftInputs { state, discovery_region, custody, fips }.build(&self.spec, keys?, agents?)
    }

    /// The model with the pinned agent, for a reader.
    pub(crate) async fn model(&self) -> Result<Model> {
        Ok(self.draft(&AgentSources::default()).await?.model)
    }

    /// What the account lacks of the model with the pinned agent, whoever is to make it.
    pub(crate) async fn pending(&self) -> Result<Plan> {
        let model = self.model().await?;
        Ok(kelson_model::diff(&model, &self.cloud.inventory(&model).await))
    }

    /// The region is a part of the issuer's URL, so a guess would break a live cluster's tokens.
    async fn discovery_region(&self) -> Result<Option<String>> {
        let Some(discovery) = &self.spec.iam.discovery else { return Ok(None) };
        match Bucket::discover(&self.aws, &discovery.bucket, &self.spec.region).await {
            Ok(bucket) => Ok(Some(bucket.region().to_owned())),
            // That is for the check to report.
            Err(kelson_store::Error::NoBucket(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

struct DraftInputs {
    state: Location,
    discovery_region: Option<String>,
    custody: KeyCustody,
    fips: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the service-account key in the state is damaged")]
struct DamagedKeys(#[source] Box<dyn std::error::Error + Send + Sync>);

impl DraftInputs {
    fn build(self, spec: &Cluster, keys: Keys, agents: Agents) -> Result<Draft> {
        let public_keys = pem::parse_many(keys.service_account.bundle())
            .map_err(|error| Error::other(DamagedKeys(error.into())))?;
        let Self { state, discovery_region, custody, fips } = self;
        let inputs = Inputs {
            state,
            ca_certificate: keys.cluster.bundle(),
            revision: keys.revision,
            bootstrap: custody.needs_machine(),
            service_account_keys: public_keys.into_iter().map(pem::Pem::into_contents).collect(),
            agents: agents.pins.clone(),
            discovery_region,
            fips,
        };
        let model = kelson_model::build(spec, &inputs).map_err(|error| match error {
            BuildError::Key(error) => Error::other(DamagedKeys(error.into())),
            BuildError::Unresolved(error) => Error::other(error),
        })?;
        Ok(Draft { model, keys, agents, authorisation: custody.authorise() })
    }
}
