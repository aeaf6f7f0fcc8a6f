/// Why a template, or its values, could not be used.
#[derive(Debug, thiserror::Error)]
#[error("{file}:{line}: {reason}")]
pub struct Error {
    file: String,
    line: usize,
    reason: String,
}

/// A fault at a line of a file that the caller knows.
pub(super) type Fault = (usize, String);

impl Error {
    pub(super) fn in_file(file: &str) -> impl Fn(Fault) -> Self {
        move |(line, reason)| Self { file: file.to_owned(), line, reason }
    }
}
