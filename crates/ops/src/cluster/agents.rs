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
use kelson_store::AgentPins;

use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct AgentSources {
    /// Files that the user named. These replace a pinned agent.
    pub given: BTreeMap<Arch, PathBuf>,
    /// The folder of the CLI, which may hold `kelson-agent` or `kelson-agent-linux-ARCH`.
    pub folder: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub(crate) struct Agents {
    /// One for every architecture that has one, in use or not.
    pub(crate) pins: AgentPins,
    /// The files that the state may not hold yet.
    pub(crate) files: Vec<(PathBuf, Sha256)>,
    /// The architectures that have none, each with a warning.
    pub(crate) missing: BTreeMap<Arch, Finding>,
}

impl AgentSources {
    /// Lets an agent beside the CLI replace a pinned one too.
    #[must_use]
    pub fn unpinned(mut self) -> Self {
        for arch in Arch::ALL {
            if let Some(file) = self.beside_the_cli(arch) {
                self.given.entry(arch).or_insert(file);
            }
        }
        self
    }

    pub(crate) fn resolve(&self, cluster: &Cluster, pinned: AgentPins) -> Result<Agents> {
        self.choose(cluster, pinned, |file| Sha256::read(File::open(file)?))
    }

    /// The agents for a model that is never applied, which need not be read whole.
    pub(super) fn stand_ins(&self, cluster: &Cluster) -> Result<Agents> {
        self.choose(cluster, AgentPins::new(), |_| Ok(Sha256::of("")))
    }

    fn choose(
        &self,
        cluster: &Cluster,
        pinned: AgentPins,
        hash_of: fn(&Path) -> io::Result<Sha256>,
    ) -> Result<Agents> {
        let mut agents = Agents { pins: pinned, ..Agents::default() };
        for arch in Arch::ALL {
            let mut groups = cluster.groups.iter().filter(|group| group.role != Role::Bastion);
            let Some(group) = groups.find(|group| group.machine.arch == arch) else { continue };
            let file = match self.given.get(&arch) {
                Some(given) => Some(fitting(given, arch)?),
                None if agents.pins.contains_key(&arch) => continue,
                None => self.beside_the_cli(arch),
            };
            if let Some(file) = file {
                let hash = hash_of(&file).map_err(Error::file("read", &file))?;
                agents.pins.insert(arch, hash);
                agents.files.push((file, hash));
            } else {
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
