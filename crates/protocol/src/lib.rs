//! What the CLI, the agent and the checker agree on: boot steps, node configuration, join messages
//! and PKI.
//!
//! Nothing here reads a clock, a file or the network.

pub mod addon;
pub mod assets;
pub mod bootstrap;
pub mod config;
pub mod etcd;
pub mod host;
pub mod join;
pub mod pki;
pub mod ports;
pub mod report;
pub mod roster;
pub mod state;
pub mod steps;
pub mod tags;
pub mod user_data;

mod arch;
mod component;
mod digest;
mod role;
mod version;

pub use arch::{Arch, UnknownArch};
pub use component::ComponentSettings;
pub use config::NodeConfig;
pub use digest::{Hasher, InvalidDigest, Sha256};
pub use host::{HostSettings, Proxy};
pub use report::Report;
pub use role::Role;
pub use roster::Roster;
pub use user_data::UserData;
pub use version::{InvalidVersion, KubernetesVersion};

/// Where EC2 serves an instance's metadata, unless `AWS_EC2_METADATA_SERVICE_ENDPOINT` says
/// otherwise.
pub const METADATA_ADDRESS: &str = "169.254.169.254";
