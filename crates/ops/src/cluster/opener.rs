//! Finds the account and the state store that a command is about.

use std::rc::Rc;

use aws_config::{Region, SdkConfig};
use kelson_aws::{Caller, Cloud};
use kelson_manifest::Cluster;
use kelson_store::{Bucket, State, Store, StoreUrl};
use tokio::sync::OnceCell;

use super::environment::{Environment, default_region};
use crate::{Error, Result};

/// What every command starts from. It calls nothing until it is asked for something.
#[derive(Clone)]
pub struct Opener {
    pub environment: Rc<dyn Environment>,
    named_store: Option<String>,
    configured_store: Rc<dyn Fn() -> Result<Option<String>>>,
    /// Loaded once, so that all clients share the credentials and their cache.
    account: Rc<OnceCell<SdkConfig>>,
    caller: Rc<OnceCell<Caller>>,
}

impl Opener {
    /// `named_store` is the state store of a flag or a variable. `configured_store` reads the one
    /// of kOps' configuration file, and is called only if that decides.
    pub fn new(
        environment: Rc<dyn Environment>,
        named_store: Option<String>,
        configured_store: impl Fn() -> Result<Option<String>> + 'static,
    ) -> Self {
        let configured_store = Rc::new(configured_store);
        Self {
            environment,
            named_store,
            configured_store,
            account: Rc::default(),
            caller: Rc::default(),
        }
    }

    pub async fn store(&self, name: &str) -> Result<Store> {
        let (url, bucket) = self.state_store(None).await?;
        Ok(Store::within(bucket, &url, name))
    }

    /// The `configBase` of a new cluster, if a flag or a variable names the state store.
    pub fn config_base(&self, name: &str) -> Option<String> {
        let url: StoreUrl = self.named_store.as_ref()?.parse().ok()?;
        Some(format!("{url}/{name}"))
    }

    /// Reads the object at `s3://BUCKET/KEY`, and stops soon after the limit for manifests.
    pub async fn object(&self, bucket: &str, key: &str) -> Result<Vec<u8>> {
        let config = self.aws(None).await?;
        let bucket = Bucket::of_user(&config, bucket, region_of(&config)).await?;
        match bucket.beginning(key, kelson_manifest::MAX_BYTES).await {
            Err(kelson_store::Error::Missing(url)) => {
                Err(Error::other(format!("there is no {url}")))
            }
            read => Ok(read?),
        }
    }

    pub(crate) async fn stores(&self) -> Result<(StoreUrl, Vec<Store>)> {
        let (url, bucket) = self.state_store(None).await?;
        let names = bucket.folders(&url.key("")).await?;
        let stores = names.iter().map(|name| Store::within(bucket.clone(), &url, name)).collect();
        Ok((url, stores))
    }

    /// The account's configuration for `region`, or for the user's default one.
    pub(crate) async fn aws(&self, region: Option<&str>) -> Result<SdkConfig> {
        let region = match region {
            Some(region) => Region::new(region.to_owned()),
            None => default_region().await,
        };
        let config = self.account.get_or_try_init(|| self.environment.account(region.clone()));
        Ok(config.await?.to_builder().region(region).build())
    }

    /// Whom the credentials are for, as STS in `region` has it.
    pub(crate) async fn caller(&self, region: &str) -> Result<&Caller> {
        let ask = async || Ok(Cloud::new(&self.aws(Some(region)).await?).caller().await?);
        self.caller.get_or_try_init(|| Box::pin(ask())).await
    }

    pub(crate) async fn account_id(&self, region: &str) -> Result<String> {
        Ok(self.caller(region).await?.account.clone())
    }

    /// The state store and its bucket, which is looked for in `region` first.
    pub(super) async fn state_store(&self, region: Option<&str>) -> Result<(StoreUrl, Bucket)> {
        let (url, config) = self.way_to_state(region, None).await?;
        let bucket = Bucket::discover(&config, &url.bucket, region_of(&config)).await?;
        Ok((url, bucket))
    }

    /// The store of the cluster called `name`, and what it holds. Where no flag, variable or file
    /// names a state store, it is that of `manifest`'s `configBase`.
    pub(crate) async fn state(
        &self,
        name: &str,
        manifest: Option<&Cluster>,
    ) -> Result<(Store, State)> {
        let region = manifest.map(|cluster| cluster.region.as_str());
        let (url, config) = self.way_to_state(region, manifest).await?;
        Ok(Store::open(&config, &url, name, region_of(&config)).await?)
    }

    pub(super) fn state_url(&self, manifest: Option<&Cluster>) -> Result<Option<StoreUrl>> {
        let named = self.named_store.clone().filter(|url| !url.is_empty());
        let named = match named.or_else(|| self.environment.default_store()) {
            None => (self.configured_store)()?,
            named => named,
        };
        let of_manifest = || {
            let cluster = manifest?;
            Some(StoreUrl::of_config_base(cluster.config_base.as_ref()?, &cluster.name))
        };
        Ok(named.map(|url| url.parse()).or_else(of_manifest).transpose()?)
    }

    /// The state store, and the configuration with which to ask for its bucket.
    async fn way_to_state(
        &self,
        region: Option<&str>,
        manifest: Option<&Cluster>,
    ) -> Result<(StoreUrl, SdkConfig)> {
        let url = self.state_url(manifest)?.ok_or_else(|| {
            Error::hinted(
                "no state store is named",
                "pass --state s3://BUCKET or set KOPS_STATE_STORE; --sandbox needs no AWS account",
            )
        })?;
        let config = self.aws(region).await?;
        self.environment.expect_bucket(&url.bucket, region_of(&config)).await?;
        Ok((url, config))
    }
}

fn region_of(config: &SdkConfig) -> &str {
    config.region().map_or("", Region::as_ref)
}
