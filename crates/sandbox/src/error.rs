use std::io;
use std::path::PathBuf;

use itertools::Itertools;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no folder for the sandbox: set HOME or KELSON_SANDBOX_HOME")]
    NoHome,
    #[error("could not {action}")]
    Io { action: String, source: io::Error },
    #[error(transparent)]
    Emulator(#[from] kelson_moto::Error),
    #[error("could not reach the AWS emulator")]
    Unreachable(#[from] reqwest::Error),
    #[error(transparent)]
    Machines(#[from] kelson_machines::Error),
    /// The daemon ended, or hung, before it answered.
    #[error("the sandbox did not start; {} says:\n{said}", log.display())]
    Start { log: PathBuf, said: String },
    #[error("the running sandbox is of another version of kelson; run `kelson sandbox down`")]
    Protocol(#[from] serde_json::Error),
    /// The daemon or the emulator said no.
    #[error("{0}")]
    Refused(String),
    /// A name fits no machine, or several.
    #[error("`{name}` does not name one machine; {}", choices(known))]
    NoSuchMachine {
        name: String,
        /// The instances that there are, or that fit.
        known: Vec<String>,
    },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

fn choices(known: &[String]) -> String {
    match known {
        [] => "the sandbox has none".to_owned(),
        _ => format!("choose from {}", known.join(", ")),
    }
}

/// Names the action that an I/O error belongs to.
pub(crate) trait During<T> {
    fn during(self, action: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: impl Into<String>) -> Result<T> {
        self.map_err(|source| Error::Io { action: action.into(), source: source.into() })
    }
}

/// An error and its causes, on one line.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).join(": ")
}
