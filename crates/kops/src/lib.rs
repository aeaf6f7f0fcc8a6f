//! All that kelson knows of a cluster of kOps': its state store, how it boots, and what its
//! [`adoption`] takes.
//!
//! ```text
//! S3 ──Contents::wanted──> Contents ──> Stored ──┬─ model(Deployed) ──> Model, as it was found
//!                                                └─ check(Model, Deployed, Account) ──> Report
//! ```
//!
//! Nothing here reads a clock or the network. [`Contents`] says which objects it wants, and none of
//! those is a private key, a secret or a backup.

mod addons;
pub mod adoption;
mod boot;
mod console;
mod contents;
mod etcd;
mod findings;
mod found;
mod keys;
mod layout;
mod node_config;
mod place;
mod spec;
mod stored;
mod user_data;

pub use self::console::Console;
pub use self::contents::{Contents, Depth, Entry, Read};
pub use self::etcd::Etcd;
pub use self::findings::Edit;
pub use self::keys::{Authority, signer};
pub use self::layout::Layout;
pub use self::place::Place;
pub use self::stored::{Stored, Unreadable};

/// Parses one of kOps' objects. The error quotes none of it, since it may hold a key.
fn parse<T: serde::de::DeserializeOwned>(yaml: &[u8]) -> Result<T, String> {
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    serde_saphyr::from_slice_with_options(yaml, options).map_err(|error| error.to_string())
}
