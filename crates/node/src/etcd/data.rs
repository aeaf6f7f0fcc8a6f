//! What etcd has on a node's volume. Nothing else there is touched.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use kelson_protocol::etcd::Generation;

use crate::components::etcd::DATA_FOLDER;
use crate::permanent::Permanent;
use crate::system::files::{self, File};

/// What the names of data that was given up begin with. It is kept in case that was a mistake.
const REPLACED: &str = "replaced";
/// The ID of the cluster that the volume is of. Format 1 wrote none.
const CLUSTER_ID: &str = "cluster-id";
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

    /// Marks the volume as that of the cluster `id`. It fails for a volume that is another's, or
    /// that holds anything which kelson did not put there.
    pub(super) fn claim(&self, id: Option<&str>) -> Result<()> {
        let mark = self.volume.join(CLUSTER_ID);
        if let Some((id, marked)) = id.zip(fs::read_to_string(&mark).ok()) {
            let refusal =
                format!("it is a volume of the cluster {}, and this is {id}", marked.trim());
            ensure!(marked.trim() == id, Permanent(refusal));
            return Ok(());
        }
        let is_known = |name: &String| {
            ["lost+found", "keys.json", CLUSTER_ID, DATA_FOLDER, DRAFT, GENERATION]
                .contains(&&**name)
                || [REPLACED, ".tmp"].iter().any(|start| name.starts_with(start))
        };
        let in_data =
            names(&self.volume.join(DATA_FOLDER))?.into_iter().filter(|it| it != "member");
        let mut unknown = names(&self.volume)?.into_iter().filter(|name| !is_known(name));
        if let Some(name) =
            unknown.next().or(in_data.map(|it| format!("{DATA_FOLDER}/{it}")).next())
        {
            bail!(Permanent(format!("it holds {name}, which kelson did not put there")));
        }
        self.mark(id)
    }

    /// Marks the volume as that of the cluster `id`, whatever it holds.
    pub(super) fn mark(&self, id: Option<&str>) -> Result<()> {
        let mark = id.map(|id| File::public(self.volume.join(CLUSTER_ID), format!("{id}\n")));
        files::write_all(&mark).map(drop)
    }

    /// Moves the data out of etcd's way. etcd must not run.
    pub(super) fn set_aside(&self) -> Result<()> {
        let now = Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ");
        self.rename(DATA_FOLDER, &format!("{REPLACED}-{now}"))
    }

    /// The name and the path of all that was set aside before the last time.
    pub(super) fn set_aside_earlier(&self) -> Result<Vec<(String, PathBuf)>> {
        let mut all = names(&self.volume)?;
        all.retain(|name| name.starts_with(REPLACED));
        all.pop();
        Ok(all.into_iter().map(|name| (name.clone(), self.volume.join(name))).collect())
    }

    /// Makes room for new data, and marks that as of `generation`. A database that has lost its log
    /// is set aside.
    pub(super) fn begin(&self, generation: u32) -> Result<()> {
        ensure!(!self.exists(), "{} holds data already", self.volume.display());
        if self.volume.join(DATA_FOLDER).join("member/snap/db").exists() {
            self.set_aside()?;
        }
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

/// What a folder holds, in order. One that is missing holds nothing.
pub(crate) fn names(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

pub(crate) fn remove_folder(path: &Path) -> Result<()> {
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
        assert_eq!(["data/member/wal/0", "keys.json"].map(read), ["new", "kept"]);

        assert!(data.set_aside_earlier().unwrap().is_empty());
        data.set_aside().unwrap();
        let earlier = data.set_aside_earlier().unwrap();
        assert_eq!(fs::read_to_string(earlier[0].1.join("member/wal/0")).unwrap(), "old");
    }

    #[test]
    fn a_volume_of_another_cluster_or_tool_is_refused_and_left() {
        let claim = |files: &[(&str, &str)]| {
            let volume = tempfile::tempdir().unwrap();
            for (path, text) in files {
                File::public(volume.path().join(path), *text).write().unwrap();
            }
            let claimed = DataFolder::on(volume.path()).claim(Some("ours"));
            let mark = fs::read_to_string(volume.path().join(CLUSTER_ID)).ok();
            (claimed.is_ok(), mark.unwrap_or_default())
        };
        let of_format_1 =
            [("data/member/wal/0", ""), ("replaced/member/wal/0", ""), ("generation", "2")];
        assert_eq!(claim(&of_format_1), (true, "ours\n".into()));
        assert_eq!(claim(&[("cluster-id", "theirs\n")]), (false, "theirs\n".into()));
        assert_eq!(claim(&[("data/Xk3_w/member/wal/0", "")]), (false, String::new()));
        assert_eq!(claim(&[("pgdata/PG_VERSION", "16")]), (false, String::new()));
    }
}
