//! A cluster's state in S3: its format version, its conditional writes and its lease.
//!
//! [`Store`] is one cluster's state, in the layout of [`kelson_protocol::state`]. What only
//! the holder of the lease may write is on [`StateWriter`]. [`Bucket`] is the
//! layer beneath it, for keys that need nothing more than reading and writing. The CLI and the
//! agent both use this crate, so it knows nothing of manifests beyond their text.

mod adoption;
mod assets;
mod backups;
mod bootstrap;
mod bucket;
mod download;
mod error;
mod etcd;
mod hand_over;
mod header;
mod history;
mod lease;
mod state;
mod store;
mod url;
mod writer;

pub use assets::Sealer;
pub use backups::digest;
pub use bucket::{Bucket, ETag, Listed, Swap, Versioned};
pub use download::download;
pub use error::{Error, Result};
pub use hand_over::HandOver;
pub use header::{AdoptionGoal, Header, Identity, Pause};
pub use history::{Author, Revision, RevisionId};
pub use lease::{Holder, Lease, Loss, Sighting};
pub use state::State;
pub use store::Store;
pub use url::StoreUrl;
pub use writer::{Backups, StateWriter};

/// How many objects are read or written at once.
const AT_ONCE: usize = 32;

/// The stored form of a record: indented, so that `aws s3 cp KEY -` is readable.
fn to_json(value: &impl serde::Serialize) -> bytes::Bytes {
    format!("{:#}\n", serde_json::json!(value)).into()
}
