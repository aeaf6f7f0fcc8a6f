//! `pause`: backs etcd up, and stops the workers and then the control plane.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolume;
use kelson_aws::Ec2Instance;
use kelson_manifest::Group;
use kelson_model::kinds::{AutoscalingGroup, NatGateway, Route, RouteTarget, WarmPool};
use kelson_model::{Action, Inventory, KindId, Plan};
use kelson_protocol::Role;
use kelson_store::Header;
use kube::ResourceExt;
use kube::api::ListParams;

use super::error::PauseError;
use super::{Resizing, SHUTDOWN, Shift, Standing, resize};
use crate::change::etcd::{EtcdError, backup_as, has_quorum};
use crate::change::operation::{Leased, Operation};
use crate::change::roll::{self, DrainOptions, has_booted};
use crate::change::waiting::expect;
use crate::cluster::{Claim, OpenCluster};
use crate::review::running_versions;
use crate::{Event, Result, Session};

pub struct Pause {
    pub cluster: OpenCluster,
    pub drain: DrainOptions,
    /// Whether kelson's NAT gateways are deleted. Their addresses stay.
    pub deletes_nat_gateways: bool,
    /// Whether PersistentVolumes on the machines' own disks may be lost.
    pub allow_data_loss: bool,
    /// How long the workers, and then the others, may take to end. With zero none is waited for.
    pub wait: Duration,
}

impl Operation for Pause {
    type Preview = Shift;
    type Outcome = ();
    const NAME: &'static str = "pause";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<Shift> {
        let cluster = &self.cluster;
        if cluster.spec.protected {
            return Err(PauseError::Protected(cluster.spec.name.to_string()).into());
        }
        if cluster.public_keys()?.rotation.is_some() {
            return Err(PauseError::Unfinished("a rotation").into());
        }
        if cluster.store.upgrade().await?.is_some() {
            return Err(PauseError::Unfinished("an upgrade").into());
        }
        let standing = Standing::of(session, cluster).await?;
        let groups = standing.groups().map(|group| stopping(group?));
        let groups = groups.chain(standing.pools(|_| 0).map(Ok)).collect::<Result<_>>()?;

        let gateways = standing.inventory.all::<NatGateway>().map(|(found, _)| found.clone());
        let found = gateways.filter(|_| !self.deletes_nat_gateways).collect();
        let goal = standing.model.paused(&Inventory { found, ..Inventory::default() });
        let mut network = Plan::default();
        if self.deletes_nat_gateways {
            network = deletion_of_gateways(kelson_model::diff(&goal, &standing.inventory));
        }
        Ok(standing.shift(cluster, &goal, groups, network).await)
    }

    async fn carry_out(&mut self, leased: &Leased, shift: Shift) -> Result<()> {
        let (workers, others): (Vec<_>, Vec<_>) =
            shift.groups.iter().partition(|group| group.role == Role::Node);
        let of_karpenter = shift.fleet.machines.iter().filter(|it| it.karpenter.is_some());
        let names = workers.iter().map(|group| &group.name).chain(of_karpenter.map(|it| &it.group));
        let names = names.unique().cloned().collect_vec();
        // After an earlier run, workers may still be on their way out while the API is gone.
        let is_up = others.iter().any(|it| it.role == Role::ControlPlane && it.from > 0);
        let has_booted = is_up && has_booted(&self.cluster, &shift.fleet.machines).await?;
        if has_booted {
            leased.interruptible(self.vet_volumes(leased)).await??;
        }
        if is_up {
            self.back_up(leased).await?;
        }
        // A killed roll may have left an address out of the load balancer.
        roll::resume(leased, &self.cluster, &self.drain.options).await?;
        self.record(leased, &shift).await?;

        let has_karpenter = self.cluster.spec.addons.karpenter.is_some()
            || shift.fleet.machines.iter().any(|machine| machine.karpenter.is_some());
        if has_booted && !self.drain.cloud_only {
            // Otherwise an autoscaler answers the pods that wait with new machines.
            if has_karpenter {
                Box::pin(roll::stop_karpenter(leased, &mut self.cluster)).await?;
            }
            let held = workers.iter().map(|group| group.held()).collect_vec();
            resize(leased, &self.cluster, &held.iter().collect_vec()).await?;
            self.drain.options.disable_eviction = true;
            self.drain.empty(leased, &mut self.cluster, &names, false).await?;
        }
        self.stop(leased, &workers, "the workers to end", self.wait).await?;
        // Only without a control plane is Karpenter sure to launch no more.
        let wait = if has_karpenter && self.wait.is_zero() { SHUTDOWN } else { self.wait };
        self.stop(leased, &others, "the control plane to end", wait).await?;
        if has_karpenter {
            self.terminate_karpenters(leased).await?;
        }
        if !shift.network.changes.is_empty() {
            leased.execute(&self.cluster.cloud, &shift.network, &leased.execution()).await?;
        }
        Ok(())
    }
}

impl Pause {
    async fn vet_volumes(&self, session: &Session) -> Result<()> {
        if self.drain.cloud_only {
            session.emit(Event::Warning("any PersistentVolume on the machines' own disks is lost"));
            return Ok(());
        }
        let is_local = |volume: &PersistentVolume| {
            volume.spec.as_ref().is_some_and(|spec| {
                spec.claim_ref.is_some() && (spec.local.is_some() || spec.host_path.is_some())
            })
        };
        let local = self.cluster.connect().await?.list(ListParams::default(), is_local).await;
        let local = local.map_err(|silence| PauseError::Silent(silence.into()))?;
        if local.is_empty() || self.allow_data_loss {
            return Ok(());
        }
        Err(PauseError::LocalVolumes(local.iter().map(ResourceExt::name_any).join(", ")).into())
    }

    async fn back_up(&self, leased: &Leased) -> Result<()> {
        let store = &self.cluster.store;
        let failure = if has_quorum(leased, store).await? {
            match backup_as(leased, store, None).await {
                Err(error) if error.is::<EtcdError>() => error.to_string(),
                made => return made.map(drop),
            }
        } else if store.last_with_data().await?.is_some() {
            "etcd has no quorum, so it cannot be backed up".to_owned()
        } else {
            return Ok(());
        };
        // A cluster that is half paused has had its backup.
        if !self.drain.cloud_only && !self.cluster.is_paused() {
            return Err(PauseError::NoBackup(failure).into());
        }
        leased.emit(Event::Warning(&failure));
        Ok(())
    }

    /// A group that an earlier run has stopped keeps the size that it had then.
    async fn record(&mut self, leased: &Leased, Shift { fleet, .. }: &Shift) -> Result<()> {
        let versions = running_versions(&self.cluster, fleet).await?;
        let running = fleet.groups.iter().filter(|group| group.max > 0);
        let note = |header: &mut Header| {
            let earlier = header.pause.take().map(|pause| (pause.since, pause.sizes));
            let (since, mut sizes) = earlier.unwrap_or_else(|| (Timestamp::now(), [].into()));
            sizes.extend(running.map(|group| (group.group.clone(), group.desired)));
            header.pause = Some(kelson_store::Pause { since, sizes, versions });
        };
        Ok(leased.state()?.record(&mut self.cluster.state, note).await?)
    }

    async fn stop(
        &self,
        leased: &Leased,
        groups: &[&Resizing],
        what: &str,
        wait: Duration,
    ) -> Result<()> {
        resize(leased, &self.cluster, groups).await?;
        let names: BTreeSet<_> = groups.iter().map(|group| &group.name).collect();
        let is_set_aside = |it: &Ec2Instance| match it.lifecycle.as_deref() {
            None => it.karpenter.is_some() || !it.detached && !it.warm && !it.is_ending(),
            Some(state) => state.contains("Standby"),
        };
        let have_ended = async || {
            let mut machines = self.cluster.fleet().await?.machines;
            machines.retain(|it| names.contains(&it.group) && !is_set_aside(it));
            // Auto Scaling leaves these.
            for machine in
                machines.iter().filter(|it| (it.protected || it.detached) && !it.is_ending())
            {
                leased.terminate_loose(&self.cluster.cloud, &machine.id).await?;
            }
            Ok(machines.is_empty())
        };
        await_end(leased, what, wait, have_ended).await
    }

    async fn terminate_karpenters(&self, leased: &Leased) -> Result<()> {
        let have_ended = async || {
            let mut machines = self.cluster.fleet().await?.machines;
            machines.retain(|machine| machine.karpenter.is_some());
            for Ec2Instance { id, group, .. } in machines.iter().filter(|it| !it.is_ending()) {
                leased.terminate_loose(&self.cluster.cloud, id).await?;
                leased.emit(Event::Happened(&format!("Terminated {id} ({group})")));
            }
            Ok(machines.is_empty())
        };
        await_end(leased, "Karpenter's machines to end", self.wait, have_ended).await
    }
}

/// With no time to `wait`, one look is enough whatever it shows.
async fn await_end(
    leased: &Leased,
    what: &str,
    wait: Duration,
    have_ended: impl AsyncFn() -> Result<bool>,
) -> Result<()> {
    if wait.is_zero() { Ok(()) } else { expect(leased, what, wait, have_ended).await }
}

impl Resizing {
    /// The group, held to the size that it has.
    fn held(&self) -> Self {
        let size = self.from.cast_signed();
        let scaling =
            self.scaling.clone().map(|it| AutoscalingGroup { min: size, max: size, ..it });
        Self { name: self.name.clone(), to: self.from, scaling, ..*self }
    }
}

fn stopping((group, found, from): (&Group, &AutoscalingGroup, u32)) -> Result<Resizing> {
    let name = group.name.as_str();
    if let Some(process) =
        found.suspended.iter().find(|it| matches!(&***it, "Launch" | "Terminate"))
    {
        return Err(PauseError::Suspended(name.to_owned(), process.clone()).into());
    }
    let warm_pool = found.warm_pool.map(|_| WarmPool::EMPTY);
    let scaling = Some(AutoscalingGroup { min: 0, max: 0, warm_pool, ..found.clone() });
    Ok(Resizing { name: name.to_owned(), from, to: 0, role: group.role, scaling })
}

/// The part of `plan` that deletes NAT gateways and the routes to them.
fn deletion_of_gateways(mut plan: Plan) -> Plan {
    plan.changes.retain(|change| change.action == Action::Delete);
    let gateways = plan.changes.iter().filter(|change| change.key.kind == KindId::NatGateway);
    let ids: BTreeSet<_> =
        gateways.filter_map(|it| Some(it.found.as_ref()?.id().to_owned())).collect();
    plan.changes.retain(|change| match change.before() {
        Some(Route { target: RouteTarget::NatGateway(id), .. }) => ids.contains(id.as_str()),
        _ => change.key.kind == KindId::NatGateway,
    });
    Plan { blockers: Vec::new(), ..plan }
}
