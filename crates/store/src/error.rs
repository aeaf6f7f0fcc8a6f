use std::path::PathBuf;
use std::time::Duration;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use kelson_calls::{CONTENTION, OUTAGE, Unauthenticated, is_contention};
use kelson_protocol::Sha256;

use crate::{Holder, Loss};

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{0}` is not a state store: it must look like s3://BUCKET or s3://BUCKET/PREFIX")]
    BadUrl(String),
    #[error("the state bucket {0} does not exist")]
    NoBucket(String),
    #[error("the bucket {0} does not exist")]
    NoOtherBucket(String),
    #[error("{action} on {url} failed")]
    Request {
        action: &'static str,
        url: String,
        /// The HTTP status, if S3 answered at all.
        status: Option<u16>,
        code: Option<String>,
        source: Cause,
    },
    #[error("{action} on {url} failed")]
    Unauthenticated { action: &'static str, url: String, source: Unauthenticated },
    #[error("{0} is missing")]
    Missing(String),
    #[error("{url} is damaged")]
    Damaged { url: String, source: Cause },
    #[error("{url} has the hash {found}, not {expected}")]
    WrongHash { url: String, expected: Sha256, found: Sha256 },
    #[error(
        "{url} has no seal, and is not what upstream has; find out who wrote it, and delete it \
         with its .sha256"
    )]
    Unsealed { url: String },
    #[error("the state has format {0}, which a newer kelson wrote")]
    NewerFormat(u32),
    #[error("{url} is a backup of format {format}, which a newer kelson wrote")]
    NewerBackup { url: String, format: u32 },
    #[error("{0} was changed by someone else in the meantime")]
    Changed(String),
    #[error("the cluster is locked by {0}")]
    Locked(Box<Holder>),
    #[error("the lease on the cluster was lost, so nothing more is written")]
    LeaseLost(#[source] Loss),
    #[error("cannot download {url}")]
    Download { url: String, source: reqwest::Error },
    #[error("{url} gives no SHA-256 for {file}")]
    NoChecksum { url: String, file: String },
    #[error("cannot use {}", path.display())]
    File { path: PathBuf, source: std::io::Error },
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Request { status, .. } => *status,
            _ => None,
        }
    }

    /// Whether the caller lacks a permission, so that trying again will not help.
    pub fn is_denied(&self) -> bool {
        self.status() == Some(403)
    }

    /// Whether a call failed, which says nothing of the object that it was for.
    pub fn is_of_a_call(&self) -> bool {
        matches!(self, Self::Request { .. } | Self::Unauthenticated { .. })
    }

    /// How long the call that failed so is repeated.
    pub(crate) fn patience(&self) -> Duration {
        match self {
            Self::Unauthenticated { source, .. } => source.patience(),
            Self::Request { status, code, .. } => match (status, code.as_deref()) {
                (_, Some(code)) if is_contention(code) => CONTENTION,
                // A `HEAD` is throttled without a code.
                (Some(409 | 429 | 503), _) => CONTENTION,
                (None | Some(500..), _) | (Some(200), None) | (_, Some("InternalError")) => OUTAGE,
                _ => Duration::ZERO,
            },
            _ => Duration::ZERO,
        }
    }

    /// Takes an object that is damaged for one that is not there.
    pub fn unless_damaged<T>(read: Result<Option<T>>) -> Result<Option<T>> {
        match read {
            Err(Self::Damaged { .. }) => Ok(None),
            read => read,
        }
    }

    pub fn hint(&self) -> Option<String> {
        Some(match self {
            Self::NoBucket(bucket) => format!(
                "create it with `aws s3 mb s3://{bucket}`; for GovCloud or China, set AWS_REGION too"
            ),
            Self::Request { status: Some(403), .. } => {
                "`kelson policy` prints the rights that the operator needs".into()
            }
            Self::Request { status: None, .. } => "see that S3 can be reached from here".into(),
            Self::Unauthenticated { source, .. } => source.hint().into(),
            Self::NewerFormat(_) | Self::NewerBackup { .. } => {
                "use that version of kelson, or a later one".into()
            }
            Self::Damaged { .. } | Self::Missing(_) => {
                "put an earlier version back: `aws s3api list-object-versions` finds it in a \
                 versioned bucket"
                    .into()
            }
            Self::Changed(_) => "nothing was overwritten; run the command again".into(),
            Self::Locked(_) => "run the command again when that one has ended".into(),
            Self::LeaseLost(Loss::Refused(cause)) if let Some(hint) = cause.hint() => hint,
            Self::LeaseLost(_) => "run the command again, which finishes what was begun".into(),
            _ => return None,
        })
    }

    pub(crate) fn request<E>(
        action: &'static str,
        url: String,
        error: SdkError<E, HttpResponse>,
    ) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
    {
        if let Some(source) = Unauthenticated::of(&error) {
            return Self::Unauthenticated { action, url, source };
        }
        let status = error.raw_response().map(|response| response.status().as_u16());
        let code = error.code().map(str::to_owned);
        // The SDK's own chain buries S3's code under "service error" and "unhandled error".
        let source = match (error.code(), error.message(), status) {
            (Some(code), Some(message), _) => format!("{code}: {message}").into(),
            (Some(code), None, _) => code.into(),
            (None, _, Some(status)) => format!("S3 answered with status {status}").into(),
            (None, _, None) => error.into(),
        };
        Self::Request { action, url, status, code, source }
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        |source| Self::File { path: path.into(), source }
    }
}
