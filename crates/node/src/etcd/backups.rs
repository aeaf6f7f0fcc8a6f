//! Makes backups from etcd's data, and data from a backup.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use kelson_protocol::Sha256;
use kelson_protocol::etcd::{Backup, BackupIndex, Generation, Ring};
use kelson_store::Store;
use serde::Deserialize;

use super::LocalMember;
use super::data::remove_folder;
use crate::components::etcd::url;
use crate::machine::LocalMachine;
use crate::paths::{self, Pem};
use crate::system::command;

/// The folder for snapshots. It is on the root volume, where they take neither room nor writes from
/// etcd's log.
const SCRATCH: &str = "/var/lib/kelson/snapshots";

impl LocalMember<'_> {
    /// Takes the backup that was `ordered`, unless it exists.
    pub(super) async fn back_up_as_ordered(
        &self,
        machine: &LocalMachine<'_>,
        held: &mut BackupIndex,
        ordered: Timestamp,
    ) -> Result<()> {
        let store = &machine.access()?.0.store;
        if let Some(slot) = held.newest(Ring::Manual) {
            let last = store.backup_at(&store.slot(&self.cluster.name, slot)).await;
            if last.is_ok_and(|last| last.ordered == Some(ordered)) {
                return Ok(());
            }
        }
        self.back_up(machine, held, Ring::Manual, Some(ordered)).await
    }

    /// Takes a backup if one is due, and then gives up those that retention has no room for.
    pub(super) async fn back_up_as_due(
        &self,
        machine: &LocalMachine<'_>,
        held: &mut BackupIndex,
    ) -> Result<()> {
        let (access, _) = machine.access()?;
        let policy = self.policy(&access.roster());
        if let Some(ring) = held.due(policy, Timestamp::now()) {
            self.back_up(machine, held, ring, None).await?;
            for slot in held.surplus(policy) {
                access.store.empty_slot(&self.cluster.name, slot).await?;
            }
        }
        Ok(())
    }

    async fn back_up(
        &self,
        machine: &LocalMachine<'_>,
        held: &mut BackupIndex,
        ring: Ring,
        ordered: Option<Timestamp>,
    ) -> Result<()> {
        let ((access, _), name) = (machine.access()?, &self.cluster.name);
        let (scratch, gateway) = (Scratch::new(name, "backup")?, self.gateway(&self.own)?);
        // A leader that has been cut off would pass an old state for a new one.
        gateway.members().await?;
        let (taken, snapshot) = (Timestamp::now(), scratch.snapshot());
        self.save(&snapshot).await?;
        let revision = inspect(&snapshot).await?;
        let (size, sha256) = kelson_store::digest(&snapshot).await?;
        let mut backup = Backup {
            format: Backup::FORMAT,
            etcd: name.clone(),
            taken,
            generation: self.data.generation()?.context("the data is gone")?,
            revision,
            size,
            sha256,
            etcd_version: gateway.server().await?.version,
            kubernetes_version: machine.config.versions.kubernetes.to_string(),
            secrets_key: Sha256::of(access.keys.encryption.expose()),
            ordered,
            seal: None,
        };
        backup.seal = Some(backup.seal_with(&access.keys.encryption));
        let slot = held.next(self.policy(&access.roster()), ring);
        access.store.put_backup(slot, &backup, &snapshot).await?;
        held.0.insert(slot, Timestamp::now());
        tracing::info!("backed up etcd {name} at revision {revision} to {slot}");
        Ok(())
    }

    async fn save(&self, snapshot: &Path) -> Result<()> {
        let flags = [
            format!("--endpoints={}", url([127, 0, 0, 1].into(), self.ports.client)),
            format!("--cacert={}", Pem::ETCD_CA.certificate()),
            format!("--cert={}", Pem::ETCD_CLIENT.certificate()),
            format!("--key={}", Pem::ETCD_CLIENT.key()),
            "--command-timeout=15m".to_owned(),
        ];
        command::run(&paths::program("etcdctl"), snapshot_command("save", snapshot, &flags)).await
    }

    /// Moves what was set aside before the last time into the state, which frees the volume.
    pub(super) async fn archive_replaced(&self, store: &Store) -> Result<()> {
        for (name, folder) in self.data.set_aside_earlier()? {
            let scratch = Scratch::new(&self.cluster.name, "archive")?;
            let (archive, from) = (scratch.snapshot(), folder.clone());
            let file = BufWriter::new(File::create(&archive)?);
            let pack = move || {
                let mut tar = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
                tar.append_dir_all(".", from)?;
                tar.into_inner()?.finish()?.flush()
            };
            tokio::task::spawn_blocking(pack).await??;
            let key = store.location().replaced_data(&self.cluster.name, self.volume(), &name);
            store
                .bucket()
                .overwrite(&key, &archive, kelson_store::digest(&archive).await?.1)
                .await?;
            remove_folder(&folder)?;
        }
        Ok(())
    }

    /// Makes the data of a cluster that has only this member, from the backup of a generation.
    pub(super) async fn restore(
        &self,
        store: &Store,
        generation: &Generation,
        backup: &Backup,
        token: &str,
    ) -> Result<()> {
        let (name, member, peer_url) =
            (&self.cluster.name, &self.own.member.name, &self.own.peer_url);
        tracing::info!("restoring etcd {name} from the backup {}", backup.name());
        let scratch = Scratch::new(name, "restore")?;
        let (key, snapshot) =
            (store.location().etcd_restore(generation.number, name), scratch.snapshot());
        store.unpack_backup(&key, backup.sha256, BufWriter::new(File::create(&snapshot)?)).await?;
        let fill = async |folder: &Path| {
            let flags = [
                format!("--data-dir={}", folder.display()),
                format!("--name={member}"),
                format!("--initial-cluster={member}={peer_url}"),
                format!("--initial-advertise-peer-urls={peer_url}"),
                format!("--initial-cluster-token={token}"),
                // Every watcher is then told that its revision is gone, and lists again.
                format!("--bump-revision={}", generation.bump(backup)),
                "--mark-compacted".to_owned(),
            ];
            let args = snapshot_command("restore", &snapshot, &flags);
            command::run(&paths::program("etcdutl"), args).await
        };
        self.data.create(fill).await
    }
}

/// Has etcd's own tool check every page of a snapshot, and returns its last revision.
async fn inspect(snapshot: &Path) -> Result<u64> {
    #[derive(Deserialize)]
    struct Inspection {
        revision: u64,
    }
    let flags = ["--write-out=json".to_owned()];
    let args = snapshot_command("status", snapshot, &flags);
    let output = command::output(&paths::program("etcdutl"), args).await?;
    let complaint = command::last_lines(&output.stderr);
    ensure!(output.status.success(), "the snapshot is damaged: {complaint}");
    Ok(serde_json::from_slice::<Inspection>(&output.stdout)?.revision)
}

fn snapshot_command<'a>(
    verb: &'a str,
    file: &'a Path,
    flags: &'a [String],
) -> impl Iterator<Item = &'a OsStr> {
    let words = ["snapshot".as_ref(), verb.as_ref(), file.as_os_str()];
    words.into_iter().chain(flags.iter().map(OsStr::new))
}

/// An empty folder that only root can enter. Its name is fixed, so a kill leaves nothing for long.
struct Scratch(PathBuf);

impl Scratch {
    fn new(etcd: &str, purpose: &str) -> Result<Self> {
        let path = Path::new(SCRATCH).join(format!("{etcd}-{purpose}"));
        remove_folder(&path)?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self(path))
    }

    fn snapshot(&self) -> PathBuf {
        self.0.join("snapshot.db")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = remove_folder(&self.0) {
            tracing::warn!("{error:#}");
        }
    }
}
