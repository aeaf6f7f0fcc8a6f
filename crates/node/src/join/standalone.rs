//! A control-plane node's join service with no machine around it, for the tests and the benchmark.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use kelson_protocol::Roster;
use kelson_protocol::pki::Keys;
use kelson_protocol::state::Location;
use kelson_store::Store;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use url::Url;

use super::service;
use crate::aws::Aws;
use crate::control_plane::ClusterAccess;
use crate::control_plane::pod_limits::PodLimits;

/// What a control-plane node would have learnt while it booted.
#[derive(Serialize, Deserialize)]
pub(super) struct StandaloneService {
    pub(super) endpoint: Url,
    pub(super) account: String,
    pub(super) state: Location,
    pub(super) keys: Keys,
    pub(super) roster: Roster,
    pub(super) vpc_addresses: bool,
}

impl StandaloneService {
    /// Starts serving on the loopback, and returns the port.
    pub(super) async fn serve(self) -> Result<u16> {
        let Self { endpoint, account, state, keys, roster, vpc_addresses } = self;
        let region = state.region.clone();
        let aws = aws(&endpoint, &region, Credentials::new("service", "none", None, None, "test"));
        let api = kube::Config::new(endpoint.as_str().parse()?).try_into()?;
        let access =
            ClusterAccess::new(Store::new(&aws.config, state), keys, roster, api, &region)?;
        let access = access.limiting_pods(vpc_addresses.then(|| PodLimits::new(aws.clone())));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        service::spawn(listener, Arc::new(access), aws, &account)?;
        Ok(port)
    }
}

pub(super) fn aws(endpoint: &Url, region: &str, credentials: Credentials) -> Aws {
    let config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(region.to_owned()))
        .endpoint_url(endpoint.origin().ascii_serialization())
        .credentials_provider(SharedCredentialsProvider::new(credentials));
    Aws::new(config.build(), region, endpoint.clone())
}

/// The whole of `join-service`: reads its settings as a line of JSON, prints its port, and serves
/// until its input closes.
#[expect(clippy::print_stdout, reason = "the benchmark reads the port from there")]
pub fn join_service() -> Result<()> {
    let runtime = Runtime::new()?;
    let mut input = io::stdin().lines();
    let service: StandaloneService =
        serde_json::from_str(&input.next().context("there is no input")??)?;
    println!("{}", runtime.block_on(service.serve())?);
    input.for_each(drop);
    Ok(())
}
