//! Groups whose machines Karpenter launches.

mod account;
mod launch;
mod running;
mod stand_in;

use aws_sdk_ec2::types::Filter;
use kelson_manifest::testing::edit;
use serde_json::Value;

use crate::harness::Rig;

const NAME: &str = "karpenter.k8s.local";

/// The example after `changes`.
fn manifest(changes: &[&str]) -> String {
    edit(include_str!("../../../../../examples/karpenter.yaml"), changes)
}

async fn json(rig: &Rig, command: &str) -> Value {
    serde_json::from_str(&rig.kelson(&format!("{command} -o json")).ok().await).unwrap()
}

/// Deletes the cluster, and sees that nothing with its tag is left, nor a queue.
async fn nothing_is_left(rig: &Rig) {
    rig.kelson(&format!("delete cluster {NAME} --yes")).ok().await;
    let ec2 = aws_sdk_ec2::Client::new(&rig.aws);
    let tagged =
        Filter::builder().name("tag-key").values(format!("kubernetes.io/cluster/{NAME}")).build();
    let alive = Filter::builder().name("instance-state-name").values("pending").values("running");
    let instances = ec2.describe_instances().filters(alive.build()).send().await.unwrap();
    assert_eq!(instances.reservations(), []);
    assert_eq!(ec2.describe_launch_templates().send().await.unwrap().launch_templates(), []);
    assert_eq!(ec2.describe_volumes().filters(tagged.clone()).send().await.unwrap().volumes(), []);
    assert_eq!(ec2.describe_vpcs().filters(tagged).send().await.unwrap().vpcs(), []);
    let again = format!("delete cluster {NAME} --external --region {}", crate::harness::REGION);
    let left = rig.kelson(&again).ok().await;
    assert!(left.contains("No cloud resources"), "{left}");
}
