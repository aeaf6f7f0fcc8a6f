//! Keeps the cluster's add-ons as the state store has them. Only the leading control-plane node
//! runs this.
//!
//! All that it knows is in the cluster, and is written before the change that it is about. So it
//! may be dropped at any moment, and the next leader carries on.

mod helm;
mod install;
mod objects;
mod records;
mod schedule;
mod workloads;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;
use aws_config::SdkConfig;
use futures::future::{BoxFuture, try_join_all};
use futures::stream::{FuturesUnordered, StreamExt as _};
use kelson_protocol::Sha256;
use kelson_protocol::addon::Document;
use kelson_store::{ETag, Sealer, Store, Versioned};
use tokio::time::{Instant, MissedTickBehavior};
use tracing::warn;

use self::helm::Helm;
use self::install::AddonInstaller;
use self::objects::Objects;
use self::records::StatusRecords;
use self::schedule::Schedule;
use self::workloads::Workloads;

const POLL: Duration = Duration::from_secs(3);

/// Gives the path of Helm, which is downloaded only when there is a chart.
pub(crate) type FindHelm<'a> =
    dyn Fn() -> BoxFuture<'static, anyhow::Result<PathBuf>> + Send + Sync + 'a;

#[derive(Clone)]
struct PublishedAddon {
    etag: Option<ETag>,
    digest: String,
    document: Result<Document, String>,
}

/// Reconciles until the future is dropped, which also ends any Helm that it started.
pub(crate) async fn run(
    client: kube::Client,
    store: &Store,
    sealer: Sealer<'_>,
    aws: &SdkConfig,
    kubeconfig: PathBuf,
    find_helm: &FindHelm<'_>,
) -> Infallible {
    let installer = AddonInstaller {
        records: StatusRecords::new(client.clone()),
        objects: Objects::new(client.clone()),
        workloads: Workloads(client.clone()),
        helm: Helm::new(client, kubeconfig, find_helm, store, sealer, aws),
    };
    let mut schedule = Schedule::default();
    let mut wanted = BTreeMap::new();
    // Each add-on goes at its own pace, so that a silent repository holds up no other.
    let mut running = FuturesUnordered::new();
    let mut poll = tokio::time::interval(POLL);
    poll.set_missed_tick_behavior(MissedTickBehavior::Delay);

    loop {
        tokio::select! {
            _ = poll.tick() => {}
            Some((name, outcome)) = running.next() => {
                let (name, outcome): (String, anyhow::Result<()>) = (name, outcome);
                if let Err(error) = &outcome {
                    warn!("add-on {name}: {error:#}");
                }
                schedule.finished(&name, outcome.is_ok(), Instant::now());
            }
        }
        match tokio::try_join!(published(store, &wanted), installer.records.list()) {
            Ok((latest, recorded)) => {
                wanted = latest;
                for task in schedule.due(&wanted, &recorded, Instant::now()) {
                    let installer = &installer;
                    running.push(async move {
                        let outcome = Box::pin(installer.carry_out(&task)).await;
                        (task.name, outcome)
                    });
                }
            }
            Err(error) => warn!("cannot tell which add-ons are due: {error:#}"),
        }
    }
}

/// The add-ons in the store. Only those that differ from the `known` ones are downloaded.
async fn published(
    store: &Store,
    known: &BTreeMap<String, PublishedAddon>,
) -> anyhow::Result<BTreeMap<String, PublishedAddon>> {
    let prefix = store.location().addons();
    let listed = store.bucket().list_versions(&prefix).await?;
    let named = listed.iter().filter_map(|(key, etag)| {
        Some((key.strip_prefix(&prefix)?.strip_suffix(".json")?, key, etag))
    });
    let read = named.map(|(name, key, etag)| async move {
        if let Some(same) = known.get(name).filter(|known| known.etag.as_ref() == Some(etag)) {
            return Ok((name.to_owned(), same.clone()));
        }
        let Versioned { value, etag } =
            store.bucket().get(key).await?.with_context(|| format!("{key} has just gone"))?;
        let document =
            serde_json::from_slice(&value).map_err(|error| format!("cannot read {key}: {error}"));
        let digest = Sha256::of(&value).to_string();
        anyhow::Ok((name.to_owned(), PublishedAddon { etag: Some(etag), digest, document }))
    });
    Ok(try_join_all(read).await?.into_iter().collect())
}
