//! The machines: their images, types, volumes and groups, and AWS's limits and quotas.

mod limits;
mod machines;
mod quotas;
mod scaling;
mod volumes;

use crate::outcome::Outcomes;
use crate::world::World;

pub(crate) fn check(world: &World<'_>, out: &mut Outcomes) {
    machines::check(world, out);
    volumes::check(world, out);
    for group in &world.cluster.groups {
        scaling::check(group, out);
    }
    limits::check(world, out);
    quotas::check(world, out);
}
