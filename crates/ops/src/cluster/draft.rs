//! Builds a cluster's model. It writes nothing.

use std::collections::BTreeSet;

use futures::future::try_join5;
use jiff::Timestamp;
use kelson_manifest::{Cluster, Finding, Sources, Subnet};
use kelson_model::kinds::Volume;
use kelson_model::{BuildError, Inputs, Inventory, Model, Plan, Variant};
use kelson_protocol::bootstrap::Authorisation;
use kelson_protocol::pki::{Keys, PublicKeys};
use kelson_protocol::tags;
use kelson_store::{Bucket, Identity, StoreUrl};

use super::agents::{AgentSources, Agents};
use super::custody::KeyCustody;
use super::environment::wants_fips;
use super::has_readers_of_keys;
use super::install_config::LookUp;
use super::open::{ManifestSource, OpenCluster, ValidManifest};
use super::opener::Opener;
use crate::{Error, Result};

/// Stands in a model for the state's bucket, where none is named and none is needed.
pub const UNNAMED_BUCKET: &str = "STATE-BUCKET";

/// A model, and the parts of it that the state may not hold yet.
pub struct Draft {
    pub model: Model,
    /// What the model was built from, beside the manifest.
    pub(crate) inputs: Inputs,
    /// Made up on the spot for a cluster that has none, and kept only by an apply.
    pub(crate) new_keys: Option<Keys>,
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
        let state =
            self.state_url(Some(&spec))?.unwrap_or(unnamed).location(&spec.name, &spec.region);
        let inputs = Inputs { state, fips: wants_fips(), ..Inputs::bare(&spec, UNNAMED_BUCKET) };
        let (keys, custody) = (Keys::stand_in().public(), KeyCustody::of_new(&spec));
        let draft = Draft::of(&spec, inputs, &keys, agents.stand_ins(&spec)?, custody)?;
        Ok(OfflineDraft { draft, sources, findings })
    }
}

impl OpenCluster {
    pub(crate) async fn draft(&self, agents: &AgentSources) -> Result<Draft> {
        let mut draft = self.draft_with_newest_images(agents).await?;
        self.state.header.images.iter().for_each(|pins| draft.model.pin_images(pins));
        Ok(draft)
    }

    pub(crate) async fn draft_with_newest_images(&self, agents: &AgentSources) -> Result<Draft> {
        let header = &self.state.header;
        let (discovery_region, custody, has_readers_of_keys, unencrypted_volumes, known_id) =
            Box::pin(try_join5(
                self.discovery_region(),
                KeyCustody::of(self),
                has_readers_of_keys(self),
                self.unencrypted_volumes(),
                self.known_id(),
            ))
            .await?;
        // For a new cluster, making an RSA key and hashing the agent each take a noticeable time.
        let (new_keys, agents) = std::thread::scope(|scope| {
            let brought = self.brought_keys();
            let new = || brought.map_or_else(|| Keys::generate(Timestamp::now()), Ok);
            let keys = scope.spawn(|| header.keys.is_none().then(new));
            let agents = agents.resolve(&self.spec, header);
            (keys.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), agents)
        });
        let new_keys = new_keys.transpose()?;
        let keys =
            new_keys.as_ref().map_or_else(|| self.public_keys().cloned(), |it| Ok(it.public()))?;
        let mut former = header.footprint.clone();
        if !self.state.is_applied() {
            former.shortened_roles.get_or_insert_default();
        } else if header.identity.is_none() && *self.spec.network.tag_subnets {
            // Format 1 put the cluster's own tag on each subnet, and kept no record of it.
            let brought = self.spec.network.subnets.iter().filter_map(Subnet::id);
            let key = tags::ownership(&self.spec.name);
            former.subnet_tags.extend(brought.map(|id| (id.to_string(), key.clone())));
        }
        let inputs = Inputs {
            state: self.store.location().clone(),
            cluster_id: known_id.unwrap_or_else(|| Identity::id_for(&self.spec.region, &keys)),
            has_readers_of_keys,
            unencrypted_volumes,
            former,
            discovery_region,
            fips: self.aws.use_fips() == Some(true) || wants_fips(),
            ..Inputs::bare(&self.spec, UNNAMED_BUCKET)
        };
        Ok(Draft { new_keys, ..Draft::of(&self.spec, inputs, &keys, agents?, custody)? })
    }

    /// The model with the pinned agent, for a reader.
    pub(crate) async fn model(&self) -> Result<Model> {
        Ok(self.draft(&AgentSources::default()).await?.model)
    }

    /// What the account lacks of the model with the pinned agent, whoever is to make it.
    pub(crate) async fn pending(&self) -> Result<Plan> {
        let model = self.model().await?;
        let inventory = self.cloud.inventory(&model).await;
        let paused = self.plan_while_paused(&model, &inventory);
        Ok(paused.unwrap_or_else(|| kelson_model::diff(&model, &inventory)))
    }

    /// The plan that leaves the cluster paused, if it is. The check still takes the whole plan,
    /// since the cluster is to boot again.
    pub(crate) fn plan_while_paused(&self, model: &Model, inventory: &Inventory) -> Option<Plan> {
        self.is_paused().then(|| kelson_model::diff(&model.paused(inventory), inventory))
    }

    /// Where the header is lost, the roster still has the ID that the volumes are marked with.
    async fn known_id(&self) -> Result<Option<String>> {
        match &self.state.header.identity {
            None if self.state.is_applied() => {
                let roster = kelson_store::Error::unless_damaged(self.store.roster().await)?;
                Ok(roster.and_then(|roster| roster.cluster_id))
            }
            identity => Ok(identity.as_ref().map(|identity| identity.id.clone())),
        }
    }

    async fn unencrypted_volumes(&self) -> Result<BTreeSet<String>> {
        let mut members = self.spec.etcd.iter().flat_map(|etcd| &etcd.members);
        if !self.state.is_applied() || !members.any(|member| member.has_default_encryption) {
            return Ok(BTreeSet::new());
        }
        let mut volumes = self.cloud.etcd_volumes(&self.spec.name).await?;
        volumes
            .retain(|found| Volume::within(&found.resource).is_some_and(|it| !it.disk.encrypted));
        Ok(volumes.into_iter().map(|found| found.name).collect())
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

#[derive(Debug, thiserror::Error)]
#[error("the service-account key in the state is damaged")]
struct DamagedKeys(#[source] Box<dyn std::error::Error + Send + Sync>);

impl Draft {
    /// Completes `inputs` with what follows from the keys and the agents.
    fn of(
        spec: &Cluster,
        inputs: Inputs,
        keys: &PublicKeys,
        agents: Agents,
        custody: KeyCustody,
    ) -> Result<Self> {
        let public_keys = pem::parse_many(keys.service_account.concat())
            .map_err(|error| Error::other(DamagedKeys(error.into())))?;
        let inputs = Inputs {
            ca_certificate: keys.cluster.concat(),
            revision: keys.revision,
            bootstrap: custody.needs_machine(),
            takes_hand_over: !agents.are_of_format_1(spec),
            service_account_keys: public_keys.into_iter().map(pem::Pem::into_contents).collect(),
            agents: agents.pins.clone(),
            ..inputs
        };
        let model = kelson_model::build(spec, &inputs).map_err(|error| match error {
            BuildError::Key(error) => Error::other(DamagedKeys(error.into())),
            BuildError::Unresolved(error) => Error::other(error),
        })?;
        Ok(Self { model, inputs, new_keys: None, agents, authorisation: custody.authorise() })
    }
}
