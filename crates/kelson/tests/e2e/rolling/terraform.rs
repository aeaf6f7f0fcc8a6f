//! kelson renders, the user applies, kelson rolls.

use super::{MINIMAL, REGION, WORKERS, assert_rolled, ids, kubelet};
use crate::harness::Rig;

const NAME: &str = "minimal.k8s.local";

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_cluster_of_terraforms_is_upgraded() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let Some(()) = rig.install_tofu().await else { return };
    rig.write("cluster.yaml", &MINIMAL.replace("1.34.3", "1.33.4").replace("Size: 2", "Size: 1"));
    rig.kelson("apply -f cluster.yaml --target=terraform --out out").ok().await;
    rig.tofu("apply -auto-approve").ok().await;
    rig.kelson(&format!("export kubeconfig {NAME} --admin")).ok().await;
    rig.kelson(&format!("validate cluster {NAME} --wait 4m")).ok().await;

    let upgrade = format!("upgrade cluster {NAME} --kubernetes-version 1.34.3");
    rig.kelson(&format!("{upgrade} --yes --target=terraform --out out")).ok().await;
    rig.tofu("apply -auto-approve").ok().await;

    // Its template is at 1.34 already, and the control plane is not.
    let worker = ids(&rig, WORKERS).await.pop_first().unwrap();
    rig.kelson(&format!("delete instance {worker} --name {NAME} --yes")).ok().await;
    let successor = ids(&rig, WORKERS).await.into_iter().find(|id| *id != worker).unwrap();
    assert_eq!(kubelet(&rig, &successor).await, "1.33.4");

    let rolled = rig.kelson(&format!("rolling-update cluster {NAME} --yes")).ok().await;
    assert!(
        rolled.contains(&format!("{successor} (workers): kubelet 1.33.4 -> 1.34.3")),
        "{rolled}"
    );
    assert_rolled(&rig, NAME, "1.34.3").await;
    assert_eq!(rig.kelson(&upgrade).ok().await, "No upgrade required\n");
    rig.tofu("plan -detailed-exitcode").ok().await;
}
