use kelson_manifest::Cluster;
use kelson_protocol::Role;

use crate::{Error, Result};

/// A part of a cluster's machines. An empty list rules nothing out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MachineSelection {
    pub groups: Vec<String>,
    pub roles: Vec<Role>,
    pub instances: Vec<String>,
}

impl MachineSelection {
    /// Whether the selection rules nothing out.
    pub(crate) fn is_whole(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn has_group(&self, name: &str, role: Role) -> bool {
        admits(&self.groups, &name) && admits(&self.roles, &role)
    }

    pub(crate) fn has_instance(&self, id: &str) -> bool {
        admits(&self.instances, &id)
    }

    /// Fails if the selection names a group that `cluster` lacks.
    pub(crate) fn vet(&self, cluster: &Cluster) -> Result<()> {
        match self.groups.iter().find(|name| cluster.group(name).is_none()) {
            Some(unknown) => Err(Error::hinted(
                format!("the cluster has no instance group {unknown:?}"),
                "`kelson get ig` lists them",
            )),
            None => Ok(()),
        }
    }
}

fn admits<T: PartialEq<U>, U>(list: &[T], value: &U) -> bool {
    list.is_empty() || list.iter().any(|item| item == value)
}
