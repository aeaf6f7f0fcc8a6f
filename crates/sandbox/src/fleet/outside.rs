//! What a VPC finds beyond its gateways: AWS's API, S3, and the mirror of the assets.
//!
//! Each has an address of its own, so that a route can lead to one and not to the others.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_LENGTH;
use http::{StatusCode, Uri};
use kelson_machines::Namespace;
use tokio::fs::File;
use tokio_util::io::ReaderStream;

use super::wire::{self, Task};
use crate::error::Result;

pub(super) const API: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 10);
pub(super) const S3: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 20);
pub(crate) const MIRROR: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 30);
/// The port of every service outside. They speak plain HTTP, but rules written for AWS expect this
/// port.
const PORT: u16 = 443;

pub(crate) fn url(address: Ipv4Addr) -> String {
    format!("http://{address}:{PORT}")
}

pub(super) fn serve(outside: &Namespace, gateway: &Router, mirror: &Path) -> Result<Vec<Task>> {
    let files = Router::new().fallback(file).with_state(mirror.to_owned());
    let services = [(API, gateway.clone()), (S3, gateway.clone()), (MIRROR, files)];
    services
        .into_iter()
        .map(|(address, router)| wire::serve(outside, (address, PORT).into(), router))
        .collect()
}

async fn file(State(root): State<PathBuf>, uri: Uri) -> Result<impl IntoResponse, StatusCode> {
    if uri.path().contains("..") {
        return Err(StatusCode::NOT_FOUND);
    }
    let file = File::open(root.join(uri.path().trim_start_matches('/')))
        .await
        .map_err(|_| StatusCode::NOT_FOUND)?;
    let size = file
        .metadata()
        .await
        .ok()
        .filter(std::fs::Metadata::is_file)
        .ok_or(StatusCode::NOT_FOUND)?
        .len();
    Ok(([(CONTENT_LENGTH, size)], Body::from_stream(ReaderStream::with_capacity(file, 1 << 20))))
}
