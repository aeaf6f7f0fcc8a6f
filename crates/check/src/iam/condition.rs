use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use kelson_iam::policy::{Comparison, Operator, Quantifier, Statement};

use super::pattern::Pattern;
use super::request::{Context, ContextValue};
use super::truth::Truth;

pub(super) fn holds(statement: &Statement, context: &Context) -> Truth {
    Truth::all(statement.conditions.iter().flat_map(|(operator, keys)| {
        keys.iter().map(|(key, wanted)| key_holds(*operator, key, wanted, context))
    }))
}

fn key_holds(operator: Operator, key: &str, wanted: &BTreeSet<String>, context: &Context) -> Truth {
    let Operator { comparison, negated, quantifier, if_exists } = operator;
    let given = match context.get(key) {
        ContextValue::Unknown => return Truth::Maybe(key.to_owned()),
        ContextValue::Absent => &[][..],
        ContextValue::Present(given) => given,
    };
    if comparison == Comparison::Null {
        let absent = given.is_empty().to_string();
        return wanted.iter().any(|value| value.eq_ignore_ascii_case(&absent)).into();
    }
    if given.is_empty() && if_exists {
        return Truth::Yes;
    }
    let each = given.iter().map(|given| {
        let alternatives = wanted.iter().map(|wanted| compare(comparison, given, wanted, context));
        Truth::any(alternatives).negated_if(negated)
    });
    match quantifier {
        Some(Quantifier::All) => Truth::all(each),
        None if negated => Truth::all(each),
        Some(Quantifier::Any) | None => Truth::any(each),
    }
}

fn compare(comparison: Comparison, given: &str, wanted: &str, context: &Context) -> Truth {
    let expanded = |test: &dyn Fn(&Pattern) -> bool| Pattern::test(wanted, context, test);
    match comparison {
        Comparison::StringEquals => expanded(&|wanted| wanted.literal() == given),
        Comparison::StringEqualsIgnoreCase | Comparison::Bool => {
            expanded(&|wanted| wanted.literal().to_lowercase() == given.to_lowercase())
        }
        Comparison::StringLike => expanded(&|wanted| wanted.matches(given)),
        Comparison::ArnEquals | Comparison::ArnLike => {
            expanded(&|wanted| wanted.matches_arn(given))
        }
        Comparison::BinaryEquals => (given == wanted).into(),
        Comparison::Numeric(order, or_equal) => {
            ordered(given.parse::<f64>().ok(), wanted.parse().ok(), order, or_equal)
        }
        Comparison::Date(order, or_equal) => ordered(time(given), time(wanted), order, or_equal),
        Comparison::IpAddress => {
            range(wanted).zip(range(given)).is_some_and(|(net, given)| net.contains(&given)).into()
        }
        Comparison::Null => Truth::No,
    }
}

fn ordered<T: PartialOrd>(
    given: Option<T>,
    wanted: Option<T>,
    order: Ordering,
    or_equal: bool,
) -> Truth {
    let found = given.zip(wanted).and_then(|(given, wanted)| given.partial_cmp(&wanted));
    found.is_some_and(|found| found == order || or_equal && found.is_eq()).into()
}

/// A time in ISO 8601, a date, or seconds since 1970.
fn time(text: &str) -> Option<Timestamp> {
    match text.parse() {
        Ok(seconds) => Timestamp::from_second(seconds).ok(),
        Err(_) => text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok(),
    }
}

fn range(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}
