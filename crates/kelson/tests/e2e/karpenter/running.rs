//! A cluster whose workers are all the stand-in's.

use kelson_sandbox::TEST_IMAGE;
use serde_json::{Value, json};

use super::launch::items;
use super::{NAME, manifest, nothing_is_left, stand_in};
use crate::harness::{CONTROL_PLANE, REGION, Rig, eventually};
use crate::rolling::ids;

const EXTRAS: [&str; 3] = [
    "batch:spec.additionalUserData=[{name: a.sh, type: text/x-shellscript, content: \"#!/bin/sh\\necho ran > /run/part\"}]",
    "batch:spec.volumes=[{device: /dev/xvdd, size: 1}]",
    "batch:spec.volumeMounts=[{device: /dev/xvdd, filesystem: ext4, path: /scratch}]",
];

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_stand_in_launches_machines_that_join_drift_pause_and_go() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    tokio::select! {
        never = Box::pin(stand_in::run(&rig)) => match never {},
        () = Box::pin(life_of_a_cluster(&rig)) => {}
    }
}

async fn life_of_a_cluster(rig: &Rig) {
    let annotations = json!({"kelson/addon.karpenter": stand_in::chart()});
    let manifest = |change: &[&str]| {
        let text = manifest(&[&EXTRAS, change].concat());
        text.replacen("metadata:\n", &format!("metadata:\n  annotations: {annotations}\n"), 1)
    };
    rig.apply(&manifest(&[])).await;
    a_pod_gets_a_node_with_its_groups_settings(rig).await;
    assert_eq!(rig.denials().await, [""; 0]);
    karpenter_cannot_touch_the_control_plane(rig).await;

    let (steady, batch) = (ids(rig, "steady").await, ids(rig, "batch").await);
    rig.write("cluster.yaml", &manifest(&["steady:spec.kubelet.maxPods=50"]));
    let rolled = rig.kelson("apply -f cluster.yaml --yes --roll").end().await;
    assert!(rolled.status == 0 && rolled.stderr.contains("Karpenter has replaced"), "{rolled:?}");
    assert!(ids(rig, "steady").await.is_disjoint(&steady) && ids(rig, "batch").await == batch);
    rig.kelson(&format!("rolling-update cluster {NAME} --yes --force --instance-group batch"))
        .ok()
        .await;
    assert!(ids(rig, "batch").await.is_disjoint(&batch));
    rig.kelson(&format!("status {NAME}")).ok().await;

    let paused = rig.kelson(&format!("pause {NAME} --yes")).end().await;
    let order = ["Stopped Karpenter", "Draining", "Resized control-plane", "Terminated"];
    assert!(
        paused.status == 0 && order.map(|it| paused.stderr.find(it).unwrap()).is_sorted(),
        "{paused:?}"
    );
    eventually("the machines are off", async || ids(rig, "").await.pop_first().map_or(Ok(()), Err))
        .await;
    rig.kelson(&format!("resume {NAME} --yes --wait 5m")).ok().await;
    rig.kubectl("rollout status deployment job --timeout=3m").ok().await;

    let removed = rig.kelson(&format!("delete ig batch --name {NAME} --yes")).end().await;
    assert!(removed.status == 0 && removed.stderr.contains("Draining"), "{removed:?}");
    eventually("batch is off", async || ids(rig, "batch").await.pop_first().map_or(Ok(()), Err))
        .await;
    assert_eq!(rig.kubectl("get nodepools -o name").ok().await, "nodepool.karpenter.sh/steady\n");
    assert_eq!(rig.kubectl("get nodeclaims -o name").ok().await.lines().count(), 1);
    nothing_is_left(rig).await;
}

async fn a_pod_gets_a_node_with_its_groups_settings(rig: &Rig) {
    let pod = json!({
        "nodeSelector": {"kops.k8s.io/instancegroup": "batch", "example.com/work": "batch"},
        "tolerations": [{"key": "example.com/work", "operator": "Exists"}],
        "containers": [{"name": "job", "image": TEST_IMAGE, "command": ["sleep", "86400"]}],
        "terminationGracePeriodSeconds": 1,
    });
    let labels = json!({"app": "job"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let job = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "job"}, "spec": spec});
    rig.kubectl("apply -f -").stdin(&job.to_string()).ok().await;
    rig.kubectl("rollout status deployment job --timeout=3m").ok().await;

    let id = rig.instance("batch").await;
    let node: Value =
        serde_json::from_str(&rig.kubectl(&format!("get node {id} -o json")).ok().await).unwrap();
    let taint = json!({"key": "example.com/work", "value": "batch", "effect": "NoSchedule"});
    assert_eq!(node["spec"]["taints"], json!([taint]));
    // The stand-in labels only a Node that has come with Karpenter's taint.
    assert_eq!(node["metadata"]["labels"]["karpenter.sh/nodepool"], "batch");
    assert_eq!(rig.shell(&id, "mountpoint -q /scratch; cat /run/part").ok().await, "ran\n");
    let validated = super::json(rig, &format!("validate cluster {NAME} --wait 1m")).await;
    assert!(items(&validated["nodes"]).any(|node| node["name"] == id), "{validated}");
}

async fn karpenter_cannot_touch_the_control_plane(rig: &Rig) {
    let pods = rig.kubectl("get pods -n kube-system -l app.kubernetes.io/name=karpenter -o json");
    let pods: Value = serde_json::from_str(&pods.ok().await).unwrap();
    let ec2 = stand_in::ec2_of(rig, &pods["items"][0]).await.unwrap();
    let ended =
        ec2.terminate_instances().instance_ids(rig.instance(CONTROL_PLANE).await).send().await;
    assert_eq!(
        ended.unwrap_err().into_service_error().meta().code(),
        Some("UnauthorizedOperation")
    );
}
