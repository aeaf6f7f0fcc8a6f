//! A machine's console, kept in a file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use crate::error::{During, Result};
use crate::sys;

const LOG: &str = "console.log";

/// A terminal whose output is appended to a log. systemd writes to nothing but a terminal.
#[derive(Debug)]
pub(super) struct Console {
    pub(super) path: PathBuf,
    /// Keeps the terminal up between writers. The copying ends when it is closed.
    _held: File,
}

impl Console {
    pub(super) fn open(dir: &Path) -> Result<Self> {
        let log = dir.join(LOG);
        let mut log = File::options().create(true).append(true).open(&log).at("open", &log)?;
        let (mut master, path) = sys::pseudo_terminal().during("create a console")?;
        let held = sys::open_terminal(&path).at("open", &path)?;
        thread::spawn(move || io::copy(&mut master, &mut log));
        Ok(Self { path, _held: held })
    }
}

pub(crate) fn read(dir: &Path) -> Result<String> {
    let log = dir.join(LOG);
    let bytes = fs::read(&log).at("read", &log)?;
    Ok(String::from_utf8_lossy(&bytes).replace('\r', ""))
}
