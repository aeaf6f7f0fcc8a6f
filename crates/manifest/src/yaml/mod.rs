//! A YAML tree that remembers where each node was written.
//!
//! Scalars keep their text, so that `1.30` stays `1.30`. What a scalar means is decided by the
//! field that it is read as.

mod emit;
mod messages;
mod parse;
mod scalar;
mod tree;

use std::ops::Range;

pub(crate) use self::emit::hang;
pub(crate) use self::messages::{excerpt, nearest};
pub(crate) use self::parse::{Budget, parse};
pub(crate) use self::scalar::boolean;
pub(crate) use self::tree::{Entry, Node, Yaml};

/// The stretches between `---` lines. Each is parsed alone, so that one error hides no other.
pub(crate) fn pieces(text: &str) -> Vec<Range<usize>> {
    let (mut pieces, mut start, mut offset) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        let rest = line.strip_prefix("---");
        if let Some(rest) = rest.filter(|rest| rest.chars().next().is_none_or(char::is_whitespace))
        {
            pieces.extend((start < offset).then_some(start..offset));
            start = offset + line.len() - rest.trim_start().len();
        }
        offset += line.len();
    }
    pieces.push(start..offset);
    pieces
}
