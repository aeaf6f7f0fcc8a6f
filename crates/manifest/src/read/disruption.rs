//! Reads `kelson/disruption`: when Karpenter may take a group's machines away.

use itertools::Itertools;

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
        reasons: item.at("reasons").strings().into_iter().unique().collect(),
        window: is_windowed.then(|| window(item)),
    }
}

fn window(budget: Cursor<'_>) -> (String, String) {
    let in_minutes = |text| {
        let seconds: u32 = units::whole(units::seconds(text)?)?;
        (seconds > 0 && seconds.is_multiple_of(60)).then(|| format!("{}m", seconds / 60))
    };
    let schedule = budget.require("schedule", "write when the budget comes into force");
    let duration = budget.require("duration", "write how long it stays in force, such as 8h");
    (
        schedule
            .checked("cron's five fields in UTC, such as `0 8 * * mon-fri`, or @daily", is_cron)
            .unwrap_or_default()
            .value,
        duration.parse("whole minutes or hours, such as 8h", in_minutes).unwrap_or_default().value,
    )
}

/// Whether Karpenter can read `text` as a schedule. With one that it cannot, it disrupts nothing.
fn is_cron(text: &str) -> bool {
    const WORDS: &str = "@annually @yearly @monthly @weekly @daily @midnight @hourly";
    /// Each field's least and greatest value, and the names for them.
    const FIELDS: [(usize, usize, &str); 5] = [
        (0, 59, ""),
        (0, 23, ""),
        (1, 31, ""),
        (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
        (0, 6, "sun mon tue wed thu fri sat"),
    ];
    let is_field = |(field, (least, most, names)): (&str, (usize, usize, &str))| {
        let value = |text: &str| {
            let named = names.split_whitespace().position(|name| name.eq_ignore_ascii_case(text));
            let value = named.map(|place| place + least).or_else(|| text.parse().ok());
            value.filter(|value| (least..=most).contains(value))
        };
        field.split(',').all(|item| {
            let (range, step) = item.split_once('/').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let is_range = value(first).zip(value(last)).is_some_and(|(first, last)| first <= last);
            step.parse::<u8>().is_ok_and(|step| step > 0)
                && (is_range || ["*", "?"].contains(&range))
        })
    };
    let fields = text.split_whitespace();
    WORDS.split(' ').contains(&text)
        || fields.clone().count() == 5 && fields.zip(FIELDS).all(is_field)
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
