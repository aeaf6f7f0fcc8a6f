//! Who may do what: the machines' roles, the operator, keys, and the service accounts' issuer.

mod buckets;
mod calls;
mod custody;
mod documents;
mod issuer;
mod karpenter;
mod keys;
mod lifecycle;
mod machines;
mod operator;
mod principal;
mod registry;
mod service_accounts;

pub(crate) use self::documents::is_foreign;
pub(crate) use self::machines::InstanceRole;
pub(crate) use self::registry::layers;
use crate::Rights;
use crate::outcome::Outcomes;
use crate::world::World;

pub(crate) fn check(world: &World<'_>, rights: Rights<'_>, out: &mut Outcomes) {
    documents::check(world, out);
    keys::check(world, out);
    buckets::check(world, out);
    lifecycle::check(world, out);
    custody::check(world, out);
    issuer::check(world, out).inspect(|issuer| service_accounts::check(world, issuer, out));
    machines::check(world, out);
    karpenter::check(world, out);
    registry::check(world, out);
    operator::check(world, rights, out);
}

/// As much as applies to a cluster that exists, whose CA's key is at `private_key` in its bucket.
pub(crate) fn check_deployed(world: &World<'_>, private_key: &str, out: &mut Outcomes) {
    keys::check(world, out);
    buckets::exposure(world, private_key, out);
    issuer::check(world, out);
}
