//! Learns the Nodes' pod ranges, whose routes the cloud controller writes on AWS.

use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use kelson_protocol::pki::{Authority, Keys, Subject};
use kelson_protocol::state::Location;
use reqwest::{Certificate, Client, Identity};
use serde_json::{Value, json};
use tokio::io::AsyncBufReadExt;
use tokio::sync::watch::Sender;
use tokio_util::io::StreamReader;

use super::topology::PodRanges;
use super::wire::{self, Task};
use crate::moto::Moto;

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct NodeWatcher {
    pub(super) moto: Moto,
    pub(super) cluster: String,
    pub(super) region: String,
    pub(super) port: u16,
    pub(super) ranges: Sender<PodRanges>,
}

impl NodeWatcher {
    pub(super) fn watch(self) -> Task {
        wire::spawn(async move {
            loop {
                // The watch fails whenever the API is down, as it is while the cluster boots.
                if let Err(error) = self.watch_once().await {
                    tracing::debug!(error, "cannot watch the Nodes of {}", self.cluster);
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        })
    }

    async fn watch_once(&self) -> Result<(), Failure> {
        let url = format!("https://127.0.0.1:{}/api/v1/nodes?watch=true", self.port);
        let events = self.admin().await?.get(url).send().await?.error_for_status()?;
        let mut events =
            StreamReader::new(events.bytes_stream().map_err(std::io::Error::other)).lines();
        while let Some(event) = events.next_line().await? {
            let event: Value = serde_json::from_str(&event)?;
            let node = |path: &str| event.pointer(&format!("/object/{path}"))?.as_str();
            // A Node is named by its instance.
            let Some(instance) = node("metadata/name") else { continue };
            let range = node("spec/podCIDR")
                .filter(|_| event["type"] != "DELETED")
                .and_then(|range| range.parse().ok());
            self.ranges.send_if_modified(|ranges| match range {
                Some(range) => ranges.insert(instance.to_owned(), range) != Some(range),
                None => ranges.remove(instance).is_some(),
            });
        }
        Ok(())
    }

    /// The cluster's authority, from kelson's state or else from kOps', wherever that is.
    async fn authority(&self) -> Result<Authority, Failure> {
        let (bucket, prefix) = Default::default();
        let state =
            Location { bucket, prefix, region: self.region.clone(), cluster: self.cluster.clone() };
        let newest = async |ending: String| {
            let question = json!({ "region": self.region, "ending": ending });
            self.moto.call::<Option<String>>("newest-object", question).await
        };
        if let Some(keys) = newest(state.keys()).await? {
            return Ok(serde_json::from_str::<Keys>(&keys)?.cluster);
        }
        let keyset = newest(format!("{}/pki/private/kubernetes-ca/keyset.yaml", self.cluster));
        let signer = keyset.await?.and_then(|keyset| kelson_kops::signer(keyset.as_bytes()));
        Ok(signer.ok_or("the state has no keys")?)
    }

    async fn admin(&self) -> Result<Client, Failure> {
        let (authority, subject) = (self.authority().await?, Subject::admin("kelson-sandbox"));
        let admin = authority.credential(&subject, Timestamp::now(), Duration::from_hours(24))?;
        let identity = Identity::from_pem(
            format!("{}\n{}", admin.certificate, admin.key.expose()).as_bytes(),
        )?;
        let authorities = Certificate::from_pem_bundle(authority.bundle().as_bytes())?;
        Ok(Client::builder().no_proxy().tls_certs_only(authorities).identity(identity).build()?)
    }
}
