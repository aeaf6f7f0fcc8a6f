//! A cluster that stays on kOps: its store is read, and its machines and its API are looked at.
//!
//! Nothing here writes, or takes a lease. `kelson-kops` knows what the objects mean.

mod api;
mod probe;
mod review;
mod status;
mod store;

use kelson_aws::Cloud;
use kelson_kops::{Depth, Stored};
use kelson_store::Store;
use tokio::sync::OnceCell;

pub(crate) use self::store::{documents, listed, object};
use crate::cluster::{ApiAccess, Kubernetes, Opener};
use crate::{Error, Result};

pub(crate) struct KopsCluster {
    pub(crate) stored: Stored,
    store: Store,
    pub(crate) cloud: Cloud,
    opener: Opener,
    access: ApiAccess,
    kubernetes: OnceCell<Kubernetes>,
}

impl KopsCluster {
    pub(crate) async fn open(opener: &Opener, name: &str, access: ApiAccess) -> Result<Self> {
        let store = opener.store(name).await?;
        let contents = store::read(&store, Depth::Boot).await?;
        let stored = Stored::new(store.location().clone(), contents)
            .map_err(|unreadable| Error::invalid(unreadable.sources, unreadable.findings))?;
        let cloud = Cloud::new(&opener.aws(Some(&stored.cluster.region)).await?);
        Ok(Self {
            stored,
            store,
            cloud,
            opener: opener.clone(),
            access,
            kubernetes: OnceCell::new(),
        })
    }
}
