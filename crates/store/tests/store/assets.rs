//! Assets, from a mirror on loopback.

use axum::http::Uri;
use jiff::Timestamp;
use kelson_protocol::assets::{Asset, Program, Versions};
use kelson_protocol::pki::{Keys, Rotated};
use kelson_protocol::{Arch, KubernetesVersion, Sha256};
use kelson_store::{Error, Sealer};

use crate::emulated;

pub(crate) fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// The kubelet on a mirror that serves `served`, and the checksum of `promised`.
async fn kubelet(served: &'static str, promised: &'static str) -> Asset {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mirror = Some(format!("http://{}", listener.local_addr().unwrap()));
    let answer = async move |uri: Uri| {
        if uri.path().ends_with("kubelet") {
            served.to_owned()
        } else {
            Sha256::of(promised).to_string()
        }
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    Versions { mirror, ..Versions::defaults(KubernetesVersion::NEWEST) }
        .asset(Program::Kubelet, Arch::Amd64)
}

#[tokio::test]
async fn a_download_that_fails_its_checksum_pins_nothing() {
    let (store, folder) = (emulated("checksum.example.com").await, tempfile::tempdir().unwrap());
    let asset = kubelet("damaged", "kubelet").await;
    let error =
        store.ensure_asset(&asset, Sealer::Operator, &http(), folder.path()).await.unwrap_err();
    assert!(matches!(error, Error::WrongHash { .. }), "{error}");
    assert_eq!(store.bucket().list(&store.location().root()).await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_mirror_cannot_change_what_is_pinned() {
    let (store, folder) = (emulated("pinned.example.com").await, tempfile::tempdir().unwrap());
    let (first, changed) = (kubelet("first", "first").await, kubelet("changed", "changed").await);
    for (asset, file) in [(&first, "from-mirror"), (&changed, "from-state")] {
        let file = folder.path().join(file);
        assert_eq!(
            store.fetch_asset(asset, Sealer::Operator, &http(), &file).await.unwrap(),
            Sha256::of("first")
        );
        assert_eq!(std::fs::read(file).unwrap(), b"first");
    }

    // With the copy gone, the pin still decides.
    store.bucket().delete(&store.location().asset(first.path())).await.unwrap();
    let error =
        store.ensure_asset(&changed, Sealer::Operator, &http(), folder.path()).await.unwrap_err();
    assert!(matches!(error, Error::WrongHash { .. }), "{error}");
    assert_eq!(
        store.ensure_asset(&first, Sealer::Operator, &http(), folder.path()).await.unwrap(),
        Sha256::of("first")
    );
}

#[tokio::test]
async fn what_a_nodes_role_plants_is_never_run() {
    let (store, folder) = (emulated("planted.example.com").await, tempfile::tempdir().unwrap());
    let [ours, theirs] = [(); 2].map(|()| Keys::generate(Timestamp::now()).unwrap());
    let (asset, file) = (kubelet("kubelet", "kubelet").await, folder.path().join("kubelet"));
    std::fs::write(&file, "planted").unwrap();
    store
        .keep_asset(asset.path(), &file, Sha256::of("planted"), Sealer::Node(&theirs))
        .await
        .unwrap();

    let error = store.fetch_asset(&asset, Sealer::Node(&ours), &http(), &file).await.unwrap_err();
    assert!(matches!(error, Error::Unsealed { .. }), "{error}");
}

#[tokio::test]
async fn what_a_node_has_sealed_needs_no_upstream_even_after_a_rotation() {
    let (store, folder) = (emulated("sealed.example.com").await, tempfile::tempdir().unwrap());
    let mut keys = Keys::generate(Timestamp::now()).unwrap();
    for served in ["first", "changed", "changed again"] {
        let asset = kubelet(served, served).await;
        let pinned = store.ensure_asset(&asset, Sealer::Node(&keys), &http(), folder.path()).await;
        assert_eq!(pinned.unwrap(), Sha256::of("first"));
        keys = keys.next(Rotated::Encryption, Timestamp::now()).unwrap();
    }
}
