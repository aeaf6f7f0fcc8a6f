//! One look at each group's machines: which are out of date, and why.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kelson_aws::{Ec2Instance, Fleet, ScalingGroup, TemplateVersion};
use kelson_manifest::{Group, RollingUpdate};
use kelson_model::kinds::LaunchTemplate;
use kelson_protocol::assets::Versions;
use kelson_protocol::{KubernetesVersion, Role, Sha256, tags};
use kube::ResourceExt;
use kube::api::ListParams;

use super::readiness::{is_cordoned, is_ready, serving};
use super::reasons::{Launch, changed_settings, changes_between};
use super::{KarpenterObjects, daemons};
use crate::cluster::{Kubernetes, NodeConfigs, OpenCluster};
use crate::{Error, Event, Result, Session};

/// With this annotation, anyone can have a Node replaced by the next roll.
const NEEDS_UPDATE: &str = "kops.k8s.io/needs-update";
const READS_AT_ONCE: usize = 8;

/// A cluster's groups, in the order in which they are rolled.
#[derive(Clone, Debug)]
pub struct FleetStatus {
    /// The groups of the manifest that have an Auto Scaling group or a NodePool.
    pub groups: Vec<GroupStatus>,
}

#[derive(Clone, Debug)]
pub struct GroupStatus {
    pub name: String,
    pub role: Role,
    pub(crate) rolling_update: RollingUpdate,
    /// Whether Karpenter launches and replaces its machines.
    pub(crate) is_pool: bool,
    /// The user's load balancers and target groups that its machines are in.
    pub(crate) balancers: BTreeSet<String>,
    pub scaling: ScalingGroup,
    /// The machines, but for those that are leaving or that somebody has set aside.
    pub machines: Vec<InstanceStatus>,
}

#[derive(Clone, Debug, Default)]
pub struct InstanceStatus {
    /// The instance's ID, which is also the name of its Node.
    pub id: String,
    pub address: Option<String>,
    pub lifecycle: LifecycleState,
    /// Why the machine is out of date, if it is.
    pub reasons: Vec<String>,
    pub has_node: bool,
    /// Whether the Node is ready, if there should be one and the API was asked.
    pub ready: Option<bool>,
    pub cordoned: bool,
    /// What the machine runs, if its configuration is known.
    pub versions: Option<Versions>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LifecycleState {
    /// The machine counts towards the group's size.
    #[default]
    Serving,
    /// A roll took the machine out of the group, which has started a successor.
    Detached,
    Warm,
}

impl GroupStatus {
    /// Whether the group has as many working machines as it aims for.
    pub(crate) fn is_whole(&self) -> bool {
        let serving = self.machines.iter().filter(|it| it.lifecycle == LifecycleState::Serving);
        serving.filter(|machine| !machine.is_broken()).count() >= self.scaling.desired as usize
    }
}

impl InstanceStatus {
    pub fn is_stale(&self) -> bool {
        !self.reasons.is_empty()
    }

    /// Whether the machine takes up a place in its group and does no work there.
    pub(crate) fn is_broken(&self) -> bool {
        self.lifecycle == LifecycleState::Serving && self.ready == Some(false)
    }
}

impl FleetStatus {
    /// Looks at the machines, and with `kubernetes` at their Nodes too.
    pub(crate) async fn of(cluster: &OpenCluster, kubernetes: Option<&Kubernetes>) -> Result<Self> {
        let nodes = async {
            let Some(kubernetes) = kubernetes else { return Ok(None) };
            let nodes = kubernetes.list::<Node>(ListParams::default(), |_| true).await?;
            Ok::<_, Error>(Some(nodes.into_iter().map(|node| (node.name_any(), node)).collect()))
        };
        let daemons = async {
            let Some(kubernetes) = kubernetes else { return Ok(BTreeMap::new()) };
            daemons::outdated(kubernetes).await
        };
        let karpenter = async {
            let Some(kubernetes) = kubernetes else { return Ok(KarpenterObjects::default()) };
            KarpenterObjects::of(kubernetes, &cluster.spec).await
        };
        let (history, nodes, daemons, karpenter) = tokio::try_join!(
            LaunchHistory::of(cluster),
            nodes,
            Box::pin(daemons),
            Box::pin(karpenter),
        )?;
        let drifted: BTreeMap<_, _> = karpenter
            .claims()
            .filter_map(|(_, instance, drift)| Some((instance, drift?)))
            .collect();
        let groups = cluster.spec.groups.iter();
        let mut groups: Vec<_> =
            groups.filter_map(|group| history.group(cluster, group, nodes.as_ref())).collect();
        for machine in groups.iter_mut().flat_map(|group| &mut group.machines) {
            let outdated = daemons.get(&machine.id).into_iter().flatten();
            machine.reasons.extend(outdated.map(|name| format!("its pod of {name}")));
            if let Some(reason) = drifted.get(&*machine.id).filter(|_| !machine.is_stale()) {
                machine.reasons.push(format!("Karpenter finds that it has drifted ({reason})"));
            }
        }
        // Of one role, a group with a broken machine is first: no other may lose one before that.
        groups.sort_by_cached_key(|group| {
            let is_sound = !group.machines.iter().any(InstanceStatus::is_broken);
            (group.role != Role::Bastion, group.role, group.is_pool, is_sound, group.name.clone())
        });
        Ok(Self { groups })
    }

    /// Looks as [`Self::of`] does, but an API that does not answer is only a warning.
    pub(crate) async fn lenient(
        session: &Session,
        cluster: &OpenCluster,
        kubernetes: Option<&Kubernetes>,
    ) -> Result<Self> {
        match Self::of(cluster, kubernetes).await {
            Err(silence @ Error::Kubernetes { .. }) => {
                session.emit(Event::Warning(&silence.in_short()));
                Self::of(cluster, None).await
            }
            status => status,
        }
    }

    pub fn machines(&self) -> impl Iterator<Item = &InstanceStatus> {
        self.groups.iter().flat_map(|group| &group.machines)
    }

    pub(crate) fn machines_of(&self, role: Role) -> impl Iterator<Item = &InstanceStatus> {
        self.groups.iter().filter(move |group| group.role == role).flat_map(|group| &group.machines)
    }

    pub(crate) fn group(&self, name: &str) -> Option<&GroupStatus> {
        self.groups.iter().find(|group| group.name == name)
    }

    /// Whether no control-plane node runs the Kubernetes and the etcd that are `wanted` yet.
    pub(crate) fn awaits_upgrade(&self, wanted: &Versions) -> bool {
        let mut running =
            self.machines_of(Role::ControlPlane).filter_map(|it| it.versions.as_ref());
        running.all(|runs| (runs.kubernetes, &runs.etcd) != (wanted.kubernetes, &wanted.etcd))
    }
}

/// What AWS knows of how the machines were launched, and how they would be now.
struct LaunchHistory {
    fleet: Fleet,
    templates: BTreeMap<TemplateVersion, Option<LaunchTemplate>>,
    configs: NodeConfigs,
}

impl LaunchHistory {
    async fn of(cluster: &OpenCluster) -> Result<Self> {
        let fleet = cluster.fleet().await?;
        let outdated = fleet.machines.iter().filter(|machine| machine.outdated);
        let sources = outdated.filter_map(|machine| machine.source.as_ref());
        let versions: BTreeSet<_> =
            sources.flat_map(|source| [source.clone(), source.latest()]).collect();
        let read = async |version: TemplateVersion| {
            cluster.cloud.template(&version).await.map(|template| (version, template))
        };
        let reads = stream::iter(versions).map(read).buffer_unordered(READS_AT_ONCE);
        let templates: BTreeMap<_, _> = reads.try_collect().await?;

        let of_machines = fleet.machines.iter().filter_map(|it| Some((&*it.group, it.config?)));
        let of_pools = fleet.pools.iter().map(|pool| &pool.template);
        let of_templates = templates.values().flatten().chain(of_pools).filter_map(|template| {
            Some((template.machine_tags.get(tags::INSTANCE_GROUP)?.as_str(), config_of(template)?))
        });
        let configs = NodeConfigs::read(cluster, of_machines.chain(of_templates)).await?;
        Ok(Self { fleet, templates, configs })
    }

    fn group(
        &self,
        cluster: &OpenCluster,
        group: &Group,
        nodes: Option<&BTreeMap<String, Node>>,
    ) -> Option<GroupStatus> {
        let scaling = self.fleet.groups.iter().find(|scaling| scaling.group == *group.name)?;
        let agent = cluster.state.header.agents.get(&group.machine.arch);
        let aside =
            self.fleet.machines.iter().filter(|it| it.group == *group.name && !it.is_ending());
        let aside = aside.filter_map(|machine| match machine {
            Ec2Instance { detached: true, .. } => Some((machine, LifecycleState::Detached)),
            Ec2Instance { warm: true, .. } => Some((machine, LifecycleState::Warm)),
            _ => None,
        });
        let placed = serving(&self.fleet, group)
            .map(|machine| (machine, LifecycleState::Serving))
            .chain(aside);
        let machines = placed.map(|(machine, lifecycle)| {
            let mut status = InstanceStatus {
                id: machine.id.clone(),
                address: machine.private_ip.clone(),
                lifecycle,
                reasons: self.changes_since_launch(machine, agent.copied()),
                versions: self.configs.versions(machine),
                ..InstanceStatus::default()
            };
            if lifecycle == LifecycleState::Detached {
                status.reasons.push("it is detached".to_owned());
            }
            if let Some(nodes) =
                nodes.filter(|_| group.role.is_node() && lifecycle != LifecycleState::Warm)
            {
                status.add_node(nodes.get(&machine.id));
            }
            status
        });
        let balancers =
            group.scaling.target_groups.iter().chain(&group.scaling.classic_load_balancers);
        Some(GroupStatus {
            balancers: balancers.map(ToString::to_string).collect(),
            name: group.name.to_string(),
            role: group.role,
            rolling_update: group.rolling_update,
            is_pool: group.karpenter.is_some(),
            scaling: scaling.clone(),
            machines: machines.collect(),
        })
    }

    /// A machine has no changes if its template was changed and then changed back.
    fn changes_since_launch(&self, machine: &Ec2Instance, agent: Option<Sha256>) -> Vec<String> {
        if !machine.outdated {
            return Vec::new();
        }
        if let Some((launched, pool)) =
            machine.karpenter.as_ref().zip(self.fleet.pool(&machine.group))
        {
            let [then, now] =
                [machine.config, config_of(&pool.template)].map(|hash| self.configs.0.get(&hash?));
            let settings = then.zip(now).map(|(then, now)| changed_settings(then, now));
            return [settings.unwrap_or_default(), pool.drift(launched)].concat();
        }
        let launch = |version: &TemplateVersion| {
            let template = self.templates.get(version)?.as_ref()?;
            let config =
                config_of(template).and_then(|hash| Some((hash, self.configs.0.get(&hash)?)));
            Some(Launch { template, config })
        };
        let both = machine.source.as_ref().and_then(|it| launch(it).zip(launch(&it.latest())));
        match both {
            Some((then, now)) => changes_between(then, now, agent),
            None => vec!["its launch template is gone".to_owned()],
        }
    }
}

impl InstanceStatus {
    fn add_node(&mut self, node: Option<&Node>) {
        (self.has_node, self.ready) = (node.is_some(), Some(node.is_some_and(is_ready)));
        let Some(node) = node else { return };
        self.cordoned = is_cordoned(node);
        if node.annotations().contains_key(NEEDS_UPDATE) {
            self.reasons.push(format!("its Node has the annotation {NEEDS_UPDATE}"));
        }
        // The join service gives a worker no kubelet that is newer than an API server.
        if let Some((versions, kubelet)) = self.versions.as_mut().zip(kubelet_of(node))
            && kubelet < versions.kubernetes
        {
            let wanted = std::mem::replace(&mut versions.kubernetes, kubelet);
            self.reasons.push(format!("kubelet {kubelet} -> {wanted}: it started in mid-upgrade"));
        }
    }
}

pub(crate) fn kubelet_of(node: &Node) -> Option<KubernetesVersion> {
    let version = &node.status.as_ref()?.node_info.as_ref()?.kubelet_version;
    version.split(['-', '+']).next()?.parse().ok()
}

fn config_of(template: &LaunchTemplate) -> Option<Sha256> {
    template.machine_tags.get(tags::CONFIG)?.parse().ok()
}
