//! `resume`: gives a paused cluster its NAT gateways and its machines again.
//!
//! Each machine is new, and makes or is given new certificates as it boots. So it does not matter
//! how long the pause has been.

use std::time::Duration;

use itertools::Itertools;
use kelson_model::kinds::AutoscalingGroup;
use kelson_model::{Action, Key, Model, Plan};
use kelson_protocol::Role;
use kelson_store::Header;

use super::error::PauseError;
use super::{Resizing, SHUTDOWN, Shift, Standing, resize};
use crate::change::operation::{Leased, Operation};
use crate::change::roll::lift_cordons;
use crate::change::waiting::{expect, until};
use crate::cluster::{Claim, OpenCluster};
use crate::inspect::{Validation, WaitOptions, has_its_machines, validate};
use crate::{Result, Session};

pub struct Resume {
    pub cluster: OpenCluster,
    /// Whether only Auto Scaling is waited for, and not the API.
    pub cloud_only: bool,
    /// How long to wait for the cluster. With zero, it is not looked at.
    pub wait: Duration,
}

impl Operation for Resume {
    /// A cluster that is not paused has none, and is only waited for.
    type Preview = Option<Shift>;
    /// How the cluster was last found, if its API was asked.
    type Outcome = Option<Validation>;
    const NAME: &'static str = "resume";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, session: &Session) -> Result<Option<Shift>> {
        let standing = Standing::of(session, &self.cluster).await?;
        let Some(pause) = &self.cluster.state.header.pause else { return Ok(None) };
        let model = with_gateways_that_can_be_made(&standing);
        let mut groups = Vec::new();
        for group in standing.groups() {
            let (group, found, from) = group?;
            let (name, role) = (group.name.to_string(), group.role);
            let key = &model.groups[&name].launcher;
            let wanted = model.get::<AutoscalingGroup>(key).filter(|it| it.name == found.name);
            let wanted = wanted.ok_or_else(|| PauseError::Unknown(found.name.clone()))?;
            // One that runs already may have been scaled since.
            let size = pause.sizes.get(&name).copied().filter(|_| found.max == 0).unwrap_or(from);
            let to = size.min(wanted.max.cast_unsigned()).max(wanted.min.cast_unsigned());
            // A pool that only the stored manifest has is for an apply to make.
            let warm_pool = found.warm_pool.and(wanted.warm_pool);
            let scaling = Some(AutoscalingGroup { warm_pool, ..wanted.clone() });
            groups.push(Resizing { name, from, to, role, scaling });
        }
        groups.extend(standing.pools(|pool| pool.replicas.unwrap_or(0)));

        let without = model.with_nat_gateways(|_| false);
        let mut network = kelson_model::diff(&model, &standing.inventory);
        network.changes.retain(|change| {
            change.action != Action::Delete && !without.resources.contains_key(&change.key)
        });
        let network = Plan { blockers: Vec::new(), ..network };
        Ok(Some(standing.shift(&self.cluster, &model, groups, network).await))
    }

    async fn carry_out(&mut self, leased: &Leased, shift: Option<Shift>) -> Result<Self::Outcome> {
        let Some(Shift { groups, network, .. }) = shift else { return Ok(None) };
        let cluster = &mut self.cluster;
        if !network.changes.is_empty() {
            let are_gone =
                async || Ok(!cluster.cloud.has_leaving_nat_gateway(&cluster.spec.name).await?);
            until(leased, "the former NAT gateways to go", SHUTDOWN, are_gone).await?;
            leased.execute(&cluster.cloud, &network, &leased.execution()).await?;
        }
        // Workers that a pause did not get to stop.
        lift_cordons(leased, cluster).await?;

        let (control_plane, others): (Vec<_>, Vec<_>) =
            groups.iter().partition(|group| group.role == Role::ControlPlane);
        await_free_interfaces(leased, cluster, &control_plane).await?;
        resize(leased, cluster, &control_plane).await?;
        resize(leased, cluster, &others).await?;
        leased
            .state()?
            .record(&mut cluster.state, |header: &mut Header| header.pause = None)
            .await?;
        Ok(None)
    }

    async fn settle(self, session: &Session, _: Self::Outcome) -> Result<Self::Outcome> {
        let Self { cluster, cloud_only, wait } = &self;
        if wait.is_zero() {
            return Ok(None);
        }
        if *cloud_only || cluster.opener.environment.conditions().no_machines.is_some() {
            let what = "the groups to start their machines";
            let is_full = async || Ok(has_its_machines(&cluster.spec, &cluster.fleet().await?));
            return expect(session, what, *wait, is_full).await.map(|()| None);
        }
        let options = WaitOptions::for_installation(&cluster.spec, *wait);
        Box::pin(validate(session, cluster, &cluster.connect().await?, options)).await.map(Some)
    }
}

/// A NAT gateway that needs more of the stored manifest than has been applied is left to an apply.
fn with_gateways_that_can_be_made(Standing { model, inventory, .. }: &Standing) -> Model {
    let plan = kelson_model::diff(model, inventory);
    let exists = |key: &Key| plan.change(key).is_none_or(|it| it.action == Action::Update);
    model.with_nat_gateways(|key| model.resources[key].dependencies().iter().all(exists))
}

/// A launch fails while the node before it holds the interface, and the next comes minutes later.
async fn await_free_interfaces(
    leased: &Leased,
    cluster: &OpenCluster,
    groups: &[&Resizing],
) -> Result<()> {
    let empty = groups.iter().filter(|it| it.from == 0).flat_map(|it| &it.scaling);
    let empty = empty.map(|scaling| &*scaling.name).collect_vec();
    let are_free = async || {
        let interfaces = cluster.cloud.fixed_interfaces(&cluster.spec.name, &empty).await?;
        Ok(interfaces.iter().all(|interface| interface.is_free))
    };
    if !empty.is_empty() {
        until(leased, "the former control plane to end", SHUTDOWN, are_free).await?;
    }
    Ok(())
}
