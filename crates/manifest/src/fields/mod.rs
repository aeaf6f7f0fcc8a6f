//! Every field of a manifest: its type, and what kelson does with it.
//!
//! These tables are the one description of the format. They drive the reader's type checks, its
//! warnings and refusals, the components' flags, `--set`, the JSON Schema and the reference.

mod addons;
pub(crate) mod annotations;
mod cluster;
mod common;
mod components;
mod group;
mod help;
mod host;
mod install_config;
pub(crate) mod internal;
mod kubelet;
mod misplaced;
mod networking;
mod other;
mod reference;
mod schema;
mod table;

pub(crate) use self::cluster::CLUSTER;
pub(crate) use self::group::GROUP;
pub(crate) use self::install_config::INSTALL_CONFIG;
pub(crate) use self::misplaced::hint_for_unknown;
pub(crate) use self::other::{CREDENTIALS_REQUEST, DISRUPTION, SSH_CREDENTIAL, USER_ADDON};
pub use self::reference::{Leaf, leaves, reference};
pub use self::schema::schema;
pub use self::table::Status;
pub(crate) use self::table::{Field, Shape};
