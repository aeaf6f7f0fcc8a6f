use super::bootstrap::tidy_bootstrap_machine;
use super::operation::{Leased, Operation};
use super::roll::{DrainOptions, RollOptions, replace_instance, resume, roll};
use crate::cluster::{Claim, OpenCluster};
use crate::inspect::{FleetStatus, GroupStatus, InstanceStatus, ListedInstance, instances};
use crate::{Error, Result, Session};

pub struct RollingUpdate<Confirm> {
    pub cluster: OpenCluster,
    pub drain: DrainOptions,
    /// Is asked whether to go on before each machine but the first, and is given its ID.
    pub confirm: Option<Confirm>,
}

pub struct RollPlan {
    pub groups: Vec<GroupStatus>,
    force: bool,
}

pub enum Rolled {
    Unneeded,
    Declined,
    Replaced(usize),
}

impl RollPlan {
    pub fn machines(&self) -> impl Iterator<Item = (&GroupStatus, &InstanceStatus)> {
        let all =
            self.groups.iter().flat_map(|group| group.machines.iter().map(move |it| (group, it)));
        all.filter(|(_, machine)| self.force || machine.is_stale())
    }
}

impl<Confirm: AsyncFn(&str) -> bool> Operation for RollingUpdate<Confirm> {
    type Preview = RollPlan;
    type Outcome = Rolled;
    const NAME: &'static str = "rolling-update";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<RollPlan> {
        let (cluster, RollOptions { selection, force, .. }) = (&self.cluster, &self.drain.options);
        selection.vet(&cluster.spec)?;
        cluster.public_keys()?;
        let kubernetes =
            cluster.connect_unless(self.drain.cloud_only || cluster.is_paused()).await?;
        let mut groups = FleetStatus::lenient(session, cluster, kubernetes.as_ref()).await?.groups;
        groups.retain(|group| selection.has_group(&group.name, group.role));
        Ok(RollPlan { groups, force: *force })
    }

    async fn carry_out(&mut self, leased: &Leased, plan: RollPlan) -> Result<Rolled> {
        if plan.machines().next().is_none() {
            resume(leased, &self.cluster, &self.drain.options).await?;
            return Ok(Rolled::Unneeded);
        }
        let Self { cluster, drain: DrainOptions { cloud_only, options }, confirm } = self;
        let kubernetes = cluster.connect_unless(*cloud_only).await?;
        let mut replaced = 0;
        if let Some(confirm) = confirm {
            for (place, (_, InstanceStatus { id, .. })) in plan.machines().enumerate() {
                if place > 0 && !leased.interruptible(confirm(id)).await? {
                    return Ok(Rolled::Declined);
                }
                options.selection.instances = vec![id.clone()];
                replaced += roll(leased, cluster, kubernetes.as_ref(), options).await?;
            }
        } else {
            replaced = roll(leased, cluster, kubernetes.as_ref(), options).await?;
        }
        if let Some(kubernetes) = &kubernetes {
            tidy_bootstrap_machine(leased, cluster, kubernetes).await?;
        }
        Ok(Rolled::Replaced(replaced))
    }
}

/// Replaces one machine, whatever state it and the cluster are in.
pub struct DeleteInstance {
    pub cluster: OpenCluster,
    pub id: String,
    pub drain: DrainOptions,
    /// Whether a worker's successor is ready before the worker is drained.
    pub surge: bool,
}

impl Operation for DeleteInstance {
    type Preview = ListedInstance;
    type Outcome = ();
    const NAME: &'static str = "delete instance";
    const DURING_ADOPTION: bool = true;

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<ListedInstance> {
        self.cluster.public_keys()?;
        let mut all = instances(session, &self.cluster, None).await?.into_iter();
        all.find(|each| each.id == self.id).ok_or_else(|| Error::NoInstance(self.id.clone()))
    }

    async fn carry_out(&mut self, leased: &Leased, instance: ListedInstance) -> Result<()> {
        let Self { cluster, drain: DrainOptions { cloud_only, options }, surge, .. } = self;
        let kubernetes = cluster.connect_unless(*cloud_only).await?;
        replace_instance(leased, cluster, kubernetes.as_ref(), options, &instance, *surge).await
    }
}
