//! Orders to the members, and waiting for their answers.
//!
//! An order that only asks for a fresh status, or for a backup, changes nothing and takes no lease.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use kelson_protocol::etcd::Orders;
use kelson_store::Store;
use tokio::time::{Instant, sleep};

use super::error::EtcdError;
use crate::cluster::OpenCluster;
use crate::inspect::{EtcdStatus, Freshness, MemberCondition};
use crate::{Event, Result, Session};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The members are asked again this often, so that one which has died is not taken at its word.
const ASK_EVERY: Duration = Duration::from_secs(15);
/// How long a living member takes to answer, if it has to wait for its etcd to time out.
pub(crate) const ANSWER_TIME: Duration = Duration::from_secs(15);

/// What was waited for, or else why the wait goes on.
pub(crate) type WaitFor<T> = ControlFlow<T, String>;

/// Issues the orders with `change`, and has `judge` look at the answers until it is satisfied.
/// Gives its last reason if `timeout` passes first.
pub(crate) async fn inquire<T>(
    session: &Session,
    store: &Store,
    change: impl Fn(&mut Orders),
    timeout: Duration,
    mut judge: impl AsyncFnMut(&EtcdStatus) -> Result<WaitFor<T>>,
) -> Result<Result<T, String>> {
    session.proceed()?;
    let issued = store.order(change).await?.issued;
    // Answers to the orders before the last still count, or each question would make all silent.
    let (began, mut asked, mut believed, mut last) =
        (Instant::now(), Instant::now(), issued, issued);
    loop {
        let status = EtcdStatus::without_backups(store, Freshness::Answering(believed)).await?;
        match judge(&status).await? {
            Break(found) => return Ok(Ok(found)),
            Continue(why) if began.elapsed() >= timeout => return Ok(Err(why)),
            Continue(why) => session.emit(Event::Began(&format!("Waiting: {why}"))),
        }
        session.interruptible(sleep(LOOK_EVERY)).await?;
        if asked.elapsed() >= ASK_EVERY {
            (believed, last, asked) = (last, store.order(|_| {}).await?.issued, Instant::now());
        }
    }
}

/// The first reason to wait, if there is one.
pub(crate) fn unless(reasons: impl IntoIterator<Item = String>) -> WaitFor<()> {
    reasons.into_iter().next().map_or(Break(()), Continue)
}

/// Returns when the control-plane node of the group `leaving` may go: every member on another node
/// has said, since the call, that it is a healthy voter. That node's own health does not matter.
pub(crate) async fn await_spare_member(
    session: &Session,
    cluster: &OpenCluster,
    leaving: &str,
    timeout: Duration,
) -> Result<()> {
    let judge = async |status: &EtcdStatus| {
        let complaints = status.etcd.iter().flat_map(|etcd| {
            etcd.complaints(|member| {
                member.group != leaving && member.state != MemberCondition::Retired
            })
        });
        Ok(unless(complaints))
    };
    Ok(inquire(session, &cluster.store, |_| {}, timeout, judge)
        .await?
        .map_err(EtcdError::NotWhole)?)
}

/// Whether any etcd cluster has a quorum that the loss of a machine could end.
pub(crate) async fn has_quorum(session: &Session, store: &Store) -> Result<bool> {
    if store.last_with_data().await?.is_none() {
        return Ok(false);
    }
    let judge = async |status: &EtcdStatus| {
        let has_one = status.etcd.iter().any(|etcd| etcd.quorum().is_some());
        Ok(unless((!has_one).then(|| "no member of etcd has spoken for a quorum".to_owned())))
    };
    Ok(inquire(session, store, |_| {}, ANSWER_TIME, judge).await?.is_ok())
}
