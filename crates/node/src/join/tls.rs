//! Serves HTTP over TLS within the [`limits`], telling handlers who connected.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use kelson_protocol::pki::Credential;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::limits::{self, PeerLimits};
use crate::system::tcp;
use crate::system::tls::acceptor;

/// Starts serving. Handlers get the client's address as an `Extension<IpAddr>`.
pub(super) fn spawn(listener: TcpListener, credential: &Credential, routes: Router) -> Result<()> {
    let acceptor = acceptor(credential)?;
    let routes = routes.layer(middleware::from_fn(read_body));
    let (slots, mut peers) =
        (Arc::new(Semaphore::new(limits::MOST_CONNECTIONS)), PeerLimits::default());
    tokio::spawn(async move {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let (stream, from) = tcp::accept(&listener).await;
            // Before the handshake, which is most of what a connection costs.
            let Some(share) = peers.admit(from.ip()) else { continue };
            let served = serve(stream, from.ip(), acceptor.clone(), routes.clone());
            tokio::spawn(async move {
                if let Ok(Err(error)) = timeout(limits::ANSWERING_TIME, served).await {
                    tracing::debug!("lost the connection from {from}: {error:#}");
                }
                drop((slot, share));
            });
        }
    });
    Ok(())
}

/// Answers one request. A second on the same connection would escape its peer's rate.
async fn serve(stream: TcpStream, from: IpAddr, tls: TlsAcceptor, routes: Router) -> Result<()> {
    stream.set_nodelay(true)?;
    let stream = timeout(limits::SENDING_TIME, tls.accept(stream)).await??;
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(from);
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits::SENDING_TIME)
        .max_buf_size(limits::LARGEST_HEAD)
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service);
    Ok(connection.await?)
}

/// Lets no handler start before the whole request is in.
async fn read_body(request: Request, next: Next) -> Result<Response, (StatusCode, &'static str)> {
    let (head, body) = request.into_parts();
    let body = timeout(limits::SENDING_TIME, to_bytes(body, limits::LARGEST_BODY))
        .await
        .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the request came too slowly"))?
        .map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "the request is too large"))?;
    Ok(next.run(Request::from_parts(head, Body::from(body))).await)
}
