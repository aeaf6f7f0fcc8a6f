//! The layout of one cluster's folder in kOps' state store.

use kelson_protocol::Role;
use kelson_protocol::state::Location;

use crate::Place;

#[derive(Clone, Debug)]
pub struct Layout {
    /// kOps' `configBase`.
    pub root: Place,
}

impl Layout {
    /// The folder in which `location` would be kelson's.
    pub fn around(Location { bucket, prefix, cluster, .. }: &Location) -> Self {
        Self { root: Place::new(bucket, prefix).join(cluster) }
    }

    /// The Cluster as it was written. kOps has a cluster wherever this is.
    pub fn config(&self) -> Place {
        self.root.join("config")
    }

    /// What [`Self::config`] held before an adoption put its fence there.
    pub fn kept_config(&self) -> Place {
        self.root.join("config.before-kelson")
    }

    /// The Cluster as the last `kops update cluster` applied it, with its defaults.
    pub fn completed(&self) -> Place {
        self.root.join("cluster-completed.spec")
    }

    pub fn version(&self) -> Place {
        self.root.join("kops-version.txt")
    }

    pub(crate) fn groups(&self) -> Place {
        self.root.join("instancegroup")
    }

    /// The user's further objects.
    pub(crate) fn objects(&self) -> Place {
        self.root.join("clusteraddons")
    }

    pub(crate) fn node_configs(&self) -> Place {
        self.root.join("igconfig")
    }

    pub(crate) fn node_config(&self, role: Role, group: &str) -> Place {
        self.node_configs().join(&format!("{}/{group}/nodeupconfig.yaml", role.name()))
    }

    pub fn addons(&self) -> Place {
        self.root.join("addons")
    }

    /// The list of the add-ons.
    pub fn channel(&self) -> Place {
        self.addons().join("bootstrap-channel.yaml")
    }

    /// The static pods.
    pub(crate) fn manifests(&self) -> Place {
        self.root.join("manifests")
    }
}
