//! The system calls that only Linux has, or for which neither `std` nor `nix` has a safe form.

#![expect(unsafe_code, reason = "each call passes only integers or a buffer that it owns")]

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod platform;

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::errno::Errno;

pub(crate) use self::platform::*;

pub(crate) fn signal(pid: u32, signal: c_int) -> nix::Result<()> {
    // SAFETY: takes only integers.
    Errno::result(unsafe { libc::kill(pid.cast_signed(), signal) }).map(drop)
}

/// Opens a terminal without making it this process's own.
pub(crate) fn open_terminal(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path)
}
