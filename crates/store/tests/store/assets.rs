//! Assets, from a mirror on loopback.

use axum::http::Uri;
use kelson_protocol::assets::{Asset, Program, Versions};
use kelson_protocol::{Arch, KubernetesVersion, Sha256};
use kelson_store::Error;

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
    let error = store.ensure_asset(&asset, &http(), folder.path()).await.unwrap_err();
    assert!(matches!(error, Error::WrongHash { .. }), "{error}");
    assert_eq!(store.bucket().list(&store.location().root()).await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_mirror_cannot_change_what_is_pinned() {
    let (store, folder) = (emulated("pinned.example.com").await, tempfile::tempdir().unwrap());
    let (first, changed) = (kubelet("first", "first").await, kubelet("changed", "changed").await);
    for (asset, file) in [(&first, "from-mirror"), (&changed, "from-state")] {
        let file = folder.path().join(file);
        assert_eq!(store.fetch_asset(asset, &http(), &file).await.unwrap(), Sha256::of("first"));
        assert_eq!(std::fs::read(file).unwrap(), b"first");
    }

    // With the copy gone, the pin still decides.
    store.bucket().delete(&store.location().asset(&first)).await.unwrap();
    let error = store.ensure_asset(&changed, &http(), folder.path()).await.unwrap_err();
    assert!(matches!(error, Error::WrongHash { .. }), "{error}");
    assert_eq!(
        store.ensure_asset(&first, &http(), folder.path()).await.unwrap(),
        Sha256::of("first")
    );
}
