//! Finds the agent that a cluster's machines will run.
//!
//! A cluster keeps the agent that it was first given, so a newer CLI makes no machine stale. Only
//! a new architecture, `--agent` or an upgrade brings in a file from this machine.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kelson_check::codes;
use kelson_manifest::{Cluster, Finding};
use kelson_protocol::{Arch, Role, Sha256};
use kelson_store::Header;
use memchr::memmem;
use semver::Version;

use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct AgentSources {
    /// Files that the user named. These replace a pinned agent.
    pub given: BTreeMap<Arch, PathBuf>,
    /// The folder of the CLI, which may hold `kelson-agent` or `kelson-agent-linux-ARCH`.
    pub folder: Option<PathBuf>,
    /// Whether an agent in that folder replaces a pinned one too, unless it is older.
    pub upgrades: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Agents {
    /// One for every architecture that has one, in use or not.
    pub(crate) pins: BTreeMap<Arch, Sha256>,
    /// The release of each of those, but for format 1's, which has no stamp.
    pub(crate) releases: BTreeMap<Arch, Version>,
    /// The files that the state may not hold yet.
    pub(crate) files: Vec<(PathBuf, Sha256)>,
    /// The architectures that have none, each with a warning.
    pub(crate) missing: BTreeMap<Arch, Finding>,
}

impl Agents {
    /// Whether the control plane runs format 1's agent, which knows no hand-over, no seal and one
    /// key for Secrets.
    pub(crate) fn are_of_format_1(&self, cluster: &Cluster) -> bool {
        let mut arches =
            cluster.groups.iter().filter(|it| it.role.serves_api()).map(|it| it.machine.arch);
        arches.any(|arch| self.pins.contains_key(&arch) && !self.releases.contains_key(&arch))
    }

    /// An error if the control plane's agent could not fetch the cluster's programs.
    pub(crate) fn too_old_for(&self, cluster: &Cluster) -> Option<Finding> {
        let place = cluster.versions.mirror_in_s3().filter(|_| self.are_of_format_1(cluster))?;
        let message = format!("the cluster's agent cannot read the file repository s3://{place}");
        let hint = "first move to the new agent, with `kelson upgrade cluster --roll`";
        Some(Finding::error(codes::AGENT_MISSING, message).hint(hint))
    }
}

impl AgentSources {
    pub(crate) fn resolve(&self, cluster: &Cluster, pinned: &Header) -> Result<Agents> {
        self.choose(cluster, pinned, |file| Sha256::read(File::open(file)?))
    }

    /// The agents for a model that is never applied, which need not be read whole.
    pub(super) fn stand_ins(&self, cluster: &Cluster) -> Result<Agents> {
        self.choose(cluster, &Header::default(), |_| Ok(Sha256::of("")))
    }

    /// A file on this machine that is the agent with the hash `hash`, if there is one.
    pub(crate) fn find(&self, arch: Arch, hash: Sha256) -> Option<PathBuf> {
        let mut files = self.given.get(&arch).cloned().into_iter().chain(self.beside_the_cli(arch));
        files.find(|file| File::open(file).and_then(Sha256::read).is_ok_and(|found| found == hash))
    }

    fn choose(
        &self,
        cluster: &Cluster,
        pinned: &Header,
        hash_of: fn(&Path) -> io::Result<Sha256>,
    ) -> Result<Agents> {
        let (pins, releases) = (pinned.agents.clone(), pinned.agent_releases.clone());
        let mut agents = Agents { pins, releases, ..Agents::default() };
        for arch in Arch::ALL {
            let mut groups = cluster.groups.iter().filter(|group| group.role != Role::Bastion);
            let Some(group) = groups.find(|group| group.machine.arch == arch) else { continue };
            let (given, is_pinned) = (self.given.get(&arch), agents.pins.contains_key(&arch));
            let file = match given {
                Some(given) => Some(fitting(given, arch)?),
                None if is_pinned && !self.upgrades => None,
                None => self.beside_the_cli(arch),
            };
            if let Some(file) = file {
                let release = release_of(&file).map_err(Error::file("read", &file))?;
                if given.is_none() && release.as_ref() < agents.releases.get(&arch) {
                    continue;
                }
                let hash = hash_of(&file).map_err(Error::file("read", &file))?;
                agents.pins.insert(arch, hash);
                agents.releases.remove(&arch);
                agents.releases.extend(release.map(|release| (arch, release)));
                agents.files.push((file, hash));
            } else if !is_pinned {
                let message =
                    format!("there is no agent for {arch}, which group {} needs", group.name);
                let hint = format!(
                    "pass --agent {arch}=PATH with a Linux build of kelson-agent, or put it beside \
                     kelson as kelson-agent-linux-{arch}"
                );
                let finding = Finding::warning(codes::AGENT_MISSING, message).hint(hint);
                agents.missing.insert(arch, finding.at(group.machine.instance_type.span));
            }
        }
        Ok(agents)
    }

    fn beside_the_cli(&self, arch: Arch) -> Option<PathBuf> {
        let folder = self.folder.as_ref()?;
        let names = [format!("kelson-agent-linux-{arch}"), "kelson-agent".to_owned()];
        names.iter().find_map(|name| fitting(&folder.join(name), arch).ok())
    }
}

/// `path`, if it is a Linux executable for `arch`.
fn fitting(path: &Path, arch: Arch) -> Result<PathBuf> {
    let mut header = Vec::new();
    let read = File::open(path).and_then(|file| file.take(20).read_to_end(&mut header));
    read.map_err(Error::file("read", path))?;
    match elf_arch(&header) {
        Some(found) if found == arch => Ok(path.to_owned()),
        found => {
            let built_for = found.map(|it| format!(": it is built for {it}")).unwrap_or_default();
            let path = path.display();
            Err(Error::other(format!("{path} is not a Linux executable for {arch}{built_for}")))
        }
    }
}

/// The release in an agent's [stamp](kelson_protocol::AGENT_STAMP), if it has one.
fn release_of(path: &Path) -> io::Result<Option<Version>> {
    const BEFORE: &[u8] = b"kelson-agent release ";
    /// More than a stamp, so that one which two reads share is whole in the second.
    const OVERLAP: usize = 64;
    let (file, mut window) = (File::open(path)?, Vec::new());
    while (&file).take(1 << 20).read_to_end(&mut window)? > 0 {
        let release = memmem::find_iter(&window, BEFORE).find_map(|at| {
            let rest = &window[at + BEFORE.len()..];
            str::from_utf8(&rest[..memchr::memchr(b'\n', rest)?]).ok()?.parse().ok()
        });
        if release.is_some() {
            return Ok(release);
        }
        window.drain(..window.len().saturating_sub(OVERLAP));
    }
    Ok(None)
}

/// The architecture in the header of a 64-bit, little-endian ELF executable for Linux.
fn elf_arch(header: &[u8]) -> Option<Arch> {
    // The ABI is System V or GNU, and the type an executable or a position-independent one.
    let [0x7F, b'E', b'L', b'F', 2, 1, _, 0 | 3, _, _, _, _, _, _, _, _, 2 | 3, 0, machine, 0] =
        header
    else {
        return None;
    };
    match machine {
        62 => Some(Arch::Amd64),
        183 => Some(Arch::Arm64),
        _ => None,
    }
}
