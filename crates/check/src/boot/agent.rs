//! The agent's boot steps, and then what a Node needs to be of use.

use std::collections::BTreeMap;

use kelson_addons::Protocol;
use kelson_model::survey::Traffic;
use kelson_protocol::steps::{AgentStep, Need, Permission, StepId, Target};
use kelson_protocol::{NodeConfig, Role};

use super::downloads;
use super::peers::Peers;
use super::site::GroupInSubnet;
use crate::access::InstanceRole;
use crate::network::Distinctions;
use crate::outcome::{Outcome, Outcomes, Requirer};
use crate::report::{Destination, Site};
use crate::world::World;

/// Cilium's health probes and Hubble, without which pods still reach each other.
const ONLY_OBSERVING: [Protocol; 3] = [Protocol::Icmp, Protocol::Tcp(4240), Protocol::Tcp(4244)];

pub(crate) fn check(world: &World<'_>, out: &mut Outcomes) {
    let (machines, is_stocked) = (InstanceRole::all(world), is_stocked(world));
    let mut boots = Vec::new();
    for machine in &machines {
        let Some(config) = &machine.placed.config else { continue };
        let boot = |site| AgentBoot { site, config, signer: &machines[0], is_stocked };
        boots.extend(GroupInSubnet::all(machine, &config.host).map(boot));
    }
    let distinctions = Distinctions::of(&world.network);
    let peers = |has_role| Peers::of(boots.iter().map(|it| &it.site), has_role, &distinctions);
    let (control_plane, everyone) =
        (peers(|role| role == Role::ControlPlane), peers(Role::is_node));
    let between_nodes = between_nodes(world);
    let charts = downloads::chart_sources(world.cluster);
    for boot in &boots {
        boot.steps(&control_plane, out);
        if !boot.group.role.is_node() {
            continue;
        }
        boot.install_packages(out);
        boot.pull_images(out);
        boot.fetch_charts(&charts, out);
        boot.reach_session_manager(out);
        boot.join_network(&everyone, &between_nodes, out);
    }
}

/// Whether the state holds every asset of every group.
fn is_stocked(world: &World<'_>) -> bool {
    let (Some(held), state) = (world.survey.assets.found(), &world.model.state) else {
        return false;
    };
    world.groups().all(|(group, placed)| {
        let wanted = placed.config.iter().flat_map(|config| {
            config.programs().map(|it| config.versions.asset(it, group.machine.arch))
        });
        wanted.into_iter().all(|asset| held.contains(&state.asset(asset.path())))
    })
}

/// The traffic between all Nodes, what it is for, and whether pods are cut off without it.
fn between_nodes(world: &World<'_>) -> Vec<(Traffic, &'static str, bool)> {
    let ports = kelson_addons::select(world.cluster).into_iter().flat_map(|addon| addon.ports());
    let mut all: Vec<_> = ports
        .map(|port| {
            let traffic = match port.protocol {
                Protocol::Tcp(port) => Traffic::tcp(port),
                Protocol::Udp(port) => Traffic::udp(port),
                Protocol::Icmp => Traffic { protocol: Some(Traffic::ICMP), ..Traffic::ALL },
                Protocol::Ip(number) => Traffic { protocol: Some(number), ..Traffic::ALL },
            };
            (traffic, port.purpose, !ONLY_OBSERVING.contains(&port.protocol))
        })
        .collect();
    let cni = &*world.cluster.cni;
    if cni.uses_vpc_addresses() || matches!(cni, kelson_manifest::Cni::Kubenet) {
        all.push((Traffic::udp(53), "pods' DNS, which crosses the VPC unwrapped", true));
    }
    all
}

#[derive(derive_more::Deref)]
pub(super) struct AgentBoot<'a> {
    #[deref]
    site: GroupInSubnet<'a>,
    pub(super) config: &'a NodeConfig,
    /// The role of the first control-plane node, which signs the links that workers download by.
    signer: &'a InstanceRole<'a>,
    /// Whether no asset has to come from upstream.
    is_stocked: bool,
}

impl AgentBoot<'_> {
    fn steps(&self, control_plane: &Peers<'_>, out: &mut Outcomes) {
        let machine = self.machine;
        // A worker gets its agent without saying who it is.
        let first_signed = if self.group.role.reads_state() {
            StepId::FetchAgent
        } else {
            StepId::Agent(AgentStep::ReadConfig)
        };
        let mut origins = BTreeMap::new();
        for step in &self.placed.steps {
            let subject = self.subject(step.id.name(), step.id.purpose());
            if step.id == first_signed {
                machine.credentials(subject, out);
            }
            for need in &step.needs {
                match need {
                    Need::Resolve(name) => {
                        let outcome = crate::dns::resolves(self.world, self.host.as_ref());
                        out.need(subject, format!("resolve {name}"), outcome);
                    }
                    Need::Reach { to, port } => {
                        let (whom, outcome) = self.reach(to, *port, control_plane);
                        out.need(subject, format!("TCP {port} to {whom}"), outcome);
                    }
                    Need::Allowed(permission) => {
                        let service = permission.action.split(':').next();
                        let origin =
                            origins.entry(service).or_insert_with(|| self.origin(permission));
                        machine.may(subject, permission, origin, out);
                    }
                }
            }
            if !self.group.role.reads_state() {
                self.download(step.id, subject, out);
            }
        }
    }

    /// A worker downloads by links that a control-plane node signed, so S3 judges that node's role,
    /// coming from the worker's subnet.
    fn download(&self, step: StepId, subject: Requirer<'_>, out: &mut Outcomes) {
        let state = &self.world.model.state;
        let folder = match step {
            StepId::FetchAgent => state.agents(),
            StepId::Agent(AgentStep::InstallAssets) => state.assets(),
            StepId::Agent(_) => return,
        };
        let resource = state.arn(&format!("{folder}*"));
        let permission =
            Permission { action: "s3:GetObject", resource, condition: None, reason: "" };
        self.signer.may(subject, &permission, &self.origin(&permission), out);
    }

    fn reach(&self, to: &Target, port: u16, control_plane: &Peers<'_>) -> (String, Outcome) {
        match to {
            Target::ControlPlane => {
                ("the control plane".to_owned(), self.reach_all(control_plane, &Traffic::tcp(port)))
            }
            Target::Service { service, region } => self.reach_service(service, region, port),
            Target::AssetSource(host) if self.is_stocked => {
                (host.clone(), Outcome::holds("not needed: the state holds every asset"))
            }
            Target::AssetSource(host) => {
                let outcome = self.host_named(host, port, self.config.versions.mirror.is_some());
                let to = Destination::Outside(Site::Downloads, host.clone());
                (host.clone(), self.past_proxy(host, outcome).toward(to))
            }
            Target::Proxy(host) => (format!("the proxy {host}"), self.proxy(host, port)),
        }
    }
}
