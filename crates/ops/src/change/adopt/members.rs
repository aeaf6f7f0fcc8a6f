//! Hands one control-plane node's volumes to a machine of the other tool. etcd's members stay the
//! same throughout: to its peers, one of them restarts at another address.

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kelson_aws::{Ec2Instance, Fleet};
use kelson_model::kinds::AutoscalingGroup;
use kelson_model::{Found, GroupModel, Inventory, Tags};
use kelson_protocol::{Role, tags};
use kube::ResourceExt;
use kube::api::ListParams;

use super::machines::{HandOver, Side};
use super::originals::group_of;
use crate::change::etcd::{has_quorum, inquire, unless};
use crate::change::roll::{await_ready, drain_node};
use crate::change::waiting::expect;
use crate::error::RUN_AGAIN;
use crate::inspect::{CORDONED, EtcdStatus, Freshness};
use crate::{Error, Event, Result};

/// The tag of the snapshots, which holds the cluster's name. They have no tag by which they would
/// be deleted with it.
const SNAPSHOT_TAG: &str = "kelson/adoption";

/// A control-plane group, whichever tool's machine it has.
pub(super) struct Seat<'a> {
    name: &'a str,
    group: &'a GroupModel,
    /// Whether its members are known not to vote.
    pub(super) is_down: bool,
}

impl HandOver<'_> {
    /// The seats in the order in which to see to them: those that are down cost etcd nothing, and
    /// one that has just been handed over has to be up before the next goes.
    pub(super) async fn seats(&self) -> Result<Vec<Seat<'_>>> {
        let fleet = self.cluster.fleet().await?;
        let status =
            EtcdStatus::without_backups(&self.cluster.store, Freshness::Recent(&fleet)).await?;
        let seats = self.groups_of(Role::ControlPlane).map(|(name, group)| {
            let side = machine_of(&fleet, name).map(side_of);
            let is_down = side.is_none_or(|side| side == Side::Kelson && !votes(&status, name));
            ((!is_down, side != Some(self.to)), Seat { name, group, is_down })
        });
        Ok(seats.sorted_by_key(|(turn, _)| *turn).map(|(_, seat)| seat).collect())
    }

    pub(super) async fn hand_over(&self, seat: &Seat<'_>) -> Result<()> {
        let (cloud, launcher) = (&self.cluster.cloud, &seat.group.launcher);
        let inventory = self.inventory().await?;
        let found = inventory.all::<AutoscalingGroup>().find(|(it, _)| it.key() == *launcher);
        if found.is_some_and(|(_, group)| Side::of_control_plane(group) == self.to) {
            // A run in the other direction may have emptied it.
            let fleet = self.cluster.fleet().await?;
            if let Some(scaling) =
                fleet.groups.iter().find(|it| it.group == seat.name && it.min == 0)
            {
                self.leased
                    .refill(cloud, &kelson_aws::ScalingGroup { min: 1, ..scaling.clone() })
                    .await?;
            }
            if let Some(machine) =
                machine_of(&fleet, seat.name).filter(|_| !seat.is_down && !self.cloud_only)
            {
                // Or it may have drained it. If the API is silent, the wait that follows says so.
                self.kubernetes.uncordon(&machine.id).await.ok();
            }
        } else {
            Box::pin(self.vacate(seat, &inventory)).await?;
            self.snapshot(seat, &inventory).await?;
            // A group cannot go from a subnet to a zone and an interface, or back.
            self.delete(found.map(|(found, _)| found)).await?;
            self.switch_templates([seat.group].into_iter()).await?;
        }
        let plan = self.plan(&self.inventory().await?, |change| {
            let of_hook = change.wanted.as_ref().and_then(|it| group_of(&it.resource));
            of_hook.as_ref().unwrap_or(&change.key) == launcher
        });
        self.execute(&plan).await
    }

    /// Waits until the seat's new machine serves.
    pub(super) async fn await_seat(&self, seat: &Seat<'_>) -> Result<()> {
        if self.to == Side::Kelson {
            // A worker of kOps' that is launched after its last control-plane node never joins.
            let spare_workers = usize::MAX;
            await_ready(self.leased, self.cluster, &self.kubernetes, self.options, spare_workers)
                .await?;
        }
        self.await_members(|group| group == seat.name).await?;
        self.leased.emit(Event::Happened(&format!("{} runs {}", self.to, seat.name)));
        Ok(())
    }

    /// Ends the seat's machine, once etcd and the API can do without it. If the run is killed, the
    /// group launches the same kind again some minutes later.
    async fn vacate(&self, seat: &Seat<'_>, inventory: &Inventory) -> Result<()> {
        let Self { leased, cluster, kubernetes, options, .. } = self;
        let fleet = cluster.fleet().await?;
        let scaling = fleet.groups.iter().find(|it| it.group == seat.name);
        let Some(scaling) = scaling.filter(|it| it.desired > 0) else { return Ok(()) };
        if self.to == Side::Kelson && !self.is_cordoned(machine_of(&fleet, seat.name)).await {
            await_ready(leased, cluster, kubernetes, options, 0).await?;
        }
        // The way back is wanted most when nothing works, and then there is no quorum to lose.
        let asks = !self.cloud_only;
        let has_api = asks && (self.to == Side::Kelson || kubernetes.version().await.is_ok());
        let is_guarded = has_api || asks && has_quorum(leased, &cluster.store).await?;
        if is_guarded {
            self.await_members(|group| group != seat.name).await?;
        }

        let fleet = cluster.fleet().await?;
        let Some(Ec2Instance { id, .. }) = machine_of(&fleet, seat.name) else {
            // It cannot launch one, and deleting it ends any that it still may.
            return self
                .delete(inventory.found.iter().filter(|it| it.key() == seat.group.launcher))
                .await;
        };
        if has_api {
            drain_node(leased, kubernetes, options, id, seat.name).await?;
            let name = &cluster.spec.name;
            let can_go = async || Ok(cluster.cloud.has_stand_ins(name, id, None).await?);
            expect(
                leased,
                "the load balancer to use the other API servers",
                options.validation_timeout,
                can_go,
            )
            .await?;
        }
        let is_its_hook =
            |it: &&Found| group_of(&it.resource).as_ref() == Some(&seat.group.launcher);
        self.delete(inventory.found.iter().filter(is_its_hook)).await?;
        if is_guarded {
            self.await_members(|group| group != seat.name).await?;
        }
        leased.vacate(&cluster.cloud, scaling, id).await?;
        leased.emit(Event::Happened(&format!("Terminated {id} ({})", seat.name)));
        Ok(())
    }

    /// Whether an earlier run has begun to drain `machine`, whose pods may have nowhere to go.
    async fn is_cordoned(&self, machine: Option<&Ec2Instance>) -> bool {
        let is_it = |node: &Node| {
            machine.is_some_and(|it| it.id == node.name_any())
                && node.annotations().contains_key(CORDONED)
        };
        self.kubernetes.list(ListParams::default(), is_it).await.is_ok_and(|it| !it.is_empty())
    }

    async fn snapshot(&self, seat: &Seat<'_>, inventory: &Inventory) -> Result<()> {
        let (cloud, cluster) = (&self.cluster.cloud, &self.cluster.spec.name);
        let volumes = inventory.found.iter().filter(|it| seat.group.volumes.contains(&it.key()));
        let ids = volumes.clone().map(Found::id).collect_vec();
        let are_detached = async || Ok(cloud.are_detached(&ids).await?);
        let what = format!("the volumes of {} to be detached", seat.name);
        expect(self.leased, &what, self.options.validation_timeout, are_detached).await?;
        for volume in volumes {
            let why =
                format!("{} before {} took it, {:.0}", volume.name, self.to, Timestamp::now());
            let marks = [(tags::NAME, &volume.name), (SNAPSHOT_TAG, cluster)];
            let marks: Tags = marks.map(|(key, value)| (key.to_owned(), value.clone())).into();
            let id = self.leased.snapshot(cloud, volume.id(), &why, &marks).await?;
            self.leased
                .emit(Event::Happened(&format!("Took the snapshot {id} of {}", volume.name)));
        }
        Ok(())
    }

    /// Waits until each group that `matters` has a machine whose members work. kelson's say so when
    /// asked. Of kOps', an API server stays in the `kubernetes` Service only while it can write
    /// through the member beside it.
    async fn await_members(&self, matters: impl Fn(&str) -> bool) -> Result<()> {
        let judge = async |status: &EtcdStatus| {
            let (fleet, serving) =
                tokio::join!(self.cluster.fleet(), self.kubernetes.api_servers());
            let (fleet, serving) = (fleet?, serving.map_err(|silence| silence.in_short()));
            let groups = self.groups_of(Role::ControlPlane).filter(|(name, _)| matters(name));
            Ok(unless(groups.filter_map(|(name, _)| complaint(name, &fleet, status, &serving))))
        };
        let patience = self.options.validation_timeout;
        let waited = inquire(self.leased, &self.cluster.store, |_| {}, patience, judge).await?;
        let hint = match self.to {
            Side::Kelson => RUN_AGAIN,
            Side::Kops => "run the command again; if only kOps can mend that, with --cloudonly",
        };
        waited.map_err(|why| Error::hinted(why, hint))
    }
}

/// Why the members of `group` are not known to work. `serving` has the API servers' addresses.
fn complaint(
    group: &str,
    fleet: &Fleet,
    status: &EtcdStatus,
    serving: &Result<BTreeSet<String>, String>,
) -> Option<String> {
    let Some(machine) = machine_of(fleet, group) else {
        return Some(format!("{group} has no machine"));
    };
    match (side_of(machine), serving) {
        (Side::Kelson, _) => {
            (!votes(status, group)).then(|| format!("the members of {group} do not vote"))
        }
        (Side::Kops, Err(silence)) => Some(silence.clone()),
        (Side::Kops, Ok(serving)) => (machine.private_ip.iter().all(|it| !serving.contains(it)))
            .then(|| format!("the API server of {group} does not serve")),
    }
}

fn machine_of<'a>(fleet: &'a Fleet, group: &str) -> Option<&'a Ec2Instance> {
    fleet.machines.iter().find(|machine| machine.group == group && machine.is_in_service())
}

fn side_of(machine: &Ec2Instance) -> Side {
    if machine.config.is_some() { Side::Kelson } else { Side::Kops }
}

fn votes(status: &EtcdStatus, group: &str) -> bool {
    let members = status.etcd.iter().flat_map(|etcd| &etcd.members).filter(|it| it.group == group);
    members.map(|member| member.state.votes()).all_equal_value() == Ok(true)
}
