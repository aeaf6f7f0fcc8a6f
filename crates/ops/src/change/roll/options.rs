use std::collections::BTreeMap;
use std::time::Duration;

use kelson_protocol::Role;

use crate::review::MachineSelection;

/// How a roll goes. The defaults are kOps', but for its order and its pauses: a roll waits on
/// conditions.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct RollOptions {
    pub selection: MachineSelection,
    /// Whether to replace the machines that are up to date too.
    pub force: bool,
    /// Whether the workers' groups go one after another, as in kOps.
    pub sequential: bool,
    /// How many workers may be replaced at once, if not as many as suit the cluster's size.
    pub parallelism: Option<usize>,
    /// Whether a drain deletes pods, whatever their disruption budgets say.
    pub disable_eviction: bool,
    pub drain_timeout: Duration,
    /// Whether a machine that was not drained in time stays, and stops the roll.
    pub fail_on_drain_error: bool,
    pub post_drain_delay: Duration,
    pub intervals: BTreeMap<Role, Duration>,
    pub validation_timeout: Duration,
    pub validate_count: u32,
    pub fail_on_validate_error: bool,
}

impl Default for RollOptions {
    fn default() -> Self {
        Self {
            selection: MachineSelection::default(),
            force: false,
            sequential: false,
            parallelism: None,
            disable_eviction: false,
            drain_timeout: Duration::from_mins(15),
            fail_on_drain_error: true,
            post_drain_delay: Duration::ZERO,
            intervals: BTreeMap::new(),
            validation_timeout: Duration::from_mins(15),
            validate_count: 2,
            fail_on_validate_error: true,
        }
    }
}
