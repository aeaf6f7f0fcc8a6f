//! The way from a machine's loopback to the control plane's API servers.
//!
//! The balancer is a unit of its own, so that restarting the agent drops no connection. It passes
//! bytes on unread: TLS ends at the API server.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::select_ok;
use kelson_protocol::ports;
use tokio::net::{TcpListener, TcpStream, ToSocketAddrs};
use tokio::time::{sleep, timeout};

use crate::paths;
use crate::system::files::{self, File};
use crate::system::systemd::Service;
use crate::system::tcp;

/// How long one API server has before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(200);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn service() -> Service {
    let command = vec![paths::program(paths::AGENT), "balance".into()];
    Service { name: "kelson-balancer".into(), command, ..Service::default() }
}

pub(crate) fn servers() -> Result<Vec<IpAddr>> {
    let text = std::fs::read(paths::API_SERVERS)
        .with_context(|| format!("cannot read {}", paths::API_SERVERS))?;
    Ok(serde_json::from_slice(&text)?)
}

/// Gives the balancer the control plane's addresses. It uses them from the next connection on.
pub(crate) fn set_servers(addresses: &[IpAddr]) -> Result<()> {
    File::public(paths::API_SERVERS, serde_json::to_vec(addresses)?).write().map(drop)
}

pub(crate) fn set_fallback(host: Option<String>) -> Result<()> {
    match host {
        Some(host) => File::public(paths::API_FALLBACK, host).write().map(drop),
        None => files::remove(paths::API_FALLBACK),
    }
}

pub(crate) async fn run() -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, ports::LOCAL_API)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {}", ports::LOCAL_API))?;
    loop {
        let (client, _) = tcp::accept(&listener).await;
        tokio::spawn(async move {
            if let Err(error) = forward(client).await {
                tracing::warn!("{error:#}");
            }
        });
    }
}

/// Connects to the API server of any control-plane node.
pub(crate) async fn reach_api() -> Result<TcpStream> {
    let mut hosts: Vec<_> = servers()?.iter().map(ToString::to_string).collect();
    fastrand::shuffle(&mut hosts);
    hosts.extend(std::fs::read_to_string(paths::API_FALLBACK));
    let servers: Vec<_> = hosts.iter().map(|host| (host.as_str(), ports::API)).collect();
    connect(&servers)
        .await
        .with_context(|| format!("cannot reach any API server on port {}", ports::API))
}

async fn forward(mut client: TcpStream) -> Result<()> {
    let mut server = reach_api().await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    // Either side may end a connection abruptly, which is not worth a line in the log.
    let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
    Ok(())
}

/// The first of `servers` to accept. A terminated instance refuses nothing: it is just silent.
async fn connect(servers: &[impl ToSocketAddrs + Copy]) -> Result<TcpStream> {
    anyhow::ensure!(!servers.is_empty(), "there are no control-plane nodes");
    let attempts = (0..).zip(servers).map(|(place, &server)| {
        Box::pin(async move {
            sleep(HEAD_START * place).await;
            TcpStream::connect(server).await
        })
    });
    Ok(timeout(CONNECT_TIMEOUT, select_ok(attempts)).await??.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_server_that_is_down_is_passed_over() {
        let down = tokio::net::TcpSocket::new_v4().unwrap();
        down.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let up = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let servers = [down.local_addr().unwrap(), up.local_addr().unwrap()];
        assert_eq!(connect(&servers).await.unwrap().peer_addr().unwrap(), servers[1]);
        assert!(connect(&servers[..1]).await.is_err());
    }
}
