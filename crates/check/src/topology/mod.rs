//! Whether the network's parts exist and fit together, and whether clients can get in.

mod addresses;
mod balancers;
mod certificate;
mod hidden;
mod layout;
mod ranges;
mod route_quota;
mod selectors;
mod tags;

use crate::outcome::Outcomes;
use crate::world::World;

pub(crate) fn check(world: &World<'_>, out: &mut Outcomes) {
    layout::check(world, out);
    ranges::check(world, out);
    hidden::check(world.cluster, out);
    addresses::check(world, out);
    tags::check(world, out);
    selectors::check(world, out);
    route_quota::check(world, out);
    balancers::check(world, out);
    certificate::check(world, out);
}

/// Only the ways in, since what exists already fits together.
pub(crate) fn check_deployed(world: &World<'_>, out: &mut Outcomes) {
    balancers::check(world, out);
    certificate::check(world, out);
}
