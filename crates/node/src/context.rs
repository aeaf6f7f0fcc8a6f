//! Who this machine is, by its user data and the metadata service.

use std::time::SystemTime;

use anyhow::{Context, Result};
use kelson_protocol::join::Request;
use kelson_protocol::pki::PrivateKey;
use kelson_protocol::user_data::Seed;

use crate::aws::Aws;
use crate::join::client::Requester;
use crate::metadata::{InstanceIdentity, Metadata};
use crate::paths::Pem;
use crate::system::files;

pub(crate) struct InstanceContext {
    pub(crate) seed: Seed,
    pub(crate) metadata: Metadata,
    pub(crate) identity: InstanceIdentity,
    pub(crate) aws: Aws,
    /// The machine's key as a Node.
    pub(crate) key: PrivateKey,
}

impl InstanceContext {
    /// Reads the user data's seed, and asks the metadata service for the rest.
    pub(crate) async fn read() -> Result<Self> {
        let seed =
            std::fs::read(Seed::PATH).with_context(|| format!("cannot read {}", Seed::PATH))?;
        let seed: Seed =
            serde_json::from_slice(&seed).with_context(|| format!("{} is damaged", Seed::PATH))?;
        let metadata = Metadata::new();
        let identity = metadata.identity(&seed).await?;
        let aws = Aws::of_instance(&metadata, &seed.region, seed.fips).await?;
        Ok(Self { key: files::key_at(&Pem::NODE.key())?, seed, metadata, identity, aws })
    }

    /// A request to the join service, with a fresh proof.
    pub(crate) async fn request(&self) -> Result<Request> {
        let Self { seed, identity, aws, key, .. } = self;
        let requester = Requester {
            aws,
            cluster: &seed.cluster,
            instance: &identity.instance.id,
            key,
            config: seed.config,
            keys: seed.keys,
        };
        requester.request(SystemTime::now()).await
    }
}
