//! Empties a Node through the eviction API, so that disruption budgets hold.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::options::RollOptions;
use crate::cluster::Kubernetes;
use crate::inspect::{CORDONED, is_ready, qualified};
use crate::{Event, Result, Session};

const RETRY_EVERY: Duration = Duration::from_secs(1);
/// kOps' taint for a Node that a roll is about to replace.
const SCHEDULED_FOR_UPDATE: &str = "kops.k8s.io/scheduled-for-update";
const UNBALANCED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// What a cordon overwrites, which may be another's cordon.
#[derive(Serialize, Deserialize)]
struct Before {
    unschedulable: Option<bool>,
    unbalanced: Option<String>,
}

impl Before {
    fn of(node: &Node) -> Option<Self> {
        serde_json::from_str(node.annotations().get(CORDONED)?).ok()
    }
}

/// Why a Node is not empty yet. The later the variant, the more it is worth telling.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
enum Obstacle {
    #[error("pod {0} is stopping")]
    Stopping(String),
    #[error("pod {0} may not leave: {1}")]
    Refused(String, String),
    #[error("{0}")]
    Failed(String),
}

impl Kubernetes {
    /// Cordons `node`, and returns when its pods are gone. Whatever is in the way is tried again
    /// until the time is up, and is then the error.
    pub(super) async fn drain(
        &self,
        session: &Session,
        node: &str,
        options: &RollOptions,
    ) -> Result<(), String> {
        let (began, mut told, mut residents) = (Instant::now(), BTreeSet::new(), None);
        loop {
            let obstacles = self
                .evict_all(node, &mut residents, options.disable_eviction)
                .await
                .unwrap_or_else(|error| vec![Obstacle::Failed(error.in_short())]);
            let Some(worst) = obstacles.iter().max() else { return Ok(()) };
            if began.elapsed() >= options.drain_timeout {
                return Err(worst.to_string());
            }
            for obstacle in &obstacles {
                if let Obstacle::Refused(pod, _) = obstacle
                    && told.insert(pod.clone())
                {
                    session.emit(Event::Happened(&format!("Draining {node}: {obstacle}")));
                }
            }
            session.emit(Event::Began(&format!("Draining {node}: {worst}")));
            sleep(RETRY_EVERY).await;
        }
    }

    /// Keeps new pods off `node`, and takes it out of load balancers. A machine that never joined
    /// has no Node.
    pub(super) async fn cordon(&self, node: &str) -> Result<Option<Node>> {
        let found = Api::<Node>::all(self.client()).get_opt(node).await;
        let Some(found) = found.map_err(self.failed(format!("cordon {node}")))? else {
            return Ok(None);
        };
        let before = Before {
            unschedulable: found.spec.as_ref().and_then(|spec| spec.unschedulable),
            unbalanced: found.labels().get(UNBALANCED).cloned(),
        };
        let before = json!(Before::of(&found).unwrap_or(before)).to_string();
        let cordon = json!({
            "metadata": { "labels": { UNBALANCED: "" }, "annotations": { CORDONED: before } },
            "spec": { "unschedulable": true },
        });
        self.patch_node(node, &cordon).await.map_err(self.failed(format!("cordon {node}")))
    }

    /// Leaves `node` as it was before kelson cordoned it, and says whether kelson had.
    pub(crate) async fn uncordon(&self, node: &str) -> Result<bool> {
        let lift = async {
            let found = Api::<Node>::all(self.client()).get_opt(node).await?;
            let Some(before) = found.as_ref().and_then(Before::of) else { return Ok(false) };
            let undo = json!({
                "metadata": {
                    "labels": { UNBALANCED: before.unbalanced },
                    "annotations": { CORDONED: null },
                },
                "spec": { "unschedulable": before.unschedulable },
            });
            self.patch_node(node, &undo).await.map(|_| true)
        };
        lift.await.map_err(self.failed(format!("uncordon {node}")))
    }

    async fn patch_node(&self, node: &str, patch: &Value) -> kube::Result<Option<Node>> {
        match Api::all(self.client())
            .patch(node, &PatchParams::default(), &Patch::Merge(patch))
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            patched => patched.map(Some),
        }
    }

    /// Makes the scheduler prefer other Nodes to `name`.
    pub(super) async fn steer_away(&self, name: &str) -> Result<()> {
        let nodes = Api::<Node>::all(self.client());
        let attempt = async || {
            let Some(node) = nodes.get_opt(name).await? else { return Ok(()) };
            let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
            taints.retain(|taint| taint.key != SCHEDULED_FOR_UPDATE);
            let (key, effect) = (SCHEDULED_FOR_UPDATE.to_owned(), "PreferNoSchedule".to_owned());
            taints.push(Taint { key, effect, ..Taint::default() });
            // The list is replaced as a whole, so it must still be the one that was read.
            let patch = json!({
                "metadata": { "resourceVersion": node.metadata.resource_version },
                "spec": { "taints": taints },
            });
            nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
        };
        let tainted = match attempt().await {
            Err(kube::Error::Api(status)) if status.code == 409 => attempt().await,
            first => first,
        };
        tainted.map_err(self.failed(format!("taint {name}")))
    }

    /// `residents` are the pods of the first look. One that has come since and tolerates the cordon
    /// is left, as its successor would come too.
    async fn evict_all(
        &self,
        node: &str,
        residents: &mut Option<BTreeSet<String>>,
        deletes: bool,
    ) -> Result<Vec<Obstacle>> {
        let Some(cordoned) = self.cordon(node).await? else { return Ok(Vec::new()) };
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let mut pods = self.list(on_node, must_leave).await?;
        let uid = |pod: &Pod| pod.uid().unwrap_or_default();
        let residents = residents.get_or_insert_with(|| pods.iter().map(uid).collect());
        pods.retain(|pod| residents.contains(&uid(pod)) || !tolerates_cordon(pod));
        let obstacles = try_join_all(pods.iter().map(|pod| self.evict(pod, deletes))).await?;
        // Only a kubelet that works can report that a pod has stopped.
        let counts =
            |obstacle: &Obstacle| is_ready(&cordoned) || !matches!(obstacle, Obstacle::Stopping(_));
        Ok(obstacles.into_iter().flatten().filter(counts).collect())
    }

    /// Asks a pod to leave, and says why it is still there.
    async fn evict(&self, pod: &Pod, deletes: bool) -> Result<Option<Obstacle>> {
        let name = qualified(pod);
        if pod.metadata.deletion_timestamp.is_some() {
            return Ok(Some(Obstacle::Stopping(name)));
        }
        let api = Api::<Pod>::namespaced(self.client(), &pod.namespace().unwrap_or_default());
        let asked = if deletes {
            api.delete(&pod.name_any(), &DeleteParams::default()).await.map(drop)
        } else {
            api.evict(&pod.name_any(), &EvictParams::default()).await.map(drop)
        };
        match asked {
            Ok(()) => Ok(Some(Obstacle::Stopping(name))),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(kube::Error::Api(status)) => {
                // The cause names the budget, which the message does not.
                let cause = status.details.as_ref().and_then(|details| details.causes.first());
                let why = cause.map_or(&status.message, |cause| &cause.message);
                Ok(Some(Obstacle::Refused(name, why.clone())))
            }
            Err(error) => Err(self.failed(format!("evict pod {name}"))(error)),
        }
    }
}

/// A DaemonSet's pods would come straight back, and a static pod cannot be evicted.
fn must_leave(pod: &Pod) -> bool {
    !pod.owner_references().iter().any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
}

fn tolerates_cordon(pod: &Pod) -> bool {
    let mut tolerations = pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten());
    tolerations.any(|it| {
        matches!(it.key.as_deref(), None | Some("" | "node.kubernetes.io/unschedulable"))
            && matches!(it.effect.as_deref(), None | Some("" | "NoSchedule"))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;
    use std::sync::{Arc, Mutex};

    use axum::http::StatusCode;
    use axum::routing::{MethodRouter, get, post};
    use axum::{Json, Router};
    use serde_json::Value;

    use super::*;

    fn for_a_minute() -> RollOptions {
        RollOptions { drain_timeout: Duration::from_mins(1), ..RollOptions::default() }
    }

    /// A Node with a DaemonSet's pod and `web`, whose budget lets it go after `held_for`. Unless
    /// the Node is `ready`, `web` then stays, as it does for want of a kubelet.
    fn node(ready: bool, held_for: Duration) -> Kubernetes {
        let pod = |name, kind| {
            let owner = json!({ "apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "" });
            json!({ "metadata": { "name": name, "namespace": "shop", "ownerReferences": [owner] } })
        };
        let pods = Arc::new(Mutex::new(vec![pod("logs", "DaemonSet"), pod("web", "ReplicaSet")]));
        let (listed, began) = (pods.clone(), Instant::now());
        let list = async move || Json(json!({ "metadata": {}, "items": *listed.lock().unwrap() }));
        let evict = async move || {
            if began.elapsed() < held_for {
                let details = json!({ "causes": [{ "message": "The disruption budget web needs 2 healthy pods" }] });
                return (
                    StatusCode::TOO_MANY_REQUESTS,
                    Json(json!({ "status": "Failure", "code": 429, "details": details })),
                );
            }
            pods.lock().unwrap().truncate(if ready { 1 } else { 2 });
            (StatusCode::CREATED, Json(json!({ "status": "Success", "code": 201 })))
        };
        serving(ready, get(list), post(evict))
    }

    fn serving(ready: bool, list: MethodRouter, evict: MethodRouter) -> Kubernetes {
        let condition =
            json!({ "type": "Ready", "status": if ready { "True" } else { "Unknown" } });
        let node = json!({ "metadata": {}, "status": { "conditions": [condition] } });
        Kubernetes::scripted(
            Router::new()
                .route("/api/v1/nodes/i-1", get(Json(node.clone())).patch(Json(node)))
                .route("/api/v1/pods", list)
                .route("/api/v1/namespaces/shop/pods/web/eviction", evict),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn a_budget_is_waited_for_and_named() {
        let (session, node) = (Session::new(|_| {}), node(true, Duration::from_secs(90)));
        assert_eq!(
            node.drain(&session, "i-1", &for_a_minute()).await.unwrap_err(),
            "pod shop/web may not leave: The disruption budget web needs 2 healthy pods"
        );
        node.drain(&session, "i-1", &for_a_minute()).await.unwrap();
    }

    /// A Node on which each evicted pod is followed by another with these tolerations, and how many
    /// have been evicted.
    fn refilling(tolerations: Value) -> (Kubernetes, Arc<AtomicUsize>) {
        let evicted = Arc::new(AtomicUsize::new(0));
        let (listed, counted) = (evicted.clone(), evicted.clone());
        let list = async move || {
            let uid = listed.load(Relaxed).to_string();
            let metadata = json!({ "name": "web", "namespace": "shop", "uid": uid });
            let spec = json!({ "containers": [], "tolerations": tolerations });
            Json(json!({ "metadata": {}, "items": [{ "metadata": metadata, "spec": spec }] }))
        };
        let evict = async move || {
            counted.fetch_add(1, Relaxed);
            (StatusCode::CREATED, Json(json!({ "status": "Success", "code": 201 })))
        };
        (serving(true, get(list), post(evict)), evicted)
    }

    #[tokio::test(start_paused = true)]
    async fn a_pod_that_tolerates_the_cordon_is_evicted_once() {
        let session = Session::new(|_| {});
        let (node, evicted) = refilling(json!([{ "operator": "Exists", "effect": "NoSchedule" }]));
        node.drain(&session, "i-1", &for_a_minute()).await.unwrap();
        assert_eq!(evicted.load(Relaxed), 1);

        let (node, _) = refilling(json!([{ "operator": "Exists", "effect": "NoExecute" }]));
        assert_eq!(
            node.drain(&session, "i-1", &for_a_minute()).await.unwrap_err(),
            "pod shop/web is stopping"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn on_a_dead_node_budgets_hold_and_stopping_pods_are_not_waited_for() {
        let (session, node) = (Session::new(|_| {}), node(false, Duration::from_secs(90)));
        node.drain(&session, "i-1", &for_a_minute()).await.unwrap_err();
        node.drain(&session, "i-1", &for_a_minute()).await.unwrap();
    }
}
