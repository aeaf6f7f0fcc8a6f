//! Which certificates exist, and for how long.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use kelson_protocol::addon::authenticator;
use kelson_protocol::adoption::internal_host;
use kelson_protocol::join::{self, Admission, Instance};
use kelson_protocol::pki::{self, Authority, Credential, Keys, PublicKey, Subject};
use kelson_protocol::{NodeConfig, Role, Roster, ports};

use crate::adoption::PeerIdentity;
use crate::components::control_plane::FRONT_PROXY_USER;
use crate::components::kubeconfig;
use crate::paths::{self, Pem};
use crate::system::files::{self, File};

const DAY: Duration = Duration::from_hours(24);
/// The lifetime of a Node's certificates. It is short, since Kubernetes cannot revoke one.
const NODE: Duration = DAY.saturating_mul(30);
const CONTROL_PLANE: Duration = DAY.saturating_mul(365);
/// The lifetime for a key that never leaves the agent's memory, and so dies with it.
pub(crate) const IN_MEMORY: Duration = DAY.saturating_mul(3650);

/// The user that API servers are to kubelets.
pub(super) const KUBELET_API_USER: &str = "kubelet-api";

/// How long the machine's certificates can be left alone: a day, or a third of what they have
/// left. Kubernetes' clients take up to five minutes to notice a new one.
pub(crate) fn renewal_due_in() -> Duration {
    let left =
        [Pem::NODE, Pem::API_SERVER].into_iter().filter_map(|pem| time_left(&pem.certificate()));
    (left.min().unwrap_or_default() / 3).clamp(Duration::from_secs(10), DAY)
}

/// Whether the kubelet serves a certificate that is past its half-life.
///
/// The kubelet reloads it only for clients that ask for a host name, and API servers dial its
/// address.
pub(crate) fn kubelet_needs_restart() -> bool {
    let served = time_left(paths::KUBELET_SERVED).unwrap_or_default();
    time_left(&Pem::KUBELET_SERVER.certificate()).is_some_and(|renewed| served < renewed / 2)
}

fn time_left(certificate: &str) -> Option<Duration> {
    let expiry = pki::expiry(&std::fs::read_to_string(certificate).ok()?)?;
    Some(Duration::try_from(expiry.duration_since(Timestamp::now())).unwrap_or_default())
}

/// A Node's certificates. Their names come from EC2, never from the request.
pub(super) fn for_node(
    keys: &Keys,
    roster: &Roster,
    instance: &Instance,
    key: &PublicKey,
) -> Result<Admission> {
    let lifetime = roster.certificate_lifetime.unwrap_or(NODE);
    let issue = |subject| keys.cluster.issue(&subject, key, Timestamp::now(), lifetime);
    let user = join::node_user(&instance.id);
    let hosts = [instance.id.clone(), instance.address.to_string()]
        .into_iter()
        .chain(instance.private_name.clone());
    Ok(Admission {
        kubelet_client: issue(Subject::client(&user).in_group("system:nodes"))?,
        kubelet_server: issue(Subject::server(&user, hosts))?,
        kube_proxy: issue(Subject::client("system:kube-proxy"))?,
        docker_config: None,
        max_pods: None,
        node_ports: None,
        api_fallback: None,
    })
}

/// Writes or renews all that the control plane on this machine needs. Its programs notice.
pub(crate) fn write_control_plane(
    keys: &Keys,
    config: &NodeConfig,
    address: IpAddr,
    roster: &Roster,
) -> Result<()> {
    let mut files = vec![
        File::public(Pem::CA.certificate(), keys.cluster.bundle()),
        File::public(Pem::ETCD_CA.certificate(), keys.etcd.bundle()),
        File::public(Pem::FRONT_PROXY_CA.certificate(), keys.front_proxy.bundle()),
        File::private(Pem::SERVICE_ACCOUNT.key(), keys.service_account.key.expose()),
        File::public(paths::TOKEN_KEYS, keys.service_account.bundle()),
    ];
    let lifetime = roster.certificate_lifetime.unwrap_or(CONTROL_PLANE);
    let issue = |pem: Pem, authority: &Authority, subject: &Subject| {
        let key = files::key_at(&pem.key())?.public()?;
        let certificate = authority.issue(subject, &key, Timestamp::now(), lifetime)?;
        anyhow::Ok(File::public(pem.certificate(), certificate))
    };
    let own = [address.to_string(), "127.0.0.1".into(), "localhost".into()];
    let api_hosts = [&own[..], &in_cluster_names(config)?, &roster.api_names].concat();
    let mut wanted: Vec<(Pem, &Authority, Subject)> = vec![
        (Pem::API_SERVER, &keys.cluster, Subject::server("kube-apiserver", api_hosts)),
        (Pem::KUBELET_CLIENT, &keys.cluster, Subject::client(KUBELET_API_USER)),
        (Pem::ETCD_CLIENT, &keys.etcd, Subject::client("kube-apiserver")),
        (Pem::FRONT_PROXY_CLIENT, &keys.front_proxy, Subject::client(FRONT_PROXY_USER)),
    ];
    if config.role == Role::ControlPlane {
        let both = |name: &str| Subject::client(name).serving(&own);
        let (mut hosts, mut endorsements) = (own.to_vec(), String::new());
        if let Some(peer) = PeerIdentity::of(config, keys, roster) {
            hosts.extend(peer.hosts);
            endorsements = peer.endorsements;
            files.push(peer.trusted);
        }
        let mut member = issue(Pem::ETCD, &keys.etcd, &Subject::client("etcd").serving(hosts))?;
        member.content.extend(endorsements.bytes());
        files.push(member);
        wanted.extend([
            (Pem::CONTROLLER_MANAGER, &keys.cluster, both("system:kube-controller-manager")),
            (Pem::SCHEDULER, &keys.cluster, both("system:kube-scheduler")),
            (Pem::ADMIN, &keys.cluster, Subject::admin("kelson-member")),
        ]);
        // The controller manager takes no second certificate beside the one that it signs with.
        files.push(File::public(Pem::SIGNER.certificate(), keys.cluster.certificate.as_str()));
        files.push(File::private(Pem::SIGNER.key(), keys.cluster.key.expose()));
        files.push(kubeconfig(Pem::ADMIN.0, ports::API, Pem::ADMIN, Pem::ADMIN));
    }
    for (pem, authority, subject) in wanted {
        files.push(issue(pem, authority, &subject)?);
    }
    if config.control_plane.as_ref().is_some_and(|plane| plane.iam_authenticator) {
        // The authenticator reads this only when it starts, and serves only the loopback.
        let subject = Subject::server("aws-iam-authenticator", own);
        let Credential { certificate, key } =
            keys.cluster.credential(&subject, Timestamp::now(), IN_MEMORY)?;
        files.push(File::public(format!("{}/cert.pem", authenticator::FOLDER), certificate));
        files.push(File::private(format!("{}/key.pem", authenticator::FOLDER), key.expose()));
    }
    files::write_all(&files).map(drop)
}

/// The names and the address of the `kubernetes` Service, and kOps' internal name of the API.
fn in_cluster_names(config: &NodeConfig) -> Result<Vec<String>> {
    let address = config.network.services.hosts().next().context("the Services' range is empty")?;
    Ok(vec![
        address.to_string(),
        "kubernetes".into(),
        "kubernetes.default".into(),
        "kubernetes.default.svc".into(),
        format!("kubernetes.default.svc.{}", config.network.dns_domain),
        internal_host("api", &config.cluster),
    ])
}
