use std::io;
use std::path::Path;
use std::process::ExitStatus;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unsupported(String),
    #[error("cannot {action}")]
    System { action: String, source: io::Error },
    #[error("`{command}` failed ({status}): {output}")]
    Program {
        command: String,
        status: ExitStatus,
        /// The last lines of the program's output.
        output: String,
    },
    /// A download is not what its publisher's checksum file says.
    #[error("{url} does not match its published checksum")]
    Checksum { url: String },
    /// Some software could be had neither from a package nor from its makers.
    #[error("cannot get {name}: no package serves it ({packaged}), and the download failed")]
    Unavailable {
        name: String,
        /// Why no package served.
        packaged: String,
        source: Box<Error>,
    },
    #[error("machine {id} did not start: {reason}")]
    Start {
        id: String,
        /// What the machine's first process reported.
        reason: String,
    },
    /// The caller named something that cannot be used.
    #[error("{0}")]
    Invalid(String),
}

/// Names the action that a system error interrupted.
pub(crate) trait During<T> {
    /// `action` completes the sentence "cannot ...".
    fn during(self, action: &str) -> Result<T>;

    fn at(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: &str) -> Result<T> {
        self.map_err(|error| Error::System { action: action.to_owned(), source: error.into() })
    }

    fn at(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.or_else(|error| Err(error).during(&format!("{verb} {}", path.as_ref().display())))
    }
}
