//! Asking for backups, and finding them.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use kelson_protocol::etcd::{Backup, Orders, Ring};
use kelson_store::Store;
use serde::Serialize;
use tokio::time::Instant;

use super::inquiry::inquire;
use super::{Ensemble, Error, Survey};
use crate::{Event, Result, Session, Subject};

/// Enough for the largest database that etcd takes.
const TIMEOUT: Duration = Duration::from_mins(30);
/// How long etcd may be without a quorum, or its leader may fail, before that is believed.
const OBSTACLE_GRACE: Duration = Duration::from_secs(45);

/// One object among the backups.
#[derive(Debug, Serialize)]
pub struct Stored {
    /// Its etcd cluster.
    #[serde(skip)]
    pub etcd: String,
    /// How long it is kept.
    pub ring: Ring,
    /// Its key in the state's bucket.
    pub key: String,
    /// Its [`Backup::name`].
    pub name: Option<String>,
    /// What it says of itself, unless that cannot be read.
    #[serde(flatten)]
    pub backup: Option<Backup>,
    /// What is wrong with it, as far as it was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

/// Has every etcd cluster backed up, with all that was written before the call. It takes no lease.
pub async fn backup(session: &Session, subject: &Subject) -> Result<Vec<Backup>> {
    let store = &subject.store;
    store
        .roster()
        .await?
        .ok_or_else(|| crate::Error::NotApplied(subject.cluster.name.to_string()))?;
    let mut unhindered = Instant::now();
    let judge = async |survey: &Survey| {
        // Another's later order takes the place of this one, and serves as well.
        let ordered = store.orders().await?.backup;
        let made =
            try_join_all(survey.etcd.iter().map(|etcd| answer(store, etcd, ordered))).await?;
        let Some((etcd, _)) = survey.etcd.iter().zip(&made).find(|(_, made)| made.is_none()) else {
            return Ok(Break(made.into_iter().flatten().collect_vec()));
        };
        match etcd.quorum().map_or_else(|| Some(etcd.no_quorum()), |_| etcd.failure()) {
            Some(why) if unhindered.elapsed() >= OBSTACLE_GRACE => Err(Error::NoBackup(why).into()),
            Some(why) => Ok(Continue(why)),
            None => {
                unhindered = Instant::now();
                Ok(Continue(format!("etcd {} is being backed up", etcd.name)))
            }
        }
    };
    let order = |orders: &mut Orders| orders.backup = Some(orders.issued);
    let backups = inquire(session, store, order, TIMEOUT, judge).await?.map_err(Error::NoBackup)?;
    for backup in &backups {
        let Backup { etcd, revision, .. } = backup;
        let line = format!("Backed up etcd {etcd} at revision {revision} as {}", backup.name());
        session.emit(Event::Happened(&line));
    }
    Ok(backups)
}

/// The backup that was `ordered`, once it is there.
async fn answer(
    store: &Store,
    etcd: &Ensemble,
    ordered: Option<Timestamp>,
) -> Result<Option<Backup>> {
    let Some(slot) = store.shelf(&etcd.name).await?.newest(Ring::Manual) else { return Ok(None) };
    match store.backup_at(&store.slot(&etcd.name, slot)).await {
        Err(error @ kelson_store::Error::Request { .. }) => Err(error.into()),
        last => Ok(last.ok().filter(|last| last.ordered == ordered)),
    }
}

/// Every backup in the state, the oldest first. The cluster need not exist any more.
pub async fn list(store: &Store) -> Result<Vec<Stored>> {
    let mut all = Vec::new();
    for etcd in store.bucket().folders(&store.location().etcd_backups()).await? {
        for (slot, read) in store.backups(&etcd).await? {
            let (backup, damage) = match read {
                Ok(backup) => (Some(backup), None),
                Err(error) => (None, Some(crate::Error::from(error).in_short())),
            };
            let (key, name) = (store.slot(&etcd, slot), backup.as_ref().map(Backup::name));
            all.push(Stored { etcd: etcd.clone(), ring: slot.ring, key, name, backup, damage });
        }
    }
    all.sort_by_key(|stored| stored.backup.as_ref().map(|backup| backup.taken));
    Ok(all)
}

impl Stored {
    /// Downloads it, and notes the damage unless the snapshot has the hash that it was taken with.
    pub async fn verify(&mut self, session: &Session, store: &Store) -> Result<()> {
        let Some(backup) = &self.backup else { return Ok(()) };
        session.emit(Event::Began(&format!("Verifying {} of etcd {}", backup.name(), self.etcd)));
        let found = damage(store, &self.key, backup).await?;
        // A backup that has made room for a later one since it was listed is not damaged.
        if found.is_some() && store.backup_at(&self.key).await.is_ok_and(|now| now != *backup) {
            return Ok(());
        }
        self.damage = found;
        Ok(())
    }
}

/// Why the object at `key` is not the whole of `backup`, unless it is.
pub(super) async fn damage(store: &Store, key: &str, backup: &Backup) -> Result<Option<String>> {
    match store.unpack_backup(key, backup.sha256, std::io::sink()).await {
        Err(error @ kelson_store::Error::Request { .. }) => Err(error.into()),
        read => Ok(read.err().map(|error| crate::Error::from(error).in_short())),
    }
}
