//! What the commands make of Karpenter's machines, in an account where none boots.

use serde_json::Value;

use super::launch::{items, launch};
use super::{NAME, json, manifest, nothing_is_left};
use crate::harness::{REGION, Rig};

#[tokio::test]
async fn karpenters_machines_are_listed_outdated_paused_and_deleted() {
    let rig = Rig::api_only(REGION).await;
    rig.apply(&manifest(&[])).await;
    let (steady, _) = (launch_one(&rig, "steady").await, launch_one(&rig, "batch").await);
    assert_eq!(json(&rig, "plan -f cluster.yaml").await["changes"], Value::Array(Vec::new()));
    assert_eq!(standing(&rig, &steady).await, "UpToDate");

    rig.write("cluster.yaml", &manifest(&["steady:spec.kubelet.maxPods=50"]));
    let plan = rig.kelson("plan -f cluster.yaml").ok().await;
    assert!(
        plan.contains(
            "1 machine will be replaced by Karpenter, which begins at once: 1 of steady."
        ),
        "{plan}"
    );
    rig.kelson("apply -f cluster.yaml --yes").ok().await;
    assert_eq!(standing(&rig, &steady).await, "NeedsUpdate");
    let roll = json(&rig, &format!("rolling-update cluster {NAME} --cloudonly")).await;
    assert_eq!(roll["machines"][0]["reasons"][0], "kubelet.config.maxPods", "{roll}");

    let whole = manifest(&[]);
    rig.write("cluster.yaml", whole.rsplit_once("---").unwrap().0);
    let refused = rig.kelson("apply -f cluster.yaml --yes").end().await;
    assert!(refused.stderr.contains("--delete-group batch"), "{refused:?}");

    let objects = published(&rig, "batch").await;
    let removal = rig.kelson("apply -f cluster.yaml --yes --delete-group batch").end().await;
    assert!(removal.status == 0 && removal.stderr.contains("(batch)"), "{removal:?}");
    // As after a removal that was killed.
    let left = launch(&aws_sdk_ec2::Client::new(&rig.aws), NAME, &objects[0], &objects[1]).await;
    let rest = rig.kelson("apply -f cluster.yaml --yes").end().await;
    assert!(rest.stderr.contains(&format!("Terminated {left}")), "{rest:?}");

    rig.kelson(&format!("pause {NAME} --yes --cloudonly")).ok().await;
    assert_eq!(json(&rig, &format!("get instances --name {NAME}")).await, Value::Array(Vec::new()));
    rig.kelson(&format!("resume {NAME} --yes")).ok().await;
    launch_one(&rig, "steady").await;
    nothing_is_left(&rig).await;
}

/// The class and the pool of `group`.
async fn published(rig: &Rig, group: &str) -> Value {
    let store = rig.store(NAME);
    let key = store.location().addon(&format!("karpenter.{group}"));
    store.bucket().get_json::<Value>(&key).await.unwrap().unwrap()["objects"].take()
}

async fn launch_one(rig: &Rig, group: &str) -> String {
    let objects = published(rig, group).await;
    launch(&aws_sdk_ec2::Client::new(&rig.aws), NAME, &objects[0], &objects[1]).await
}

async fn standing(rig: &Rig, id: &str) -> Value {
    let listed = json(rig, &format!("get instances --name {NAME}")).await;
    items(&listed).find(|machine| machine["id"] == id).unwrap()["status"].clone()
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn opentofu_publishes_the_same_objects() {
    let rig = Rig::api_only(REGION).await;
    let Some(()) = rig.install_tofu().await else { return };
    let part = "steady:spec.additionalUserData=[{name: a.sh, type: text/x-shellscript, content: 'echo \"${HOME}\" %{x}'}]";
    rig.write("cluster.yaml", &manifest(&[part]));
    rig.kelson("apply -f cluster.yaml --target=terraform --out out").ok().await;
    rig.tofu("apply -auto-approve").ok().await;
    let machine = launch_one(&rig, "steady").await;
    rig.tofu("plan -detailed-exitcode").ok().await;
    let status = rig.kelson(&format!("status {NAME} -o json")).end().await.stdout;
    let drift = &serde_json::from_str::<Value>(&status).unwrap()["drift"];
    assert_eq!(drift["changes"], Value::Array(Vec::new()), "{status}");
    assert_eq!(standing(&rig, &machine).await, "UpToDate");
    nothing_is_left(&rig).await;
}
