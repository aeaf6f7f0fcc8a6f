//! A port on the host's loopback for each cluster's API.
//!
//! A door opens into a member itself, past every route and rule: the host is not in the VPC, and
//! a rehearsal of a private cluster would be of no use if kubectl could not reach it.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};

use kelson_protocol::ports;
use tokio::net::TcpStream;

use super::View;
use super::wire::{self, Task};
use super::world::Probe;
use crate::error::{During, Result};

#[derive(Clone)]
pub(crate) struct Doors {
    view: View,
    /// By cluster.
    open: Arc<Mutex<BTreeMap<String, (u16, Task)>>>,
}

impl Doors {
    pub(crate) fn new(view: View) -> Self {
        Self { view, open: Arc::default() }
    }

    /// The port of the cluster's door, which is opened if need be.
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
        let (view, name) = (self.view.clone(), cluster.to_owned());
        let task = wire::relay(listener, move || enter(view.clone(), name.clone()));
        open.insert(cluster.to_owned(), (port, task));
        Ok(port)
    }
}

/// Connects to a member whose API is ready, or else to any that listens.
async fn enter(view: View, cluster: String) -> Option<TcpStream> {
    let (world, running) = (view.world(), view.running.borrow().clone());
    let members =
        world.instances().filter(|each| each.serves_api() && each.cluster() == Some(&cluster));
    let members: Vec<_> =
        members.filter_map(|member| Some(&running.get(&member.id)?.namespace)).collect();
    let (api, readiness) =
        (SocketAddr::from((Ipv4Addr::LOCALHOST, ports::API)), Probe::Https("/readyz".to_owned()));
    let mut fallback = None;
    for member in &members {
        let Ok(stream) = wire::connect(member, api).await else { continue };
        if members.len() == 1 || wire::is_healthy(member, api, &readiness).await {
            return Some(stream);
        }
        fallback.get_or_insert(stream);
    }
    fallback
}
