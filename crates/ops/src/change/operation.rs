//! The shape of every operation that writes, and the one place that takes the lease and
//! verifies whose cluster it is.

use std::time::Duration;

use kelson_store::{Author, ETag, Holder, Lease, StateWriter};
use tokio::time::timeout;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::cluster::{Claim, is_kops};
use crate::session::operator;
use crate::{Error, Event, Result, Session};

const STS_PATIENCE: Duration = Duration::from_secs(5);

/// A change to a cluster: [`prepare`](Self::prepare) reads and returns what to show, and
/// [`run`](Self::run) makes the change under one lease.
#[expect(async_fn_in_trait, reason = "an operation runs on the thread that made it")]
pub trait Operation: Sized {
    type Preview;
    type Outcome;

    /// What a run that finds the cluster locked is told that this one does.
    const NAME: &'static str;

    /// Whether it may run while kOps could still take the cluster back.
    const DURING_ADOPTION: bool = false;

    /// The state to lock, as it was read. Only a cluster that is known by its tags alone has none.
    fn claim(&self) -> Option<Claim<'_>>;

    /// Works out what to do. It writes nothing.
    async fn prepare(&self, session: &Session) -> Result<Self::Preview>;

    /// The outcome of a preview whose own findings end the operation.
    fn rejection(_preview: &Self::Preview) -> Option<Self::Outcome> {
        None
    }

    /// Prepares, and refuses a cluster that is not the one that the state is of.
    async fn preview(&self, session: &Session) -> Result<Self::Preview> {
        let guard = async {
            match self.claim() {
                Some(Claim { store, state, .. })
                    if state.is_being_adopted() && !Self::DURING_ADOPTION =>
                {
                    Err(Error::BeingAdopted(store.location().cluster.clone()))
                }
                Some(claim) => Box::pin(claim.verify()).await,
                None => Ok(()),
            }
        };
        match tokio::join!(guard, Box::pin(self.prepare(session))) {
            (_, Ok(preview)) if Self::rejection(&preview).is_some() => Ok(preview),
            (verified, preview) => verified.and(preview),
        }
    }

    /// Makes the change. Only [`run`](Self::run) has the [`Leased`] to call this with.
    async fn carry_out(&mut self, leased: &Leased, preview: Self::Preview)
    -> Result<Self::Outcome>;

    /// Waits for what the cluster then does by itself. The lease is free meanwhile.
    async fn settle(self, _session: &Session, outcome: Self::Outcome) -> Result<Self::Outcome> {
        Ok(outcome)
    }

    /// Takes the lease, prepares, hands the preview to `show`, and carries it out. The preview is
    /// made under the lease, so that no other run can come between what is shown and what is done.
    async fn run<E: From<Error>>(
        mut self,
        session: &Session,
        show: impl FnOnce(&Self::Preview) -> Result<(), E>,
    ) -> Result<Self::Outcome, E> {
        let leased = Leased::take::<Self>(session, self.claim()).await?;
        let work = async {
            let prepared = leased.interruptible(Box::pin(self.preview(&leased)));
            let (current, preview) = tokio::join!(ensure_current(self.claim()), prepared);
            let preview = current.and(preview)??;
            show(&preview)?;
            match Self::rejection(&preview) {
                Some(outcome) => Ok::<_, E>(outcome),
                None => Ok(Box::pin(self.carry_out(&leased, preview)).await?),
            }
        };
        let outcome = leased.fence(work).await;
        leased.release().await;
        Ok(Box::pin(self.settle(session, outcome?)).await?)
    }
}

/// The session of an operation that holds its cluster's lease. Whatever writes asks for one. It is
/// interrupted when the lease is lost.
#[derive(derive_more::Deref)]
pub struct Leased {
    #[deref]
    session: Session,
    lease: Option<Lease>,
    _writing: TaskTrackerToken,
}

impl Leased {
    /// The way to write the state, unless nothing more may be written.
    pub(super) fn state(&self) -> Result<&StateWriter> {
        self.proceed()?;
        let lease = self.lease.as_ref().ok_or_else(|| Error::other("the cluster has no state"))?;
        Ok(lease.writer())
    }

    /// Stores `text` as the manifest of `claim`, with who has stored it.
    pub(super) async fn write_manifest(&self, claim: Claim<'_>, text: &str) -> Result<ETag> {
        // A manifest can be stored with no more than S3 in reach.
        let caller = timeout(STS_PATIENCE, claim.opener.caller(&claim.store.location().region));
        let author = Author {
            who: operator(),
            principal: caller.await.ok().and_then(Result::ok).map(|caller| caller.arn.clone()),
            command: self.command().to_owned(),
            time: jiff::Timestamp::now(),
        };
        Ok(self.state()?.write_manifest(text, claim.state.manifest.as_ref(), author).await?)
    }

    async fn take<O: Operation>(session: &Session, claim: Option<Claim<'_>>) -> Result<Self> {
        let (session, writing) = session.for_writing();
        let mut leased = Self { session, lease: None, _writing: writing };
        let Some(Claim { store, state, .. }) = claim else { return Ok(leased) };
        // kOps refuses to delete a cluster whose folder holds anything of another's.
        if !O::DURING_ADOPTION && state.manifest.is_none() && is_kops(store).await? {
            return Err(Error::ManagedByKops(store.location().cluster.clone()));
        }
        let on_wait = |holder: &Holder| leased.emit(Event::Locked(holder));
        let lease = store.lock(holder(O::NAME), on_wait, leased.cancel()).await?;
        leased.lease = Some(lease.ok_or(Error::Interrupted)?);
        Ok(leased)
    }

    /// Runs `work` to its end, and interrupts it if the lease is lost on the way.
    async fn fence<T, E: From<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let Some(lease) = &self.lease else { return work.await };
        let mut work = std::pin::pin!(work);
        tokio::select! {
            outcome = &mut work => outcome,
            loss = lease.lost() => {
                self.interrupt();
                work.await.map_err(|_| Error::from(loss).into())
            }
        }
    }

    async fn release(self) {
        if let Some(lease) = self.lease
            && let Err(error) = lease.release().await
        {
            // The work is done or has failed for a better reason, and the lease lapses by itself.
            let why = Error::from(error).in_short();
            self.session.emit(Event::Warning(&format!("the lease was not freed: {why}")));
        }
    }
}

/// The state was read before the lease was taken, and another run may have ended in between.
async fn ensure_current(claim: Option<Claim<'_>>) -> Result<()> {
    let Some(Claim { store, state, .. }) = claim else { return Ok(()) };
    Ok(store.ensure_unchanged(state).await?)
}

fn holder(operation: &str) -> Holder {
    Holder {
        who: operator(),
        pid: std::process::id(),
        operation: operation.to_owned(),
        since: jiff::Timestamp::now(),
    }
}
