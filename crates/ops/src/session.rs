//! How an operation reports progress, and is interrupted.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::{Error, Event, Result};

/// The link between operations and whoever runs them.
#[derive(Clone)]
pub struct Session {
    listener: Arc<dyn Fn(Event<'_>) + Send + Sync>,
    cancel: CancellationToken,
    writing: TaskTracker,
    command: Arc<str>,
}

impl Session {
    pub fn new(listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self {
            listener: Arc::new(listener),
            cancel: CancellationToken::new(),
            writing: TaskTracker::new(),
            command: Arc::default(),
        }
    }

    /// Names the command that runs, such as `edit cluster`, for the manifests' history.
    #[must_use]
    pub fn of_command(self, command: &str) -> Self {
        Self { command: command.into(), ..self }
    }

    pub(crate) fn command(&self) -> &str {
        &self.command
    }

    /// Asks operations that write to start nothing new, let calls in flight finish, free the lease
    /// and fail with [`Error::Interrupted`]. Any other operation can simply be dropped.
    pub fn interrupt(&self) {
        self.cancel.cancel();
    }

    pub fn is_writing(&self) -> bool {
        !self.writing.is_empty()
    }

    pub async fn wound_up(&self) {
        self.writing.close();
        self.writing.wait().await;
    }

    /// Runs something that only reads or waits, and so can be dropped at any point.
    pub(crate) async fn interruptible<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.ok_or(Error::Interrupted)
    }

    /// Fails if nothing more may be written.
    pub(crate) fn proceed(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn emit(&self, event: Event<'_>) {
        (self.listener)(event);
    }

    /// A session for one writer, which can be interrupted by itself, and a token that marks this
    /// one as writing until it is dropped.
    pub(crate) fn for_writing(&self) -> (Self, TaskTrackerToken) {
        (Self { cancel: self.cancel.child_token(), ..self.clone() }, self.writing.token())
    }

    pub(crate) fn cancel(&self) -> &CancellationToken {
        &self.cancel
    }
}

pub(crate) fn operator_name() -> String {
    let account = || nix::unistd::User::from_uid(nix::unistd::getuid()).ok()?.map(|user| user.name);
    std::env::var("USER").ok().or_else(account).unwrap_or_else(|| "someone".to_owned())
}

/// `user@host`.
pub(crate) fn operator() -> String {
    format!("{}@{}", operator_name(), nix::unistd::gethostname().unwrap_or_default().display())
}
