//! Machines are replaced under a cluster that is in use.

mod interrupted;
mod terraform;
mod together;
mod upgrade;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Service;
use kelson_sandbox::TEST_IMAGE;
use kube::Api;
use serde_json::json;

use crate::harness::load::Load;
use crate::harness::{CONTROL_PLANE, MINIMAL, REGION, Rig, WORKERS, eventually};

/// Starts the Service `web`, with two pods on workers and a budget that keeps one. A pod takes some
/// seconds to be ready, so two that left together would be missed.
pub(crate) async fn serve(rig: &Rig) {
    let labels = json!({"app": "web"});
    let container = json!({
        "name": "web", "image": TEST_IMAGE,
        "command": ["sh", "-c", "echo hello > /index.html; sleep 2; httpd -f -h /"],
        "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1},
    });
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 2}});
    let object = |version, kind, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec});
    let objects = [
        object(
            "apps/v1",
            "Deployment",
            json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": pod}),
        ),
        object("v1", "Service", json!({"selector": labels, "ports": [{"port": 80}]})),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            json!({"minAvailable": 1, "selector": {"matchLabels": labels}}),
        ),
    ];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    rig.kubectl("apply -f -").stdin(&list.to_string()).ok().await;
    rig.kubectl("rollout status deployment web --timeout=2m").ok().await;
}

/// Calls the Service through the API server, which fails at once if it has no ready endpoint.
pub(crate) async fn call_web(rig: &Rig) -> Load {
    let client = rig.client().await;
    let services = Api::<Service>::default_namespaced(client.clone());
    let request = kube::core::Request::new(services.resource_url());
    Load::start(move |_| {
        let (client, get) = (client.clone(), request.get_subresource("proxy/", "web:80").unwrap());
        async move { client.request_text(get).await }
    })
}

/// The running machines of the groups whose names begin with `prefix`.
pub(crate) async fn ids(rig: &Rig, prefix: &str) -> BTreeSet<String> {
    rig.machines(prefix).await.into_iter().map(|machine| machine.instance).collect()
}

/// The release of a Node's kubelet, once that has reported.
async fn kubelet(rig: &Rig, node: &str) -> String {
    let read = format!(
        "get node {node} -o jsonpath={{.status.nodeInfo.kubeletVersion}} --request-timeout=5s"
    );
    eventually(&format!("the kubelet of {node} reports"), async || {
        let version = rig.kubectl(&read).attempt().await?;
        version.get(1..7).map(str::to_owned).ok_or(version)
    })
    .await
}

/// Every running machine is a Node with this release, and none is left to replace.
pub(crate) async fn assert_rolled(rig: &Rig, cluster: &str, release: &str) {
    let preview = rig.kelson(&format!("rolling-update cluster {cluster}")).ok().await;
    assert!(preview.ends_with("No rolling-update required.\n"), "{preview}");
    for machine in ids(rig, "").await {
        assert_eq!(kubelet(rig, &machine).await, release, "{machine}");
    }
    assert_eq!(rig.denials().await, [""; 0]);
}
