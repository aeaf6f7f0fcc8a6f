//! Finding etcd's backups, and verifying them.

use kelson_protocol::etcd::{Backup, Ring, Slot};
use kelson_store::Store;
use serde::Serialize;

use crate::cluster::is_kops;
use crate::{Error, Event, Result, Session};

#[derive(Debug, Serialize)]
pub struct StoredBackup {
    #[serde(skip)]
    pub etcd: String,
    pub ring: Ring,
    pub key: String,
    /// Whether the backup is of a deleted cluster, to which another of its name has succeeded.
    pub former: bool,
    /// The [`Backup::name`], if the header can be read.
    pub name: Option<String>,
    /// The object's header, unless that cannot be read.
    #[serde(flatten)]
    pub backup: Option<Backup>,
    /// What is wrong with the object, as far as it was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

/// Every backup in the state, the oldest first. The cluster need not exist any more.
pub async fn list_backups(store: &Store) -> Result<Vec<StoredBackup>> {
    let mut all = Vec::new();
    for (key, Slot { ring, .. }, read) in store.backups().await? {
        let (backup, damage) = match read {
            Ok(backup) => (Some(backup), None),
            Err(error) => (None, Some(Error::from(error).in_short())),
        };
        let etcd = key.rsplit('/').nth(1).unwrap_or_default().to_owned();
        let (former, name) = (
            key.starts_with(&store.location().former_backups()),
            backup.as_ref().map(Backup::name),
        );
        all.push(StoredBackup { etcd, ring, key, former, name, backup, damage });
    }
    if all.is_empty() && is_kops(store).await? {
        return Err(Error::ManagedByKops(store.location().cluster.clone()));
    }
    all.sort_by_key(|stored| stored.backup.as_ref().map(|backup| backup.taken));
    Ok(all)
}

impl StoredBackup {
    /// Downloads the snapshot, and notes the damage unless it has the hash that it was taken with.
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
pub(crate) async fn damage(store: &Store, key: &str, backup: &Backup) -> Result<Option<String>> {
    match store.unpack_backup(key, backup.sha256, std::io::sink()).await {
        Err(error) if error.is_of_a_call() => Err(error.into()),
        read => Ok(read.err().map(|error| Error::from(error).in_short())),
    }
}
