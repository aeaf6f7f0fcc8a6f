//! What a model asks for while its cluster is paused.

use std::collections::{BTreeMap, BTreeSet};

use crate::account::Inventory;
use crate::kind::Key;
use crate::kinds::{AutoscalingGroup, NatGateway, Route, RouteTarget, Variant, WarmPool};
use crate::model::Model;

impl WarmPool {
    pub const EMPTY: Self = Self { min: 0, max_prepared: Some(0) };
}

impl Model {
    /// This model, less all that `resume` would bring: each group keeps the size that it has in
    /// `inventory`, a new one is empty, and no NAT gateway is made.
    #[must_use]
    pub fn paused(&self, inventory: &Inventory) -> Self {
        let standing: BTreeSet<_> = inventory.all::<NatGateway>().map(|(it, _)| it.key()).collect();
        let mut paused = self.with_nat_gateways(|key| standing.contains(key));
        let found: BTreeMap<_, _> =
            inventory.all::<AutoscalingGroup>().map(|(found, it)| (found.key(), it)).collect();
        for (key, declared) in &mut paused.resources {
            let Some(wanted) = AutoscalingGroup::within(&declared.resource) else { continue };
            let found = found.get(key);
            let (min, max) = found.map_or((0, 0), |found| (found.min, found.max));
            let pool = found.and_then(|found| found.warm_pool).unwrap_or(WarmPool::EMPTY);
            let warm_pool = wanted.warm_pool.map(|_| pool);
            declared.resource = AutoscalingGroup { min, max, warm_pool, ..wanted.clone() }.wrap();
        }
        paused
    }

    /// This model with only those of its NAT gateways that `stay`, and no route to another.
    #[must_use]
    pub fn with_nat_gateways(&self, stay: impl Fn(&Key) -> bool) -> Self {
        let mut model = self.clone();
        model.resources.retain(|key, declared| {
            let gateway = match Route::within(&declared.resource) {
                Some(Route { target: RouteTarget::NatGateway(gateway), .. }) => gateway.key(),
                _ => NatGateway::within(&declared.resource).map(|_| key.clone()),
            };
            gateway.as_ref().is_none_or(&stay)
        });
        model
    }
}
