//! `format.json`: the format of a state, and all that the CLI keeps of a cluster beside its
//! manifest and its private keys.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kelson_protocol::assets::Versions;
use kelson_protocol::footprint::Footprint;
use kelson_protocol::pki::PublicKeys;
use kelson_protocol::{Arch, Sha256};
use serde::{Deserialize, Serialize};

pub(crate) const FORMAT: u32 = 2;

/// Format 1 had only [`Self::agents`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub identity: Option<Identity>,
    /// Present from the first apply on, so that no reader needs the private ones.
    pub keys: Option<PublicKeys>,
    /// The agent that the machines run.
    pub agents: BTreeMap<Arch, Sha256>,
    /// The release of each of those that has a stamp.
    pub agent_releases: BTreeMap<Arch, semver::Version>,
    /// Whether the control plane's role was last given the right to read the private keys.
    pub role_reads_keys: bool,
    /// The ID that each pattern or parameter of the manifest's images stands for.
    pub images: Option<BTreeMap<String, String>>,
    pub footprint: Footprint,
    /// The groups whose Nodes were cordoned for a removal.
    pub cordoned: BTreeSet<String>,
    /// The orders for the backups that restores took of what they replaced.
    pub before_restores: BTreeSet<Timestamp>,
    /// Present from before `pause` stops a machine until `resume` has asked for them all again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    /// Present from before an adoption touches kOps' cluster until it is committed or reverted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adoption: Option<AdoptionGoal>,
}

/// Where an adoption is heading. The account says how far it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AdoptionGoal {
    /// kelson's machines, with the way back open.
    Adopt,
    Revert,
    Commit,
}

/// What a paused cluster's account can no longer say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub since: Timestamp,
    /// The desired size that each instance group had.
    pub sizes: BTreeMap<String, u32>,
    /// The releases that the control plane ran, which the next may be one step from.
    pub versions: Vec<Versions>,
}

/// Which cluster a state is of. A name does not say, since any store and account may have it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// What the cluster's resources and published objects are marked with.
    pub id: String,
    pub account: String,
    pub region: String,
    /// Whether the cluster is older than its ID, so that a resource may lack the mark.
    pub is_adopted: bool,
}

impl Identity {
    /// The ID of the cluster in `region` that begins with `keys`. It names the region, since IAM's
    /// resources are seen from all.
    pub fn id_for(region: &str, keys: &PublicKeys) -> String {
        format!("{region}.{:.16}", Sha256::of(keys.cluster.concat()))
    }

    pub fn region_of(id: &str) -> &str {
        id.split_once('.').map_or(id, |(region, _)| region)
    }
}

/// The stored form.
#[derive(Serialize, Deserialize)]
pub(crate) struct Formatted<T> {
    pub(crate) format: u32,
    #[serde(flatten)]
    pub(crate) content: T,
}
