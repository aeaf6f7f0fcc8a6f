//! The machines: their images, types, volumes and groups, and AWS's limits and quotas.

mod allowed_images;
mod devices;
mod limits;
mod machines;
mod mounts;
mod quotas;
mod release;
mod reservations;
mod scaling;
mod volumes;

use std::collections::BTreeMap;

use crate::needs::Boot;
use crate::outcome::Outcomes;
use crate::world::World;

pub(crate) fn check(world: &World<'_>, out: &mut Outcomes) {
    machines::key_pair(world, out);
    machines::check(world, world.groups(), out);
    release::check(world, out);
    allowed_images::check(world, out);
    volumes::check(world, out);
    for (group, placed) in world.groups() {
        mounts::check(world, group, placed, out);
        reservations::check(world, group, out);
    }
    for group in &world.cluster.groups {
        scaling::check(group, out);
    }
    limits::check(world, out);
    quotas::check(world, out);
}

/// Only what can have changed under launch templates that EC2 has accepted.
pub(crate) fn check_deployed(
    world: &World<'_>,
    boots: &BTreeMap<String, Boot>,
    out: &mut Outcomes,
) {
    let (essential, others): (Vec<_>, Vec<_>) = (world.groups())
        .partition(|(group, _)| boots.get(&*group.name).is_some_and(|boot| boot.essential));
    machines::key_pair(world, out);
    machines::check(world, essential, out);
    out.tolerating(|out| machines::check(world, others, out));
}
