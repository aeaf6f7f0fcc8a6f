//! `pause` and `resume`: a cluster without machines, which keeps its data and its addresses.
//!
//! The state says only that the cluster is paused, and what sizes the groups had. How far either
//! command has come is in the account: a group that is stopped has a maximum of 0. So each of the
//! two goes on from wherever the other, or itself, was killed.

mod error;
mod start;
mod stop;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use kelson_aws::Fleet;
use kelson_manifest::Group;
use kelson_model::cost::Usage;
use kelson_model::karpenter::NodePool;
use kelson_model::kinds::AutoscalingGroup;
use kelson_model::{Blocker, Inventory, KindId, Model, Owner, Plan};
use kelson_protocol::{Role, tags};
use serde::Serialize;

use self::error::PauseError;
pub use self::start::Resume;
pub use self::stop::Pause;
use super::operation::Leased;
use crate::cluster::OpenCluster;
use crate::review::{Cost, Effort, foreign_owner};
use crate::{Error, Event, Result, Session};

/// Auto Scaling throttles an account at a few writes a second.
const RESIZES_AT_ONCE: usize = 4;

/// How long a machine or a gateway may take to go, where the user has set no limit.
const SHUTDOWN: Duration = Duration::from_mins(10);

/// What a pause or a resumption changes.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shift {
    pub groups: Vec<Resizing>,
    /// The names of the NAT gateways that are deleted, or made again.
    pub nat_gateways: Vec<String>,
    /// What a month costs more afterwards.
    pub cost: Cost,
    /// What a month costs in all afterwards.
    pub cost_afterwards: Cost,
    #[serde(skip)]
    network: Plan,
    #[serde(skip)]
    fleet: Fleet,
}

#[derive(Serialize)]
pub struct Resizing {
    pub name: String,
    pub from: u32,
    pub to: u32,
    #[serde(skip)]
    role: Role,
    /// The Auto Scaling group, with the bounds and the warm pool that it is to have. A pool of
    /// Karpenter's has none: its machines end and start with the control plane.
    #[serde(skip)]
    scaling: Option<AutoscalingGroup>,
}

/// One look at a cluster that is kelson's to resize.
struct Standing {
    model: Model,
    inventory: Inventory,
    fleet: Fleet,
}

impl Standing {
    async fn of(session: &Session, cluster: &OpenCluster) -> Result<Self> {
        cluster.public_keys()?;
        session.emit(Event::Began("Reading the account"));
        let model = cluster.model().await?;
        let (inventory, fleet) = tokio::join!(cluster.cloud.inventory(&model), cluster.fleet());
        match foreign_owner(cluster, &inventory, false).await? {
            Some(Error::ManagedByTerraform(name)) => return Err(PauseError::Terraform(name).into()),
            refusal => refusal.map_or(Ok(()), Err)?,
        }
        if let Some((&kind, why)) = inventory.unseen.first_key_value() {
            return Err(Error::Blocked(vec![Blocker::Unseen { kind, why: why.clone() }]));
        }
        Ok(Self { model, inventory, fleet: fleet? })
    }

    /// Each instance group that has an Auto Scaling group, with that and its desired size. Only the
    /// manifest has the bounds to go back to, and etcd may need every one of them.
    fn groups(&self) -> impl Iterator<Item = Result<(&Group, &AutoscalingGroup, u32)>> {
        let sizes = self.fleet.sizes();
        let own =
            self.inventory.all::<AutoscalingGroup>().filter(|(it, _)| it.owner == Owner::Kelson);
        let named =
            own.filter_map(|(it, scaling)| Some((it.tags.get(tags::INSTANCE_GROUP)?, scaling)));
        named.sorted_by_key(|(name, _)| *name).map(move |(name, scaling)| {
            let group =
                self.model.cluster.group(name).ok_or_else(|| PauseError::Unknown(name.clone()))?;
            Ok((group, scaling, sizes.get(name).copied().unwrap_or(0)))
        })
    }

    /// Each of Karpenter's pools, on its way to the size that `to` gives.
    fn pools(&self, to: fn(&NodePool) -> u32) -> impl Iterator<Item = Resizing> {
        let sizes = self.fleet.sizes();
        self.fleet.pools.iter().map(move |pool| Resizing {
            name: pool.name.clone(),
            from: sizes.get(&pool.name).copied().unwrap_or(0),
            to: to(pool),
            role: Role::Node,
            scaling: None,
        })
    }

    /// The shift to `goal`, with its `groups` and the changes to the `network` that lead there.
    async fn shift(
        self,
        cluster: &OpenCluster,
        goal: &Model,
        groups: Vec<Resizing>,
        network: Plan,
    ) -> Shift {
        let now = self.fleet.usage(&self.model.paused(&self.inventory));
        let then = Usage::of(goal, &groups.iter().map(|it| (it.name.clone(), it.to)).collect());
        let price = async |usage: &Usage| {
            cluster.opener.cost_of(usage, &cluster.spec.region, Effort::InPassing).await
        };
        let difference = then.clone().less(now);
        let (cost, cost_afterwards) = tokio::join!(price(&difference), price(&then));
        let gateways = network.changes.iter().filter(|it| it.key.kind == KindId::NatGateway);
        let nat_gateways = gateways.map(|change| change.key.name.clone()).collect();
        Shift { groups, nat_gateways, cost, cost_afterwards, network, fleet: self.fleet }
    }
}

async fn resize(leased: &Leased, cluster: &OpenCluster, groups: &[&Resizing]) -> Result<()> {
    let resize = async |Resizing { name, from, to, scaling, .. }: &&Resizing| {
        let Some(scaling) = scaling else { return Ok(()) };
        leased.resize(&cluster.cloud, scaling, *to).await?;
        if from != to {
            leased.emit(Event::Happened(&format!("Resized {name} from {from} to {to}")));
        }
        Ok(())
    };
    stream::iter(groups).map(resize).buffered(RESIZES_AT_ONCE).try_collect().await
}
