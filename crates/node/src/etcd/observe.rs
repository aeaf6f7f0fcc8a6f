//! The status of this node's etcd member.

use anyhow::Result;
use kelson_protocol::etcd::{MemberState, MemberStatus, Peer, Room};

use super::LocalMember;
use crate::components::etcd as component;
use crate::paths;
use crate::report::one_line;
use crate::system::{disk, systemd};

impl LocalMember<'_> {
    /// Asks the server for its status. Each question that it answers raises its state by one.
    pub(super) async fn observe(&self) -> MemberStatus {
        let mut view = MemberStatus::default();
        if let Err(error) = self.ask(&mut view).await {
            tracing::debug!("etcd {} is {:?}: {error:#}", self.cluster.name, view.state);
        }
        if view.state == MemberState::Down {
            let exit = systemd::crash(&component::unit(&self.cluster.name)).await;
            view.exit = exit.as_ref().map(one_line);
        }
        view.room = self.room();
        view.revertible = self.is_revertible();
        view
    }

    pub(super) fn room(&self) -> Option<Room> {
        let folder = paths::etcd_volume(&self.cluster.name);
        let (volume_size, volume_free) = disk::space(&folder)?;
        Some(Room { quota: component::quota(self.cluster), volume_size, volume_free })
    }

    async fn ask(&self, view: &mut MemberStatus) -> Result<()> {
        view.generation = self.data.generation()?;
        if view.generation.is_none() {
            return Ok(());
        }
        view.state = MemberState::Down;

        let gateway = self.gateway(&self.own)?;
        let server = gateway.server().await?;
        view.version = server.version;
        view.revision = server.header.revision.0;
        (view.size, view.size_in_use) = (server.db_size.0, server.db_size_in_use.0);
        if server.is_learner {
            view.state = MemberState::Learner;
            return Ok(());
        }
        view.state = MemberState::Isolated;

        let (members, alarms) = tokio::try_join!(gateway.members(), gateway.alarms())?;
        let peers = members.iter().map(|member| {
            let entry = self.entries.iter().find(|it| !member.name.is_empty() && it.is_of(member));
            let name = entry.map_or(member.label(), |entry| &entry.member.name);
            Peer { name: name.into(), votes: !member.is_learner }
        });
        view.peers = peers.collect();
        view.alarms = alarms.into_iter().map(|alarm| alarm.kind).collect();
        let leads = server.leader == server.header.member_id;
        view.state = if leads { MemberState::Leader } else { MemberState::Follower };
        Ok(())
    }
}
