//! Where clusters live: AWS itself, or something that stands in for it.

use std::env;
use std::path::PathBuf;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use futures::future::{LocalBoxFuture, ok};
use kelson_manifest::Cluster;
use url::Url;

use super::sign_in;
use crate::{Error, Result};

pub type Pending<'a, T> = LocalBoxFuture<'a, Result<T>>;

/// The account that operations work in. Every default is what holds for AWS itself.
pub trait Environment {
    fn account(&self, region: Region) -> Pending<'_, SdkConfig>;

    /// The state store of a command that names none, ahead of kOps' configuration file.
    fn default_store(&self) -> Option<String> {
        None
    }

    /// Hears of the state's bucket before it is first read.
    fn expect_bucket<'a>(&'a self, _name: &'a str, _region: &'a str) -> Pending<'a, ()> {
        Box::pin(ok(()))
    }

    /// Changes what a manifest asks for and the environment cannot give.
    fn adapt<'a>(&'a self, _cluster: &'a mut Cluster) -> Pending<'a, ()> {
        Box::pin(ok(()))
    }

    /// Makes the changes of [`Self::adapt`] to a cluster that is only compared with, in silence.
    fn substitute(&self, _cluster: &mut Cluster) {}

    /// Where a cluster's API is reached, if its `own` address cannot be.
    fn api_url<'a>(&'a self, _cluster: &'a str, _own: &'a Url) -> Pending<'a, Option<Url>> {
        Box::pin(ok(None))
    }

    /// A kubectl for a user who has none on the path.
    fn kubectl(&self) -> Pending<'_, Option<PathBuf>> {
        Box::pin(ok(None))
    }

    fn conditions(&self) -> Conditions {
        Conditions::default()
    }
}

/// How an environment differs from AWS, in the words that the user is told.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    /// Follows a cluster's name in the kubeconfig, so that it displaces no namesake there.
    pub context_suffix: &'static str,
    /// Ends a suggested command, so that it means the same environment.
    pub command_suffix: &'static str,
    /// Why no instance boots, if none does.
    pub no_machines: Option<&'static str>,
    /// Why this machine cannot download the programs that machines run, if it cannot.
    pub no_downloads: Option<&'static str>,
    /// Why nothing has a price, if nothing has.
    pub no_prices: Option<&'static str>,
    /// How long a cluster lasts, if that is not until it is deleted.
    pub lifetime: Option<&'static str>,
}

pub struct RealAws;

impl Environment for RealAws {
    fn account(&self, region: Region) -> Pending<'_, SdkConfig> {
        Box::pin(async {
            if variable("S3_ENDPOINT").is_some() {
                return Err(Error::hinted(
                    "S3_ENDPOINT names a state store outside AWS, which machines cannot read with their roles",
                    "keep the state in S3, and unset S3_ENDPOINT",
                ));
            }
            let config = Box::pin(sign_in::load(region, variable("AWS_CA_BUNDLE"))).await?;
            let Some(role) = variable("KOPS_AWS_ROLE_ARN") else { return Ok(config) };
            let role = AssumeRoleProvider::builder(role).session_name("kelson").configure(&config);
            let role = SharedCredentialsProvider::new(role.build().await);
            Ok(config.into_builder().credentials_provider(role).build())
        })
    }
}

/// A variable's value. As in kOps, an empty one is not set.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn wants_fips() -> bool {
    variable("AWS_USE_FIPS_ENDPOINT").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// The user's region, or else the one to ask for the state bucket's. The SDK's own chain would go
/// on to ask the metadata service, which takes seconds off EC2.
pub(super) async fn default_region() -> Region {
    let chain = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new());
    chain.region().await.unwrap_or(Region::from_static("us-east-1"))
}
