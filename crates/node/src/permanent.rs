//! Tells the failures that time will not end from those that it may.

use kelson_protocol::join::Refusal;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Permanent(pub(crate) String);

/// Whether trying again is futile until someone repairs something.
pub(crate) fn needs_repair(error: &anyhow::Error) -> bool {
    // One that was attached as context shows only to the first of these.
    error.is::<Permanent>()
        || error.chain().any(|cause| {
            cause.is::<Permanent>()
                || cause.downcast_ref().is_some_and(Refusal::is_permanent)
                || cause.downcast_ref().is_some_and(|error: &kelson_store::Error| {
                    error.is_denied()
                        || matches!(
                            error,
                            kelson_store::Error::WrongHash { .. }
                                | kelson_store::Error::Unsealed { .. }
                        )
                })
                || cause
                    .downcast_ref()
                    .and_then(reqwest::Error::status)
                    .is_some_and(|status| matches!(status.as_u16(), 403 | 404))
        })
}
