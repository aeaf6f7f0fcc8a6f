use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Error, Event, Result, Session};

pub(super) const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Waits for `what`, and says whether it has come within `patience`.
pub(super) async fn until(
    session: &Session,
    what: &str,
    patience: Duration,
    holds: impl AsyncFn() -> Result<bool>,
) -> Result<bool> {
    let began = Instant::now();
    while !holds().await? {
        if began.elapsed() >= patience {
            return Ok(false);
        }
        session.emit(Event::Began(&format!("Waiting for {what}")));
        session.interruptible(sleep(LOOK_EVERY)).await?;
    }
    Ok(true)
}

/// As [`until`], and fails if it has not.
pub(super) async fn expect(
    session: &Session,
    what: &str,
    patience: Duration,
    holds: impl AsyncFn() -> Result<bool>,
) -> Result<()> {
    if until(session, what, patience, holds).await? {
        return Ok(());
    }
    let hint = "run the command again: it picks up where it stopped";
    Err(Error::hinted(format!("waited too long for {what}"), hint))
}
