//! The cluster that an operation is about, and its model.

use aws_config::SdkConfig;
use jiff::Timestamp;
use kelson_aws::Cloud;
use kelson_manifest::Cluster;
use kelson_model::{Attr, Inputs, Known, Model, Plan, late};
use kelson_protocol::bootstrap::Authorisation;
use kelson_protocol::pki::Keys;
use kelson_protocol::state::Location;
use kelson_store::{AgentPins, Bucket, State, Store};

use crate::agents::Agents;
use crate::bootstrap::Custody;
use crate::{AgentSources, Endpoint, Error, Result};

/// A cluster as its manifest describes it, with its state and its account.
pub struct Subject {
    /// What it should be.
    pub cluster: Cluster,
    /// Where its state is.
    pub store: Store,
    /// What was read from there.
    pub state: State,
    pub(crate) cloud: Cloud,
    aws: SdkConfig,
    fips: bool,
}

/// A model, and the parts of it that the state may not hold yet.
pub struct Draft {
    /// The model.
    pub model: Model,
    /// Made up on the spot for a cluster that has none, and kept only by an apply.
    pub(crate) keys: Keys,
    pub(crate) agents: Agents,
    /// For the members that lack the keys, if any do and there is a bootstrap machine.
    pub(crate) authorisation: Option<Authorisation>,
}

impl Subject {
    /// `aws` is for the cluster's region. With `fips`, the machines call FIPS endpoints.
    pub fn new(cluster: Cluster, store: Store, state: State, aws: SdkConfig, fips: bool) -> Self {
        Self { cluster, store, state, cloud: Cloud::new(&aws), aws, fips }
    }

    /// The keys of a cluster that has been applied.
    pub fn keys(&self) -> Result<&Keys> {
        self.state.keys.as_ref().ok_or_else(|| Error::NotApplied(self.cluster.name.to_string()))
    }

    /// Builds the model. It writes nothing.
    pub async fn draft(&self, agents: &AgentSources) -> Result<Draft> {
        let pinned = self.state.agents.as_ref().map(|pins| pins.value.clone()).unwrap_or_default();
        let (discovery_region, custody) =
            tokio::try_join!(self.discovery_region(), Custody::of(self))?;
        let state = self.store.location().clone();
        let site = Site { state, discovery_region, custody, fips: self.fips };
        Draft::new(&self.cluster, site, self.state.keys.clone(), agents, pinned)
    }

    /// The model with the pinned agent, for a reader.
    pub(crate) async fn model(&self) -> Result<Model> {
        Ok(self.draft(&AgentSources::default()).await?.model)
    }

    /// What the account lacks of that model, whoever is to make it.
    pub(crate) async fn pending(&self) -> Result<Plan> {
        let model = self.model().await?;
        Ok(kelson_model::diff(&model, &self.cloud.inventory(&model).await))
    }

    /// Finds the API's address: the public one, or with `internal` a member's own.
    pub async fn endpoint(&self, internal: bool) -> Result<Endpoint> {
        self.keys()?;
        let model = self.model().await?;
        if let Ok(endpoint) = endpoint(&model, &Known::default(), internal) {
            return Ok(endpoint);
        }
        let plan = kelson_model::diff(&model, &self.cloud.inventory(&model).await);
        endpoint(&model, &plan.known, internal).map_err(|error| {
            if plan.blockers.is_empty() { error } else { Error::Blocked(plan.blockers) }
        })
    }

    /// The region is a part of the issuer's URL, so a guess would break a live cluster's tokens.
    async fn discovery_region(&self) -> Result<Option<String>> {
        let Some(discovery) = &self.cluster.iam.discovery else { return Ok(None) };
        match Bucket::discover(&self.aws, &discovery.bucket, &self.cluster.region).await {
            Ok(bucket) => Ok(Some(bucket.region().to_owned())),
            // That is for the check to report.
            Err(kelson_store::Error::NoBucket(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

/// What a model needs to know of its surroundings.
struct Site {
    state: Location,
    discovery_region: Option<String>,
    custody: Custody,
    fips: bool,
}

impl Draft {
    /// The model of a cluster that is taken to be new, made without a call to AWS. It is not for applying.
    pub fn offline(
        cluster: &Cluster,
        state: Location,
        agents: &AgentSources,
        fips: bool,
    ) -> Result<Self> {
        let site = Site { state, discovery_region: None, custody: Custody::of_new(cluster), fips };
        Self::assemble(cluster, site, Keys::stand_in(), agents.stand_ins(cluster)?)
    }

    fn new(
        cluster: &Cluster,
        site: Site,
        keys: Option<Keys>,
        agents: &AgentSources,
        pinned: AgentPins,
    ) -> Result<Self> {
        // For a new cluster, making an RSA key and hashing the agent each take a noticeable time.
        let (keys, agents) = std::thread::scope(|scope| {
            let keys = scope.spawn(|| keys.map_or_else(|| Keys::generate(Timestamp::now()), Ok));
            let agents = agents.resolve(cluster, pinned);
            (keys.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), agents)
        });
        Self::assemble(cluster, site, keys?, agents?)
    }

    fn assemble(cluster: &Cluster, site: Site, keys: Keys, agents: Agents) -> Result<Self> {
        let public_keys = pem::parse_many(keys.service_account.bundle())
            .map_err(|error| Error::DamagedKeys(error.into()))?;
        let Site { state, discovery_region, custody, fips } = site;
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
        let model = kelson_model::build(cluster, &inputs)
            .map_err(|error| Error::DamagedKeys(error.into()))?;
        Ok(Self { model, keys, agents, authorisation: custody.authorise() })
    }
}

/// The API's address, if what is `known` has it.
pub(crate) fn endpoint(model: &Model, known: &Known, internal: bool) -> Result<Endpoint> {
    let member = || {
        let interface = model.groups.values().find_map(|group| group.interface.as_ref()?.key())?;
        Some((interface.late(Attr::PrivateIp), kelson_protocol::ports::API))
    };
    let public = model.api_host.clone().filter(|_| !internal).map(|host| (host, model.api_port));
    let address = public.or_else(member).map(|(host, port)| (known.fill(&host), port));
    match address.filter(|(host, _)| late::mentioned(host).next().is_none()) {
        Some((host, 443)) => Ok(Endpoint::Own(format!("https://{host}"))),
        Some((host, port)) => Ok(Endpoint::Own(format!("https://{host}:{port}"))),
        None => Err(Error::NoAddress(model.cluster.name.to_string())),
    }
}
