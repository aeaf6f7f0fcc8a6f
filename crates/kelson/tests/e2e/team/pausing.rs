use std::time::Duration;

use serde_json::json;

use crate::harness::load::Writer;
use crate::harness::{HA, REGION, Rig, WORKERS, eventually};
use crate::rolling::{ids, serve};

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn three_members_come_back_without_their_gateways_or_a_valid_certificate() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let brief = "  name: ha.k8s.local\n  annotations: {kelson/certificate-lifetime: 10m}\n";
    rig.apply(&HA.replace("  name: ha.k8s.local\n", brief).replace("minSize: 3", "minSize: 2"))
        .await;
    let meanwhile = async { tokio::time::sleep(Duration::from_secs(605)).await };
    nothing_is_lost(&rig, "ha.k8s.local", "--delete-nat-gateways", "created NatGateway", meanwhile)
        .await;
    assert_eq!((rig.denials().await, rig.setbacks()), (vec![], vec![]));
}

/// Pauses a cluster that is written to, kills its resumption at `words`, and resumes it.
pub(super) async fn nothing_is_lost(
    rig: &Rig,
    name: &str,
    flags: &str,
    words: &str,
    meanwhile: impl Future<Output = ()>,
) {
    rig.kelson(&format!("export kubeconfig {name} --admin")).ok().await;
    serve(rig).await;
    rig.remember("kept").await;
    let pause = format!("pause {name} --yes {flags}");
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "scratch"},
        "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"},
            "claimRef": {"namespace": "default", "name": "scratch"},
        },
    });
    rig.kubectl("apply -f -").stdin(&volume.to_string()).ok().await;
    let refused = rig.kelson(&pause).end().await;
    assert!(refused.status == 1 && refused.stderr.contains("go with them: scratch"), "{refused:?}");

    let (before, writer) = (ids(rig, "").await, Writer::start(rig).await);
    let paused = rig.kelson(&format!("{pause} --allow-data-loss")).end().await;
    eprintln!("{}{}", paused.stdout, paused.stderr);
    let order = ["Backed up", "Draining", "Resized workers", "Resized control-plane"];
    assert!(paused.status == 0 && order.map(|it| paused.stderr.find(it).unwrap()).is_sorted());
    let are_off = async || ids(rig, "").await.pop_first().map_or(Ok(()), Err);
    eventually("the machines are off", are_off).await;
    assert!(rig.kelson(&format!("status {name}")).ok().await.contains("Paused since"));
    meanwhile.await;

    let resume = format!("resume {name} --yes --wait 5m");
    rig.kill_at(&resume, words, name).await;
    eprintln!("{}", rig.kelson(&resume).ok().await);
    writer.finish(rig).await;
    assert_eq!(rig.kubectl("get secret kept -o jsonpath={.data.word}").ok().await, "a2VwdA==");
    rig.kubectl("rollout status deployment web --timeout=2m").ok().await;
    let after = ids(rig, "").await;
    assert!(after.len() == before.len() && after.is_disjoint(&before));
    assert_eq!(ids(rig, WORKERS).await.len(), 2);
    rig.kelson(&format!("status {name}")).ok().await;
}
