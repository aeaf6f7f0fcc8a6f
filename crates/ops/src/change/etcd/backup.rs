//! Asks the members for backups.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use kelson_protocol::etcd::{Backup, Orders, Ring};
use kelson_store::Store;
use tokio::time::Instant;

use super::error::EtcdError;
use super::has_quorum;
use super::orders::inquire;
use crate::change::Leased;
use crate::cluster::OpenCluster;
use crate::inspect::{EtcdClusterStatus, EtcdStatus};
use crate::{Error, Event, Result, Session};

/// Enough for the largest database that etcd takes.
const TIMEOUT: Duration = Duration::from_mins(30);
/// How long etcd may be without a quorum, or its leader may fail, before that is believed.
const OBSTACLE_GRACE: Duration = Duration::from_secs(45);

/// Has every etcd cluster backed up, with all that was written before the call.
///
/// A backup changes nothing in the cluster, and has to be possible during a roll, so it takes no lease.
pub async fn backup(session: &Session, cluster: &OpenCluster) -> Result<Vec<Backup>> {
    cluster.unless_paused()?;
    backup_as(session, &cluster.store, None).await
}

/// With `name`, that is the [`Backup::ordered`] of the backups.
pub(crate) async fn backup_as(
    session: &Session,
    store: &Store,
    name: Option<Timestamp>,
) -> Result<Vec<Backup>> {
    store.roster().await?.ok_or_else(|| Error::NotApplied(store.location().cluster.clone()))?;
    let mut unhindered = Instant::now();
    let judge = async |status: &EtcdStatus| {
        // Another's later order takes the place of this one, and serves as well.
        let ordered = store.orders().await?.backup;
        let made =
            try_join_all(status.etcd.iter().map(|etcd| answer(store, etcd, ordered))).await?;
        let Some((etcd, _)) = status.etcd.iter().zip(&made).find(|(_, made)| made.is_none()) else {
            return Ok(Break(made.into_iter().flatten().collect_vec()));
        };
        match etcd.quorum().map_or_else(|| Some(etcd.no_quorum()), |_| etcd.failure()) {
            Some(why) if unhindered.elapsed() >= OBSTACLE_GRACE => {
                Err(EtcdError::NoBackup(why).into())
            }
            Some(why) => Ok(Continue(why)),
            None => {
                unhindered = Instant::now();
                Ok(Continue(format!("etcd {} is being backed up", etcd.name)))
            }
        }
    };
    let order = |orders: &mut Orders| orders.backup = name.or(Some(orders.issued));
    let backups =
        inquire(session, store, order, TIMEOUT, judge).await?.map_err(EtcdError::NoBackup)?;
    for backup in &backups {
        let Backup { etcd, revision, .. } = backup;
        let line = format!("Backed up etcd {etcd} at revision {revision} as {}", backup.name());
        session.emit(Event::Happened(&line));
    }
    Ok(backups)
}

/// Backs up a cluster that is about to be deleted, if its etcd works.
pub(crate) async fn last_backup(leased: &Leased, store: &Store) -> Result<()> {
    if let Some(lost) = store.lost_generation().await? {
        leased.state()?.begin(&lost).await?;
    }
    if !has_quorum(leased, store).await? {
        if let Some(last) = store.backup_index("main").await?.last() {
            leased.emit(Event::Warning(&format!(
                "etcd has no quorum, so its last backup stays that of {last:.0}"
            )));
        }
        return Ok(());
    }
    match backup_as(leased, store, None).await {
        Err(error) if error.is::<EtcdError>() => Err(Error::hinted(
            error,
            "nothing was deleted; mend that, or copy the backups that you need and pass \
             --delete-backups",
        )),
        made => made.map(drop),
    }
}

/// The backup that was `ordered`, once it is there.
async fn answer(
    store: &Store,
    etcd: &EtcdClusterStatus,
    ordered: Option<Timestamp>,
) -> Result<Option<Backup>> {
    let Some(slot) = store.backup_index(&etcd.name).await?.newest(Ring::Manual) else {
        return Ok(None);
    };
    match store.backup_at(&store.slot(&etcd.name, slot)).await {
        Err(error) if error.is_of_a_call() => Err(error.into()),
        last => Ok(last.ok().filter(|last| last.ordered == ordered)),
    }
}
