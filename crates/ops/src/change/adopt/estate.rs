//! The rules of kOps' security groups, which no name tells from the user's.

use kelson_model::kinds::{Peer, SecurityGroupRule, Traffic};
use kelson_model::{Found, Inventory, Known, Model, Owner, Variant};
use kelson_protocol::{ports, tags};

/// Makes those rules of `inventory` kelson's that `model` has too, or that kOps has made for
/// itself. It gives each one that lacked kelson's marks.
pub(super) fn claim_rules(inventory: &mut Inventory, model: &Model, known: &Known) -> Vec<Found> {
    let wanted: Vec<_> = (model.all::<SecurityGroupRule>())
        .map(|(key, rule)| (key, known.resolve(&rule.clone().wrap())))
        .collect();
    let ownership = tags::ownership(&model.cluster.name);
    let mut claimed = Vec::new();
    for found in inventory.found.iter_mut().filter(|it| it.owner != Owner::Kelson) {
        let Some(rule) = SecurityGroupRule::within(&found.resource) else { continue };
        let is_for_joining = rule.traffic == Traffic::Tcp(ports::JOIN, ports::JOIN)
            && matches!(rule.peer, Peer::Group(_));
        let name = match wanted.iter().find(|(key, wanted)| found.is(key, wanted)) {
            Some((key, _)) => &key.name,
            None if found.tags.contains_key(&ownership) || is_for_joining => {
                found.tags.get(tags::NAME).unwrap_or(&found.name)
            }
            None => continue,
        };
        (found.name, found.owner) = (name.clone(), Owner::Kelson);
        claimed.push(found.clone());
    }
    claimed
}
