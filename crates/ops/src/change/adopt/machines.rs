//! Moves a cluster's machines from one tool to the other. Both directions take the same steps.

use std::time::Duration;

use itertools::Itertools;
use kelson_model::kinds::{AutoscalingGroup, LaunchTemplate, Object, Placement, RoleAttachment};
use kelson_model::{
    Action, Change, Found, GroupModel, Inventory, KindId, Model, Owner, Plan, Variant,
};
use kelson_protocol::{Role, tags};

use super::fence::raise_release;
use super::originals::Originals;
use crate::change::operation::Leased;
use crate::change::roll::{DrainOptions, RollOptions, roll};
use crate::change::waiting::expect;
use crate::cluster::{AgentSources, Kubernetes, OpenCluster};
use crate::{Error, Event, Result};

/// The kinds of what kelson's machines need and kOps' do without, beside the roster.
const ADDED: [KindId; 6] = [
    KindId::AddressAssociation,
    KindId::ElasticIp,
    KindId::ManagedPolicy,
    KindId::NetworkInterface,
    KindId::RoleAttachment,
    KindId::SecurityGroupRule,
];
/// How long AWS's listings may lag behind its writes.
const LAG: Duration = Duration::from_mins(2);

/// Whose machines they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub(super) enum Side {
    #[display("kOps")]
    Kops,
    #[display("kelson")]
    Kelson,
}

impl Side {
    pub(super) fn of_control_plane(group: &AutoscalingGroup) -> Self {
        if matches!(group.placement, Placement::Zone(_)) { Self::Kelson } else { Self::Kops }
    }
}

pub(super) struct HandOver<'a> {
    pub(super) leased: &'a Leased,
    pub(super) cluster: &'a OpenCluster,
    pub(super) kubernetes: Kubernetes,
    pub(super) options: &'a RollOptions,
    /// Whether neither the API nor etcd is asked anything.
    pub(super) cloud_only: bool,
    pub(super) to: Side,
    pub(super) originals: Originals,
    /// The cluster on kelson's machines, with the way back open.
    pub(super) model: Model,
}

impl<'a> HandOver<'a> {
    pub(super) async fn new(
        leased: &'a Leased,
        cluster: &'a OpenCluster,
        DrainOptions { cloud_only, options }: &'a DrainOptions,
        to: Side,
    ) -> Result<Self> {
        let originals = Originals::read(cluster).await?;
        let model = originals.shared(cluster, &cluster.draft(&AgentSources::default()).await?)?;
        let kubernetes = cluster.connect().await?;
        Ok(Self {
            leased,
            cluster,
            kubernetes,
            options,
            cloud_only: *cloud_only,
            to,
            originals,
            model,
        })
    }

    /// Makes what kelson's machines need. kOps' notice none of it.
    pub(super) async fn add(&self) -> Result<()> {
        raise_release(self.leased, &self.cluster.store).await?;
        let roster = self.model.state.roster();
        let is_addition = |change: &Change| match change.key.kind {
            KindId::Object => change.after::<Object>().is_some_and(|it| it.key == roster),
            KindId::Subnet => change.action == Action::Update,
            kind => ADDED.contains(&kind) && change.action == Action::Create,
        };
        self.execute(&self.plan(&self.inventory().await?, is_addition)).await?;
        let is_listed =
            async || Ok(self.plan(&self.inventory().await?, is_addition).changes.is_empty());
        expect(self.leased, "AWS to list what was added", LAG, is_listed).await?;
        self.kubernetes.announce_api(&self.model, &self.originals.api_annotations).await
    }

    /// Takes away what [`Self::add`] has made. Nothing else has kelson's tags yet.
    pub(super) async fn subtract(&self) -> Result<()> {
        let mut inventory = self.inventory().await?;
        let subnets = self
            .plan(&inventory, |it| it.key.kind == KindId::Subnet && it.action == Action::Update);
        let path = kelson_model::names::policy_path(&self.cluster.spec.name);
        inventory.found.retain(|found| {
            let is_added = match found.resource.kind() {
                KindId::AddressAssociation | KindId::Object => {
                    Object::within(&found.resource).is_none_or(|it| !it.public)
                }
                KindId::RoleAttachment => RoleAttachment::within(&found.resource)
                    .is_some_and(|it| it.policy_arn.as_str().contains(&path)),
                kind => ADDED.contains(&kind) && found.tags.contains_key(tags::RESOURCE),
            };
            is_added && found.owner == Owner::Kelson
        });
        self.execute(&kelson_model::teardown(&inventory)).await?;
        self.execute(&subnets).await
    }

    /// Hands over the control plane, one node at a time, and then replaces the workers.
    pub(super) async fn move_machines(&self) -> Result<()> {
        let seats = self.seats().await?;
        let following = seats.iter().skip(1).map(Some).chain([None]);
        let mut has_switched = false;
        for (seat, next) in seats.iter().zip(following) {
            Box::pin(self.hand_over(seat)).await?;
            // Until every seat that is down has a machine again, there may be no quorum to wait for.
            if next.is_some_and(|next| next.is_down) {
                continue;
            }
            if !self.cloud_only {
                Box::pin(self.await_seat(seat)).await?;
            }
            // A new worker can now join this side, and soon no longer the other.
            if !std::mem::replace(&mut has_switched, true) {
                self.switch_templates(self.groups_of(Role::Node).map(|(_, it)| it)).await?;
            }
        }
        let mut options = self.options.clone();
        options.selection.roles = vec![Role::Node];
        let kubernetes = (!self.cloud_only).then_some(&self.kubernetes);
        Box::pin(roll(self.leased, self.cluster, kubernetes, &options)).await.map(drop)
    }

    pub(super) fn groups_of(&self, role: Role) -> impl Iterator<Item = (&str, &GroupModel)> {
        let groups = self.cluster.spec.groups_of(role);
        groups.filter_map(|group| Some((&**group.name, self.model.groups.get(&*group.name)?)))
    }

    /// Has these groups launch the machines of the side that is aimed for.
    pub(super) async fn switch_templates(
        &self,
        groups: impl Iterator<Item = &GroupModel>,
    ) -> Result<()> {
        let (keys, inventory) =
            (groups.map(|it| &it.template).collect_vec(), self.inventory().await?);
        if self.to == Side::Kelson {
            return self
                .execute(&self.plan(&inventory, |change| keys.contains(&&change.key)))
                .await;
        }
        for (found, template) in inventory.all::<LaunchTemplate>() {
            if keys.contains(&&found.key())
                && template.machine_tags.contains_key(tags::CONFIG)
                && let Some(&version) = self.originals.templates.get(found.id())
            {
                self.leased.restore_template(&self.cluster.cloud, found.id(), version).await?;
                self.leased.emit(Event::Happened(&format!("Gave {} back to kOps", found.key())));
            }
        }
        Ok(())
    }

    pub(super) async fn inventory(&self) -> Result<Inventory> {
        let inventory =
            self.leased.interruptible(self.cluster.cloud.inventory(&self.model)).await?;
        // The way back must not depend on what only kelson's model looks up.
        let blockers = match self.to {
            Side::Kelson => kelson_model::diff(&self.model, &inventory).blockers,
            Side::Kops => kelson_model::teardown(&inventory).blockers,
        };
        if blockers.is_empty() { Ok(inventory) } else { Err(Error::Blocked(blockers)) }
    }

    /// Those of the changes towards the side that is aimed for which are `wanted` now. None deletes
    /// anything, or tags what exists.
    pub(super) fn plan(&self, inventory: &Inventory, wanted: impl Fn(&Change) -> bool) -> Plan {
        let mut plan = match self.to {
            Side::Kelson => kelson_model::diff(&self.model, inventory),
            Side::Kops => kelson_model::diff(&self.originals.model(self.cluster), inventory),
        };
        plan.blockers.clear();
        plan.changes.retain_mut(|change| {
            if let Some((found, declared)) = change.found.as_ref().zip(change.wanted.as_mut()) {
                declared.tags.clone_from(&found.tags);
                change.differences.retain(|it| !it.field.starts_with("tags."));
            }
            let only_tags = change.action == Action::Update && change.differences.is_empty();
            !change.action.deletes() && !only_tags && wanted(change)
        });
        plan
    }

    pub(super) async fn delete(&self, found: impl IntoIterator<Item = &Found>) -> Result<()> {
        let found = found.into_iter().cloned().collect();
        self.execute(&kelson_model::teardown(&Inventory { found, ..Inventory::default() })).await
    }

    pub(super) async fn execute(&self, plan: &Plan) -> Result<()> {
        if !plan.changes.is_empty() {
            self.leased.execute(&self.cluster.cloud, plan, &self.leased.execution()).await?;
        }
        Ok(())
    }
}
