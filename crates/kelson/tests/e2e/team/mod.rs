//! A team's daily tools, on a cluster that runs.

mod access;
mod logs;
mod monitoring;
mod pausing;

use std::fs;

use crate::harness::{MINIMAL, REGION, Rig};
use crate::recipe::recipe;

const NAME: &str = "minimal.k8s.local";

#[tokio::test]
async fn access_logs_and_a_pause() {
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    rig.apply(MINIMAL).await;
    access::the_plugin_outlives_its_certificates(&rig).await;
    access::a_colleague_has_the_rights_of_her_groups(&rig).await;
    logs::a_line_comes_through_the_api(&rig).await;
    logs::a_server_that_will_not_start_says_why(&rig).await;
    pausing::nothing_is_lost(&rig, NAME, "", "Resized control-plane-a", async {}).await;
    assert_eq!(rig.denials().await, [""; 0]);
}

/// Follows one of the manual's recipes, and gives what it printed.
async fn follow(rig: &Rig, place: &str) -> String {
    let manifest = fs::read_to_string(rig.path("cluster.yaml")).unwrap();
    let (script, manifest) = recipe(place, &manifest, NAME);
    rig.write("cluster.yaml", &manifest);
    rig.run("sh", &["-ec", &format!("eval \"$(kelson sandbox env)\"\n{script}")]).ok().await
}
