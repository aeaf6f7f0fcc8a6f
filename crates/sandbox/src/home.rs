//! The folder of one sandbox.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};
use std::{env, io};

use crate::error::{During, Error, Result};

/// Where a sandbox keeps its socket, its log and its machines' disks. Sandboxes with different
/// homes do not see each other.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub const VARIABLE: &str = "KELSON_SANDBOX_HOME";

    /// The home that [`Self::VARIABLE`] names, or else `kelson/sandbox` in the user's state folder.
    pub fn from_env() -> Result<Self> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state = set("XDG_STATE_HOME").or_else(|| Some(set("HOME")?.join(".local/state")));
        let default = state.map(|state| state.join("kelson/sandbox"));
        Self::at(&set(Self::VARIABLE).or(default).ok_or(Error::NoHome)?)
    }

    pub fn at(path: &Path) -> Result<Self> {
        path::absolute(path).map(Self).during(format!("resolve {}", path.display()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The daemon's log, which has every denial.
    pub fn log(&self) -> PathBuf {
        self.0.join("sandbox.log")
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.0.join("control.sock")
    }

    pub(crate) fn machines(&self) -> PathBuf {
        self.0.join("fleet")
    }

    /// Holds the daemon's process ID, and is locked for as long as that runs.
    pub(crate) fn lock_file(&self) -> PathBuf {
        self.0.join("sandbox.pid")
    }

    pub(crate) fn create(&self) -> Result<()> {
        // Whoever reaches the socket can start machines, which run as root.
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        created.during(format!("create {}", self.0.display()))
    }

    /// Takes the sandbox over, unless a daemon has it.
    pub(crate) fn claim(&self) -> Result<Option<File>> {
        let path = self.lock_file();
        let action = || format!("lock {}", path.display());
        let file = File::options().append(true).create(true).open(&path).during(action())?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).during(action()),
        }
    }

    /// Removes what a daemon leaves when it runs, however it ended.
    pub(crate) fn clear(&self) -> Result<()> {
        kelson_machines::clean_up(&self.machines())?;
        remove(&self.socket())
    }

    /// Removes all of the sandbox. The folder stays if it holds anything else.
    pub(crate) fn remove(&self) -> Result<()> {
        self.clear()?;
        remove(&self.log())?;
        remove(&self.lock_file())?;
        fs::remove_dir(&self.0).ok();
        Ok(())
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.during(format!("remove {}", path.display())),
    }
}
