//! Files that are rendered first and written whole.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kelson_protocol::pki::PrivateKey;
use tempfile::NamedTempFile;

/// A file as it should be. It has no `Debug`, since it may hold a key.
pub(crate) struct File {
    pub(crate) path: PathBuf,
    pub(crate) content: Vec<u8>,
    pub(crate) mode: u32,
}

impl File {
    pub(crate) fn public(path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), content: content.into(), mode: 0o644 }
    }

    pub(crate) fn private(path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Self {
        Self { mode: 0o600, ..Self::public(path, content) }
    }

    pub(crate) fn is_written(&self) -> bool {
        fs::read(&self.path).is_ok_and(|content| content == self.content)
    }

    /// Writes the file unless it is already so, and says whether it did. No reader sees a part of
    /// it.
    pub(crate) fn write(&self) -> Result<bool> {
        if self.is_written() {
            return Ok(false);
        }
        replace(&self.path, self.mode, |file| file.write_all(&self.content))?;
        Ok(true)
    }
}

/// Writes every file, and says whether any changed.
pub(crate) fn write_all<'a>(files: impl IntoIterator<Item = &'a File>) -> Result<bool> {
    files.into_iter().try_fold(false, |changed, file| Ok(file.write()? || changed))
}

/// Puts what `fill` writes at `path`, in one step that survives a power cut.
pub(crate) fn replace(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut fs::File) -> io::Result<()>,
) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut draft = NamedTempFile::new_in(folder)?;
        fill(draft.as_file_mut())?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        io::Result::Ok(draft.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn create_folder(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

pub(crate) fn remove(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// The key at `path`, which is made on first use. A renewal keeps the key, so that a certificate
/// is one file to replace.
pub(crate) fn key_at(path: &str) -> Result<PrivateKey> {
    match fs::read_to_string(path) {
        Ok(pem) => Ok(PrivateKey::from_pem(pem)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let key = PrivateKey::generate()?;
            File::private(path, key.expose()).write()?;
            Ok(key)
        }
        Err(error) => Err(error).with_context(|| format!("cannot read {path}")),
    }
}
