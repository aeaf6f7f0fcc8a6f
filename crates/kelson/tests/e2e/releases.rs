//! A cluster that the last release made carries on under this one.

use std::path::{Path, PathBuf};

use crate::boot::{assert_remembered, remember};
use crate::harness::load::Writer;
use crate::harness::{BUILT, CONTROL_PLANE, MINIMAL, REGION, Rig, link_binaries, skip};

const NAME: &str = "minimal.k8s.local";

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn a_cluster_of_format_1_is_taken_on() {
    let release = std::env::var_os("KELSON_FORMAT_1").map(PathBuf::from);
    let Some(release) = release.or_else(|| skip("`cargo xtask soak` builds that release")) else {
        return;
    };
    let Some(rig) = Rig::with_machines(REGION).await else { return };
    let kelson = async |command: &str| {
        let ended = rig.kelson(command).env("KOPS_CLUSTER_NAME", NAME).end().await;
        eprintln!("{command}\n{}{}", ended.stderr, ended.stdout);
        assert_eq!(ended.status, 0, "{command}");
        ended.stdout
    };
    let machines =
        async || rig.machines("").await.into_iter().map(|it| it.instance).collect::<Vec<_>>();

    // The volume of `events` is unencrypted by that release's default.
    let (start, end) = MINIMAL.rsplit_once("          encryptedVolume: true\n").unwrap();
    link_binaries(&release, &rig.path("bin"));
    rig.apply(&[start, end].concat()).await;
    remember(&rig).await;
    let backup = kelson("etcd backup").await;
    let before = machines().await;

    link_binaries(Path::new(BUILT), &rig.path("bin"));
    let plan = rig.kelson("plan -f cluster.yaml -o json").ok().await;
    let plan: serde_json::Value = serde_json::from_str(&plan).unwrap();
    for change in plan["changes"].as_array().unwrap() {
        let mut fields =
            change["fields"].as_array().unwrap().iter().map(|it| it["field"].as_str().unwrap());
        let is_document = |field| ["content", "policy"].contains(&field);
        let is_tag = |it: &str| it.ends_with("cluster-id") || it.starts_with("tag_specifications");
        let in_place = fields.all(|field| is_tag(field) || is_document(field));
        let moves_targets = ["TargetGroup", "IpTarget", "Listener", "AutoscalingGroup"];
        let moves_targets = moves_targets.iter().any(|kind| change["kind"] == *kind);
        assert!(change["action"] == "update" && in_place || moves_targets, "{change:#}");
    }
    // That release's kubeconfig leads past the load balancer.
    kelson("export kubeconfig --admin").await;
    let (setbacks, writer) = (rig.setbacks(), Writer::start(&rig).await);
    kelson("apply -f cluster.yaml --yes").await;
    assert_eq!((writer.finish(&rig).await.failed, rig.setbacks()), (0, setbacks));
    assert!(kelson("rolling-update cluster").await.ends_with("No rolling-update required.\n"));
    assert_eq!(machines().await, before);
    assert!(rig.role_reads_keys(NAME).await);

    kelson("upgrade cluster --kubernetes-version 1.34.3 --roll --yes --validate-count 1").await;
    assert!(machines().await.iter().all(|machine| !before.contains(machine)));
    assert!(!rig.role_reads_keys(NAME).await);
    kelson("plan --detailed-exitcode").await;

    rig.kubectl("delete secret kept").ok().await;
    kelson(&format!("etcd restore --yes --backup {backup}")).await;
    assert_remembered(&rig, &rig.instance(CONTROL_PLANE).await).await;
    assert_eq!(rig.denials().await, [""; 0]);
}
