use std::time::Duration;

use serde_json::{Value, json};

use super::{NAME, follow};
use crate::harness::Rig;

async fn who(rig: &Rig, flags: &str) -> Value {
    let review = rig.kubectl(&format!("auth whoami -o json {flags}")).ok().await;
    serde_json::from_str::<Value>(&review).unwrap()["status"]["userInfo"].take()
}

pub(super) async fn the_plugin_outlives_its_certificates(rig: &Rig) {
    let export = format!("export kubeconfig {NAME} --lifetime 10s");
    rig.kelson(&format!("{export} --auth-plugin")).ok().await;
    rig.kelson(&format!("{export} --for brief --kubeconfig brief")).ok().await;
    assert_eq!(who(rig, "--kubeconfig brief").await["username"], "brief");
    let first = who(rig, "").await;

    tokio::time::sleep(Duration::from_secs(11)).await;
    let expired = rig.kubectl("auth whoami --kubeconfig brief").end().await;
    assert!(expired.stderr.contains("must be logged in"), "{expired:?}");
    let later = who(rig, "").await;
    // The extra field has the certificate's fingerprint.
    assert!(later["groups"] == first["groups"] && later["extra"] != first["extra"], "{later}");
    // This takes 12 seconds, with one client.
    let validate =
        format!("validate cluster {NAME} --use-kubeconfig --wait 1s --count 4 --interval 4s");
    rig.kelson(&validate).ok().await;
    assert!(follow(rig, "access#For yourself").await.contains("control-plane"));
}

pub(super) async fn a_colleague_has_the_rights_of_her_groups(rig: &Rig) {
    assert!(follow(rig, "access#For a colleague").await.contains("coredns"));
    rig.kubectl("create rolebinding shop --clusterrole edit --group shop").ok().await;
    rig.kelson(&format!(
        "export kubeconfig {NAME} --for bo --group developers,shop --kubeconfig bo"
    ))
    .ok()
    .await;
    assert_eq!(
        who(rig, "--kubeconfig bo").await["groups"],
        json!(["developers", "shop", "system:authenticated"])
    );
    for (file, action, is_allowed) in [
        ("ana.kubeconfig", "get secrets", false),
        ("bo", "get secrets", true),
        ("bo", "get pods -n kube-system", true),
        ("bo", "get secrets -n kube-system", false),
        ("bo", "get nodes", false),
    ] {
        let tried = rig.kubectl(&format!("{action} --kubeconfig {file}")).end().await;
        assert_eq!(
            (tried.status == 0, tried.stderr.contains("Forbidden")),
            (is_allowed, !is_allowed)
        );
    }
}
