//! Which machines a roll replaces, and at what pace.

use std::collections::BTreeMap;
use std::time::Duration;

use kelson_manifest::Cluster;
use kelson_protocol::Role;

use super::Error;

/// How a roll goes. The defaults are kOps', but for its pauses: a roll waits on conditions.
#[derive(Clone, Debug)]
pub struct Options {
    /// The machines that it may touch.
    pub selection: Selection,
    /// Whether to replace those that are up to date too.
    pub force: bool,
    /// How long one drain may take.
    pub drain_timeout: Duration,
    /// Whether a machine that was not drained in that time stays, and stops the roll.
    pub fail_on_drain_error: bool,
    /// A pause between a drain and the machine's end.
    pub post_drain_delay: Duration,
    /// A pause after each replacement, by role.
    pub intervals: BTreeMap<Role, Duration>,
    /// How long the cluster may take to be ready again.
    pub validation_timeout: Duration,
    /// How many times in a row it must be found ready.
    pub validate_count: u32,
    /// Whether a cluster that is not ready in that time stops the roll.
    pub fail_on_validate_error: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            selection: Selection::default(),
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

/// A part of a cluster's machines. An empty list rules nothing out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The names of their groups.
    pub groups: Vec<String>,
    /// Their roles.
    pub roles: Vec<Role>,
    /// Their IDs.
    pub instances: Vec<String>,
}

impl Selection {
    /// Whether it rules nothing out.
    pub fn is_whole(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it has the group `name`, whose role is `role`.
    pub fn has_group(&self, name: &str, role: Role) -> bool {
        admits(&self.groups, &name) && admits(&self.roles, &role)
    }

    pub(super) fn has_instance(&self, id: &str) -> bool {
        admits(&self.instances, &id)
    }

    /// Fails if it names a group that `cluster` lacks.
    pub fn vet(&self, cluster: &Cluster) -> crate::Result<()> {
        match self.groups.iter().find(|name| cluster.group(name).is_none()) {
            Some(unknown) => Err(Error::NoGroup(unknown.clone()).into()),
            None => Ok(()),
        }
    }
}

fn admits<T: PartialEq<U>, U>(list: &[T], value: &U) -> bool {
    list.is_empty() || list.iter().any(|item| item == value)
}
