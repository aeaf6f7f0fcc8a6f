//! Control groups, which bound a machine's memory and find its processes after a crash.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{During, Error, Result};
use crate::{files, sys};

pub(super) const MOUNT: &str = "/sys/fs/cgroup";

/// The controllers without which the kubelet refuses to start.
const REQUIRED: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];
const PATIENCE: Duration = Duration::from_secs(30);

/// One group in each of the host's hierarchies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cgroup {
    pub(super) branches: Vec<Branch>,
}

/// A group's place in one hierarchy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Branch {
    /// Where the hierarchy is mounted, on the host and in a machine alike.
    pub(super) mount: PathBuf,
    /// A version 1 hierarchy's controllers, as in `cpu,cpuacct` or `name=systemd`.
    pub(super) controllers: Option<String>,
    dir: PathBuf,
}

impl Branch {
    pub(super) fn is_pure_v2(&self) -> bool {
        self.mount == Path::new(MOUNT)
    }

    fn has(&self, controller: &str) -> bool {
        self.controllers.iter().flat_map(|list| list.split(',')).contains(controller)
    }
}

impl Cgroup {
    /// The group under which this process can make others.
    pub(crate) fn base() -> Result<Self> {
        let branches =
            branches(&files::read("/proc/self/mountinfo")?, &files::read("/proc/self/cgroup")?);
        let offered = fs::read_to_string(format!("{MOUNT}/cgroup.controllers")).unwrap_or_default();
        let is_offered = |controller: &&str| {
            offered.split_whitespace().contains(controller)
                || branches.iter().any(|branch| branch.has(controller))
        };
        match REQUIRED.into_iter().find(|controller| !is_offered(controller)) {
            Some(missing) => {
                Err(Error::Unsupported(format!("{MOUNT} has no {missing} controller")))
            }
            None => Ok(Self { branches }),
        }
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        let below = |branch: &Branch| Branch { dir: branch.dir.join(name), ..branch.clone() };
        Self { branches: self.branches.iter().map(below).collect() }
    }

    pub(crate) fn create(&self) -> Result<()> {
        for branch in &self.branches {
            let parent = branch.dir.parent().unwrap_or(&branch.mount);
            if branch.is_pure_v2() {
                let offered = files::read(parent.join("cgroup.controllers"))?;
                let wanted = offered
                    .split_whitespace()
                    .filter(|name| REQUIRED.contains(name) || *name == "io");
                let switches = wanted.map(|name| format!("+{name}")).join(" ");
                files::write(parent.join("cgroup.subtree_control"), switches)?;
            }
            files::create_dir(&branch.dir)?;
            // A new version 1 cpuset has no processors, and takes no process until it has.
            if branch.has("cpuset") {
                for name in ["cpuset.cpus", "cpuset.mems"] {
                    files::write(branch.dir.join(name), files::read(parent.join(name))?)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn limit_memory(&self, bytes: u64) -> Result<()> {
        for branch in &self.branches {
            if branch.is_pure_v2() {
                files::write(branch.dir.join("memory.max"), bytes.to_string())?;
            } else if branch.has("memory") {
                files::write(branch.dir.join("memory.limit_in_bytes"), bytes.to_string())?;
            }
        }
        Ok(())
    }

    /// Gives the group `times` the usual share of busy processors, where the kernel has such
    /// shares.
    pub(crate) fn weigh(&self, times: u32) {
        for branch in &self.branches {
            let (file, usual) = match branch {
                _ if branch.is_pure_v2() => ("cpu.weight", 100),
                _ if branch.has("cpu") => ("cpu.shares", 1024),
                _ => continue,
            };
            fs::write(branch.dir.join(file), (times * usual).to_string()).ok();
        }
    }

    /// Moves the calling process in.
    pub(super) fn join(&self) -> Result<()> {
        self.branches
            .iter()
            .try_for_each(|branch| files::write(branch.dir.join("cgroup.procs"), "0"))
    }

    /// Kills every process in the group or below it, and removes them all.
    pub(crate) fn remove(&self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            // Every hierarchy gets its turn: one may hold frozen what another waits for.
            let outcomes = self.branches.iter().map(|branch| prune(&branch.dir)).collect_vec();
            match outcomes.into_iter().collect() {
                Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(20)),
                outcome => return outcome,
            }
        }
    }
}

/// One attempt at removing a tree of groups. It fails while a killed process is still dying.
fn prune(dir: &Path) -> Result<()> {
    let processes = fs::read_to_string(dir.join("cgroup.procs")).unwrap_or_default();
    // A process outside our PID namespace reads as 0, which to `kill` would mean ourselves.
    for pid in processes.lines().flat_map(str::parse).filter(|&pid| pid != 0) {
        sys::signal(pid, libc::SIGKILL).ok();
    }
    let freezer = dir.join("freezer.state");
    if freezer.exists() {
        fs::write(freezer, "THAWED").ok();
    }
    for child in files::entries(dir).iter().filter(|path| path.is_dir()) {
        // Whatever stays below makes the removal of `dir` fail.
        prune(child).ok();
    }
    match fs::remove_dir(dir) {
        Err(_) if !dir.exists() => Ok(()),
        outcome => outcome.at("remove the control group", dir),
    }
}

/// Where groups may be made, from the texts of `/proc/self/mountinfo` and `/proc/self/cgroup`.
///
/// In version 1 that is the caller's own group, whose limits then hold. Version 2 lets only its
/// root have both processes and children with controllers, so there it is the root.
fn branches(mountinfo: &str, membership: &str) -> Vec<Branch> {
    let locate = |line: &str| {
        let (place, file_system) = line.split_once(" - ")?;
        let (root, mount) = place.split(' ').skip(3).next_tuple()?;
        let (kind, _, options) = file_system.split(' ').next_tuple()?;
        let mount = Some(PathBuf::from(mount)).filter(|mount| mount.starts_with(MOUNT))?;
        if kind == "cgroup2" {
            return Some(Branch { dir: mount.clone(), mount, controllers: None });
        }
        let (_, controllers, own) = membership
            .lines()
            .filter_map(|line| line.splitn(3, ':').next_tuple())
            .find(|(_, list, _)| list.split(',').all(|name| options.split(',').contains(name)))?;
        let dir = mount.join(Path::new(own).strip_prefix(root).ok()?);
        Some(Branch { mount, controllers: Some(controllers.to_owned()), dir })
    };
    mountinfo.lines().filter_map(locate).unique_by(|branch| branch.mount.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dirs(mountinfo: &str, membership: &str) -> Vec<PathBuf> {
        branches(mountinfo, membership).into_iter().map(|branch| branch.dir).collect()
    }

    #[test]
    fn version_1_nests_under_the_caller() {
        let mountinfo = "\
            25 24 0:22 / /sys/fs/cgroup ro shared:9 - tmpfs tmpfs ro,mode=755\n\
            26 25 0:23 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n\
            27 25 0:24 /box /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
            28 25 0:25 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd\n";
        let membership = "2:cpu,cpuacct:/box/job\n1:name=systemd:/user.slice\n0::/user.slice\n";
        let expected = ["unified", "cpu,cpuacct/job", "systemd/user.slice"];
        assert_eq!(dirs(mountinfo, membership), expected.map(|dir| Path::new(MOUNT).join(dir)));
    }

    #[test]
    fn version_2_starts_at_the_root() {
        let mountinfo = "35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";
        assert_eq!(dirs(mountinfo, "0::/user.slice/session-1.scope\n"), [Path::new(MOUNT)]);
    }
}
