//! How control-plane nodes get the keys where their role may not read them.
//!
//! A node keeps the keys on its volume, and says so in its [`HeldKeys`]. They get there in one of
//! two ways.
//!
//! By default the CLI writes them to a hand-over object, which the node blanks once it has them.
//!
//! With a bootstrap machine, the CLI writes an [`Authorisation`] for the nodes that lack them. The
//! machine dials each, and on that connection is the TLS server. The node sends a
//! [`crate::join::Request`], as a worker would, and gets an [`Answer`]; each is one line of JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Sha256;
use crate::pki::{Keys, Revision};
use crate::roster::ControlPlaneNode;

/// The name in the bootstrap machine's certificate. It is never resolved.
pub const SERVICE_NAME: &str = "bootstrap.kelson.internal";
/// The etcd cluster on whose volume a control-plane node keeps the keys.
pub const VOLUME: &str = "main";

/// The keys, or why the node does not get them.
pub type Answer = Result<Keys, String>;

/// The control-plane nodes that may get the keys. Only the CLI writes it. While it is empty, there
/// is no bootstrap machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Authorisation {
    /// Counts the authorisations. A control-plane node is served once in each.
    pub round: u32,
    /// The instance groups of those nodes.
    #[serde(rename = "members")]
    pub groups: BTreeSet<String>,
}

/// Whom the keys went to in one round. It is written once, before they are sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub instance: String,
    /// The key that the instance proved itself with. That key may ask again, and no other may.
    pub key: Sha256,
}

/// What a control-plane node found on its volume when it last looked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldKeys {
    pub volume: String,
    /// The [revision](crate::pki::Revision::control_plane) of the keys there, if there are any.
    pub revision: Option<u32>,
}

impl HeldKeys {
    /// Whether the volume that `node` has now holds the keys of `revision`.
    pub fn covers(&self, node: &ControlPlaneNode, revision: Revision) -> bool {
        node.etcd.get(VOLUME).is_some_and(|member| member.volume == self.volume)
            && self.revision >= Some(revision.control_plane)
    }
}
