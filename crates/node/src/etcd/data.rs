//! What etcd has on a node's volume. Nothing else there is touched.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kelson_protocol::etcd::Generation;

use crate::components::etcd::DATA_FOLDER;
use crate::permanent::Permanent;
use crate::system::files::File;

/// The data that was last given up, in case that was a mistake.
const REPLACED: &str = "replaced";
/// Data that is being restored.
const DRAFT: &str = "restoring";
/// The number of the generation that the data is of. Without it, that is the first.
const GENERATION: &str = "generation";

pub(super) struct DataFolder {
    volume: PathBuf,
}

impl DataFolder {
    /// The data on the volume that is, or will be, mounted at `volume`.
    pub(super) fn on(volume: impl Into<PathBuf>) -> Self {
        Self { volume: volume.into() }
    }

    /// Whether there is data. etcd renames the log's folder into place when its first entry is on
    /// disk.
    pub(super) fn exists(&self) -> bool {
        self.volume.join(DATA_FOLDER).join("member/wal").is_dir()
    }

    pub(super) fn generation(&self) -> Result<Option<u32>> {
        if !self.exists() {
            return Ok(None);
        }
        let path = self.volume.join(GENERATION);
        let number = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Generation::FIRST.number),
            text => text.and_then(|text| text.trim().parse().map_err(io::Error::other)),
        };
        number.map(Some).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Whether a restore has ended the generation of the data.
    pub(super) fn is_superseded(&self, current: u32) -> Result<bool> {
        let Some(own) = self.generation()? else { return Ok(false) };
        ensure!(
            own <= current,
            Permanent(format!(
                "{} holds data of generation {own}, but the state is at {current}; \
                 was etcd/generation.json rolled back?",
                self.volume.display()
            ))
        );
        Ok(own < current)
    }

    /// Moves the data out of etcd's way, in place of what was moved there before. etcd must not
    /// run.
    pub(super) fn set_aside(&self) -> Result<()> {
        remove_folder(&self.volume.join(REPLACED))?;
        self.rename(DATA_FOLDER, REPLACED)
    }

    /// Clears what a failed first start left, and marks the data to come as of `generation`.
    pub(super) fn begin(&self, generation: u32) -> Result<()> {
        ensure!(!self.exists(), "{} holds data already", self.volume.display());
        remove_folder(&self.volume.join(DATA_FOLDER))?;
        File::public(self.volume.join(GENERATION), format!("{generation}\n")).write().map(drop)
    }

    /// Has `fill` make a data folder, which then becomes the data in one step.
    pub(super) async fn create(&self, fill: impl AsyncFnOnce(&Path) -> Result<()>) -> Result<()> {
        let draft = self.volume.join(DRAFT);
        remove_folder(&draft)?;
        fill(&draft).await?;
        self.rename(DRAFT, DATA_FOLDER)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let (from, to) = (self.volume.join(from), self.volume.join(to));
        let renamed =
            fs::rename(&from, &to).and_then(|()| fs::File::open(&self.volume)?.sync_all());
        renamed.with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
    }
}

pub(super) fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_restore_keeps_the_old_data_and_is_not_done_twice() {
        let volume = tempfile::tempdir().unwrap();
        let (data, path) = (DataFolder::on(volume.path()), |name| volume.path().join(name));
        File::public(path("keys.json"), "kept").write().unwrap();
        File::public(path("data/member/wal/0"), "old").write().unwrap();
        assert!(data.is_superseded(2).unwrap() && data.begin(2).is_err());

        data.set_aside().unwrap();
        data.begin(2).unwrap();
        let fill = |draft: &Path| File::public(draft.join("member/wal/0"), "new").write().map(drop);
        let killed = data.create(async |draft| fill(draft).and(Err(anyhow::anyhow!("killed"))));
        assert!(killed.await.is_err() && !data.exists());
        data.create(async |draft| fill(draft)).await.unwrap();

        assert!(!data.is_superseded(2).unwrap() && data.is_superseded(1).is_err());
        let read = |name| fs::read_to_string(path(name)).unwrap();
        let files = ["data/member/wal/0", "replaced/member/wal/0", "keys.json"];
        assert_eq!(files.map(read), ["new", "old", "kept"]);
    }
}
