//! A volume that etcd-manager has laid out. Its data is in `data/<token>/member`, and its `state`
//! names the token.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::components::etcd::DATA_FOLDER;
use crate::etcd::data::{names, remove_folder};
use crate::permanent::Permanent;
use crate::system::files;

/// etcd-manager starts etcd from a volume that has this file.
const STATE: &str = "state";
const MEMBER: &str = "member";

pub(crate) fn is_revertible(volume: &Path) -> bool {
    volume.join(STATE).exists()
}

/// Shows etcd-manager's data where kelson's is kept, by a link. Nothing is moved.
pub(crate) fn link(volume: &Path) -> Result<()> {
    if !is_revertible(volume) {
        return Ok(());
    }
    let link = volume.join(DATA_FOLDER).join(MEMBER);
    let Some(target) = data_of(volume)? else {
        if link.is_dir() && !link.is_symlink() {
            return Ok(());
        }
        bail!(Permanent(format!("{} lacks the data that its state names", volume.display())));
    };
    // After an earlier adoption was reverted, etcd-manager may have restored into another folder.
    if fs::read_link(&link).ok().as_ref() != Some(&target) {
        files::remove(&link)?;
        symlink(&target, &link).with_context(|| format!("cannot make {}", link.display()))?;
    }
    Ok(())
}

/// Puts the data in the link's place, and takes away what etcd-manager would start from. etcd may
/// run meanwhile: its files are at the same paths before and after.
pub(crate) fn take_over(volume: &Path) -> Result<()> {
    let data = volume.join(DATA_FOLDER);
    if let Some(target) = data_of(volume)? {
        renameat_with(CWD, data.join(MEMBER), CWD, data.join(target), RenameFlags::EXCHANGE)
            .with_context(|| format!("cannot move the data in {}", data.display()))?;
    }
    remove_folder(&volume.join("pki"))?;
    files::remove(volume.join(STATE))?;
    Ok(fs::File::open(volume)?.sync_all()?)
}

/// The path from the data folder to etcd-manager's data, while that is there. The state is a
/// message of Protocol Buffers, which holds a text as it is.
fn data_of(volume: &Path) -> Result<Option<PathBuf>> {
    let (state, data) = (volume.join(STATE), volume.join(DATA_FOLDER));
    let state = fs::read(&state).with_context(|| format!("cannot read {}", state.display()))?;
    let is_named = |token: &String| state.windows(token.len()).any(|it| it == token.as_bytes());
    let mut found =
        names(&data)?.into_iter().filter(is_named).map(|it| Path::new(&it).join(MEMBER));
    Ok(found.find(|member| data.join(member).join("wal").is_dir()))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    fn laid_out(tokens: &[&str], named: &str) -> TempDir {
        let volume = TempDir::new().unwrap();
        for token in tokens {
            let log = volume.path().join(format!("data/{token}/member/wal"));
            fs::create_dir_all(&log).unwrap();
            fs::write(log.join("0.wal"), token).unwrap();
        }
        fs::write(volume.path().join(STATE), format!("\x12\x20\x2a\x05{named}\x3a")).unwrap();
        volume
    }

    fn log(volume: &TempDir) -> String {
        fs::read_to_string(volume.path().join("data/member/wal/0.wal")).unwrap()
    }

    #[test]
    fn the_data_is_that_which_the_state_names_now() {
        let volume = laid_out(&["Older", "Newer"], "Older");
        link(volume.path()).unwrap();
        assert_eq!(log(&volume), "Older");
        fs::write(volume.path().join(STATE), "Newer").unwrap();
        link(volume.path()).unwrap();
        assert_eq!(log(&volume), "Newer");
        assert!(link(laid_out(&["Older"], "Newer").path()).is_err());
    }

    #[test]
    fn a_take_over_that_is_cut_short_is_finished_without_moving_the_data_back() {
        let volume = laid_out(&["Token"], "Token");
        link(volume.path()).unwrap();
        take_over(volume.path()).unwrap();
        assert!(!is_revertible(volume.path()));
        fs::write(volume.path().join(STATE), "Token").unwrap();
        link(volume.path()).unwrap();
        take_over(volume.path()).unwrap();
        assert!(!volume.path().join("data/member").is_symlink());
        assert_eq!(log(&volume), "Token");
    }
}
