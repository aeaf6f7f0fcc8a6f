//! etcd's members come and go under a client that keeps writing.

use super::{
    CONTROL_PLANE, REGION, assert_members, assert_workers_serve, destroy, kelson, manifest,
    refusal, remembered, status_says,
};
use crate::harness::load::Writer;
use crate::harness::{Rig, eventually};

const APPLY: &str = "apply -f cluster.yaml --yes --wait 5m";
const THREE: [&str; 3] = ["a", "b", "c"];

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn no_acknowledged_write_is_lost_as_members_come_and_go() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let change = async |members: &[_], workers| {
        rig.write("cluster.yaml", &manifest(members, workers));
        kelson(&rig, &format!("{APPLY} --allow-data-loss")).await;
    };
    rig.apply(&manifest(&[("a", "a")], 1)).await;
    let writer = Writer::start(&rig).await;

    change(&[("a", "a"), ("b", "b"), ("c", "b")], 1).await;
    assert_members(&rig, &THREE).await;

    change(&[("a", "a"), ("b", "b"), ("c", "c")], 2).await;
    assert_members(&rig, &THREE).await;

    destroy(&rig, &["b"]).await;
    status_says(&rig, "etcd main lacks the member b").await;
    kelson(&rig, APPLY).await;
    assert_members(&rig, &THREE).await;

    a_partition_heals(&rig).await;
    a_member_that_was_removed_by_hand_returns(&rig).await;
    writer.finish(&rig).await;

    rig.remember("kept").await;
    let backup = kelson(&rig, "etcd backup").await;
    rig.remember("lost").await;
    destroy(&rig, &["a", "b"]).await;
    kelson(&rig, "apply -f cluster.yaml --yes --wait 0").await;
    status_says(&rig, "etcd main has no quorum: a (empty), b (empty), c (isolated)").await;
    kelson(&rig, &format!("etcd restore --yes --wait 5m --backup {backup}")).await;
    assert_members(&rig, &THREE).await;
    assert_eq!(remembered(&rig).await, "kept");

    let writer = Writer::start(&rig).await;
    rig.write("cluster.yaml", &manifest(&[("b", "b")], 2));
    let leaving = "--delete-group control-plane-a --delete-group control-plane-c";
    kelson(&rig, &format!("{APPLY} --allow-data-loss {leaving}")).await;
    assert_members(&rig, &["b"]).await;
    writer.finish(&rig).await;
    assert_workers_serve(&rig).await;
}

/// While one member is cut off from its peers, the others serve, and none of them may leave.
async fn a_partition_heals(rig: &Rig) {
    let node = format!("{CONTROL_PLANE}-a");
    let cut = "nft -f - <<END
        table inet partition {
            chain arriving { type filter hook input priority 0; tcp dport 2380-2383 drop; }
            chain leaving { type filter hook output priority 0; tcp dport 2380-2383 drop; }
        }\nEND";
    rig.shell(&node, cut).ok().await;
    status_says(rig, "etcd main lacks the member a (isolated)").await;
    eventually("the node sends its clients elsewhere", async || {
        rig.shell(&node, "! pidof kube-apiserver").attempt().await
    })
    .await;
    eventually("the others take writes", async || {
        let write = "label --overwrite namespace default partitioned=yes --request-timeout=10s";
        rig.kubectl(write).attempt().await
    })
    .await;
    rig.write("smaller.yaml", &manifest(&[("a", "a"), ("b", "b")], 2));
    let shrink = "apply -f smaller.yaml --yes --allow-data-loss --delete-group control-plane-c";
    let refused = refusal(rig, shrink).await;
    assert!(refused.contains("would have no quorum in a (isolated), b"), "{refused}");

    rig.shell(&node, "nft delete table inet partition").ok().await;
    kelson(rig, "validate cluster --wait 3m").await;
    assert_members(rig, &THREE).await;
}

async fn a_member_that_was_removed_by_hand_returns(rig: &Rig) {
    let remove = "etcdctl member remove $(etcdctl member list | sed -n 's/, started, c, .*//p')";
    // etcd refuses for as long as a member has only just been connected.
    let removal = async || rig.etcdctl(&format!("{CONTROL_PLANE}-b"), 4001, remove).attempt().await;
    eventually("the member is removed", removal).await;
    status_says(rig, "etcd main lacks the member c").await;
    kelson(rig, "validate cluster --wait 4m").await;
    assert_members(rig, &THREE).await;
}
