//! Guesses which field an unknown one was meant to be, and where that belongs.

use itertools::Itertools;
use kelson_text::spelling;

use super::cluster::CLUSTER;
use super::group::GROUP;
use super::internal;
use super::table::{Field, Shape, Status};
use crate::yaml::nearest;

/// The hint for `name` in the `object` at the path `parent` of a `document`.
pub(crate) fn hint_for_unknown(name: &str, parent: &str, object: Shape, document: Shape) -> String {
    let siblings = || object.fields().iter().flat_map(Field::names);
    let meant = |name: &str| format!("did you mean `{name}`?");
    let lengthened = || {
        let end = Some(name.to_lowercase()).filter(|end| end.len() > 3)?;
        siblings().filter(|known| known.to_lowercase().ends_with(&end)).exactly_one().ok()
    };
    let unindexed = parent.split(['[', ']']).step_by(2).join("[]");
    let homes = closest_homes(name, &unindexed, document);
    let is_too_deep = homes.first().is_some_and(|(home, _)| is_inside(&unindexed, home));

    (spelling::nearest_within(1, name, siblings()).map(meant))
        .or_else(|| internal_name(&format!("{parent}.{name}"), document))
        .or_else(|| lengthened().filter(|_| !is_too_deep).map(meant))
        .or_else(|| of_another_kind(name).filter(|_| parent == "spec" && homes.len() != 1))
        .or_else(|| belongs(&homes))
        .or_else(|| nearest(name, siblings()))
        .unwrap_or_else(|| "remove it, or check its indentation".into())
}

/// kOps' `--set` and its messages have other names for some fields, which people copy into files.
fn internal_name(path: &str, document: Shape) -> Option<String> {
    let members = internal::members(path, document);
    let (written, is_negated) = internal::respell(path);
    if let [first, ..] = members[..] {
        Some(format!("a file has fields such as `{first}` in its place"))
    } else {
        let opposite = if is_negated { ", with the opposite value" } else { "" };
        (written != path).then(|| format!("a file has it as `{written}`{opposite}"))
    }
}

/// The objects that have a field `name`, and are the fewest steps from `parent`: up before down.
fn closest_homes(name: &str, parent: &str, document: Shape) -> Vec<(String, &'static Field)> {
    let (mut homes, mut pending) = (Vec::new(), vec![(String::new(), document)]);
    while let Some((path, shape)) = pending.pop() {
        let field = shape.field(name).filter(|field| field.status != Status::Bookkeeping);
        homes.extend(field.map(|field| (path.clone(), field)));
        for field in shape.fields().iter().filter(|it| !it.shape.item().fields().is_empty()) {
            let dot = if path.is_empty() { "" } else { "." };
            let list = if matches!(field.shape, Shape::List(_)) { "[]" } else { "" };
            let below = |name| (format!("{path}{dot}{name}{list}"), field.shape.item());
            pending.extend(field.names().map(below));
        }
    }
    let distance = |(home, _): &(String, _)| {
        let common = home.split('.').zip(parent.split('.')).take_while(|(a, b)| a == b).count();
        (home.split_terminator('.').count() - common, std::cmp::Reverse(common))
    };
    homes.sort_by(|a, b| a.0.cmp(&b.0));
    homes.into_iter().min_set_by_key(distance)
}

fn is_inside(path: &str, ancestor: &str) -> bool {
    ancestor.is_empty() || path.strip_prefix(ancestor).is_some_and(|rest| rest.starts_with('.'))
}

/// A name that many objects have, such as `enabled`, tells nothing.
fn belongs(homes: &[(String, &Field)]) -> Option<String> {
    match homes {
        [(_, Field { status: Status::Ignored(why), .. })] => Some(format!("remove it: {why}")),
        [(home, _)] if home.is_empty() => Some("it belongs at the top of the document".into()),
        _ => (1..=3).contains(&homes.len()).then(|| {
            let places = homes.iter().map(|(home, _)| format!("`{home}`")).join(" or ");
            format!("it belongs directly under {places}")
        }),
    }
}

fn of_another_kind(name: &str) -> Option<String> {
    let kinds = [("the Cluster", CLUSTER), ("an InstanceGroup", GROUP)];
    let (kind, _) = kinds.iter().find(|(_, shape)| shape.below("spec").field(name).is_some())?;
    Some(format!("it belongs under the `spec` of {kind}"))
}
