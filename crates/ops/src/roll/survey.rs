//! One look at each group's machines: which are out of date, and why.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kelson_aws::{Fleet, Machine, ScalingGroup, TemplateVersion};
use kelson_manifest::{Group, RollingUpdate};
use kelson_model::kinds::LaunchTemplate;
use kelson_protocol::assets::Versions;
use kelson_protocol::{KubernetesVersion, Role, Sha256, tags};
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::Value;

use super::reasons::{self, Launch};
use crate::health::{is_ready, serving};
use crate::{Error, Event, Kubernetes, Result, Session, Subject};

/// With this annotation, anyone can have a Node replaced by the next roll.
const NEEDS_UPDATE: &str = "kops.k8s.io/needs-update";
const READS_AT_ONCE: usize = 8;

/// A cluster's groups, in the order in which they are rolled.
#[derive(Clone, Debug)]
pub struct Survey {
    /// Those of the manifest that have an Auto Scaling group.
    pub cohorts: Vec<Cohort>,
}

/// One group and its machines.
#[derive(Clone, Debug)]
pub struct Cohort {
    /// The group's name.
    pub name: String,
    /// Its role.
    pub role: Role,
    /// Its `rollingUpdate`.
    pub pace: RollingUpdate,
    /// Its Auto Scaling group.
    pub scaling: ScalingGroup,
    /// Its machines, but for those that are leaving or that somebody has set aside.
    pub machines: Vec<Candidate>,
}

/// One machine.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// Its ID, which is also the name of its Node.
    pub id: String,
    /// Where it stands in its group.
    pub place: Place,
    /// Why it is out of date, if it is.
    pub reasons: Vec<String>,
    /// Whether it has a Node.
    pub has_node: bool,
    /// Whether its Node is ready, if it should have one and the API was asked.
    pub ready: Option<bool>,
    /// Whether its Node takes no new pods.
    pub cordoned: bool,
    /// What it runs, if its configuration is known.
    pub versions: Option<Versions>,
}

/// Where a machine stands in its group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    /// It counts towards the group's size.
    #[default]
    Serving,
    /// A roll took it out of the group, which has started a successor.
    Detached,
    /// It waits in the warm pool.
    Warm,
}

impl Candidate {
    /// Whether it is out of date.
    pub fn is_stale(&self) -> bool {
        !self.reasons.is_empty()
    }

    /// Whether it takes up a place in its group and does no work there.
    pub(super) fn is_broken(&self) -> bool {
        self.place == Place::Serving && self.ready == Some(false)
    }
}

impl Survey {
    /// Looks at the machines, and with `kubernetes` at their Nodes too. It writes nothing.
    pub async fn of(subject: &Subject, kubernetes: Option<&Kubernetes>) -> Result<Self> {
        let nodes = async {
            let Some(kubernetes) = kubernetes else { return Ok(None) };
            let nodes = kubernetes.list::<Node>(ListParams::default(), |_| true).await?;
            Ok::<_, Error>(Some(nodes.into_iter().map(|node| (node.name_any(), node)).collect()))
        };
        let (evidence, nodes) = tokio::try_join!(Evidence::of(subject), nodes)?;
        let groups = subject.cluster.groups.iter();
        let mut cohorts: Vec<_> =
            groups.filter_map(|group| evidence.cohort(subject, group, nodes.as_ref())).collect();
        // Of one role, a group with a broken machine is first: no other may lose one before that.
        cohorts.sort_by_cached_key(|cohort| {
            let is_sound = !cohort.machines.iter().any(Candidate::is_broken);
            (cohort.role != Role::Bastion, cohort.role, is_sound, cohort.name.clone())
        });
        Ok(Self { cohorts })
    }

    /// The same, but an API that does not answer is only a warning.
    pub async fn lenient(
        session: &Session,
        subject: &Subject,
        kubernetes: Option<&Kubernetes>,
    ) -> Result<Self> {
        match Self::of(subject, kubernetes).await {
            Err(silence @ Error::Kubernetes { .. }) => {
                session.emit(Event::Warning(&silence.in_short()));
                Self::of(subject, None).await
            }
            survey => survey,
        }
    }

    /// The machines of every group.
    pub fn machines(&self) -> impl Iterator<Item = &Candidate> {
        self.cohorts.iter().flat_map(|cohort| &cohort.machines)
    }

    pub(super) fn machines_of(&self, role: Role) -> impl Iterator<Item = &Candidate> {
        self.cohorts
            .iter()
            .filter(move |cohort| cohort.role == role)
            .flat_map(|cohort| &cohort.machines)
    }

    pub(super) fn cohort(&self, name: &str) -> Option<&Cohort> {
        self.cohorts.iter().find(|cohort| cohort.name == name)
    }

    /// Whether no member runs the Kubernetes and the etcd that are `wanted` yet.
    pub(super) fn awaits_upgrade(&self, wanted: &Versions) -> bool {
        let mut running =
            self.machines_of(Role::ControlPlane).filter_map(|it| it.versions.as_ref());
        running.all(|runs| (runs.kubernetes, &runs.etcd) != (wanted.kubernetes, &wanted.etcd))
    }
}

/// Stored configurations by hash. They are plain JSON here, since another release may have
/// written them.
pub(crate) struct Configs(BTreeMap<Sha256, Value>);

impl Configs {
    /// Reads the configurations with these groups and hashes.
    pub(crate) async fn read<'a>(
        subject: &Subject,
        which: impl Iterator<Item = (&'a str, Sha256)>,
    ) -> Result<Self> {
        let (bucket, location) = (subject.store.bucket(), subject.store.location());
        let read = async |(group, hash)| {
            let config = bucket.get_json(&location.node_config(group, hash)).await;
            config.map(|config| (hash, config.unwrap_or_default()))
        };
        let reads = stream::iter(which.collect::<BTreeSet<_>>()).map(read);
        Ok(Self(reads.buffer_unordered(READS_AT_ONCE).try_collect().await?))
    }

    /// What a machine's configuration has it run.
    pub(crate) fn versions(&self, machine: &Machine) -> Option<Versions> {
        serde_json::from_value(self.0.get(&machine.config?)?.get("versions")?.clone()).ok()
    }
}

/// What AWS knows of how the machines were launched, and how they would be now.
struct Evidence {
    fleet: Fleet,
    templates: BTreeMap<TemplateVersion, Option<LaunchTemplate>>,
    configs: Configs,
}

impl Evidence {
    async fn of(subject: &Subject) -> Result<Self> {
        let fleet = subject.cloud.fleet(&subject.cluster.name).await?;
        let outdated = fleet.machines.iter().filter(|machine| machine.outdated);
        let sources = outdated.filter_map(|machine| machine.source.as_ref());
        let versions: BTreeSet<_> =
            sources.flat_map(|source| [source.clone(), source.latest()]).collect();
        let read = async |version: TemplateVersion| {
            subject.cloud.template(&version).await.map(|template| (version, template))
        };
        let reads = stream::iter(versions).map(read).buffer_unordered(READS_AT_ONCE);
        let templates: BTreeMap<_, _> = reads.try_collect().await?;

        let of_machines = fleet.machines.iter().filter_map(|it| Some((&*it.group, it.config?)));
        let of_templates = templates.values().flatten().filter_map(|template| {
            Some((template.machine_tags.get(tags::INSTANCE_GROUP)?.as_str(), config_of(template)?))
        });
        let configs = Configs::read(subject, of_machines.chain(of_templates)).await?;
        Ok(Self { fleet, templates, configs })
    }

    fn cohort(
        &self,
        subject: &Subject,
        group: &Group,
        nodes: Option<&BTreeMap<String, Node>>,
    ) -> Option<Cohort> {
        let scaling = self.fleet.groups.iter().find(|scaling| scaling.group == *group.name)?;
        let agent =
            subject.state.agents.as_ref().and_then(|pins| pins.value.get(&group.machine.arch));
        let aside =
            self.fleet.machines.iter().filter(|it| it.group == *group.name && !it.is_ending());
        let aside = aside.filter_map(|machine| match machine {
            Machine { detached: true, .. } => Some((machine, Place::Detached)),
            Machine { warm: true, .. } => Some((machine, Place::Warm)),
            _ => None,
        });
        let placed =
            serving(&self.fleet, group).map(|machine| (machine, Place::Serving)).chain(aside);
        let machines = placed.map(|(machine, place)| {
            let mut candidate = Candidate {
                id: machine.id.clone(),
                place,
                reasons: self.changes_since_launch(machine, agent.copied()),
                versions: self.configs.versions(machine),
                ..Candidate::default()
            };
            if place == Place::Detached {
                candidate.reasons.push("it is detached".to_owned());
            }
            if let Some(nodes) = nodes.filter(|_| group.role.is_node() && place != Place::Warm) {
                candidate.hear(nodes.get(&machine.id));
            }
            candidate
        });
        Some(Cohort {
            name: group.name.to_string(),
            role: group.role,
            pace: group.rolling_update,
            scaling: scaling.clone(),
            machines: machines.collect(),
        })
    }

    /// There are none if its template was changed and then changed back.
    fn changes_since_launch(&self, machine: &Machine, agent: Option<Sha256>) -> Vec<String> {
        if !machine.outdated {
            return Vec::new();
        }
        let launch = |version: &TemplateVersion| {
            let template = self.templates.get(version)?.as_ref()?;
            let config =
                config_of(template).and_then(|hash| Some((hash, self.configs.0.get(&hash)?)));
            Some(Launch { template, config })
        };
        let both = machine.source.as_ref().and_then(|it| launch(it).zip(launch(&it.latest())));
        match both {
            Some((then, now)) => reasons::between(then, now, agent),
            None => vec!["its launch template is gone".to_owned()],
        }
    }
}

impl Candidate {
    /// Adds what its Node says.
    fn hear(&mut self, node: Option<&Node>) {
        (self.has_node, self.ready) = (node.is_some(), Some(node.is_some_and(is_ready)));
        let Some(node) = node else { return };
        self.cordoned = node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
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

fn kubelet_of(node: &Node) -> Option<KubernetesVersion> {
    let version = &node.status.as_ref()?.node_info.as_ref()?.kubelet_version;
    version.split(['-', '+']).next()?.parse().ok()
}

fn config_of(template: &LaunchTemplate) -> Option<Sha256> {
    template.machine_tags.get(tags::CONFIG)?.parse().ok()
}
