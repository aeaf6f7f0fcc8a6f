//! Keeps users' text from forging a late value.
//!
//! A value that AWS has yet to choose travels through strings as a token between [`LATE_MARKS`].
//! Whatever reads users' text calls [`refuse`], and calls it again after it has decoded escapes.

use crate::LATE_MARKS;

/// A late value's mark in a user's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the character U+{:04X} is not allowed", u32::from(*.character))]
pub struct ReservedCharacter {
    character: char,
    /// Counted from 1.
    pub line: usize,
}

/// Fails if `text` holds either mark, even one that is no part of a whole token.
pub fn refuse(text: &str) -> Result<(), ReservedCharacter> {
    match text.char_indices().find(|(_, character)| LATE_MARKS.contains(character)) {
        Some((at, character)) => {
            Err(ReservedCharacter { character, line: text[..at].split('\n').count() })
        }
        None => Ok(()),
    }
}
