//! Whether what is in the account is this state's to change.

use kelson_manifest::{Cluster, Sources};
use kelson_model::{Found, Inventory, Key, Manager, Owner};
use kelson_store::State;

use crate::Error;
use crate::cluster::OpenCluster;

/// Why kelson may not change what `inventory` has of the cluster, if it may not.
pub(super) fn foreign_owner(
    cluster: &OpenCluster,
    inventory: &Inventory,
    is_for_terraform: bool,
) -> Option<Error> {
    let name = cluster.spec.name.to_string();
    match inventory.manager() {
        Some(Manager::Kops) => Some(Error::ManagedByKops(name)),
        Some(Manager::Terraform) if !is_for_terraform => Some(Error::ManagedByTerraform(name)),
        _ if cluster.state.keys.is_some() => region_change(&cluster.state, &cluster.spec),
        // Keys are stored before anything is made. New ones would lock out a live cluster.
        _ => made_by_kelson(inventory)
            .map(|key| Error::WrongState { key, state: cluster.store.location().to_string() }),
    }
}

/// Refuses to move a live cluster: in another region, a second would grow on the first one's state.
pub(crate) fn region_change(state: &State, wanted: &Cluster) -> Option<Error> {
    // Only the stored manifest says where a live cluster is.
    let manifest = state.manifest.as_ref().filter(|_| state.keys.is_some())?;
    let stored = kelson_manifest::read(&Sources::single("stored", &manifest.value)).cluster?;
    let (stored, wanted) = (stored.region.value, wanted.region.to_string());
    (stored != wanted).then_some(Error::RegionChanged { stored, wanted })
}

/// One of the resources in the account that kelson made.
pub(crate) fn made_by_kelson(inventory: &Inventory) -> Option<Key> {
    inventory.found.iter().find(|found| found.owner == Owner::Kelson).map(Found::key)
}
