//! Lets the pods that one drain has moved start again before the next drain.
//!
//! Without a disruption budget, nothing else would keep two drains in a row from stopping all of a
//! workload's replicas.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;

use crate::Result;
use crate::cluster::Kubernetes;

/// How many pods serve, by the UID of their ReplicaSet or StatefulSet.
#[derive(Default)]
pub(super) struct Replicas(BTreeMap<String, usize>);

impl Replicas {
    /// Those of the workloads that have a pod on one of `nodes`.
    pub(super) async fn on(kubernetes: &Kubernetes, nodes: &[&str]) -> Result<Self> {
        let residents = nodes.iter().map(|node| {
            let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
            kubernetes.list(on_node, |pod| workload(pod).is_some())
        });
        let residents = try_join_all(residents).await?.concat();
        Self::of(kubernetes, residents.iter().filter_map(workload).collect()).await
    }

    /// Whether each of these workloads has as many again.
    pub(super) async fn are_back(&self, kubernetes: &Kubernetes) -> Result<bool> {
        let Self(now) = Self::of(kubernetes, self.0.keys().collect()).await?;
        Ok(self.0.iter().all(|(workload, then)| now.get(workload) >= Some(then)))
    }

    async fn of(kubernetes: &Kubernetes, workloads: BTreeSet<&String>) -> Result<Self> {
        if workloads.is_empty() {
            return Ok(Self::default());
        }
        let is_wanted = |pod: &Pod| workload(pod).is_some_and(|it| workloads.contains(it));
        let pods = kubernetes.list(ListParams::default(), is_wanted).await?;
        Ok(Self(pods.iter().filter_map(workload).cloned().counts().into_iter().collect()))
    }
}

/// The workload that `pod` serves for, if it does.
fn workload(pod: &Pod) -> Option<&String> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    let serves = pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|it| it.type_ == "Ready" && it.status == "True");
    let mut owners = pod.owner_references().iter().filter(|_| serves);
    owners.find(|it| matches!(&*it.kind, "ReplicaSet" | "StatefulSet")).map(|owner| &owner.uid)
}
