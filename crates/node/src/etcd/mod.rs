//! This control-plane node's member of one etcd cluster.
//!
//! `start` is the boot step. `supervise` runs beside it for as long as the agent does: it tells the
//! state how etcd is doing, and has whichever member leads etcd do the `duties`. Every function may
//! be interrupted and run again.

mod adopted;
mod backups;
pub(crate) mod data;
mod duties;
mod fence;
mod gateway;
mod observe;
mod start;
mod supervise;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use kelson_protocol::adoption::member_name;
use kelson_protocol::config::EtcdCluster;
use kelson_protocol::etcd::BackupPolicy;
use kelson_protocol::roster::EtcdMember;
use kelson_protocol::{NodeConfig, Roster, ports};
use tokio::time::{sleep, timeout};

use self::data::DataFolder;
use self::gateway::{EtcdClient, Member};
pub(crate) use self::supervise::supervise;
use crate::aws::Aws;
use crate::components::etcd as component;
use crate::system::{command, disk};
use crate::{adoption, paths};

pub(crate) struct LocalMember<'a> {
    cluster: &'a EtcdCluster,
    ports: ports::Etcd,
    own: RosterEntry,
    entries: Vec<RosterEntry>,
    data: DataFolder,
    cluster_id: Option<String>,
    /// Whether the node's configuration is that of an adoption.
    is_adopted: bool,
}

#[derive(Clone)]
struct RosterEntry {
    member: EtcdMember,
    /// The member's name in etcd itself.
    name: String,
    address: IpAddr,
    peer_url: String,
}

impl RosterEntry {
    /// Whether this is the entry of `member`, which has no name yet or may have had another
    /// address.
    fn is_of(&self, member: &Member) -> bool {
        member.name == self.name || member.peer_urls.contains(&self.peer_url)
    }
}

impl<'a> LocalMember<'a> {
    /// The member on the control-plane node with this `config`, if that has one.
    pub(crate) fn new(
        cluster: &'a EtcdCluster,
        roster: &Roster,
        config: &NodeConfig,
    ) -> Result<Option<Self>> {
        let (name, group, is_adopted) =
            (&cluster.name, &*config.group, config.adoption().is_some());
        let ports = ports::etcd(name).with_context(|| format!("etcd {name} has no ports"))?;
        anyhow::ensure!(
            roster.control_plane.iter().any(|node| node.group == group),
            "the roster has no control-plane node {group}"
        );
        let (mut own, mut entries) = (None, Vec::new());
        for node in &roster.control_plane {
            let Some(member) = node.etcd.get(name).cloned() else { continue };
            let address = node.address.parse()?;
            let name =
                if is_adopted { member_name(name, &member.name) } else { member.name.clone() };
            let entry = RosterEntry {
                member,
                name,
                address,
                peer_url: component::url(address, ports.peer),
            };
            if node.group == group {
                own = Some(entry.clone());
            }
            entries.push(entry);
        }
        let data = DataFolder::on(paths::etcd_volume(name));
        let cluster_id = roster.cluster_id.clone();
        Ok(own.map(|own| Self { cluster, ports, own, entries, data, cluster_id, is_adopted }))
    }

    pub(crate) fn volume(&self) -> &str {
        &self.own.member.volume
    }

    pub(crate) async fn attach(&self, aws: &Aws, instance: &str) -> Result<()> {
        if self.device().is_ok() {
            return Ok(());
        }
        let volume = self.volume();
        let asked = aws.attach_volume(volume, instance, &self.device_name()).await;
        asked.with_context(|| format!("cannot attach {volume}"))?;
        let appeared = timeout(Duration::from_mins(1), async {
            while self.device().is_err() {
                sleep(Duration::from_millis(100)).await;
            }
        });
        appeared.await.with_context(|| {
            format!("{volume} did not appear as a device; can the node use its key?")
        })
    }

    /// Mounts the volume, unless it is blank.
    pub(crate) async fn mount_if_formatted(&self) -> Result<()> {
        if disk::is_blank(&self.device()?).await? { Ok(()) } else { self.mount().await }
    }

    /// Mounts a volume that has to hold etcd's data.
    pub(crate) async fn mount_data(&self) -> Result<()> {
        self.mount_if_formatted().await?;
        anyhow::ensure!(self.data.exists(), "{} holds no data", self.volume());
        Ok(())
    }

    /// Formats the volume if it is blank, and mounts it.
    pub(crate) async fn prepare_volume(&self) -> Result<()> {
        disk::format_if_blank(&self.device()?, "ext4", &[]).await?;
        self.mount().await
    }

    fn policy(&self, roster: &Roster) -> BackupPolicy {
        roster.backups.get(&self.cluster.name).copied().unwrap_or_default()
    }

    fn gateway(&self, entry: &RosterEntry) -> Result<EtcdClient> {
        EtcdClient::new(entry.address, self.ports.client)
    }

    async fn mount(&self) -> Result<()> {
        let (device, folder) = (self.device()?, paths::etcd_volume(&self.cluster.name));
        disk::mount(&device, &folder, &[]).await?;
        let id = self.cluster_id.as_deref();
        let claimed = if self.is_revertible() {
            adoption::volume::link(folder.as_ref()).and_then(|()| self.data.mark(id))
        } else {
            self.data.claim(id)
        };
        claimed.with_context(|| format!("{} is left as it is", self.volume()))?;
        self.grow().await;
        Ok(())
    }

    /// Has the file system fill a volume that the manifest has enlarged.
    async fn grow(&self) {
        let grown = async { command::run("resize2fs", [&self.device()?]).await };
        if let Err(error) = grown.await {
            tracing::warn!("cannot grow the file system of {}: {error:#}", self.volume());
        }
    }

    pub(crate) fn device(&self) -> Result<PathBuf> {
        let volume = self.volume();
        disk::find_volume(volume, &self.device_name())
            .with_context(|| format!("{volume} is not attached"))
    }

    /// The name to attach the volume as: from `/dev/xvdu` on, clear of those that manifests give
    /// their own volumes.
    fn device_name(&self) -> String {
        let mut letters = ('u'..='z').zip(ports::ETCD_CLUSTERS);
        let letter =
            letters.find(|(_, name)| *name == self.cluster.name).map_or('z', |(letter, _)| letter);
        format!("/dev/xvd{letter}")
    }
}
