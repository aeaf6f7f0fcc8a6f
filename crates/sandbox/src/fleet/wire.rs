//! Sockets in other network namespaces: serving, relaying and health checks.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use kelson_machines::Namespace;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::account::Probe;
use crate::error::{During, Result};

/// Work that ends when its handle is dropped.
pub(super) type Task = AbortOnDropHandle<()>;

const PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
    AbortOnDropHandle::new(tokio::spawn(work))
}

pub(super) fn listen(namespace: &Namespace, address: SocketAddr) -> Result<TcpListener> {
    namespace.listen(address).and_then(asynchronous).during(format!("listen on {address}"))
}

pub(super) fn asynchronous(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

pub(super) fn serve(namespace: &Namespace, address: SocketAddr, router: Router) -> Result<Task> {
    let listener = listen(namespace, address)?;
    Ok(spawn(async { drop(axum::serve(listener, router).await) }))
}

pub(super) async fn connect(namespace: &Namespace, address: SocketAddr) -> io::Result<TcpStream> {
    let socket = namespace.run(TcpSocket::new_v4)??;
    timeout(PATIENCE, socket.connect(address)).await?
}

/// Joins each connection to the one that `onward` opens. They all end with the task.
pub(super) fn relay<F>(listener: TcpListener, onward: impl Fn() -> F + Send + 'static) -> Task
where
    F: Future<Output = Option<TcpStream>> + Send + 'static,
{
    spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((mut client, _)) = listener.accept().await {
            let server = onward();
            connections.spawn(async move {
                let mut server = server.await?;
                client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
                copy_bidirectional(&mut client, &mut server).await.ok()
            });
            while connections.try_join_next().is_some() {}
        }
    })
}

/// Checks `address` as a load balancer does: with no credentials, and trusting any certificate.
pub(super) async fn is_healthy(namespace: &Namespace, address: SocketAddr, probe: &Probe) -> bool {
    let check = async {
        let stream = connect(namespace, address).await?;
        match probe {
            Probe::Tcp => Ok(true),
            Probe::Http(path) => succeeds(stream, path).await,
            Probe::Https(path) => {
                succeeds(trusting()?.connect(address.ip().into(), stream).await?, path).await
            }
        }
    };
    matches!(timeout(PATIENCE, check).await, Ok(Ok(true)))
}

async fn succeeds(mut server: impl AsyncRead + AsyncWrite + Unpin, path: &str) -> io::Result<bool> {
    server.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut status = *b"HTTP/1.0 200";
    server.read_exact(&mut status).await?;
    Ok(matches!(status, [.., b'2' | b'3', _, _]))
}

fn trusting() -> io::Result<TlsConnector> {
    let config = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(AnyCertificate))
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}
