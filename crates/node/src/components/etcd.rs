use std::net::IpAddr;

use kelson_protocol::config::EtcdCluster;
use kelson_protocol::ports;

use super::control_plane::VITAL;
use crate::paths::{self, Pem};
use crate::system::systemd::Service;

pub(crate) const DATA_FOLDER: &str = "data";

/// The size in bytes at which the database takes no more writes. etcd's own default is half of
/// this.
pub(crate) fn quota(cluster: &EtcdCluster) -> u64 {
    let written = cluster.settings.env.get("ETCD_QUOTA_BACKEND_BYTES");
    written.and_then(|bytes| bytes.parse().ok()).unwrap_or(4 << 30)
}

pub(crate) fn unit(cluster: &str) -> String {
    format!("etcd-{cluster}")
}

/// The environment file that lets a member without data start. It exists only until it has data.
pub(crate) fn first_start_file(cluster: &str) -> String {
    format!("/run/kelson/etcd-{cluster}.env")
}

pub(crate) fn url(address: IpAddr, port: u16) -> String {
    format!("https://{address}:{port}")
}

/// The service of the member `name` at `address`, whose peers `peers_ca` vouches for.
///
/// All is set through the environment, as manifests do, because etcd refuses a setting that comes
/// both ways.
pub(crate) fn service(
    cluster: &EtcdCluster,
    name: &str,
    address: IpAddr,
    ports: ports::Etcd,
    peers_ca: Pem,
) -> Service {
    let (client, peer) = (url(address, ports.client), url(address, ports.peer));
    let mut variables = vec![
        ("NAME".to_owned(), name.to_owned()),
        ("DATA_DIR".to_owned(), format!("{}/{DATA_FOLDER}", paths::etcd_volume(&cluster.name))),
        ("LISTEN_CLIENT_URLS".to_owned(), format!("{client},https://127.0.0.1:{}", ports.client)),
        ("ADVERTISE_CLIENT_URLS".to_owned(), client),
        ("LISTEN_PEER_URLS".to_owned(), peer.clone()),
        ("INITIAL_ADVERTISE_PEER_URLS".to_owned(), peer),
        ("QUOTA_BACKEND_BYTES".to_owned(), quota(cluster).to_string()),
        // Should its data vanish, etcd's own restart then fails instead of founding a new cluster.
        ("INITIAL_CLUSTER_STATE".to_owned(), "existing".to_owned()),
    ];
    for (side, authority) in [("", Pem::ETCD_CA), ("PEER_", peers_ca)] {
        variables.extend([
            (format!("{side}CERT_FILE"), Pem::ETCD.certificate()),
            (format!("{side}KEY_FILE"), Pem::ETCD.key()),
            (format!("{side}TRUSTED_CA_FILE"), authority.certificate()),
            (format!("{side}CLIENT_CERT_AUTH"), "true".to_owned()),
        ]);
    }
    let mut settings = cluster.settings.clone();
    settings.env = variables
        .into_iter()
        .map(|(name, value)| (format!("ETCD_{name}"), value))
        .chain(settings.env)
        .collect();

    let first_start = format!("EnvironmentFile=-{}", first_start_file(&cluster.name));
    // A peer's address need not be among the proxy's exceptions.
    let direct = "UnsetEnvironment=HTTP_PROXY HTTPS_PROXY http_proxy https_proxy".to_owned();
    Service {
        name: unit(&cluster.name),
        command: vec![paths::program("etcd")],
        settings,
        unit: vec![format!("RequiresMountsFor={}", paths::etcd_volume(&cluster.name))],
        process: VITAL.map(String::from).into_iter().chain([first_start, direct]).collect(),
        files: Vec::new(),
    }
}
