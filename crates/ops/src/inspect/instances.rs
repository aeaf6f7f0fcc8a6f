//! A cluster's machines, as `get instances` lists them.

use kelson_aws::{Ec2Instance, Fleet};
use kelson_manifest::Cluster;
use serde::Serialize;

use super::fleet::FleetStatus;
use crate::cluster::{Kubernetes, OpenCluster};
use crate::{Result, Session};

/// One machine, in the form of kOps' JSON.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedInstance {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// `UpToDate`, `NeedsUpdate` or `Detached`.
    pub status: &'static str,
    pub roles: Vec<&'static str>,
    #[serde(rename = "internalIP")]
    pub internal_ip: String,
    #[serde(rename = "externalIP")]
    pub external_ip: String,
    /// The name of the Auto Scaling group, as kOps has it, or else of the NodePool.
    pub instance_group: String,
    pub machine_type: String,
    /// The state in the group, or else in EC2.
    pub state: String,
}

/// The cluster's machines. If the API cannot be asked for their Nodes, that is only a warning.
pub(crate) async fn instances(
    session: &Session,
    cluster: &OpenCluster,
    kubernetes: Option<&Kubernetes>,
) -> Result<Vec<ListedInstance>> {
    let (fleet, status) =
        tokio::try_join!(cluster.fleet(), FleetStatus::lenient(session, cluster, kubernetes))?;
    Ok(ListedInstance::all(&cluster.spec, fleet, |machine| {
        let status = status.machines().find(|each| each.id == machine.id);
        status.map_or((false, machine.outdated), |it| (it.has_node, it.is_stale()))
    }))
}

impl ListedInstance {
    /// `standing` says whether a machine has a Node, and whether it is out of date.
    pub(crate) fn all(
        spec: &Cluster,
        Fleet { groups, machines, .. }: Fleet,
        standing: impl Fn(&Ec2Instance) -> (bool, bool),
    ) -> Vec<Self> {
        let describe = |machine: Ec2Instance| {
            let (has_node, is_stale) = standing(&machine);
            let scaling = groups.iter().find(|each| each.group == machine.group);
            Self {
                node_name: has_node.then(|| machine.id.clone()),
                status: match is_stale {
                    _ if machine.lifecycle.is_none()
                        && !machine.warm
                        && machine.karpenter.is_none() =>
                    {
                        "Detached"
                    }
                    true => "NeedsUpdate",
                    false => "UpToDate",
                },
                roles: Vec::from_iter(spec.group(&machine.group).map(|group| group.role.name())),
                instance_group: scaling.map_or(machine.group, |each| each.name.clone()),
                id: machine.id,
                internal_ip: machine.private_ip.unwrap_or_default(),
                external_ip: machine.public_ip.unwrap_or_default(),
                machine_type: machine.instance_type,
                state: machine.lifecycle.unwrap_or(machine.state),
            }
        };
        machines.into_iter().map(describe).collect()
    }
}
