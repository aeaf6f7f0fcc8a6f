//! Whether the machines can resolve names, and whether the cluster's own names will resolve.

mod resolver;
mod zones;

pub(crate) use self::resolver::resolves;
use crate::outcome::Outcomes;
use crate::world::World;

pub(crate) fn check(world: &World<'_>, out: &mut Outcomes) {
    resolver::check(world, out);
    zones::check(world, out);
}
