//! Collects what someone who cannot reach a cluster needs to see why it is unwell.
//!
//! A bundle is wanted most when things fail, so a source that cannot be read costs only its own
//! file. Neither the keys nor Kubernetes' Secrets go into it, and all else passes through [`scrub`].

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Write};
use std::io;

use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use itertools::Itertools;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Event as KubeEvent, Node, Pod};
use kelson_aws::{Ec2Instance, Fleet};
use kelson_protocol::{Report, Role};
use kube::api::{ListParams, LogParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::diagnose::diagnose;
use super::readiness::{is_ready, qualified};
use super::scrub;
use crate::cluster::{Kubernetes, OpenCluster};
use crate::{Diagnosis, Error, Event, Result, Session};

const LINES: u32 = 2000;
const AT_ONCE: usize = 8;
/// How many workers of each group are looked into, those that are not ready first.
const WORKERS: usize = 3;

#[derive(Default)]
pub struct Bundle {
    files: BTreeMap<String, String>,
    pub gaps: BTreeMap<String, String>,
}

impl Bundle {
    /// Adds a file, or notes why there is none.
    fn add(&mut self, path: impl Into<String>, text: Result<String>) {
        match text {
            Ok(text) if text.is_empty() => {}
            Ok(text) => _ = self.files.insert(path.into(), scrub::text(&text)),
            Err(error) => _ = self.gaps.insert(path.into(), scrub::text(&error.in_short())),
        }
    }

    /// Writes a gzipped tar archive, with all files in the folder `root`.
    pub fn write(&self, root: &str, to: impl io::Write) -> io::Result<()> {
        let gaps = self.gaps.iter().fold(String::new(), |mut all, (path, why)| {
            let _ = writeln!(all, "{path}: {why}");
            all
        });
        let files = self.files.iter().map(|(path, text)| (path.as_str(), text));
        let mut archive = tar::Builder::new(GzEncoder::new(to, Compression::default()));
        for (path, text) in files.chain([("missing.txt", &gaps)]) {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
            archive.append_data(&mut header, format!("{root}/{path}"), text.as_bytes())?;
        }
        archive.into_inner()?.finish().map(drop)
    }
}

/// Gathers a bundle. `also` names instances to look into beside the usual ones, and `explain`
/// puts the diagnosis into words.
pub async fn gather(
    session: &Session,
    cluster: &OpenCluster,
    also: &[String],
    explain: impl FnOnce(&Diagnosis) -> String,
) -> Result<Bundle> {
    let kubernetes = &cluster.connect().await?;
    let (bundle, diagnosis) = tokio::join!(
        collect(session, cluster, kubernetes, also),
        diagnose(session, cluster, kubernetes, None)
    );
    let mut bundle = bundle?;
    bundle.add("diagnosis.txt", diagnosis.map(|diagnosis| explain(&diagnosis)));
    bundle.add("version.txt", Ok(format!("kelson {}\n", env!("CARGO_PKG_VERSION"))));
    Ok(bundle)
}

async fn collect(
    session: &Session,
    cluster: &OpenCluster,
    kubernetes: &Kubernetes,
    also: &[String],
) -> Result<Bundle> {
    session.emit(Event::Began("Gathering"));
    let mut bundle = Bundle::default();
    let manifest = cluster.state.manifest.as_ref().map(|stored| stored.value.as_str());
    let documents = serde_saphyr::from_multiple::<Value>(manifest.unwrap_or_default());
    bundle.add("manifest.json", Ok(scrub::document(documents.unwrap_or_default().into())));

    let (fleet, nodes) =
        tokio::join!(cluster.fleet(), kubernetes.list::<Node>(ListParams::default(), |_| true));
    let fleet = fleet.unwrap_or_else(|error| {
        bundle.add("machines", Err(error));
        Fleet::default()
    });
    let machines = fleet.machines;
    if let Some(unknown) = also.iter().find(|id| machines.iter().all(|it| it.id != **id)) {
        return Err(Error::NoInstance(unknown.clone()));
    }
    let listed = nodes.as_deref().unwrap_or_default();
    let chosen = choose(cluster, &machines, listed, also);
    let joined: Vec<_> =
        chosen.iter().filter(|id| listed.iter().any(|node| node.name_any() == **id)).collect();

    for id in &chosen {
        let (report, console) = tokio::join!(cluster.store.report(id), cluster.cloud.console(id));
        let report = report.map(|report| report.map(|it| pretty(&it)).unwrap_or_default());
        bundle.add(format!("machines/{id}/report.json"), report.map_err(Into::into));
        bundle.add(format!("machines/{id}/console.log"), console.map_err(Into::into));
    }
    let logs = joined.iter().cartesian_product(Report::UNITS).map(async |(id, unit)| {
        (format!("machines/{id}/{unit}.log"), kubernetes.unit_log(id, unit, LINES, None).await)
    });
    for (path, log) in stream::iter(logs).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
        bundle.add(path, log);
    }

    let (is_up, existing) = (nodes.is_ok(), listed.iter().map(ResourceExt::name_any).collect());
    bundle.add("kubernetes/nodes.json", nodes.map(|nodes| scrub::document(json!(nodes))));
    if is_up {
        let mut namespaces = addon_namespaces(cluster).await.unwrap_or_else(|error| {
            bundle.add("the add-ons' namespaces", Err(error));
            BTreeSet::new()
        });
        namespaces.insert("kube-system".to_owned());
        addons(&mut bundle, kubernetes, &namespaces, &existing, &chosen).await;
    }
    Ok(bundle)
}

/// Every machine but a worker, and a few workers of each group.
fn choose(
    cluster: &OpenCluster,
    machines: &[Ec2Instance],
    nodes: &[Node],
    also: &[String],
) -> Vec<String> {
    let ready = nodes.iter().filter(|node| is_ready(node));
    let ready: BTreeSet<_> = ready.map(ResourceExt::name_any).collect();
    let groups = machines.chunk_by(|a, b| a.group == b.group).flat_map(|machines| {
        let role = cluster.spec.group(&machines[0].group).map(|group| group.role);
        let most = if role == Some(Role::Node) { WORKERS } else { usize::MAX };
        machines.iter().map(|it| &it.id).sorted_by_key(|id| ready.contains(*id)).take(most)
    });
    groups.chain(also).unique().cloned().collect()
}

async fn addon_namespaces(cluster: &OpenCluster) -> Result<BTreeSet<String>> {
    let (bucket, mut namespaces) = (cluster.store.bucket(), BTreeSet::new());
    for key in bucket.list(&cluster.store.location().addons()).await? {
        let addon: Option<Value> = bucket.get_json(&key).await?;
        namespaces.extend(addon.and_then(|addon| Some(addon["namespace"].as_str()?.to_owned())));
    }
    Ok(namespaces)
}

/// The objects of the add-ons' namespaces, and their pods' logs. Of a DaemonSet's pods, only those
/// on the `chosen` machines. A pod is listed for a while after its Node has gone, and has no log.
async fn addons(
    bundle: &mut Bundle,
    kubernetes: &Kubernetes,
    namespaces: &BTreeSet<String>,
    nodes: &BTreeSet<String>,
    chosen: &[String],
) {
    save::<Deployment>(bundle, kubernetes, namespaces).await;
    save::<DaemonSet>(bundle, kubernetes, namespaces).await;
    save::<KubeEvent>(bundle, kubernetes, namespaces).await;
    let mut pods = save::<Pod>(bundle, kubernetes, namespaces).await;
    pods.retain(|pod| {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        let is_daemon = pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
        node.is_some_and(|node| nodes.contains(node) && (!is_daemon || chosen.contains(node)))
    });
    let runs = pods.iter().flat_map(|pod| {
        let statuses = pod.status.iter().flat_map(|status| {
            status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
        });
        statuses.flat_map(move |it| {
            let earlier = (it.restart_count > 0).then_some(true);
            [false].into_iter().chain(earlier).map(move |previous| (pod, &it.name, previous))
        })
    });
    let logs = runs.map(async |(pod, container, previous)| {
        let (name, ending) = (qualified(pod), if previous { ".previous" } else { "" });
        (
            format!("pods/{name}/{container}{ending}.log"),
            kubernetes.pod_log(pod, container, previous).await,
        )
    });
    for (path, log) in stream::iter(logs).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
        bundle.add(path, log);
    }
}

async fn save<K>(bundle: &mut Bundle, kubernetes: &Kubernetes, among: &BTreeSet<String>) -> Vec<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let keep = |object: &K| object.namespace().is_some_and(|namespace| among.contains(&namespace));
    let listed = kubernetes.list(ListParams::default(), keep).await;
    let objects = listed.as_ref().cloned().unwrap_or_default();
    let path = format!("kubernetes/{}.json", K::plural(&()));
    bundle.add(path, listed.map(|objects| scrub::document(json!(objects))));
    objects
}

fn pretty(value: &impl Serialize) -> String {
    format!("{:#}\n", json!(value))
}

impl Kubernetes {
    async fn pod_log(&self, pod: &Pod, container: &str, previous: bool) -> Result<String> {
        let pods = Api::<Pod>::namespaced(self.client(), &pod.namespace().unwrap_or_default());
        let (container, tail_lines) = (Some(container.to_owned()), Some(LINES.into()));
        let params = LogParams { container, previous, tail_lines, ..LogParams::default() };
        pods.logs(&pod.name_any(), &params).await.map_err(self.failed("read the log"))
    }
}
