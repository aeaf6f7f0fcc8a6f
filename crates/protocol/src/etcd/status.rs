//! What the CLI asks of the control plane about etcd, and what each node answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What the CLI asks of the control plane. Its times are only names: no clock is compared with
/// them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orders {
    /// Later with every change, which therefore gets a new [`Status`] from each control-plane node.
    pub issued: Timestamp,
    /// The [`Self::issued`] of the last orders that asked for a backup.
    pub backup: Option<Timestamp>,
    /// The volumes that are about to be deleted. Their members leave etcd.
    pub retired: BTreeSet<String>,
    /// Whether the members of an adopted cluster are to give up what etcd-manager needs of them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub committed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub instance: String,
    /// When the status was written, by the node's clock.
    pub written: Timestamp,
    /// The [`Orders::issued`] that the node had read before it looked.
    pub answers: Timestamp,
    /// The node's member of each etcd cluster, by the cluster's name.
    pub etcd: BTreeMap<String, MemberStatus>,
    /// When each certificate on the machine expires, by name.
    pub certificates: BTreeMap<String, Timestamp>,
}

impl Status {
    pub const HEARTBEAT: Duration = Duration::from_mins(1);
}

/// One etcd member, and the cluster as that member sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
    #[serde(rename = "standing")]
    pub state: MemberState,
    /// Since when the member has been voting, or not, as far as the agent has seen.
    pub since: Timestamp,
    /// The number of the [`super::Generation`] whose data the member has.
    pub generation: Option<u32>,
    pub version: String,
    pub revision: u64,
    /// The bytes of the member's database.
    pub size: u64,
    /// The bytes that defragmenting would not free.
    pub size_in_use: u64,
    /// The cluster's members, as a quorum agrees on them.
    pub peers: Vec<Peer>,
    pub alarms: BTreeSet<String>,
    /// Why the leader's last attempt at a backup, or at another of its duties, failed.
    pub failure: Option<String>,
    /// Why etcd last exited, while it is down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit: Option<String>,
    /// How much room there is, once the volume is mounted. Format 1's agent did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<Room>,
    /// Whether etcd-manager could still take the member back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub revertible: bool,
}

/// What limits a member's data, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    /// The size of the database at which etcd stops taking writes.
    pub quota: u64,
    pub volume_size: u64,
    pub volume_free: u64,
}

impl Room {
    /// The share of the quota or of the volume, in percent, from which it is worth a warning.
    pub const TIGHT: u64 = 80;

    /// The share of the volume that is taken, in percent.
    pub fn volume_used(self) -> u64 {
        self.volume_size.saturating_sub(self.volume_free) * 100 / self.volume_size.max(1)
    }
}

/// How far an etcd member takes part in its cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum MemberState {
    /// The member's volume is not mounted, or holds no data.
    #[default]
    Empty,
    /// The member has data, and does not answer.
    Down,
    /// The member answers, but not for a quorum.
    Isolated,
    /// The member is catching up, and does not vote yet.
    Learner,
    /// The member votes, and is up to date.
    Follower,
    Leader,
}

impl MemberState {
    /// Whether the member is a working part of a quorum.
    pub fn votes(self) -> bool {
        matches!(self, Self::Follower | Self::Leader)
    }
}

/// A member that etcd counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// The member's name, or its URL until it has started.
    pub name: String,
    /// Whether the member counts towards the quorum.
    pub votes: bool,
}
