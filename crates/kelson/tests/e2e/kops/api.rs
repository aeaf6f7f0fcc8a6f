//! Stands in for the API of a ready cluster, which answers only those whom its CA has certified.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kelson_protocol::pki::{Authority, Subject};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

pub(super) const HOUR: Duration = Duration::from_hours(1);

/// Gives its URL. The first of `nodes` is of the control plane.
pub(super) async fn serve(authority: &Authority, nodes: [String; 2]) -> String {
    let subject = Subject::server("api", ["kubernetes.default", "127.0.0.1"]);
    let own = authority.credential(&subject, Timestamp::now(), HOUR).unwrap();
    let der = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
    let (provider, mut roots) = (Arc::new(default_provider()), RootCertStore::empty());
    roots.add(der(&authority.certificate)).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let tls = (ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap())
    .with_client_cert_verifier(clients.allow_unauthenticated().build().unwrap())
    .with_single_cert(
        vec![der(&own.certificate)],
        PrivateKeyDer::from_pem_slice(own.key.expose().as_bytes()).unwrap(),
    );
    let tls = TlsAcceptor::from(Arc::new(tls.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            let Ok(stream) = tls.accept(listener.accept().await.unwrap().0).await else { continue };
            let is_certified = stream.get_ref().1.peer_certificates().is_some();
            let (mut stream, mut request) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut request).await.is_ok_and(|length| length > 2) {}
            let (status, body) =
                if is_certified { (200, list(&request, &nodes)) } else { (401, json!({})) };
            let answer = format!("HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{body}");
            stream.write_all(answer.as_bytes()).await.ok();
            stream.shutdown().await.ok();
        }
    });
    url
}

fn list(request: &str, nodes: &[String; 2]) -> Value {
    let node = |name: &String| json!({"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let pod = |app: &str| {
        json!({
            "metadata": {"name": app, "labels": {"k8s-app": app}},
            "spec": {"nodeName": nodes[0], "priorityClassName": "system-cluster-critical", "containers": []},
            "status": {"phase": "Running"},
        })
    };
    let items = if request.contains("/nodes") {
        nodes.iter().map(node).collect()
    } else if request.contains("/pods") {
        ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(pod).into()
    } else {
        Vec::new()
    };
    json!({"metadata": {}, "items": items})
}
