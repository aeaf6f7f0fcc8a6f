//! A plan, resource by resource and field by field.

use std::fmt::{self, Write};

use console::{Style, StyledObject};
use kelson_model::{Action, Change, Difference, Found};
use serde::{Serialize, Serializer};
use similar::{ChangeTag, TextDiff};

use super::{counted, harmless};

const LONGEST_NEW_VALUE: usize = 100;
/// Unchanged lines around a change in a text of many lines.
const CONTEXT_LINES: usize = 2;

#[derive(Clone, Copy)]
pub(crate) struct Changes<'a>(pub(crate) &'a [Change]);

impl Changes<'_> {
    /// Such as `3 to create, 1 to delete`.
    pub(crate) fn summary(self) -> String {
        let counts = [Action::Create, Action::Update, Action::Replace, Action::Delete]
            .into_iter()
            .filter_map(|action| {
                let count = self.0.iter().filter(|change| change.action == action).count();
                (count > 0).then(|| format!("{count} to {action}"))
            });
        counts.collect::<Vec<_>>().join(", ")
    }
}

pub(crate) fn mark(action: Action) -> StyledObject<&'static str> {
    match action {
        Action::Create => console::style("+").green(),
        Action::Update => console::style("~").yellow(),
        Action::Replace => console::style("!").magenta(),
        Action::Delete => console::style("-").red(),
    }
}

impl fmt::Display for Changes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Change { key, action, found, differences, .. } in self.0 {
            write!(
                f,
                "{} {action} {}",
                mark(*action),
                Style::new().bold().apply_to(harmless(&key.to_string()))
            )?;
            if let Some(id) =
                found.as_ref().map(Found::handle).filter(|id| !["", &key.name].contains(id))
            {
                write!(f, " ({})", harmless(id))?;
            }
            f.write_char('\n')?;
            for difference in differences {
                match action {
                    Action::Create => new_field(f, difference)?,
                    _ => changed_field(f, difference)?,
                }
            }
        }
        Ok(())
    }
}

impl Serialize for Changes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Entry<'a> {
            action: Action,
            kind: &'static str,
            name: &'a str,
            fields: &'a [Difference],
        }
        serializer.collect_seq(self.0.iter().map(|change| Entry {
            action: change.action,
            kind: change.key.kind.traits().name,
            name: &change.key.name,
            fields: &change.differences,
        }))
    }
}

/// Every new resource has the same few tags, and its documents would bury the rest. JSON has both.
fn new_field(f: &mut fmt::Formatter<'_>, Difference { field, to, .. }: &Difference) -> fmt::Result {
    match to.as_deref().unwrap_or_default() {
        _ if field.starts_with("tags.") || field.starts_with("metadata.") => Ok(()),
        text if text.contains('\n') => {
            writeln!(f, "    {field}: ({})", counted(text.lines().count(), "line"))
        }
        text if text.len() > 2 * LONGEST_NEW_VALUE => {
            writeln!(
                f,
                "    {field}: {}...",
                harmless(&text[..text.floor_char_boundary(LONGEST_NEW_VALUE)])
            )
        }
        text => writeln!(f, "    {field}: {}", harmless(text)),
    }
}

fn changed_field(f: &mut fmt::Formatter<'_>, difference: &Difference) -> fmt::Result {
    let Difference { field, from, to, replaces } = difference;
    let why =
        Style::new().magenta().apply_to(if *replaces { "  (forces the replacement)" } else { "" });
    let shown = |value: &Option<String>| match value.as_deref() {
        None => "(none)".to_owned(),
        Some("") => "\"\"".to_owned(),
        Some(text) => harmless(text),
    };
    if ![from, to].into_iter().flatten().any(|text| text.contains('\n')) {
        return writeln!(f, "    {}: {} -> {}{why}", harmless(field), shown(from), shown(to));
    }
    writeln!(f, "    {field}:{why}")?;
    let diff = TextDiff::from_lines(
        from.as_deref().unwrap_or_default(),
        to.as_deref().unwrap_or_default(),
    );
    for (index, hunk) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        if index > 0 {
            writeln!(f, "        ...")?;
        }
        for line in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let colour = match line.tag() {
                ChangeTag::Equal => Style::new().dim(),
                ChangeTag::Delete => Style::new().red(),
                ChangeTag::Insert => Style::new().green(),
            };
            let text = format!("{} {}", line.tag(), harmless(line.value()));
            writeln!(f, "      {}", colour.apply_to(text.trim_end()))?;
        }
    }
    Ok(())
}
