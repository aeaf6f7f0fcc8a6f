//! `get assets`, with a mirror on loopback.

use axum::http::Uri;
use kelson_protocol::Sha256;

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
