//! The lease, on a paused clock.

use std::time::Duration;

use futures::FutureExt;
use kelson_calls::explain;
use kelson_store::{Error, Holder, Lease, Loss, Result, Store};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::scripted::{Fault, ScriptedS3};

async fn lock(store: &Store, who: &str) -> Result<Lease> {
    let holder = Holder { who: who.to_owned(), ..Holder::default() };
    store.lock(holder, |_| {}, &CancellationToken::new()).await.map(Option::unwrap)
}

fn holder_in(refused: Result<Lease>) -> String {
    match refused {
        Err(Error::Locked(holder)) => holder.who,
        other => panic!("not refused: {other:?}"),
    }
}

async fn plant(store: &Store, lease: &'static str) {
    store.bucket().put(&store.location().lease(), lease).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_second_writer_is_told_who_holds_it() {
    let store = ScriptedS3::default().store();
    let lease = lock(&store, "first").await.unwrap();
    sleep(Duration::from_mins(10)).await;
    assert_eq!(holder_in(lock(&store, "second").await), "first");
    assert!(lease.lost().now_or_never().is_none());

    lease.release().await.unwrap();
    let began = Instant::now();
    lock(&store, "second").await.unwrap();
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_ends_before_its_first_renewal_is_named_too() {
    let store = ScriptedS3::default().store();
    let lease = lock(&store, "first").await.unwrap();
    let ending = async {
        sleep(Duration::from_secs(2)).await;
        lease.release().await.unwrap();
    };
    assert_eq!(holder_in(tokio::join!(lock(&store, "second"), ending).0), "first");
}

#[tokio::test(start_paused = true)]
async fn a_bystander_tells_a_run_that_is_alive_from_one_that_was_killed() {
    let store = ScriptedS3::default().store();
    let watch = async || store.watch_lease().await.unwrap().map(|it| (it.holder.who, it.alive));
    assert_eq!(watch().await, None);
    let lease = lock(&store, "first").await.unwrap();
    assert_eq!(watch().await, Some(("first".to_owned(), true)));
    lease.release().await.unwrap();
    plant(&store, "left by a killed run").await;
    assert_eq!(watch().await, Some(("an unknown holder".to_owned(), false)));
}

#[tokio::test(start_paused = true)]
async fn one_of_two_takes_over_after_thirty_seconds() {
    let store = ScriptedS3::default().store();
    plant(&store, "left by a killed run, and damaged too").await;
    let began = Instant::now();
    let (one, other) = tokio::join!(lock(&store, "one"), lock(&store, "other"));
    assert_eq!(began.elapsed().as_secs(), 30);
    assert_ne!(one.is_ok(), other.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_is_cut_off_stops_after_twenty_seconds() {
    let s3 = ScriptedS3::default();
    let lease = lock(&s3.store(), "first").await.unwrap();
    s3.script(|script| script.hangs = true);
    let began = Instant::now();
    assert!(matches!(lease.lost().await, Error::LeaseLost(Loss::Lapsed)));
    assert_eq!(began.elapsed().as_secs(), 20);
    assert!(lease.release().await.is_err(), "releasing must not hang either");
}

#[tokio::test(start_paused = true)]
async fn lost_replies_conflicts_and_a_dead_connection_cost_nothing() {
    let s3 = ScriptedS3::default();
    let store = s3.store();
    let misbehave =
        || s3.script(|script| script.faults.extend([Fault::Conflict, Fault::LostReply]));
    misbehave();
    let lease = lock(&store, "first").await.unwrap();
    s3.script(|script| script.faults.push_back(Fault::Silence));
    misbehave();
    sleep(Duration::from_mins(1)).await;
    assert!(lease.lost().now_or_never().is_none());
    misbehave();
    lease.release().await.unwrap();
    assert!(s3.script(|script| script.faults.is_empty()));
    assert_eq!(store.unlock().await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn unlocking_stops_the_holder_and_its_release_spares_the_next() {
    let store = ScriptedS3::default().store();
    let first = lock(&store, "first").await.unwrap();
    assert_eq!(store.unlock().await.unwrap().unwrap().who, "first");
    let _second = lock(&store, "second").await.unwrap();

    let began = Instant::now();
    assert!(matches!(first.lost().await, Error::LeaseLost(Loss::Taken(by)) if by.who == "second"));
    assert_eq!(began.elapsed().as_secs(), 5);
    first.release().await.unwrap();
    assert_eq!(holder_in(lock(&store, "third").await), "second");
}

#[tokio::test(start_paused = true)]
async fn the_wait_can_be_interrupted() {
    let store = ScriptedS3::default().store();
    plant(&store, "{}").await;
    let cancel = CancellationToken::new();
    let lease = store.lock(Holder::default(), |_| cancel.cancel(), &cancel).await;
    assert!(lease.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_lost_lease_keeps_its_cause() {
    let s3 = ScriptedS3::default();
    let lease = lock(&s3.store(), "first").await.unwrap();
    s3.script(|script| script.refuses = Some((400, "ExpiredToken")));
    let loss = lease.lost().await;
    assert!(
        explain(&loss).ends_with("lease.json failed: the credentials have expired"),
        "{loss:?}"
    );
    assert!(loss.hint().unwrap().starts_with("sign in again"));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_held_up_is_not_sent_after_the_lease_is_lost() {
    let s3 = ScriptedS3::default();
    let store = s3.store();
    let lease = lock(&store, "first").await.unwrap();
    s3.script(|script| script.refuses = Some((503, "SlowDown")));
    let recovery = async {
        sleep(Duration::from_secs(25)).await;
        s3.script(|script| script.refuses = None);
    };
    let (written, ()) = tokio::join!(lease.writer().mark_applied("late"), recovery);
    assert!(matches!(written, Err(Error::LeaseLost(Loss::Refused(_)))), "{written:?}");
    assert!(store.applied_manifest().await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_took_long_to_get_is_good_for_as_long_as_any() {
    let s3 = ScriptedS3::default();
    s3.script(|script| script.faults.push_back(Fault::Silence));
    let lease = lock(&s3.store(), "first").await.unwrap();
    sleep(Duration::from_mins(1)).await;
    assert!(lease.lost().now_or_never().is_none());
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_ends_the_wait_for_a_throttled_write() {
    let (s3, cancel) = (ScriptedS3::default(), CancellationToken::new());
    let lease = s3.store().lock(Holder::default(), |_| {}, &cancel).await.unwrap().unwrap();
    s3.script(|script| script.refuses = Some((503, "SlowDown")));
    cancel.cancel();
    let error = lease.writer().mark_applied("text").await.unwrap_err();
    assert_eq!(error.status(), Some(503));
}

#[tokio::test(start_paused = true)]
async fn an_unlock_that_is_repeated_spares_the_next_holder() {
    let s3 = ScriptedS3::default();
    let store = s3.store();
    plant(&store, "{}").await;
    s3.script(|script| script.faults.push_back(Fault::SilentReply));
    let next = sleep(Duration::from_secs(1)).then(|()| lock(&store, "next"));
    let (unlocked, next) = tokio::join!(store.unlock(), next);
    assert!(unlocked.unwrap().is_some());
    sleep(Duration::from_mins(1)).await;
    assert!(next.unwrap().lost().now_or_never().is_none());
}
