//! Replaces a control-plane node, whose successor needs its place: its network interface, its
//! volumes and its address in the load balancer.

use kelson_aws::ScalingGroup;
use kelson_protocol::Role;

use super::roller::Roller;
use super::round::Acts;
use crate::change::etcd::await_spare_member;
use crate::cluster::OpenCluster;
use crate::inspect::{GroupStatus, InstanceStatus};
use crate::{Event, Result};

impl Roller<'_> {
    /// However this ends, the node's group has its size again and its address is a target.
    pub(super) async fn replace_control_plane_node(
        &self,
        group: &GroupStatus,
        machine: &InstanceStatus,
    ) -> Result<()> {
        let vacated = self.vacate(group, machine).await;
        let refilled = self.leased.refill(&self.cluster.cloud, &group.scaling).await;
        let registered = self.register(&[&group.scaling.name]).await;
        vacated.and(refilled).and(registered)
    }

    /// Finishes the replacement of a control-plane node that a killed run had begun.
    pub(super) async fn resume(&self) -> Result<()> {
        let OpenCluster { cloud, spec, .. } = self.cluster;
        let fleet = self.cluster.fleet().await?;
        let groups = spec.groups_of(Role::ControlPlane).filter_map(|group| {
            Some((*group.min_size, fleet.groups.iter().find(|it| it.group == *group.name)?))
        });
        let groups: Vec<_> = groups.collect();
        for &(min, scaling) in groups.iter().filter(|(min, it)| (it.min + 1..=it.max).contains(min))
        {
            if scaling.desired == 0 {
                self.await_free_interface(&scaling.name).await?;
            }
            self.leased.refill(cloud, &ScalingGroup { min, ..scaling.clone() }).await?;
            self.leased.emit(Event::Happened(&format!("Gave {} its size back", scaling.group)));
        }
        self.register(&groups.iter().map(|(_, it)| &*it.name).collect::<Vec<_>>()).await
    }

    async fn vacate(&self, group: &GroupStatus, machine: &InstanceStatus) -> Result<()> {
        if let Some(address) = machine.address.as_ref().filter(|_| self.has_api()) {
            self.withdraw(address).await?;
        }
        if self.guards_etcd {
            let patience = self.options.validation_timeout;
            let gate = await_spare_member(self.leased, self.cluster, &group.name, patience);
            self.leased.interruptible(gate).await??;
        }
        self.leased.vacate(&self.cluster.cloud, &group.scaling, &machine.id).await?;
        self.tell(group, &machine.id, "Terminated");
        self.await_free_interface(&group.scaling.name).await
    }

    /// Takes `address` out of the load balancer while it still answers. Health checks would send
    /// clients there for half a minute after it has stopped.
    async fn withdraw(&self, address: &str) -> Result<()> {
        let OpenCluster { cloud, spec, .. } = self.cluster;
        let groups = cloud.address_groups(&spec.name).await?;
        if !groups.iter().all(|group| group.can_spare(address)) {
            return Ok(());
        }
        for group in groups.iter().filter(|group| group.uses(address)) {
            self.leased.deregister(cloud, &group.target(address)).await?;
        }
        let is_drained =
            async || Ok(!cloud.address_groups(&spec.name).await?.iter().any(|it| it.uses(address)));
        self.until(&format!("the load balancer to drain {address}"), is_drained).await
    }

    async fn await_free_interface(&self, group: &str) -> Result<()> {
        let OpenCluster { cloud, spec, .. } = self.cluster;
        let is_free = async || {
            Ok(cloud.fixed_interfaces(&spec.name, &[group]).await?.iter().all(|it| it.is_free))
        };
        self.until(&format!("the network interface of {group} to be free"), is_free).await
    }

    /// Registers the addresses of these Auto Scaling groups, which does nothing to one that is.
    async fn register(&self, groups: &[&str]) -> Result<()> {
        let OpenCluster { cloud, spec, .. } = self.cluster;
        let target_groups = cloud.address_groups(&spec.name).await?;
        if target_groups.is_empty() || groups.is_empty() {
            return Ok(());
        }
        for interface in cloud.fixed_interfaces(&spec.name, groups).await? {
            for group in &target_groups {
                self.leased.register(cloud, &group.target(&interface.address)).await?;
            }
        }
        Ok(())
    }
}
