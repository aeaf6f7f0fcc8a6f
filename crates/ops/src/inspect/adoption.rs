//! How far an adoption has come, as the machines show it.

use kelson_aws::{Ec2Instance, Fleet};
use kelson_protocol::Role;
use kelson_store::AdoptionGoal;
use serde::Serialize;

use crate::cluster::OpenCluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "camelCase")]
#[display("{stage}; kelson runs {control_plane} control-plane nodes and {workers} workers")]
pub struct AdoptionStatus {
    pub stage: AdoptionStage,
    pub control_plane: Share,
    pub workers: Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum AdoptionStage {
    #[display("the control plane is being handed over")]
    ControlPlane,
    #[display("the workers are being replaced")]
    Workers,
    #[display("it waits to be committed or reverted")]
    Uncommitted,
    #[display("it is being reverted")]
    Reverting,
    #[display("it is being committed")]
    Committing,
}

/// How many machines run kelson's agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display)]
#[display("{kelson} of {all}")]
pub struct Share {
    pub kelson: usize,
    pub all: usize,
}

impl AdoptionStatus {
    /// There is none for a cluster that is not being adopted.
    pub(crate) fn of(cluster: &OpenCluster, fleet: &Fleet) -> Option<Self> {
        let share = |role| {
            let has_role =
                |it: &&Ec2Instance| cluster.spec.group(&it.group).is_some_and(|it| it.role == role);
            let machines = fleet.machines.iter().filter(has_role).filter(|it| !it.is_ending());
            Share {
                kelson: machines.clone().filter(|it| it.config.is_some()).count(),
                all: machines.count(),
            }
        };
        let seats = cluster.spec.groups_of(Role::ControlPlane).count();
        let control_plane = Share { all: seats, ..share(Role::ControlPlane) };
        let workers = share(Role::Node);
        let stage = match cluster.state.header.adoption? {
            AdoptionGoal::Revert => AdoptionStage::Reverting,
            AdoptionGoal::Commit => AdoptionStage::Committing,
            AdoptionGoal::Adopt if control_plane.kelson < seats => AdoptionStage::ControlPlane,
            AdoptionGoal::Adopt if workers.kelson < workers.all => AdoptionStage::Workers,
            AdoptionGoal::Adopt => AdoptionStage::Uncommitted,
        };
        Some(Self { stage, control_plane, workers })
    }
}

impl AdoptionStage {
    /// The flags of `adopt` that go on from here.
    pub(super) fn flags(self) -> &'static str {
        match self {
            Self::ControlPlane | Self::Workers => " --yes",
            Self::Uncommitted => " --commit",
            Self::Reverting => " --revert --yes",
            Self::Committing => " --commit --yes",
        }
    }
}
