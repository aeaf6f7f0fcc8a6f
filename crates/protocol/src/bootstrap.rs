//! How control-plane nodes get the keys where their role may not read them.
//!
//! The CLI writes an [`Authorisation`] for the control-plane nodes that lack the keys. The
//! bootstrap machine dials each of them, and on that connection is the TLS server. The node sends a
//! [`crate::join::Request`], as a worker would, and gets an [`Answer`]; each is one line of JSON.
//! It keeps the keys on its volume, and says so in its [`HeldKeys`].

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Sha256;
use crate::pki::Keys;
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
    /// Whether the volume that `node` has now holds `keys`.
    pub fn covers(&self, node: &ControlPlaneNode, keys: &Keys) -> bool {
        node.etcd.get(VOLUME).is_some_and(|member| member.volume == self.volume)
            && self.revision >= Some(keys.revision.control_plane)
    }
}
