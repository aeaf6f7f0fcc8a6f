//! A machine's PID 1, as the host sees it.

use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use crate::network::Namespace;
use crate::sys;

/// The first process of a PID namespace. All others end before it does.
#[derive(Debug)]
pub(super) struct Process {
    pub(super) pid: u32,
    ended: Arc<(Mutex<bool>, Condvar)>,
}

impl Process {
    /// Starts `command` in `network`, and returns with what it wrote to stderr before closing it.
    pub(super) fn spawn(mut command: Command, network: Namespace) -> io::Result<(Self, String)> {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let ended = Arc::new((Mutex::new(false), Condvar::new()));
        let (report, started) = mpsc::channel();
        let shared = Arc::clone(&ended);
        // The kernel kills the machine when the thread that started it ends, so this one stays.
        thread::spawn(move || match spawn_first(&mut command, &network) {
            Err(error) => drop(report.send(Err(error))),
            Ok(mut child) => {
                report.send(Ok((child.id(), child.stderr.take()))).ok();
                child.wait().ok();
                *shared.0.lock().unwrap_or_else(PoisonError::into_inner) = true;
                shared.1.notify_all();
            }
        });
        let (pid, stderr) = started.recv().map_err(io::Error::other)??;
        let process = Self { pid, ended };
        let mut complaint = String::new();
        if let Some(mut stderr) = stderr {
            stderr.read_to_string(&mut complaint)?;
        }
        Ok((process, complaint))
    }

    pub(super) fn ends_within(&self, timeout: Duration) -> bool {
        let (ended, changed) = &*self.ended;
        let ended = ended.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = changed.wait_timeout_while(ended, timeout, |ended| !*ended);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Does nothing once the process has ended, since its ID may be another's by then.
    pub(super) fn signal(&self, signal: libc::c_int) {
        if !self.ends_within(Duration::ZERO) {
            sys::signal(self.pid, signal).ok();
        }
    }
}

fn spawn_first(command: &mut Command, network: &Namespace) -> io::Result<Child> {
    network.move_thread_in()?;
    sys::unshare_pids()?;
    command.spawn()
}
