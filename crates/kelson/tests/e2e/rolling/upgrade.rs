//! Three control-plane nodes go from one release to the next, under clients and in AWS's time.

use std::fs;
use std::time::{Duration, Instant};

use super::{CONTROL_PLANE, REGION, WORKERS, assert_rolled, call_web, ids, kubelet, serve};
use crate::harness::load::Writer;
use crate::harness::{HA, Rig, eventually};

const NAME: &str = "ha.k8s.local";
const OLD: &str = "1.33.4";
const NEW: &str = "1.34.3";

#[tokio::test]
async fn an_upgrade_loses_no_write_and_no_endpoint() {
    let Some(rig) = Rig::with_delays(REGION).await else { return };
    // Both pods of the Service begin on the one worker, so only their budget keeps one serving.
    rig.apply(&HA.replace(NEW, OLD).replace("minSize: 3", "minSize: 1")).await;
    serve(&rig).await;
    let (control_plane, workers) = (ids(&rig, CONTROL_PLANE).await, ids(&rig, WORKERS).await);

    let (writer, caller) = (Writer::start(&rig).await, call_web(&rig).await);
    let scale_up = async {
        eventually("a control-plane node is replaced", async || {
            ids(&rig, CONTROL_PLANE)
                .await
                .difference(&control_plane)
                .next()
                .map(drop)
                .ok_or_else(String::new)
        })
        .await;
        let autoscaler = aws_sdk_autoscaling::Client::new(&rig.aws).set_desired_capacity();
        autoscaler
            .auto_scaling_group_name(format!("{WORKERS}.{NAME}"))
            .desired_capacity(2)
            .send()
            .await
            .unwrap();
        let late = eventually("a worker starts in mid-upgrade", async || {
            ids(&rig, WORKERS).await.difference(&workers).next().cloned().ok_or_else(String::new)
        });
        assert_eq!(kubelet(&rig, &late.await).await, OLD);
    };
    let ((said, replacement), ()) = tokio::join!(upgrade(&rig), scale_up);

    let ((calls, _), stored) = (caller.finish().await, writer.finish(&rig).await);
    eprintln!("calls: {calls:#?}");
    assert!(calls.errors.iter().all(|error| !error.contains("no endpoints available")));
    // Had clients waited for a node's successor, a gap would be about as long as a replacement.
    assert!(calls.longest_gap.max(stored.longest_gap) < replacement / 2);

    let place = |words: &str| said.find(words).unwrap_or_else(|| panic!("it never said {words:?}"));
    assert!(place("Backed up") < place("Terminated"));
    assert!(said.rfind("(control-plane-c)") < said.find("Detached"));
    place("The disruption budget web needs 1 healthy pods");
    assert_rolled(&rig, NAME, NEW).await;
    assert_eq!(ids(&rig, WORKERS).await.len(), 2);

    rig.kelson(&format!("delete cluster {NAME} --yes")).ok().await;
    assert_eq!(rig.setbacks(), [""; 0]);
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn the_agent_and_etcd_move_in_steps_of_their_own() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let manifest = HA.replace("- name: main\n", "- name: main\n      version: 3.5.31\n");
    rig.apply(&manifest.replace("minSize: 3", "minSize: 1")).await;
    let status = async || rig.kelson(&format!("etcd status {NAME}")).ok().await;
    eprintln!("{}", status().await);
    // The agent beside the CLI is a link to the build's, so it is replaced and not written to.
    let agent = rig.path("bin/kelson-agent");
    let newer = [&fs::read(&agent).unwrap()[..], b"newer"].concat();
    fs::remove_file(&agent).unwrap();
    fs::write(&agent, newer).unwrap();

    let writer = Writer::start(&rig).await;
    let (said, replacement) = upgrade(&rig).await;
    assert!(writer.finish(&rig).await.longest_gap < replacement / 2);
    eprintln!("{}", status().await);

    let (agent_step, etcd_step) = said.split_once("etcdClusters[*].version=3.6").unwrap();
    assert_eq!([agent_step, etcd_step].map(|it| it.matches("Terminated").count()), [4, 3]);
    assert!(etcd_step.find("Backed up").unwrap() < etcd_step.find("Terminated").unwrap());
    for machine in ids(&rig, "").await {
        let running = "tail -c 5 /proc/$(systemctl show --value -p MainPID kelson-agent)/exe";
        assert_eq!(rig.shell(&machine, running).ok().await, "newer", "{machine}");
    }
    assert_rolled(&rig, NAME, NEW).await;
}

/// Takes every step up to the new release, and returns what kelson said on the way and the mean
/// time that it took for a machine.
async fn upgrade(rig: &Rig) -> (String, Duration) {
    let began = Instant::now();
    let pace = "--validation-timeout 3m --validate-count 1";
    let command = format!("upgrade cluster {NAME} --kubernetes-version {NEW} --roll --yes {pace}");
    let ended = rig.kelson(&command).end().await;
    eprintln!("{}the upgrade took {:.0?}", ended.stderr, began.elapsed());
    assert_eq!(ended.status, 0, "{}", ended.stdout);
    let replaced = u32::try_from(ended.stderr.matches("Terminated").count()).unwrap();
    (ended.stderr, began.elapsed() / replaced)
}
