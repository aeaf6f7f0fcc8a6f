//! Guesses what a misspelt name was meant to be.

/// No more of a word is compared, as the work grows with its length.
pub const LONGEST: usize = 80;

pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest_within(2, word, known)
}

/// The known name that is closest to `word` in any case, if at most `edits` edits part them.
pub fn nearest_within<'a>(
    edits: usize,
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word: String = word.chars().take(LONGEST).flat_map(char::to_lowercase).collect();
    let measure = |name: &'a str| (strsim::osa_distance(&word, &name.to_lowercase()), name);
    let (distance, name) = known.into_iter().map(measure).min()?;
    (distance <= edits).then_some(name)
}
