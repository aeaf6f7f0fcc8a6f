//! The forms of names, IDs and paths.
//!
//! These values end up in resource names, object keys, unit files and URLs, so each is held to the
//! characters that are safe there.

use std::collections::HashSet;

use ipnet::{IpNet, Ipv4Net};
use kelson_protocol::Role;

use super::cursor::Cursor;
use crate::yaml::excerpt;
use crate::{Code, Spanned, codes};

/// Whether `text` is letters, digits and `others`, and starts and ends with a letter or digit.
pub(super) fn is_name(text: &str, others: &str) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_end)
        && text.ends_with(is_end)
        && text.chars().all(|c| is_end(c) || others.contains(c))
}

pub(super) fn is_variable(name: &str) -> bool {
    is_name(name.trim_matches('_'), "_") && !name.starts_with(|c: char| c.is_ascii_digit())
}

pub(super) fn is_dns_label(text: &str) -> bool {
    is_name(text, "-") && text.len() <= 63 && !text.contains(|c: char| c.is_ascii_uppercase())
}

pub(super) fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

pub(super) fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("a", text));
    is_dns_name(prefix) && !name.is_empty() && is_label_value(name)
}

pub(super) fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_name(text, "-_."))
}

/// Whether `text` is one run of visible ASCII that no template has left behind.
pub(super) fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_graphic() && !"\"'`\\${}".contains(c))
}

/// Whether `text` is a relative path that stays below where it starts.
pub(super) fn is_relative_path(text: &str) -> bool {
    !text.starts_with('/')
        && !text.contains(char::is_control)
        && text.split('/').all(|it| it != "..")
}

impl Cursor<'_> {
    pub(super) fn name(self) -> Option<Spanned<String>> {
        self.checked("a name of at most 63 letters, digits, `-`, `_` and `.`", is_label_value)
    }

    /// A host's or a zone's name, in lower case and without a final dot.
    pub(super) fn dns_name(self) -> Option<Spanned<String>> {
        self.parse("a DNS name such as api.example.com", |text| {
            let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
            is_dns_name(&name).then_some(name)
        })
    }

    pub(super) fn object_name(self) -> Option<Spanned<String>> {
        self.checked("a name of lower-case letters, digits, `-` and `.`", is_dns_name)
    }

    pub(super) fn word(self) -> Option<Spanned<String>> {
        self.checked("one word, without spaces or quotes", is_word)
    }

    pub(super) fn words(self) -> Vec<Spanned<String>> {
        self.items().filter_map(Self::word).collect()
    }

    /// An EC2 ID that starts with `prefix` and a dash.
    pub(super) fn id(self, prefix: &str) -> Option<Spanned<String>> {
        self.checked(&format!("an ID such as {prefix}-0123456789abcdef0"), |text| {
            id_prefix(text) == Some(prefix)
        })
    }

    pub(super) fn security_groups(self) -> Vec<Spanned<String>> {
        self.items().filter_map(|group| group.id("sg")).collect()
    }

    pub(super) fn arn(self) -> Option<Spanned<String>> {
        self.checked("an ARN: `arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE`", is_arn)
    }

    pub(super) fn arns(self) -> Vec<Spanned<String>> {
        self.items().filter_map(Self::arn).collect()
    }

    pub(super) fn absolute_path(self) -> Option<String> {
        let is_valid = |text: &str| text.strip_prefix('/').is_some_and(is_relative_path);
        Some(self.checked("an absolute path without `..`", is_valid)?.value)
    }

    /// An HTTP or HTTPS URL, without a final slash.
    pub(super) fn url(self) -> Option<Spanned<String>> {
        self.parse("a URL that starts with https:// or http://", |text| {
            let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"))?;
            (!rest.is_empty() && is_word(rest)).then(|| text.trim_end_matches('/').to_owned())
        })
    }

    pub(super) fn range(self) -> Option<Spanned<IpNet>> {
        let expected = "a range such as 10.0.0.0/16, or 10.0.0.1/32 for one address";
        let range = self.parse(expected, |text| text.parse::<IpNet>().ok())?;
        if range.trunc() != *range {
            let predicate = format_args!("has bits set after its prefix: {range}");
            self.error(codes::INVALID, predicate, format!("write {}", range.trunc()));
        }
        Some(range)
    }

    pub(super) fn ipv4_range(self) -> Option<Spanned<Ipv4Net>> {
        match *self.range()? {
            IpNet::V4(range) => Some(self.place(range)),
            IpNet::V6(range) => {
                let predicate = format_args!("is the IPv6 range {range}, which is not supported");
                self.error(codes::REFUSED, predicate, "kelson builds no IPv6 clusters: use IPv4");
                None
            }
        }
    }

    /// Reports the items of this list whose `field` repeats that of an earlier one.
    pub(super) fn require_unique(self, field: &str) {
        let mut seen = HashSet::new();
        for value in self.items().map(|item| item.at(field)) {
            if let Some(text) = value.str().filter(|text| !seen.insert(*text)) {
                let predicate = format_args!("repeats {}", excerpt(text));
                value.error(codes::DUPLICATE, predicate, format!("give each its own `{field}`"));
            }
        }
    }

    /// Reports that this field names a `what` that is not among `declared`.
    pub(super) fn dangling<'n>(
        self,
        code: Code,
        what: &str,
        declared: impl Iterator<Item = &'n str>,
    ) {
        let name = self.str().unwrap_or_default();
        let known = itertools::join(declared.take(12), ", ");
        let hint = match &*known {
            "" => format!("declare the {what}"),
            _ => format!("declare it, or name one of {known}"),
        };
        let predicate = format_args!("names the {what} {}, which is not declared", excerpt(name));
        self.error(code, predicate, hint);
    }
}

/// The `nat` of `nat-0123`.
pub(super) fn id_prefix(text: &str) -> Option<&str> {
    text.split_once('-').filter(|(_, rest)| is_name(rest, "-")).map(|(prefix, _)| prefix)
}

pub(super) fn is_arn(text: &str) -> bool {
    text.starts_with("arn:") && text.splitn(6, ':').count() == 6 && is_word(text)
}

/// The role that one of the field table's words stands for.
pub(super) fn role(word: &str) -> Role {
    match &*word.to_ascii_lowercase() {
        "node" => Role::Node,
        "bastion" => Role::Bastion,
        "apiserver" => Role::ApiServer,
        _ => Role::ControlPlane,
    }
}
