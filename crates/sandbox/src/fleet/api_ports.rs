//! A port on the host's loopback for each cluster's API.
//!
//! A port leads into a control-plane node itself, past every route and rule: the host is not in the
//! VPC, and a rehearsal of a private cluster would be of no use if kubectl could not reach it.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};

use kelson_protocol::ports;
use tokio::net::TcpStream;

use super::Fleet;
use super::account::Probe;
use super::wire::{self, Task};
use crate::error::{During, Result};

#[derive(Clone)]
pub(crate) struct ApiPorts {
    fleet: Fleet,
    /// Each open port with its relay, by cluster.
    open: Arc<Mutex<BTreeMap<String, (u16, Task)>>>,
}

impl ApiPorts {
    pub(crate) fn new(fleet: Fleet) -> Self {
        Self { fleet, open: Arc::default() }
    }

    /// The port for the cluster's API, which is opened if need be.
    pub(crate) fn port(&self, cluster: &str) -> Result<u16> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((port, _)) = open.get(cluster) {
            return Ok(*port);
        }
        let action = || format!("open a port for the API of {cluster}");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .and_then(wire::asynchronous)
            .during(action())?;
        let port = listener.local_addr().during(action())?.port();
        let (fleet, name) = (self.fleet.clone(), cluster.to_owned());
        let task = wire::relay(listener, move || connect(fleet.clone(), name.clone()));
        open.insert(cluster.to_owned(), (port, task));
        Ok(port)
    }
}

/// Connects to an API server that is ready, or else to any that listens.
async fn connect(fleet: Fleet, cluster: String) -> Option<TcpStream> {
    let (account, running) = (fleet.account(), fleet.running.borrow().clone());
    let servers =
        account.instances().filter(|each| each.serves_api() && each.cluster() == Some(&cluster));
    let servers: Vec<_> =
        servers.filter_map(|server| Some(&running.get(&server.id)?.namespace)).collect();
    let (api, readiness) =
        (SocketAddr::from((Ipv4Addr::LOCALHOST, ports::API)), Probe::Https("/readyz".to_owned()));
    let mut fallback = None;
    for server in &servers {
        let Ok(stream) = wire::connect(server, api).await else { continue };
        if servers.len() == 1 || wire::is_healthy(server, api, &readiness).await {
            return Some(stream);
        }
        fallback.get_or_insert(stream);
    }
    fallback
}
