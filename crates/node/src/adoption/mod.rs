//! What a control-plane node does while its cluster is being adopted from kOps.
//!
//! Its members of etcd keep all that etcd-manager and the members under it go by: the layout of the
//! volumes, the names, and the peers' authority. Until the commit a machine of kOps' can therefore
//! take their place again, with every write.

mod hosts;
pub(crate) mod volume;

use kelson_protocol::adoption::{Adoption, PeerTrust, internal_host, member_name};
use kelson_protocol::pki::Keys;
use kelson_protocol::{NodeConfig, Roster};

pub(crate) use self::hosts::{follow_volumes, name_peers};
use crate::paths::Pem;
use crate::system::files::File;

/// The authorities of which a member's peers may have their certificates.
pub(crate) const PEERS_CA: Pem = Pem("etcd-peers-ca");

/// What the certificate of a node's members has besides, and the file of those whom they trust.
pub(crate) struct PeerIdentity {
    pub(crate) hosts: Vec<String>,
    /// The certificates that follow the members' own, in PEM.
    pub(crate) endorsements: String,
    pub(crate) trusted: File,
}

impl PeerIdentity {
    pub(crate) fn of(config: &NodeConfig, keys: &Keys, roster: &Roster) -> Option<Self> {
        let Adoption { peers } = config.adoption()?;
        let all = |part: fn(&PeerTrust) -> &str| peers.values().map(part).collect::<String>();
        let own = peer_hosts(config, roster).filter(|peer| peer.group == config.group);
        let trusted = keys.etcd.bundle() + &all(|it| &it.authority);
        Some(Self {
            hosts: own.map(|peer| peer.host).collect(),
            endorsements: all(|it| &it.endorsement),
            trusted: File::public(PEERS_CA.certificate(), trusted),
        })
    }
}

/// The host in a member's peer URL.
struct PeerHost<'a> {
    host: String,
    group: &'a str,
    volume: &'a str,
}

fn peer_hosts<'a>(
    config: &'a NodeConfig,
    roster: &'a Roster,
) -> impl Iterator<Item = PeerHost<'a>> {
    roster.control_plane.iter().flat_map(|node| {
        node.etcd.iter().map(|(etcd, member)| PeerHost {
            host: internal_host(&member_name(etcd, &member.name), &config.cluster),
            group: &node.group,
            volume: &member.volume,
        })
    })
}
