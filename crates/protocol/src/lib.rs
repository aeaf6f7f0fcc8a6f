//! What the CLI and the agent exchange, and the names and rules that both must agree on.
//!
//! - The CLI gives a machine its [`user_data`] and its [`config`], with the [`host`]'s settings and
//!   the [`assets`] to run.
//! - The CLI and the control plane talk through the [`state`]: the [`roster`], each [`addon`],
//!   [`etcd`]'s records, the keys ([`pki`]) and their [`bootstrap`].
//! - A worker talks to the control plane to [`join`].
//! - Every machine runs the boot [`steps`] and sends a [`report`] of them. It is found by its
//!   [`tags`] and reached on its [`ports`].
//!
//! A later release has to read what an earlier one wrote. Nothing here reads a clock, a file or the
//! network.

pub mod addon;
pub mod adoption;
pub mod assets;
pub mod bootstrap;
pub mod config;
pub mod containerd;
pub mod etcd;
pub mod footprint;
pub mod host;
pub mod join;
pub mod pki;
pub mod ports;
pub mod report;
pub mod roster;
pub mod slices;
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

/// What every agent's executable holds, so that the CLI can tell its release without running it.
pub const AGENT_STAMP: &str = concat!("kelson-agent release ", env!("CARGO_PKG_VERSION"), "\n");
