//! How many pods a machine can hold, where each pod takes an address of the VPC.
//!
//! A pod beyond that would be scheduled, and then wait for an address for ever. Control-plane nodes
//! ask EC2 on the workers' behalf, so that the workers' role needs no right for this.

use std::time::Duration;

use anyhow::Result;

use crate::aws::{Aws, Interfaces};
use crate::cache::Cache;

/// The kubelet's own limit, which is never raised.
const DEFAULT: u32 = 110;
/// How long a description is kept. An instance type never changes, so this only frees memory.
const LIFETIME: Duration = Duration::from_hours(1);

pub(crate) struct PodLimits {
    aws: Aws,
    types: Cache<String, Interfaces>,
}

impl PodLimits {
    pub(crate) fn new(aws: Aws) -> Self {
        Self { aws, types: Cache::new(LIFETIME) }
    }

    /// The most pods on a machine of this type.
    pub(super) async fn of(&self, instance_type: &str) -> Result<u32> {
        let asked = Box::pin(self.aws.interfaces_of(instance_type));
        Ok(limit(self.types.get(instance_type.to_owned(), asked).await?))
    }
}

/// An interface's first address is the host's, and the CNI's own pod needs none.
fn limit(Interfaces { count, addresses_each }: Interfaces) -> u32 {
    count.saturating_mul(addresses_each.saturating_sub(1)).saturating_add(1).min(DEFAULT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_type_keeps_the_kubelets_limit() {
        assert_eq!(limit(Interfaces { count: 4, addresses_each: 15 }), 57);
        assert_eq!(limit(Interfaces { count: 15, addresses_each: 50 }), DEFAULT);
    }
}
