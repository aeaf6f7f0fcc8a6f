//! Writes HCL as `terraform fmt` would leave it.
//!
//! `hcl-rs` does not align its equals signs, so its output fails `fmt -check` in users' CI.

use std::fmt::Write;

use itertools::Itertools;

#[derive(Default)]
pub(super) struct Body {
    attributes: Vec<(String, String)>,
    blocks: Vec<String>,
}

impl Body {
    pub(super) fn set(&mut self, name: impl Into<String>, expression: impl Into<String>) {
        self.attributes.push((name.into(), expression.into()));
    }

    pub(super) fn nest(&mut self, header: &str, body: &Self) {
        self.blocks.push(format!("{header} {}", body.braced()));
    }

    /// The body between braces, which is also how an object is written.
    pub(super) fn braced(&self) -> String {
        match self.text() {
            text if text.is_empty() => "{}".to_owned(),
            text => format!("{{\n{}}}", indent(&text)),
        }
    }

    /// One-line attributes, aligned, and then all else with a blank line between.
    pub(super) fn text(&self) -> String {
        let (long, short): (Vec<_>, Vec<_>) =
            self.attributes.iter().partition(|(_, value)| value.contains('\n'));
        let width = short.iter().map(|(name, _)| name.chars().count()).max().unwrap_or_default();
        let aligned =
            short.iter().map(|(name, value)| format!("{name:width$} = {value}")).join("\n");
        let long = long.iter().map(|(name, value)| format!("{name} = {value}"));
        let parts = [aligned].into_iter().chain(long).chain(self.blocks.iter().cloned());
        parts.filter(|part| !part.is_empty()).map(|part| part + "\n").join("\n")
    }
}

impl<N: Into<String>, E: Into<String>> FromIterator<(N, E)> for Body {
    fn from_iter<T: IntoIterator<Item = (N, E)>>(attributes: T) -> Self {
        let attributes =
            attributes.into_iter().map(|(name, expression)| (name.into(), expression.into()));
        Self { attributes: attributes.collect(), blocks: Vec::new() }
    }
}

fn indent(text: &str) -> String {
    text.lines()
        .map(|line| if line.is_empty() { "\n".to_owned() } else { format!("  {line}\n") })
        .collect()
}

/// A list, with a line for each item if there are several.
pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    match items.into_iter().collect_vec().as_slice() {
        [one] => format!("[{one}]"),
        items => format!("[\n{}]", indent(&items.iter().map(|item| format!("{item},")).join("\n"))),
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", in_string(text, false))
}

/// `text` as a part of a quoted string.
pub(super) fn in_string(text: &str, before_expression: bool) -> String {
    let escaped = text.chars().fold(String::new(), |mut done, character| {
        match character {
            '"' | '\\' => done.extend(['\\', character]),
            '\n' => done.push_str("\\n"),
            control if control.is_control() => _ = write!(done, "\\u{:04X}", u32::from(control)),
            plain => done.push(plain),
        }
        done
    });
    in_template(&escaped, before_expression)
}

/// `text` as a part of a template, in which nothing of it starts an expression or a directive.
///
/// Doubling the sign is the usual escape, but HCL misreads it after a further sign. Those, and a
/// sign that comes right before a real expression, are written as expressions themselves.
pub(super) fn in_template(text: &str, before_expression: bool) -> String {
    const SIGNS: [char; 2] = ['$', '%'];
    let spelled = |signs: &str| {
        signs.chars().map(|sign| format!("${{\"\\u{:04X}\"}}", u32::from(sign))).join("")
    };
    let mut parts = text.split('{').peekable();
    let mut done = String::new();
    while let Some(part) = parts.next() {
        let start = part.trim_end_matches(SIGNS);
        let signs = &part[start.len()..];
        done += start;
        done += &match parts.peek() {
            Some(_) if signs.len() == 1 => signs.repeat(2) + "{",
            Some(_) => spelled(signs) + "{",
            None if before_expression => spelled(signs),
            None => signs.to_owned(),
        };
    }
    done
}

/// `name` as an identifier, changed in the ways that kOps changes it.
pub(super) fn identifier(name: &str) -> String {
    let plain = name.replace('.', "-").replace('/', "--");
    let plain = plain
        .replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
    if plain.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        plain
    } else {
        format!("prefix_{plain}")
    }
}

#[cfg(test)]
mod tests {
    use ::hcl::eval::{Context, Evaluate};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_stays_text(text in r#"[$%{}"\\a~ \n\t]{0,12}"#) {
            let mut context = Context::new();
            context.declare_var("late", "X");
            let source = format!("value = \"{}${{late}}\"", in_string(&format!(".{text}"), true));
            let body = ::hcl::parse(&source).unwrap().evaluate(&context).unwrap();
            let value = &body.attributes().next().unwrap().expr;
            prop_assert_eq!(value, &::hcl::Expression::String(format!(".{text}X")), "{}", source);
        }
    }

    #[test]
    fn identifiers_are_those_of_kops() {
        assert_eq!(identifier("route-0.0.0.0/0"), "route-0-0-0-0--0");
        assert_eq!(identifier("from-::/0-ingress"), "from-__--0-ingress");
        assert_eq!(identifier("123.example.com"), "prefix_123-example-com");
    }
}
