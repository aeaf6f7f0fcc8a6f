//! `get assets`, with a mirror on loopback or in S3.

use axum::http::Uri;
use kelson_protocol::assets::Versions;
use kelson_protocol::{Arch, KubernetesVersion, Role, Sha256};

use crate::project::Project;

#[tokio::test(flavor = "multi_thread")]
async fn assets_are_copied_from_a_mirror_and_pinned() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mirror = format!("http://{}", listener.local_addr().unwrap());
    let answer = async |uri: Uri| {
        let is_checksum = uri.path().to_lowercase().contains("sha256");
        if is_checksum { Sha256::of("program").to_string() } else { "program".to_owned() }
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    let project = Project::new("assets");
    project.edit(
        "  networkCIDR:",
        &format!("  assets: {{fileRepository: '{mirror}'}}\n  networkCIDR:"),
    );
    project.ok("create -f cluster.yaml");

    let first = |flags: &str| {
        project.run(&format!("get assets NAME -o json {flags}")).json()["files"][0].take()
    };
    assert!(first("")["sha"].is_null());
    assert_eq!(first("--copy")["sha"], Sha256::of("program").to_string());
    assert!(
        project
            .state()
            .await
            .contains(&"assets/release/v1.34.3/bin/linux/amd64/kubelet".to_owned())
    );
}

#[tokio::test]
async fn a_file_repository_may_be_a_bucket() {
    let project = Project::new("bucketed");
    project.add_to_spec("  assets: {fileRepository: 's3://issuers/k8s'}\n");
    assert!(project.fails(2, "check -f cluster.yaml").contains("bucket issuers does not exist"));
    let bucket = project.issuers_bucket().await;
    project.ok("check -f cluster.yaml");
    project.ok("create -f cluster.yaml");
    let missing = project.fails(1, "get assets NAME --copy");
    assert!(missing.contains("s3://issuers/k8s/") && !missing.contains("Signature"), "{missing}");

    let versions = Versions::defaults(KubernetesVersion::new(34, 3));
    for asset in versions.assets(Role::ControlPlane, Arch::Amd64) {
        bucket.put(&format!("k8s/{}", asset.path()), "program").await.unwrap();
        let checksum = Sha256::of("program").to_string();
        bucket.put(&format!("k8s/{}", asset.checksum_path()), checksum).await.unwrap();
    }
    let copied = project.run("get assets NAME --copy -o json").json();
    assert_eq!(copied["files"][0]["sha"], Sha256::of("program").to_string());
}
