//! etcd under Terraform: kelson renders, the user applies, and kelson sees to the members.

use super::{
    REGION, assert_members, assert_workers_serve, destroy, kelson, manifest, refusal, remembered,
};
use crate::harness::Rig;
use crate::harness::load::Writer;

const RENDER: &str = "apply -f cluster.yaml --target=terraform --out out";
const RESTORE: &str = "etcd restore --yes --wait 4m";

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_cluster_of_terraforms_grows_shrinks_and_is_restored() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let Some(()) = rig.install_tofu().await else { return };
    let apply = async |render: &str| {
        kelson(&rig, render).await;
        rig.tofu("apply -auto-approve").ok().await;
        kelson(&rig, "validate cluster --wait 5m").await;
    };
    rig.write("cluster.yaml", &manifest(&[("a", "a")], 1));
    apply(RENDER).await;
    kelson(&rig, "export kubeconfig --admin").await;
    let writer = Writer::start(&rig).await;

    rig.write("cluster.yaml", &manifest(&[("a", "a"), ("b", "b"), ("c", "c")], 1));
    apply(RENDER).await;
    assert_members(&rig, &["a", "b", "c"]).await;

    // A retirement can be taken back, until Terraform has acted on it.
    rig.write("smaller.yaml", &manifest(&[("a", "a"), ("b", "b")], 1));
    kelson(&rig, "etcd retire -f smaller.yaml --yes").await;
    assert_members(&rig, &["a", "b"]).await;
    kelson(&rig, "etcd retire --yes").await;
    kelson(&rig, "validate cluster --wait 5m").await;
    assert_members(&rig, &["a", "b", "c"]).await;

    rig.write("cluster.yaml", &manifest(&[("c", "c")], 1));
    let shrink = format!("{RENDER} --delete-group control-plane-a --delete-group control-plane-b");
    assert!(refusal(&rig, &shrink).await.contains("etcd main still counts a, b"));
    kelson(&rig, "etcd retire -f cluster.yaml --yes").await;
    apply(&shrink).await;
    assert_members(&rig, &["c"]).await;
    writer.finish(&rig).await;

    rig.remember("kept").await;
    kelson(&rig, "etcd backup").await;
    destroy(&rig, &["c"]).await;
    assert!(refusal(&rig, RESTORE).await.contains("run `terraform apply`"));
    rig.tofu("apply -auto-approve").ok().await;
    kelson(&rig, RESTORE).await;
    assert_eq!(remembered(&rig).await, "kept");
    assert_workers_serve(&rig).await;
    rig.tofu("plan -detailed-exitcode").ok().await;
}
