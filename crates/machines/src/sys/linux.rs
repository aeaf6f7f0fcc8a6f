use std::ffi::{CStr, c_int};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::{Mode, SFlag, mknod};

use super::open_terminal;

pub(crate) fn unshare_network() -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWNET)
}

pub(crate) fn enter_network(namespace: &File) -> nix::Result<()> {
    setns(namespace, CloneFlags::CLONE_NEWNET)
}

/// Makes this thread's next child the first process of a new namespace.
pub(crate) fn unshare_pids() -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWPID)
}

pub(crate) fn make_block_device(path: &Path, number: u64) -> nix::Result<()> {
    mknod(path, SFlag::S_IFBLK, Mode::S_IRUSR | Mode::S_IWUSR, number)
}

pub(crate) fn power_off_signal() -> c_int {
    libc::SIGRTMIN() + 4
}

/// Keeps a capability from this thread and from everything that it runs.
pub(crate) fn forgo_capability(capability: libc::c_ulong) -> nix::Result<()> {
    // SAFETY: takes only integers.
    Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) }).map(drop)
}

/// Has the next `exec` close every descriptor but the standard three.
pub(crate) fn close_inherited_on_exec() -> nix::Result<()> {
    // SAFETY: only sets a flag, so every descriptor stays valid for its owner.
    let status =
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    Errno::result(status).map(drop)
}

/// A new pseudo-terminal: its master, and the path of its other end.
pub(crate) fn pseudo_terminal() -> io::Result<(File, PathBuf)> {
    let master = open_terminal(Path::new("/dev/ptmx"))?;
    let mut name = [0_u8; 64];
    // SAFETY: the descriptor is open.
    Errno::result(unsafe { libc::unlockpt(master.as_raw_fd()) })?;
    // SAFETY: the descriptor is open, and the length is the buffer's.
    match unsafe { libc::ptsname_r(master.as_raw_fd(), name.as_mut_ptr().cast(), name.len()) } {
        0 => {}
        code => return Err(io::Error::from_raw_os_error(code)),
    }
    let name = CStr::from_bytes_until_nul(&name).map_err(io::Error::other)?;
    Ok((master, name.to_string_lossy().into_owned().into()))
}
