//! The Terraform output, applied by OpenTofu with the real AWS provider.

use std::fs;

use crate::harness::{Rig, eventually};

const MANIFEST: &str = include_str!("../../../../examples/minimal.yaml");

/// A group whose instance profile does not exist until the user's own Terraform has made it.
const BATCH: &str = r#"
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: batch
  labels: {kops.k8s.io/cluster: minimal.k8s.local}
spec:
  role: Node
  machineType: t3.medium
  minSize: 1
  maxSize: 1
  subnets: [public-a]
  iam: {profile: "arn:aws:iam::123456789012:instance-profile/batch"}
  taints: ["dedicated=batch:NoSchedule"]
  cloudLabels:
    k8s.io/cluster-autoscaler/enabled: ""
    kubernetes.io/cluster/minimal.k8s.local: owned
"#;

const OWN_PROFILE: &str = r#"
resource "aws_iam_role" "batch" {
  name = "batch-machines"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_instance_profile" "batch" {
  name = "batch"
  role = aws_iam_role.batch.name
}
"#;

const RENDER: &str = "apply -f cluster.yaml --target=terraform --out out";

#[tokio::test]
async fn opentofu_creates_extends_and_destroys_a_cluster() {
    let rig = Rig::api_only("us-east-2").await;
    let Some(()) = rig.install_tofu().await else { return };
    create(&rig).await;
    extend(&rig).await;
    destroy(&rig).await;
}

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_cluster_of_opentofus_boots_and_takes_a_new_group_undisturbed() {
    let Some(rig) = Rig::with_machines("us-east-2").await else { return };
    let Some(()) = rig.install_tofu().await else { return };
    create(&rig).await;
    rig.kelson("validate cluster minimal.k8s.local --wait 4m").ok().await;
    rig.tofu("plan -detailed-exitcode").ok().await;

    let processes = "cat /proc/sys/kernel/random/boot_id; pidof kelson-agent kube-apiserver";
    let control_plane = async || rig.shell("control-plane-a", processes).ok().await;
    let before = control_plane().await;
    extend(&rig).await;
    let ready = "wait --for=condition=Ready --timeout=5s node -l kops.k8s.io/instancegroup=batch";
    eventually("the new group's node is ready", async || rig.kubectl(ready).attempt().await).await;
    let taints = rig
        .kubectl("get nodes -l kops.k8s.io/instancegroup=batch -o jsonpath={..taints}")
        .ok()
        .await;
    assert!(
        taints.contains(r#"{"effect":"NoSchedule","key":"dedicated","value":"batch"}"#),
        "{taints}"
    );
    assert_eq!(control_plane().await, before);

    destroy(&rig).await;
    assert!(rig.sandbox.status().await.unwrap().machines.is_empty());
}

#[tokio::test]
async fn the_provider_accepts_a_private_cluster_with_its_add_ons() {
    let rig = Rig::api_only("us-east-2").await;
    let Some(()) = rig.install_tofu().await else { return };
    rig.write("cluster.yaml", include_str!("../../../../examples/ha.yaml"));
    rig.kelson(RENDER).ok().await;
    assert!(rig.tofu("validate").ok().await.contains("The configuration is valid"));
}

fn manifest() -> String {
    MANIFEST.replace("Size: 2", "Size: 1")
}

async fn create(rig: &Rig) {
    rig.write("cluster.yaml", &manifest());
    rig.kelson(RENDER).ok().await;
    rig.tofu("fmt -check -diff").ok().await;
    rig.tofu("apply -auto-approve").ok().await;
    rig.kelson("export kubeconfig minimal.k8s.local --admin").ok().await;
    rig.tofu("plan -detailed-exitcode").ok().await;

    let direct = rig.kelson("apply -f cluster.yaml --yes").end().await;
    assert!(direct.status != 0 && direct.stderr.contains("Terraform"), "{direct:?}");
}

async fn extend(rig: &Rig) {
    rig.write("cluster.yaml", &(manifest() + BATCH));
    rig.write("out/batch.tf", OWN_PROFILE);
    rig.kelson(RENDER).ok().await;
    let applied = rig.tofu("apply -auto-approve").ok().await;
    assert!(!applied.contains("control-plane-a-masters-minimal-k8s-local: Modifying"), "{applied}");
}

async fn destroy(rig: &Rig) {
    let guarded = rig.tofu("destroy -auto-approve").end().await;
    assert!(guarded.stderr.contains("prevent_destroy"), "{guarded:?}");
    let main = fs::read_to_string(rig.path("out/kubernetes.tf")).unwrap();
    let unguarded: Vec<_> = main.lines().filter(|line| !line.contains("prevent_destroy")).collect();
    rig.write("out/kubernetes.tf", &unguarded.join("\n"));
    rig.tofu("destroy -auto-approve").ok().await;
}
