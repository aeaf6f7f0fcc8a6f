//! The form of a backup, which every later release has to open.
//!
//! A backup is one object, so that it is never seen half-written: a line of JSON that holds a
//! [`Backup`], and then etcd's own snapshot in gzip. Fields may be added. Any other change takes a
//! new [`Backup::FORMAT`].

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Sha256;
use crate::pki::Secret;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backup {
    /// The [`Self::FORMAT`] that the backup was written in.
    pub format: u32,
    pub etcd: String,
    /// When the snapshot began.
    pub taken: Timestamp,
    /// The number of the [`super::Generation`] that the backup was taken in.
    pub generation: u32,
    pub revision: u64,
    /// The snapshot's bytes, uncompressed.
    pub size: u64,
    /// The digest of the uncompressed snapshot.
    pub sha256: Sha256,
    pub etcd_version: String,
    /// The release of Kubernetes on the node that took the backup.
    pub kubernetes_version: String,
    /// The digest of the key that the snapshot's Secrets are encrypted with.
    pub secrets_key: Sha256,
    /// The [`super::Orders::backup`] that the backup answers, unless it was scheduled.
    pub ordered: Option<Timestamp>,
    /// The [`Self::seal_with`] that key. Anything with the control plane's role can write a backup,
    /// but not this. Format 1's agent wrote none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Sha256>,
}

impl Backup {
    /// The form that this kelson writes.
    pub const FORMAT: u32 = 1;
    pub const LONGEST_HEADER: usize = 4096;

    /// What the user calls the backup, such as `20261225T150102Z`.
    pub fn name(&self) -> String {
        self.taken.strftime("%Y%m%dT%H%M%SZ").to_string()
    }

    pub fn seal_with(&self, key: &Secret) -> Sha256 {
        key.seal(&format!("backup {} {} {}", self.etcd, self.taken, self.sha256))
    }

    /// A backup of `main` for tests to vary.
    #[doc(hidden)]
    pub fn example() -> Self {
        Self {
            format: Self::FORMAT,
            etcd: "main".into(),
            taken: Timestamp::UNIX_EPOCH,
            generation: 1,
            revision: 1,
            size: 0,
            sha256: Sha256::of(""),
            etcd_version: "3.6.12".into(),
            kubernetes_version: "1.34.3".into(),
            secrets_key: Sha256::of(""),
            ordered: None,
            seal: None,
        }
    }
}
