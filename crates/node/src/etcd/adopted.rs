//! A member whose cluster is being adopted. It founds nothing, formats nothing, gives no data up and
//! changes no membership.

use anyhow::{Context, Result};
use kelson_protocol::etcd::Orders;

use super::LocalMember;
use crate::adoption::volume;
use crate::components::etcd as component;
use crate::paths;
use crate::system::systemd;

impl LocalMember<'_> {
    /// Starts etcd from the volume's data, and returns once it votes in a cluster with a quorum.
    pub(super) async fn take_seat(&self) -> Result<()> {
        self.mount_data().await?;
        self.run().await?;
        let votes = || async { self.gateway(&self.own)?.members().await.map(drop) };
        systemd::wait_until(&component::unit(&self.cluster.name), votes).await
    }

    pub(super) fn is_revertible(&self) -> bool {
        self.is_adopted && volume::is_revertible(paths::etcd_volume(&self.cluster.name).as_ref())
    }

    /// Once the adoption is committed, leaves the member as any agent can take it over.
    pub(super) async fn commit(&self, orders: &Orders) -> Result<()> {
        if !orders.committed || !self.is_revertible() {
            return Ok(());
        }
        let gateway = self.gateway(&self.own)?;
        let members = gateway.members().await?;
        let own = members.iter().find(|member| self.own.is_of(member));
        gateway.relocate(own.context("the others do not know it")?, &self.own.peer_url).await?;
        volume::take_over(paths::etcd_volume(&self.cluster.name).as_ref())
    }
}
