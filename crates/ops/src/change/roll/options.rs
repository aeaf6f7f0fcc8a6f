use std::collections::BTreeMap;
use std::time::Duration;

use kelson_protocol::Role;

use crate::review::MachineSelection;

/// How a roll goes. The defaults are kOps', but for its pauses: a roll waits on conditions.
#[derive(Clone, Debug)]
pub struct RollOptions {
    pub selection: MachineSelection,
    /// Whether to replace the machines that are up to date too.
    pub force: bool,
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
