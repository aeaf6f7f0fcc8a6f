//! File operations that make the folders they need and name the path when they fail.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use kelson_protocol::Sha256;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{During, Error, Result};

pub(crate) fn create_dir(path: impl AsRef<Path>) -> Result<()> {
    fs::create_dir_all(&path).at("create", &path)
}

pub(crate) fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), create_dir)
}

pub(crate) fn read(path: impl AsRef<Path>) -> Result<String> {
    fs::read_to_string(&path).at("read", &path)
}

pub(crate) fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
    create_parent(path.as_ref())?;
    fs::write(&path, content).at("write", &path)
}

/// Writes a file that readers see whole or not at all.
pub(crate) fn publish(
    path: &Path,
    content: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    create_parent(path)?;
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path));
    let mut draft = draft.at("create", path)?;
    content(&mut draft).at("write", path)?;
    set_mode(draft.path(), 0o644)?;
    draft.persist(path).map(drop).at("write", path)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<T> {
    serde_json::from_str(&read(&path)?).at("read", &path)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    publish(path, |file| file.write_all(&serde_json::to_vec(value)?))
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).at("set the mode of", path)
}

pub(crate) fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
    create_parent(to.as_ref())?;
    fs::rename(&from, to).at("move", &from)
}

/// Makes `link` point to `target`, whatever it was before.
pub(crate) fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> Result<()> {
    let link = link.as_ref();
    create_parent(link)?;
    remove(link)?;
    std::os::unix::fs::symlink(target, link).at("link", link)
}

pub(crate) fn remove(path: impl AsRef<Path>) -> Result<()> {
    let removed = match fs::symlink_metadata(&path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(&path),
        Ok(_) => fs::remove_file(&path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    removed.at("remove", &path)
}

/// What a folder holds, in order; nothing if it cannot be read.
pub(crate) fn entries(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Where `path` lies when `root` is taken for `/`.
pub(crate) fn inside(root: &Path, path: impl AsRef<Path>) -> Result<PathBuf> {
    let path = path.as_ref();
    let relative = path.strip_prefix("/").unwrap_or(path);
    let descends = relative.components().all(|part| matches!(part, Component::Normal(_)));
    if descends && relative.file_name().is_some() {
        Ok(root.join(relative))
    } else {
        Err(Error::Invalid(format!("`{}` names nothing inside {}", path.display(), root.display())))
    }
}

pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::of(bytes).to_string()
}

pub(crate) fn digest_of(path: &Path) -> Result<String> {
    Ok(File::open(path).and_then(Sha256::read).at("read", path)?.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_its_root() {
        let root = Path::new("/disk");
        assert_eq!(inside(root, "/etc/hosts").unwrap(), Path::new("/disk/etc/hosts"));
        for path in ["", "/", "..", "/etc/../../x"] {
            assert!(inside(root, path).is_err(), "{path}");
        }
    }
}
