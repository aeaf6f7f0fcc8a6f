//! Where a machine gets its configuration and sends its reports, by its user data alone.

use anyhow::{Context, Result, bail, ensure};
use kelson_protocol::join::{Configuration, route};
use kelson_protocol::user_data::{Seed, Source};
use kelson_protocol::{NodeConfig, Report, Sha256};
use kelson_store::Store;

use crate::context::InstanceContext;
use crate::join::client::JoinClient;
use crate::machine::WRONG_ROLE;

pub(crate) enum ConfigSource {
    State(Box<Store>),
    ControlPlane(JoinClient),
}

impl ConfigSource {
    pub(crate) fn new(context: &InstanceContext) -> Result<Self> {
        Ok(match &context.seed.source {
            Source::State(location) => {
                Self::State(Box::new(Store::new(&context.aws.config, location.clone())))
            }
            Source::ControlPlane { addresses, ca } => {
                let seeds =
                    addresses.iter().map(|address| address.parse()).collect::<Result<_, _>>();
                let seeds = seeds.context("a control-plane node has no valid address")?;
                Self::ControlPlane(JoinClient { ca: ca.clone(), seeds })
            }
        })
    }

    pub(crate) fn store(&self) -> Result<&Store> {
        let Self::State(store) = self else { bail!(WRONG_ROLE) };
        Ok(store)
    }

    pub(crate) async fn report(&self, report: &Report) -> Result<()> {
        match self {
            Self::State(store) => Ok(store.put_report(report).await?),
            Self::ControlPlane(client) => client.report(report).await,
        }
    }

    /// The configuration that the user data names, verified against its hash.
    pub(crate) async fn config(&self, context: &InstanceContext) -> Result<NodeConfig> {
        let Seed { group, config: hash, .. } = &context.seed;
        let text = match self {
            Self::State(store) => store.node_config(group, *hash).await?.to_vec(),
            Self::ControlPlane(client) => {
                let Configuration { json } =
                    client.ask(route::CONFIG, &context.request().await?).await?;
                ensure!(
                    Sha256::of(&json) == *hash,
                    "the join service sent another configuration than {hash}"
                );
                json.into_bytes()
            }
        };
        serde_json::from_slice(&text).context("this agent cannot read the configuration")
    }
}
