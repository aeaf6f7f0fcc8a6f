//! Replacing machines.
//!
//! A roll keeps no record of its own. Before each round it takes a new look at Auto Scaling and the
//! Nodes, so one that was killed is finished by running it again.

mod control_plane;
mod drain;
mod drift;
mod error;
mod options;
mod pools;
mod removal;
mod replace;
mod replicas;
mod roller;
mod round;
#[cfg(test)]
mod simulation;
mod wave;

pub use options::RollOptions;
pub(super) use pools::{abandoned_pools, doomed_pools, removes_karpenter, stop_karpenter};
pub use removal::DrainOptions;
pub(super) use removal::{doomed_groups, has_booted, lift_cordons, nodes_group};
pub(super) use replace::{replace_instance, resume, roll};
pub(super) use roller::{await_ready, drain_node};
