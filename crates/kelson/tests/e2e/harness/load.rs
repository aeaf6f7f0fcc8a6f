//! Clients that keep at a cluster while a test does things to it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{Rig, eventually};

const PAUSE: Duration = Duration::from_millis(200);
/// How long one request may take. A machine that has lost its power answers nothing at all.
const TIMEOUT: Duration = Duration::from_secs(5);
const NAMESPACE: &str = "kube-public";

/// What came of a client's requests.
#[derive(Debug, Default)]
pub(crate) struct LoadReport {
    pub(crate) acknowledged: usize,
    pub(crate) failed: usize,
    /// The longest time without a success.
    pub(crate) longest_gap: Duration,
    /// Each distinct error, cut short.
    pub(crate) errors: BTreeSet<String>,
}

/// One request after another, on a task of its own.
pub(crate) struct Load {
    stop: oneshot::Sender<()>,
    task: JoinHandle<(LoadReport, Vec<u32>)>,
}

impl Load {
    /// `request` gets the number of each attempt.
    pub(crate) fn start<T, F>(request: impl Fn(u32) -> F + Send + 'static) -> Self
    where
        F: Future<Output = kube::Result<T>> + Send,
    {
        let (stop, mut stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let (mut report, mut succeeded, mut last) =
                (LoadReport::default(), Vec::new(), Instant::now());
            for number in
                (0..).take_while(|_| stopped.try_recv() == Err(oneshot::error::TryRecvError::Empty))
            {
                let outcome = match timeout(TIMEOUT, request(number)).await {
                    Ok(answer) => answer.map(drop).map_err(|error| error.to_string()),
                    Err(late) => Err(late.to_string()),
                };
                report.longest_gap = report.longest_gap.max(last.elapsed());
                if let Err(error) = outcome {
                    report.failed += 1;
                    report.errors.insert(error.chars().take(160).collect());
                } else {
                    succeeded.push(number);
                    last = Instant::now();
                }
                sleep(PAUSE).await;
            }
            (LoadReport { acknowledged: succeeded.len(), ..report }, succeeded)
        });
        Self { stop, task }
    }

    /// Stops the requests. Beside the report it gives the numbers of the attempts that succeeded.
    pub(crate) async fn finish(self) -> (LoadReport, Vec<u32>) {
        drop(self.stop);
        self.task.await.unwrap()
    }
}

/// Makes one ConfigMap after another.
pub(crate) struct Writer {
    load: Load,
    prefix: String,
}

impl Writer {
    pub(crate) async fn start(rig: &Rig) -> Self {
        let maps = Api::<ConfigMap>::namespaced(rig.client().await, NAMESPACE);
        let prefix = format!("write-{}-", jiff::Timestamp::now().as_millisecond());
        let name = prefix.clone();
        let load = Load::start(move |number| {
            let metadata =
                ObjectMeta { name: Some(format!("{name}{number}")), ..ObjectMeta::default() };
            let (maps, map) = (maps.clone(), ConfigMap { metadata, ..ConfigMap::default() });
            async move { maps.create(&PostParams::default(), &map).await }
        });
        Self { load, prefix }
    }

    /// Stops writing. The test fails unless the cluster has every write that it acknowledged.
    pub(crate) async fn finish(self, rig: &Rig) -> LoadReport {
        let (report, written) = self.load.finish().await;
        eprintln!("writes: {report:#?}");
        let maps = Api::<ConfigMap>::namespaced(rig.client().await, NAMESPACE);
        let stored = eventually("the writes are read back", async || {
            maps.list_metadata(&ListParams::default()).await.map_err(|error| error.to_string())
        });
        let stored: BTreeSet<_> = stored.await.iter().map(ResourceExt::name_any).collect();
        let names = written.iter().map(|number| format!("{}{number}", self.prefix));
        let lost: Vec<_> = names.filter(|name| !stored.contains(name)).collect();
        assert!(report.acknowledged > 0, "no write was acknowledged");
        assert!(lost.is_empty(), "acknowledged writes are lost: {lost:?}");
        report
    }
}

impl Rig {
    /// A client of the cluster that was last applied or exported. It tries nothing twice.
    pub(crate) async fn client(&self) -> Client {
        let file = Kubeconfig::read_from(self.path("kubeconfig")).unwrap();
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let mut config = config.unwrap();
        (config.proxy_url, config.default_retry, config.read_timeout) =
            (None, false, Some(4 * TIMEOUT));
        config.try_into().unwrap()
    }
}
