//! What the CLI asks of the members, and what they answer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What is asked of the members. Its times are only names: no clock is compared with them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orders {
    /// Later with every change, which therefore gets a new [`Status`] from each member.
    pub issued: Timestamp,
    /// The [`Self::issued`] of the last orders that asked for a backup.
    pub backup: Option<Timestamp>,
    /// The volumes that are about to be deleted. Their members leave etcd.
    pub retired: BTreeSet<String>,
}

/// How one member is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Its machine.
    pub instance: String,
    /// When it was written, by that machine's clock.
    pub written: Timestamp,
    /// The [`Orders::issued`] that the member had read before it looked.
    pub answers: Timestamp,
    /// Each of its etcd servers, by cluster.
    pub etcd: BTreeMap<String, MemberStatus>,
    /// When each certificate on the machine expires, by name.
    pub certificates: BTreeMap<String, Timestamp>,
}

impl Status {
    /// How often it is written when nothing changes.
    pub const HEARTBEAT: Duration = Duration::from_mins(1);
}

/// One etcd server, and the cluster as it sees that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
    /// How it stands.
    #[serde(rename = "standing")]
    pub state: MemberState,
    /// Since when it has been voting, or not, as far as the agent has seen.
    pub since: Timestamp,
    /// The number of the [`super::Generation`] whose data it has.
    pub generation: Option<u32>,
    /// Its release.
    pub version: String,
    /// Its last revision.
    pub revision: u64,
    /// The bytes of its database.
    pub size: u64,
    /// Those that defragmenting would not free.
    pub size_in_use: u64,
    /// The cluster's members, as a quorum agrees on them.
    pub peers: Vec<Peer>,
    /// The cluster's alarms, such as `NOSPACE`.
    pub alarms: BTreeSet<String>,
    /// Why the leader's last attempt at a backup, or at another of its duties, failed.
    pub failure: Option<String>,
}

/// How an etcd server stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemberState {
    /// Its volume is not mounted, or holds no data.
    #[default]
    Empty,
    /// It has data, and does not answer.
    Down,
    /// It answers, but not for a quorum.
    Isolated,
    /// It is catching up, and does not vote yet.
    Learner,
    /// It votes, and is up to date.
    Follower,
    /// It leads.
    Leader,
}

impl MemberState {
    /// Whether it is a working part of a quorum.
    pub fn votes(self) -> bool {
        matches!(self, Self::Follower | Self::Leader)
    }
}

/// A member that etcd counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// Its name, or its URL until it has started.
    pub name: String,
    /// Whether it counts towards the quorum.
    pub votes: bool,
}
