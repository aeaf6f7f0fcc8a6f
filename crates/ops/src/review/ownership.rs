//! Whether what is in the account is this state's to change.

use kelson_model::{Found, Inventory, Key, Manager, Owner};

use crate::cluster::{OpenCluster, region_change};
use crate::{Error, Result};

/// Why kelson may not change what `inventory` has of the cluster, if it may not.
pub(crate) async fn foreign_owner(
    cluster: &OpenCluster,
    inventory: &Inventory,
    is_for_terraform: bool,
) -> Result<Option<Error>> {
    let name = cluster.spec.name.to_string();
    if inventory.manager() == Some(Manager::Kops) {
        return Ok(Some(Error::ManagedByKops(name)));
    }
    if let Some(wrong) = region_change(&cluster.state, &cluster.spec) {
        return Ok(Some(wrong.into()));
    }
    match cluster.claim().verify_among(&cluster.spec.region, &inventory.found).await {
        Err(wrong @ Error::WrongState(_)) => return Ok(Some(wrong)),
        verified => verified?,
    }
    let is_terraforms = inventory.manager() == Some(Manager::Terraform) && !is_for_terraform;
    Ok(is_terraforms.then_some(Error::ManagedByTerraform(name)))
}

/// One of the resources in the account that kelson made.
pub(crate) fn made_by_kelson(inventory: &Inventory) -> Option<Key> {
    inventory.found.iter().find(|found| found.owner == Owner::Kelson).map(Found::key)
}
