//! How a machine finds back to a cluster that was restored, or whose control-plane nodes have all
//! moved.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::List;
use k8s_openapi::api::core::v1::Node;
use kelson_protocol::etcd::Generation;
use kelson_protocol::ports;
use tokio::net::UdpSocket;
use tokio::time::sleep;

use crate::aws::Aws;
use crate::balancer;
use crate::join::client::JoinClient;
use crate::machine::{LocalMachine, Source};
use crate::paths::Pem;
use crate::system::tls::mutual_tls;
use crate::system::{command, files, systemd};

const CHECK_EVERY: Duration = Duration::from_secs(15);
const BEACON_EVERY: Duration = Duration::from_mins(1);
/// What containerd makes of the bridge's template, once.
const BRIDGE_CONFIG: &str = "/etc/cni/net.d/10-containerd-net.conflist";

/// Joins again whenever a restore has lost this machine's Node. It never returns.
pub(crate) async fn stay_registered(machine: &LocalMachine<'_>) {
    let mut generation = None;
    loop {
        sleep(CHECK_EVERY).await;
        match check_node(machine, generation).await {
            Ok(seen) => generation = Some(seen),
            Err(error) => tracing::warn!("cannot see to this machine's Node: {error:#}"),
        }
    }
}

/// Returns the generation that the API serves.
///
/// A Node that went within one generation was deleted on purpose. It comes back only when the agent
/// restarts or renews its certificates, since both join again.
async fn check_node(machine: &LocalMachine<'_>, before: Option<u64>) -> Result<u64> {
    let url = format!(
        "https://127.0.0.1:{}/api/v1/nodes?resourceVersion=0&fieldSelector=metadata.name%3D{}",
        ports::LOCAL_API,
        machine.instance().id
    );
    let answer = mutual_tls(Pem::CA, Pem::NODE)?.get(url).timeout(CHECK_EVERY).send().await?;
    let List::<Node> { items, metadata } = answer.error_for_status()?.json().await?;
    let revision = metadata.resource_version.context("the list has no revision")?;
    let generation = Generation::of_revision(revision.parse()?);

    if items.is_empty() && before != Some(generation) {
        tracing::info!("joining again, since a restore has lost this machine's Node");
        // First, or the new Node's first pods would get addresses from the old one's range.
        reset_network(machine).await?;
        machine.join().await?;
    } else if let Some(range) = items.into_iter().find_map(|node| node.spec?.pod_cidr)
        && machine.config.network.bridge
        && fs::read_to_string(BRIDGE_CONFIG).is_ok_and(|it| !it.contains(&format!("\"{range}\"")))
    {
        tracing::info!("moving the bridge to {range}");
        reset_network(machine).await?;
    }
    Ok(generation)
}

/// A Node that is made anew has lost its pods, and may be given another range for them.
async fn reset_network(machine: &LocalMachine<'_>) -> Result<()> {
    if machine.config.network.bridge {
        // There is none before the first pod.
        command::succeeds("ip", ["link", "delete", "cbr0"]).await;
        files::remove(BRIDGE_CONFIG)?;
    }
    systemd::systemctl(["restart", "containerd", "kubelet"]).await
}

/// Sends each machine of the cluster an empty datagram now and then. It never returns.
///
/// A worker has no right to ask AWS, and learns the control plane's addresses only from the control
/// plane. So when all that it knows are gone, the control plane has to find the worker.
pub(crate) async fn send_beacons(aws: &Aws, cluster: &str) {
    let round = async || {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
        for address in aws.addresses_in(cluster).await? {
            // One that cannot be reached is no reason to leave out the rest.
            let _ = socket.send_to(&[], (address, ports::JOIN)).await;
        }
        anyhow::Ok(())
    };
    loop {
        if let Err(error) = round().await {
            tracing::warn!("cannot tell the workers where the control plane is: {error:#}");
        }
        sleep(BEACON_EVERY).await;
    }
}

/// On a worker, follows the beacons that [`send_beacons`] sends from addresses that it does not
/// know.
pub(crate) async fn follow_beacons(machine: &LocalMachine<'_>) {
    let Source::ControlPlane(client) = &machine.source else { return };
    if let Err(error) = listen(&client.ca).await {
        tracing::warn!("cannot listen for the control plane on UDP port {}: {error}", ports::JOIN);
    }
}

async fn listen(ca: &str) -> std::io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, ports::JOIN)).await?;
    loop {
        let from = socket.recv_from(&mut [0]).await?.1.ip();
        if !balancer::servers().unwrap_or_default().contains(&from) {
            if let Err(error) = follow(ca, from).await {
                tracing::debug!("{from} is not a control-plane node: {error:#}");
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}

/// Takes the control plane's addresses from the sender of a beacon. The datagram proves nothing;
/// the join service's certificate does.
async fn follow(ca: &str, address: IpAddr) -> Result<()> {
    balancer::set_servers(
        &JoinClient { ca: ca.to_owned(), seeds: vec![address] }.addresses().await?,
    )
}
