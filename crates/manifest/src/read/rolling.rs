//! Reads `rollingUpdate`: the pace at which a group's machines are replaced.

use kelson_protocol::Role;

use super::cursor::Cursor;
use crate::{Amount, RollingUpdate, codes};

/// A group takes from the cluster each field that it lacks.
pub(super) fn read<'a>(cluster: Cursor<'a>, own: Cursor<'a>, role: Role) -> RollingUpdate {
    let field = |name| own.at(name).or(cluster.at(name));
    let read = |field: Cursor<'_>| {
        field.parse("a number of machines, or a percentage such as 25%", amount).map(|it| it.value)
    };
    let pace = RollingUpdate {
        max_surge: read(field("maxSurge")),
        max_unavailable: read(field("maxUnavailable")),
        drain_and_terminate: !field("drainAndTerminate").is_off(),
    };
    let is_zero = |amount| matches!(amount, Some(Amount::Count(0) | Amount::Percent(0)));
    if is_zero(pace.max_surge) && is_zero(pace.max_unavailable) {
        let hint = "raise one of the two, or write `drainAndTerminate: false` to replace nothing";
        field("maxSurge").error(codes::INVALID, "is 0, and so is `maxUnavailable`", hint);
    } else if role == Role::ControlPlane && !is_zero(pace.max_surge) {
        own.at("maxSurge").ignore("a control-plane node's successor needs its address and volumes");
    }
    pace
}

fn amount(text: &str) -> Option<Amount> {
    match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().map(Amount::Percent),
        None => text.parse().ok().map(Amount::Count),
    }
}
