//! Wildcards and policy variables.

use super::request::{Context, ContextValue};
use super::truth::Truth;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Symbol {
    Char(char),
    One,
    Many,
}

impl From<char> for Symbol {
    fn from(c: char) -> Self {
        match c {
            '*' => Self::Many,
            '?' => Self::One,
            c => Self::Char(c),
        }
    }
}

/// Whether `text` matches `pattern`, in which `*` is any run of characters and `?` any one.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    matches(pattern.chars().map(Symbol::from), text.chars())
}

/// [`glob`], whatever the case.
pub(super) fn glob_any_case(pattern: &str, text: &str) -> bool {
    let lower = |c: char| c.to_ascii_lowercase();
    matches(pattern.chars().map(lower).map(Symbol::from), text.chars().map(lower))
}

/// Whether some ARN might match both `pattern` and `arn`, which has wildcards too.
pub(super) fn may_overlap(pattern: &str, arn: &str) -> bool {
    let part = |(pattern, part): (&str, &str)| match part.split_once('*') {
        None => glob(pattern, part),
        Some((known, _)) => {
            let fixed = pattern.split(['*', '?', '$']).next().unwrap_or_default();
            fixed.starts_with(known) || fixed != pattern && known.starts_with(fixed)
        }
    };
    arn == "*" || pattern.splitn(6, ':').zip(arn.splitn(6, ':')).all(part)
}

/// Backtracks only to the latest `*`, so that no pattern takes exponential time.
fn matches(
    mut pattern: impl Iterator<Item = Symbol> + Clone,
    mut text: impl Iterator<Item = char> + Clone,
) -> bool {
    let mut latest_star = None;
    loop {
        let symbol = pattern.next();
        if symbol == Some(Symbol::Many) {
            latest_star = Some((pattern.clone(), text.clone()));
            continue;
        }
        match (symbol, text.next()) {
            (symbol, None) => return symbol.is_none(),
            (Some(Symbol::One), Some(_)) => {}
            (Some(Symbol::Char(wanted)), Some(found)) if wanted == found => {}
            _ => {
                let Some((after_star, rest)) = &mut latest_star else { return false };
                rest.next();
                (pattern, text) = (after_star.clone(), rest.clone());
            }
        }
    }
}

/// A policy's text with its variables filled in. What a variable supplies is never a wildcard.
pub(super) struct Pattern(Vec<Symbol>);

impl Pattern {
    /// Applies `holds` to `text` once expanded. A variable that is not set matches nothing.
    pub(super) fn test(text: &str, context: &Context, holds: impl Fn(&Self) -> bool) -> Truth {
        let mut symbols = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            let Some((variable, after)) = after.split_once('}') else { break };
            symbols.extend(before.chars().map(Symbol::from));
            match value(variable, context) {
                Ok(value) => symbols.extend(value.chars().map(Symbol::Char)),
                Err(outcome) => return outcome,
            }
            rest = after;
        }
        symbols.extend(rest.chars().map(Symbol::from));
        holds(&Self(symbols)).into()
    }

    /// The text, for operators that know no wildcards.
    pub(super) fn literal(&self) -> String {
        let spell = |symbol: &Symbol| match *symbol {
            Symbol::Char(c) => c,
            Symbol::One => '?',
            Symbol::Many => '*',
        };
        self.0.iter().map(spell).collect()
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        matches(self.0.iter().copied(), text.chars())
    }

    /// Matches the six parts of an ARN one by one. IAM completes a short ARN with wildcards.
    pub(super) fn matches_arn(&self, arn: &str) -> bool {
        let parts: Vec<_> = arn.splitn(6, ':').collect();
        let patterns = self.0.splitn(6, |symbol| *symbol == Symbol::Char(':'));
        self.0 == [Symbol::Many]
            || parts.len() == 6
                && patterns
                    .zip(parts)
                    .all(|(pattern, part)| matches(pattern.iter().copied(), part.chars()))
    }
}

fn value<'a>(variable: &'a str, context: &'a Context) -> Result<&'a str, Truth> {
    if matches!(variable, "*" | "?" | "$") {
        return Ok(variable);
    }
    let (key, default) = match variable.split_once(',') {
        Some((key, default)) => (key.trim(), Some(default.trim().trim_matches('\''))),
        None => (variable.trim(), None),
    };
    match context.get(key) {
        ContextValue::Present([value]) => Ok(value),
        ContextValue::Present(_) | ContextValue::Absent => default.ok_or(Truth::No),
        ContextValue::Unknown => Err(Truth::Maybe(key.to_owned())),
    }
}
