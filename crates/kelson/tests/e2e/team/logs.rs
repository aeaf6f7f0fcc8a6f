use std::fs;

use super::{NAME, follow};
use crate::harness::{CONTROL_PLANE, Rig, WORKERS, eventually};

pub(super) async fn a_line_comes_through_the_api(rig: &Rig) {
    let said = follow(rig, "monitoring#Logs").await;
    assert!(said.contains("Serving securely on") && said.contains(" etcd-events] "), "{said}");

    let worker = rig.instance(WORKERS).await;
    let wrong = rig.kelson(&format!("logs {NAME} etcd --node {worker}")).end().await;
    assert!(wrong.stderr.contains("runs no etcd-main"), "{wrong:?}");
    rig.write("followed", "");
    let script = format!("exec kelson logs {NAME} kube-proxy --node {worker} -f >> followed");
    let starts = || fs::read_to_string(rig.path("followed")).unwrap().matches("Started ").count();
    let restart = async {
        for count in [1, 2] {
            eventually("its start is shown", async || {
                (starts() == count).then_some(()).ok_or_else(|| starts().to_string())
            })
            .await;
            if count == 1 {
                rig.shell(&worker, "systemctl restart kube-proxy").ok().await;
            }
        }
    };
    tokio::select! {
        ended = rig.run("sh", &["-c", &script]).end() => panic!("{ended:?}"),
        () = restart => {}
    }
}

pub(super) async fn a_server_that_will_not_start_says_why(rig: &Rig) {
    let (node, key) = (rig.instance(CONTROL_PLANE).await, "/etc/kubernetes/pki/front-proxy-ca.crt");
    rig.shell(&node, &format!("mv {key} /root; systemctl kill -s KILL kube-apiserver")).ok().await;
    let shown = eventually("the reason is shown", async || {
        let logs = rig.kelson(&format!("logs {NAME} apiserver")).end().await;
        if logs.stdout.contains(&format!("{key}: no such file")) {
            Ok(logs)
        } else {
            Err(format!("{logs:?}"))
        }
    });
    let shown = shown.await;
    assert!(shown.status == 0 && shown.stderr.contains("that it reported at"), "{shown:?}");
    assert!(!shown.stdout.contains("kubelet["), "{shown:?}");
    rig.shell(&node, &format!("mv /root/*.crt {key}; systemctl restart kube-apiserver")).ok().await;
    rig.kelson(&format!("validate cluster {NAME} --wait 3m --interval 2s")).ok().await;
}
