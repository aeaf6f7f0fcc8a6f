//! A machine's first process, from its birth in new namespaces until it becomes systemd.

use std::env;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};

use serde::{Deserialize, Serialize};

use super::MachineSpec;
use super::cgroup::Cgroup;
use crate::error::Error;
use crate::files;

/// The variable that tells [`init`] which file holds its [`LaunchSpec`].
pub(super) const LAUNCH: &str = "KELSON_MACHINE";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct LaunchSpec {
    pub(super) spec: MachineSpec,
    pub(super) address: Ipv4Addr,
    pub(super) dir: PathBuf,
    /// The root file system that all machines share.
    pub(super) base: PathBuf,
    pub(super) images: PathBuf,
    pub(super) console: PathBuf,
    pub(super) cgroup: Cgroup,
}

/// Turns this process into the machine that [`Host::start`](crate::Host::start) ran it for.
///
/// It returns only on failure. The caller then prints the error to stderr and exits.
pub fn init() -> Error {
    let Some(file) = env::var_os(LAUNCH).filter(|_| process::id() == 1) else {
        return Error::Invalid("only a machine's first process can become a machine".to_owned());
    };
    if let Err(error) = files::read_json(file).and_then(|launch: LaunchSpec| launch.prepare()) {
        return error;
    }
    let source = Command::new("/usr/lib/systemd/systemd")
        .env_clear()
        .envs([("container", "kelson"), ("TERM", "dumb")])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .exec();
    Error::System { action: "run systemd".to_owned(), source }
}

#[cfg(not(target_os = "linux"))]
impl LaunchSpec {
    fn prepare(&self) -> crate::Result<()> {
        crate::probe()
    }
}
