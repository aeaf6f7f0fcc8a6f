//! The files that kelson keeps on the user's machine.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kelson_protocol::Sha256;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Replaces a file in one step, with one that only its owner can read.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    // A link, as dotfile managers make, is followed rather than replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|error| error.error)
}

/// A file whose loss costs only time, so that nothing fails on it.
pub(crate) struct Cache(Option<PathBuf>);

impl Cache {
    /// The file in `folder` for all that is the same in `key`.
    pub(crate) fn new(folder: Option<PathBuf>, key: &serde_json::Value) -> Self {
        Self(folder.map(|folder| folder.join(format!("{:.32}.json", Sha256::of(key.to_string())))))
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&fs::read(self.0.as_ref()?).ok()?).ok()
    }

    pub(crate) fn write(&self, value: &impl Serialize) {
        if let Some(path) = &self.0 {
            drop(replace(path, serde_json::json!(value).to_string().as_bytes()));
        }
    }
}
