//! Three groups of workers roll together under a Service.

use super::{MINIMAL, REGION, assert_rolled, call_web, ids, serve};
use crate::harness::Rig;

const NAME: &str = "minimal.k8s.local";

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn three_groups_roll_together_and_the_service_keeps_an_endpoint() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let workers = MINIMAL.rsplit("---\n").next().unwrap().replace("Size: 2", "Size: 1");
    let others = ["b", "c"].map(|it| {
        format!("---\n{}", workers.replace("name: workers", &format!("name: workers-{it}")))
    });
    let manifest = format!("{MINIMAL}{}", others.concat());
    rig.apply(&manifest).await;
    serve(&rig).await;
    let (before, caller) = (ids(&rig, "workers").await, call_web(&rig).await);

    rig.apply(&manifest.replace("  networking:", "  kubelet: {maxPods: 50}\n  networking:")).await;
    let rolled = rig.kelson(&format!("rolling-update cluster {NAME} --yes")).end().await;
    let (calls, _) = caller.finish().await;
    eprintln!("{}calls: {calls:#?}", rolled.stderr);
    assert_eq!(rolled.status, 0);
    assert!(calls.acknowledged > 0 && !calls.errors.iter().any(|it| it.contains("no endpoints")));

    // One worker goes alone. Then one of each group is replaced, and they are drained in turn.
    let acts = rolled.stderr.lines().filter_map(|line| {
        ["Detached", "Terminated"].into_iter().find(|act| line.contains(act)).map(|act| &act[..1])
    });
    assert_eq!(acts.collect::<String>(), "DTDDDTTT");
    assert!(ids(&rig, "workers").await.is_disjoint(&before));
    assert_rolled(&rig, NAME, "1.34.3").await;
}
