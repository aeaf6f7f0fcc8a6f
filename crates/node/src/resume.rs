//! Starts a rebooted machine's programs from its disk, without a call to AWS.
//!
//! The boot steps follow as at any start, and put right whatever has changed meanwhile.

use std::fs;
use std::path::Path;

use anyhow::Result;
use kelson_protocol::{NodeConfig, Report, Role, Roster};
use serde::{Deserialize, Serialize};

use crate::context::InstanceContext;
use crate::etcd::LocalMember;
use crate::host::{self, hooks, kernel};
use crate::machine::LocalMachine;
use crate::paths;
use crate::system::files::{self, File};
use crate::system::systemd;

const LAST_BOOT: &str = "/var/lib/kelson/last-boot.json";
/// Exists from the agent's first start until the next reboot.
const RUNNING: &str = "/run/kelson/running";

/// What the last boot to reach its end ran with.
#[derive(Serialize, Deserialize)]
struct LastBoot {
    /// An image may have been made of a machine that had booted.
    instance: String,
    config: NodeConfig,
    /// Present on a machine that serves the API.
    roster: Option<Roster>,
}

pub(crate) fn record(machine: &LocalMachine<'_>) -> Result<()> {
    let boot = LastBoot {
        instance: machine.instance().id.clone(),
        config: machine.config.clone(),
        roster: machine.access().ok().map(|(access, _)| Roster::clone(&access.roster())),
    };
    File::private(LAST_BOOT, serde_json::to_vec(&boot)?).write().map(drop)
}

/// Has a reboot wait for the state, until a boot has reached its end again.
pub(crate) fn forget() -> Result<()> {
    files::remove(LAST_BOOT)
}

pub(crate) async fn after_reboot(context: &InstanceContext) -> Result<()> {
    let is_first_start = File::public(RUNNING, "").write()?;
    if !is_first_start || !Path::new(LAST_BOOT).exists() {
        return Ok(());
    }
    let LastBoot { instance, config, roster } = serde_json::from_slice(&fs::read(LAST_BOOT)?)?;
    if instance != context.identity.instance.id {
        return Ok(());
    }
    tracing::info!("starting what ran before the reboot");
    let mut devices = Vec::new();
    if let Some((plane, roster)) = config.control_plane.as_ref().zip(roster.as_ref())
        && config.role == Role::ControlPlane
    {
        for cluster in &plane.etcd {
            if let Some(member) = LocalMember::new(cluster, roster, &config)? {
                member.mount_data().await?;
                devices.push(member.device()?);
            }
        }
    }
    host::prepare(&config, &context.metadata, &devices).await?;
    hooks::start(&config.host.hooks).await?;
    kernel::masquerade(&config.network).await?;
    systemd::start_installed(Report::UNITS.into_iter().filter(|unit| *unit != paths::AGENT)).await
}
