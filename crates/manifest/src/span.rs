//! Places in the user's files, and values that remember theirs.

use std::fmt;
use std::ops::Range;

/// A stretch of one of the [`Sources`](crate::Sources). The default span is nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// The file's index among the sources.
    pub(crate) source: Option<u32>,
    start: u32,
    end: u32,
}

impl Span {
    pub(crate) fn new(source: usize, bytes: Range<usize>) -> Self {
        // Sources are refused long before they reach 4 GiB.
        let narrow = |n| u32::try_from(n).unwrap_or(u32::MAX);
        Self { source: Some(narrow(source)), start: narrow(bytes.start), end: narrow(bytes.end) }
    }

    /// The empty span where this one starts.
    pub(crate) fn start(self) -> Self {
        Self { end: self.start, ..self }
    }

    pub fn bytes(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A value and where it was written. A default points at the object that omits it.
///
/// A `Spanned` dereferences to the value, and compares and prints as the value does.
#[derive(Clone, Copy, Default, derive_more::Display, derive_more::Deref)]
#[display("{value}")]
pub struct Spanned<T> {
    #[deref]
    pub value: T,
    pub span: Span,
}

impl<T> Spanned<T> {
    pub const fn new(value: T, span: Span) -> Self {
        Self { value, span }
    }

    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Spanned<U> {
        Spanned::new(f(self.value), self.span)
    }
}

/// A value that no file holds.
impl<T> From<T> for Spanned<T> {
    fn from(value: T) -> Self {
        Self::new(value, Span::default())
    }
}

impl<T: PartialEq> PartialEq for Spanned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for Spanned<T> {}

impl<T: fmt::Debug> fmt::Debug for Spanned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
