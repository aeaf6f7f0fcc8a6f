//! The form of a backup, which every later release has to open.
//!
//! It is one object, so that it is never seen half-written: a line of JSON that holds a [`Backup`],
//! and then etcd's own snapshot in gzip. Fields may be added. Any other change takes a new
//! [`Backup::FORMAT`].

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Sha256;

/// What a backup says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backup {
    /// The [`Self::FORMAT`] that it was written in.
    pub format: u32,
    /// The etcd cluster, such as `main`.
    pub etcd: String,
    /// When the snapshot began.
    pub taken: Timestamp,
    /// The number of the [`super::Generation`] that it was taken in.
    pub generation: u32,
    /// The last revision in it.
    pub revision: u64,
    /// The snapshot's bytes, uncompressed.
    pub size: u64,
    /// Their digest.
    pub sha256: Sha256,
    /// The release of etcd that wrote it.
    pub etcd_version: String,
    /// The release of Kubernetes that ran on that member.
    pub kubernetes_version: String,
    /// The digest of the key that its Secrets are encrypted with.
    pub secrets_key: Sha256,
    /// The [`super::Orders::backup`] that it answers, unless it was scheduled.
    pub ordered: Option<Timestamp>,
}

impl Backup {
    /// The form that this kelson writes.
    pub const FORMAT: u32 = 1;
    /// The most bytes in the first line.
    pub const LONGEST_HEADER: usize = 4096;

    /// What the user calls it, such as `20261225T150102Z`.
    pub fn name(&self) -> String {
        self.taken.strftime("%Y%m%dT%H%M%SZ").to_string()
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
        }
    }
}
