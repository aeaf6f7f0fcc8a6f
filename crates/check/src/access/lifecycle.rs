//! Whether the state's bucket keeps the state, and lets go of its old versions.

use kelson_manifest::Span;
use kelson_model::survey::{LifecycleRule, Seen};

use crate::codes::{STATE_EXPIRES, STATE_VERSIONING};
use crate::outcome::Outcomes;
use crate::world::World;

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let (state, root, nowhere) = (&world.model.state, world.model.state.root(), Span::default());
    let Seen::Found(bucket) = world.survey.buckets.get(&state.bucket) else { return };
    let (name, rules) = (&state.bucket, bucket.lifecycle.found().map_or(&[][..], Vec::as_slice));
    let touches =
        |rule: &&LifecycleRule| root.starts_with(&rule.prefix) || rule.prefix.starts_with(&root);
    // Reports are of machines that have booted long since.
    let spares = |rule: &LifecycleRule| rule.prefix.starts_with(&state.reports());
    let ends_current = |rule: &LifecycleRule| rule.expires || rule.archives;
    for rule in rules.iter().filter(touches).filter(|rule| ends_current(rule) && !spares(rule)) {
        let message = format!(
            "the lifecycle rule {:?} of bucket {name} expires or archives objects in {state}, \
             without which no machine boots",
            rule.id
        );
        out.warn(
            STATE_EXPIRES,
            nowhere,
            message,
            "have it expire only noncurrent versions, or give it another prefix",
        );
    }
    let backups = state.etcd_backups();
    let is_bounded =
        rules.iter().any(|rule| rule.ends_noncurrent && backups.starts_with(&rule.prefix));
    match bucket.is_versioned {
        Seen::Found(false) => {
            let message = format!(
                "bucket {name} keeps no versions, so a key or a backup that is overwritten or \
                 deleted is lost"
            );
            out.warn(
                STATE_VERSIONING,
                nowhere,
                message,
                "turn versioning on, with a rule that expires noncurrent versions",
            );
        }
        Seen::Found(true) if !is_bounded && !bucket.lifecycle.is_unseen() => {
            let message = format!(
                "bucket {name} keeps every version for ever, so etcd's backups pile up, and old \
                 keys stay"
            );
            out.warn(
                STATE_VERSIONING,
                nowhere,
                message,
                "add a lifecycle rule that expires noncurrent versions",
            );
        }
        _ => {}
    }
}
