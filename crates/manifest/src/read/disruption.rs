//! Reads `kelson/disruption`: when Karpenter may take a group's machines away.

use super::annotations::embedded;
use super::cursor::{Cursor, Tree};
use super::units;
use crate::fields::DISRUPTION;
use crate::fields::annotations::OF_GROUP;
use crate::yaml::Budget;
use crate::{Disruption, DisruptionBudget, codes};

/// Karpenter's definition takes 50, of which kelson may need one.
const MOST_BUDGETS: usize = 49;

pub(super) fn annotation(group: Cursor<'_>) -> Option<Cursor<'_>> {
    // All are visited, or the others would be reported as having no effect.
    group.at("metadata.annotations").items().filter(|item| item.key() == OF_GROUP).last()
}

/// `lifetime` is the group's `maxInstanceLifetime`, which stands in for `expireAfter`.
pub(super) fn read(annotation: Option<Cursor<'_>>, lifetime: Cursor<'_>) -> Disruption {
    let written = annotation.and_then(|item| {
        let root = embedded(item, &mut Budget::default())?;
        let tree = Tree::new(&root, item.span(), DISRUPTION, format!(" in {item}"), item.report());
        Some(settings(tree.at("")))
    });
    let mut disruption = written.unwrap_or_default();
    if disruption.expire_after.is_some() {
        lifetime.ignore("`expireAfter` decides when the machines are replaced");
    } else {
        disruption.expire_after = expiry(lifetime);
    }
    disruption
}

fn settings(root: Cursor<'_>) -> Disruption {
    let budgets: Vec<_> = root.at("budgets").items().map(budget).collect();
    if budgets.len() > MOST_BUDGETS {
        let excess = format!("has more than {MOST_BUDGETS} items");
        root.at("budgets").error(codes::TOO_LARGE, excess, "have fewer");
    }
    let grace = root.at("terminationGracePeriod").parse("a duration such as 1h", in_seconds);
    Disruption {
        consolidation_policy: root.at("consolidationPolicy").string(),
        consolidate_after: duration_or_never(root.at("consolidateAfter")),
        expire_after: expiry(root.at("expireAfter")),
        termination_grace_period: grace.map(|grace| grace.value),
        budgets,
    }
}

fn budget(item: Cursor<'_>) -> DisruptionBudget {
    let is_amount = |text: &str| match text.strip_suffix('%') {
        Some(share) => share.parse::<u8>().is_ok_and(|it| it <= 100 && it.to_string() == share),
        None => text.bytes().all(|digit| digit.is_ascii_digit()),
    };
    let nodes = item.require("nodes", "write how many Nodes may be disrupted at once, such as 10%");
    let is_windowed = item.at("schedule").exists() || item.at("duration").exists();
    DisruptionBudget {
        nodes: nodes.checked("a number, or 0% to 100%", is_amount).unwrap_or_default().value,
        reasons: item.at("reasons").strings(),
        window: is_windowed.then(|| window(item)),
    }
}

fn window(budget: Cursor<'_>) -> (String, String) {
    const WORDS: [&str; 7] =
        ["@annually", "@yearly", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];
    let is_cron = |text: &str| WORDS.contains(&text) || text.split_whitespace().count() == 5;
    let in_minutes = |text| {
        let seconds: u32 = units::whole(units::seconds(text)?)?;
        (seconds > 0 && seconds.is_multiple_of(60)).then(|| format!("{}m", seconds / 60))
    };
    let schedule = budget.require("schedule", "write when the budget comes into force");
    let duration = budget.require("duration", "write how long it stays in force, such as 8h");
    (
        schedule.checked("cron's five fields, or @daily", is_cron).unwrap_or_default().value,
        duration.parse("whole minutes or hours, such as 8h", in_minutes).unwrap_or_default().value,
    )
}

/// Karpenter would take a lifetime of zero at its word, and end each machine as it starts.
fn expiry(field: Cursor<'_>) -> Option<String> {
    duration_or_never(field).map(|age| if age == "0s" { "Never".to_owned() } else { age })
}

fn duration_or_never(field: Cursor<'_>) -> Option<String> {
    let read = |text| if text == "Never" { Some("Never".to_owned()) } else { in_seconds(text) };
    Some(field.parse("a duration such as 30m, or Never", read)?.value)
}

/// Karpenter's definitions take neither fractions nor units below a second.
fn in_seconds(text: &str) -> Option<String> {
    units::whole::<u32>(units::seconds(text)?).map(|seconds| format!("{seconds}s"))
}
