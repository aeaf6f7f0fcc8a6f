//! The record that says which format a state has.

use std::collections::BTreeMap;

use kelson_protocol::{Arch, Sha256};
use serde::{Deserialize, Serialize};

pub(crate) const FORMAT: u32 = 1;

/// The agent that a cluster's machines run, for each architecture.
pub type AgentPins = BTreeMap<Arch, Sha256>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Header<Agents> {
    pub(crate) format: u32,
    #[serde(default)]
    pub(crate) agents: Agents,
}

impl<Agents> Header<Agents> {
    pub(crate) fn new(agents: Agents) -> Self {
        Self { format: FORMAT, agents }
    }
}
