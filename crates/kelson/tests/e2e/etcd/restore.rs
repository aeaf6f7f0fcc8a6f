//! Backups, and the ways back from one.

use serde_json::json;

use super::{
    NAME, REGION, WORKERS, assert_members, assert_workers_serve, destroy, get, kelson, manifest,
    refusal, remembered, status_says,
};
use crate::harness::{Rig, eventually};

const CONTROL_PLANE_A: &str = "control-plane-a";
const MOVE: &str = "apply -f cluster.yaml --yes --allow-data-loss --wait 0";
const RESTORE: &str = "etcd restore --yes --wait 3m";

/// Backs up a minimal cluster, lets `mishap` befall it, destroys the rest of etcd, and restores.
pub(crate) async fn a_backup_outlives_every_member_and_volume(rig: &Rig, mishap: impl Future) {
    let (worker, earlier) = (rig.instance(WORKERS).await, remembered(rig).await);
    rig.remember("before").await;
    let backup = kelson(rig, "etcd backup").await;
    rig.remember("after").await;
    let seen = get(rig, "secret after").await["metadata"]["resourceVersion"].take();

    mishap.await;
    destroy(rig, &["a"]).await;
    status_says(rig, "etcd main has no quorum").await;
    assert!(kelson(rig, RESTORE).await.contains(backup.trim()));

    assert_eq!(remembered(rig).await, format!("before {earlier}"));
    let watch = format!(
        "/api/v1/secrets?watch=1&timeoutSeconds=5&resourceVersion={}",
        seen.as_str().unwrap()
    );
    assert!(rig.kubectl(&format!("get --raw {watch}")).ok().await.contains(r#""code":410"#));
    assert!(rig.machines(WORKERS).await.iter().any(|it| it.instance == worker));
    assert_workers_serve(rig).await;

    assert!(kelson(rig, "validate cluster").await.contains("Last backup of main: "));
    let metrics = rig.shell(CONTROL_PLANE_A, "curl -sS 127.0.0.1:3985/metrics").ok().await;
    for sample in [
        "kelson_etcd_healthy{etcd=\"main\"} 1\n",
        "kelson_etcd_last_backup_timestamp_seconds{etcd=\"events\"} 1",
        "kelson_certificate_expiry_timestamp_seconds{certificate=\"kube-apiserver\"} ",
    ] {
        assert!(metrics.contains(sample), "{metrics}");
    }
    // The successor asked for volumes that were gone, which is no matter of rights.
    assert_eq!(
        rig.denials().await.into_iter().filter(|it| it.contains("s3:")).collect::<Vec<_>>(),
        [""; 0]
    );
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_backup_comes_back_into_a_running_a_moved_and_a_new_cluster() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let in_zone = |zone, workers| {
        let quota = json!({"name": "ETCD_QUOTA_BACKEND_BYTES", "value": "120000000"});
        let manager = json!({"backupInterval": "10s", "env": [quota]});
        let events = r#""name":"events""#;
        manifest(&[("a", zone)], workers)
            .replace(events, &format!(r#"{events},"manager":{manager}"#))
    };
    rig.apply(&in_zone("a", 1)).await;
    rig.remember("first").await;
    let first = kelson(&rig, "etcd backup").await;
    rig.remember("second").await;
    kelson(&rig, "etcd backup").await;
    a_damaged_backup_changes_nothing(&rig).await;

    // One worker is in the backup, and the other has joined since.
    rig.apply(&in_zone("a", 2)).await;
    assert_workers_serve(&rig).await;
    kelson(&rig, &format!("{RESTORE} --backup {first}")).await;
    assert_eq!(remembered(&rig).await, "first");
    assert_workers_serve(&rig).await;
    let bindings = get(&rig, "configmaps -n kube-system -l kelson/instance").await;
    assert_eq!(bindings["items"].as_array().unwrap().len(), 2);
    free_space_is_given_back(&rig).await;
    a_full_database_takes_writes_again(&rig).await;
    let listed = kelson(&rig, "etcd list").await;
    let scheduled =
        |ring| listed.lines().filter(|it| it.contains("events") && it.contains(ring)).count();
    assert!(scheduled("daily") == 1 && (2..=12).contains(&scheduled("recent")), "{listed}");

    // The only control-plane node gets another address, which no worker knows.
    rig.remember("third").await;
    rig.write("cluster.yaml", &in_zone("b", 2));
    a_failing_backup_stops_the_move(&rig).await;
    kelson(&rig, MOVE).await;
    status_says(&rig, "a (empty)").await;
    kelson(&rig, RESTORE).await;
    assert_eq!(remembered(&rig).await, "first third");
    assert_members(&rig, &["a"]).await;
    assert_workers_serve(&rig).await;

    kelson(&rig, &format!("delete cluster {NAME} --yes")).await;
    assert!(kelson(&rig, "etcd list").await.contains(first.trim()));
    rig.apply(&in_zone("a", 1)).await;
    assert_eq!(remembered(&rig).await, "");
    kelson(&rig, &format!("{RESTORE} --backup {first}")).await;
    assert_eq!(remembered(&rig).await, "first");
    assert_workers_serve(&rig).await;
}

async fn a_damaged_backup_changes_nothing(rig: &Rig) {
    let config = aws_sdk_s3::config::Builder::from(&rig.aws).force_path_style(true).build();
    let (s3, bucket) = (aws_sdk_s3::Client::from_conf(config), kelson_sandbox::STATE_BUCKET);
    let key = format!("{NAME}/kelson/backups/etcd/main/manual-1.backup");
    let whole = s3.get_object().bucket(bucket).key(&key).send().await.unwrap().body;
    let mut bytes = whole.collect().await.unwrap().to_vec();
    bytes[5000] ^= 1;
    s3.put_object().bucket(bucket).key(&key).body(bytes.into()).send().await.unwrap();

    assert!(refusal(rig, "etcd list --verify").await.contains("1 backup cannot be restored"));
    assert!(refusal(rig, RESTORE).await.contains("nothing was changed"));
    assert!(refusal(rig, "etcd restore --backup never").await.contains("has no backup \"never\""));
    assert_eq!(remembered(rig).await, "first second");
}

async fn free_space_is_given_back(rig: &Rig) {
    let waste = r#"head -c 1000000 /dev/zero | tr '\0' x > /tmp/value
        for _ in $(seq 80); do etcdctl put /waste < /tmp/value; done
        etcdctl compact --physical "$(etcdctl del /waste -w fields | sed -n 's/"Revision" : //p')""#;
    rig.etcdctl(CONTROL_PLANE_A, 4002, waste).ok().await;
    eventually("etcd is defragmented", async || {
        let script = "journalctl -u kelson-agent | grep defragmenting
                      test $(stat -c %s /var/lib/etcd/events/data/member/snap/db) -lt 30000000";
        rig.shell(CONTROL_PLANE_A, script).attempt().await
    })
    .await;
}

async fn a_full_database_takes_writes_again(rig: &Rig) {
    let fill = "while etcdctl put /waste < /tmp/value; do :; done 2>&1";
    assert!(
        rig.etcdctl(CONTROL_PLANE_A, 4002, fill).ok().await.contains("database space exceeded")
    );
    eventually("etcd takes writes", async || {
        let script = "test $(stat -c %s /var/lib/etcd/events/data/member/snap/db) -lt 30000000 &&
                      etcdctl put /waste small";
        rig.etcdctl(CONTROL_PLANE_A, 4002, script).attempt().await
    })
    .await;
}

/// The only etcd member's volume stays for as long as it holds writes that no backup has.
async fn a_failing_backup_stops_the_move(rig: &Rig) {
    const SNAPSHOTS: &str = "/var/lib/kelson/snapshots";
    rig.shell(CONTROL_PLANE_A, &format!("mount -t tmpfs -o ro none {SNAPSHOTS}")).ok().await;
    assert!(refusal(rig, MOVE).await.contains("no backup was made"));
    rig.shell(CONTROL_PLANE_A, &format!("umount {SNAPSHOTS}")).ok().await;
}
