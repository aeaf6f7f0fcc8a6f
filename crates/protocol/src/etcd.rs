//! What the CLI and the control plane tell each other about etcd, through the state.
//!
//! The CLI gives [`Orders`], and each control-plane node answers in its [`Status`]. Neither needs
//! the API.
//!
//! The records here keep a blank volume from ever replacing a cluster that had data. The CLI allows
//! a [`Generation`]. The first member to boot records its [`Founders`], and each member its
//! [`FirstStart`]; both are written once. [`decide`] reads them.

mod backup;
mod retention;
mod status;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::backup::Backup;
pub use self::retention::{BackupIndex, BackupPolicy, Ring, Slot};
pub use self::status::{MemberState, MemberStatus, Orders, Peer, Room, Status};

/// One life of the cluster's data. Each restore begins another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation {
    /// Counts from 1.
    pub number: u32,
    /// The backup that the generation begins with, by etcd cluster. One that is not named here
    /// begins empty.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub restored: BTreeMap<String, Backup>,
}

impl Generation {
    pub const FIRST: Self = Self { number: 1, restored: BTreeMap::new() };

    /// How many revisions each generation has to itself: 30 years of 1,000 writes a second.
    ///
    /// A restored revision is therefore above any that a client has seen, however old the backup
    /// and however often it is restored.
    const REVISIONS: u64 = 1_000_000_000_000;

    /// The generation that follows this one by restoring `backups`.
    pub fn restoring(&self, backups: impl IntoIterator<Item = Backup>) -> Self {
        let restored: BTreeMap<_, _> =
            backups.into_iter().map(|backup| (backup.etcd.clone(), backup)).collect();
        // A deleted cluster's backups may be of a later generation than its successor's.
        let last = restored.values().map(|backup| backup.generation).fold(self.number, u32::max);
        Self { number: last.saturating_add(1), restored }
    }

    /// What to add to the revision of `backup`, to bring it into this generation.
    pub fn bump(&self, backup: &Backup) -> u64 {
        Self::REVISIONS.saturating_mul(self.number.saturating_sub(backup.generation).into())
    }

    /// The number of the generation that a revision belongs to.
    pub fn of_revision(revision: u64) -> u64 {
        revision / Self::REVISIONS + 1
    }
}

/// The members that may start an etcd cluster from nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founders {
    pub members: Vec<String>,
}

/// Proof that a member has held data in this generation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirstStart {
    /// The volume that held the data.
    pub volume: String,
    pub at: Timestamp,
}

/// How a member starts etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// From the data on its volume.
    Resume,
    /// As one of the founders: empty, or from the generation's backup.
    Found,
    /// As a learner that the running cluster adds. Without a quorum to do so, it waits.
    Learn,
}

/// Chooses how `member` starts. It `has_started` if it has a [`FirstStart`].
pub fn decide(member: &str, has_data: bool, founders: &Founders, has_started: bool) -> Start {
    if has_data {
        Start::Resume
    } else if !has_started && founders.members.iter().any(|founder| founder == member) {
        Start::Found
    } else {
        Start::Learn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_founder_that_never_started_begins_empty() {
        let founders = Founders { members: vec!["a".into()] };
        assert_eq!(decide("a", false, &founders, false), Start::Found);
        assert_eq!(decide("a", false, &founders, true), Start::Learn);
        assert_eq!(decide("b", false, &founders, false), Start::Learn);
        assert_eq!(decide("a", true, &founders, true), Start::Resume);
    }

    #[test]
    fn a_restore_outruns_every_earlier_generation() {
        let of = |generation, revision| Backup { generation, revision, ..Backup::example() };
        let restore = |current: &Generation, backup: Backup| {
            let next = current.restoring([backup.clone()]);
            let revision = backup.revision + next.bump(&backup);
            assert_eq!(Generation::of_revision(revision), u64::from(next.number));
            (next, revision)
        };
        let (second, revision) = restore(&Generation::FIRST, of(1, 700));
        let (third, _) = restore(&second, of(2, revision + 50));
        assert_eq!(restore(&third, of(1, 700)).0.number, 4);
        assert_eq!(restore(&Generation::FIRST, of(2, revision)).0.number, 3);
    }
}
