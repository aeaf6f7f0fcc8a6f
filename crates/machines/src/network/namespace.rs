//! A network namespace, and the way into it from the host.
//!
//! Only descriptors hold a namespace, so nothing is mounted on the host, and it goes with the
//! last of its users even when they crash.

use std::fs::File;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;
use std::{panic, process, thread};

use crate::error::{During, Result};
use crate::program::{Run, command};
use crate::{files, sys};

/// IPv4 settings to make, since a new namespace starts from the host's, whatever they are.
const SETTINGS: [(&str, &str); 5] = [
    ("ip_forward", "1"),
    ("conf/all/rp_filter", "0"),
    ("conf/default/rp_filter", "0"),
    ("conf/all/send_redirects", "0"),
    ("conf/default/send_redirects", "0"),
];

#[derive(Clone, Debug)]
pub struct Namespace(Arc<File>);

impl Namespace {
    /// A namespace as the kernel makes it.
    pub(crate) fn empty() -> Result<Self> {
        let file = on_own_thread(|| {
            sys::unshare_network()?;
            File::open("/proc/thread-self/ns/net")
        });
        Ok(Self(Arc::new(file.during("create a network namespace")?)))
    }

    /// A namespace with its loopback up, and forwarding on.
    pub(super) fn new() -> Result<Self> {
        let namespace = Self::empty()?;
        namespace.within(|| {
            SETTINGS.iter().try_for_each(|(key, value)| {
                files::write(format!("/proc/sys/net/ipv4/{key}"), value)
            })
        })?;
        namespace.ip("link set lo up")?;
        Ok(namespace)
    }

    /// Runs `work` on a short-lived thread inside the namespace. A socket that it creates stays
    /// there, whichever thread uses it afterwards.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        on_own_thread(|| {
            self.move_thread_in()?;
            Ok(work())
        })
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        self.run(|| TcpListener::bind(address))?
    }

    pub fn connect(&self, address: SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
        self.run(|| TcpStream::connect_timeout(&address, timeout))?
    }

    /// Moves the calling thread in for good.
    pub(crate) fn move_thread_in(&self) -> nix::Result<()> {
        sys::enter_network(&self.0)
    }

    pub(crate) fn ip(&self, batch: &str) -> Result<()> {
        self.within(|| command("ip").args(["-batch", "-"]).run_with(batch).map(drop))
    }

    pub(crate) fn nft(&self, script: &str) -> Result<()> {
        self.within(|| command("nft").args(["--file", "-"]).run_with(script).map(drop))
    }

    /// A path by which another program can name the namespace.
    pub(crate) fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd())
    }

    fn within(&self, work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        self.run(work).during("enter a network namespace")?
    }
}

/// A thread that changed its namespace must never do other work, so each use gets a new one.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}
