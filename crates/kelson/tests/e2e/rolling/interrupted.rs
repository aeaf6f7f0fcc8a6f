//! Rolls that are killed, rolls that must stop, and a group that is removed.

use super::{CONTROL_PLANE, MINIMAL, REGION, WORKERS, assert_rolled, ids, serve};
use crate::harness::Rig;

const NAME: &str = "minimal.k8s.local";
const ROLL: &str = "rolling-update cluster minimal.k8s.local --yes --validate-count 1";

/// For the last group of the manifest. The agent's script then has nowhere to write.
const BROKEN: &str = "  additionalUserData:
    - name: 0-broken.sh
      type: text/x-shellscript
      content: |
        #!/bin/sh
        touch /etc/kelson
";

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_roll_is_finished_after_a_kill_and_stops_at_a_broken_machine() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    rig.apply(MINIMAL).await;
    serve(&rig).await;
    let every_kubelet = "  kubelet: {maxPods: 50}\n  masterKubelet: {maxPods: 50}\n  networking:";
    let manifest = MINIMAL.replace("  networking:", every_kubelet);

    killed_three_times(&rig, &manifest).await;
    broken_user_data(&rig, &manifest).await;
    a_renamed_group_is_drained(&rig, &manifest).await;
}

async fn killed_three_times(rig: &Rig, manifest: &str) {
    let before = ids(rig, "").await;
    rig.apply(manifest).await;
    let preview = rig.kelson(&format!("rolling-update cluster {NAME}")).ok().await;
    assert_eq!(preview.matches("): kubelet.config.maxPods\n").count(), 3, "{preview}");

    // With the only API server gone; with a worker out of its group; and with one cordoned.
    for words in ["Terminated", "Detached", "Draining"] {
        rig.kill_at(ROLL, words, NAME).await;
    }
    rig.kelson(ROLL).ok().await;

    let after = ids(rig, "").await;
    assert!(after.is_disjoint(&before) && after.len() == 3, "{before:?} became {after:?}");
    let launched = aws_sdk_ec2::Client::new(&rig.aws).describe_instances().send().await.unwrap();
    assert_eq!(launched.reservations().len(), 6, "a machine was replaced twice");
    assert_rolled(rig, NAME, "1.34.3").await;
}

async fn broken_user_data(rig: &Rig, manifest: &str) {
    let (control_plane, workers) = (ids(rig, CONTROL_PLANE).await, ids(rig, WORKERS).await);
    rig.write("cluster.yaml", &format!("{manifest}  rollingUpdate: {{maxSurge: 2}}\n{BROKEN}"));
    let apply =
        rig.kelson("apply -f cluster.yaml --yes --roll --validation-timeout 30s").end().await;
    let again = rig.kelson(&format!("{ROLL} --validation-timeout 5s")).end().await;

    let now = ids(rig, WORKERS).await;
    let [broken] = &*now.difference(&workers).collect::<Vec<_>>() else {
        panic!("{now:?}: {apply:?}")
    };
    assert!(now.is_superset(&workers) && ids(rig, CONTROL_PLANE).await == control_plane, "{now:?}");
    for stopped in [apply, again] {
        eprintln!("{}", stopped.stderr);
        assert!(
            stopped.status == 1
                && stopped.stderr.contains(&format!("{broken} (workers) has not been heard from"))
        );
    }

    // Taking the change back replaces the broken machine and the detached one, and not the third.
    rig.write("cluster.yaml", manifest);
    rig.kelson("reconcile cluster -f cluster.yaml --yes --validate-count 1").ok().await;
    let reverted = ids(rig, WORKERS).await;
    assert!(
        reverted.len() == 2
            && reverted.intersection(&workers).count() == 1
            && !reverted.contains(*broken),
        "{reverted:?}"
    );
    assert_rolled(rig, NAME, "1.34.3").await;
}

async fn a_renamed_group_is_drained(rig: &Rig, manifest: &str) {
    let keep = |pods: u32| {
        format!(r#"patch pdb web --type merge -p '{{"spec": {{"minAvailable": {pods}}}}}'"#)
    };
    let workers = ids(rig, WORKERS).await;
    rig.kubectl(&keep(2)).ok().await;
    rig.write(
        "cluster.yaml",
        &manifest.replace("name: workers", "name: others").replace("Size: 2", "Size: 1"),
    );
    let held = rig
        .kelson("apply -f cluster.yaml --yes --delete-group workers --drain-timeout 30s")
        .end()
        .await;
    assert!(
        held.status == 1 && held.stderr.contains("The disruption budget web needs 2"),
        "{held:?}"
    );
    assert_eq!(ids(rig, WORKERS).await, workers);

    rig.kubectl(&keep(1)).ok().await;
    rig.kelson("apply -f cluster.yaml --yes").ok().await;
    let other = ids(rig, "others").await.pop_first().unwrap();
    let places = rig.kubectl("get pods -l app=web -o jsonpath={..nodeName}").ok().await;
    assert_eq!(places, format!("{other} {other}"));
    assert!(ids(rig, WORKERS).await.is_empty());

    // With nowhere left to go, the last pod holds up `delete ig`, which leaves the group as it was.
    let held =
        rig.kelson(&format!("delete ig others --name {NAME} --yes --drain-timeout 5s")).end().await;
    assert!(
        held.status == 1 && held.stderr.contains("The disruption budget web needs 1"),
        "{held:?}"
    );
    rig.kubectl("delete pdb --all --all-namespaces").ok().await;
    rig.kelson(&format!("delete ig others --name {NAME} --yes --drain-timeout 1m")).ok().await;
    assert_eq!(rig.kubectl("get pods -l app=web -o jsonpath={..nodeName}").ok().await, "");
}
