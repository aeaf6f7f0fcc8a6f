#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("{0} is not of the form PATH=VALUE")]
    NoValue(String),
    #[error("cannot change {path}: {reason}")]
    Path { path: String, reason: String },
    #[error("the change would break the document: {0}")]
    Broken(String),
}
