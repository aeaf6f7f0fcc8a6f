//! Evaluates each group's boot steps in each of its subnets, and then what a Node needs to be of use.

mod downloads;
mod peers;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use kelson_addons::Protocol;
use kelson_iam::Partition;
use kelson_manifest::{Group, Spanned};
use kelson_model::GroupModel;
use kelson_model::survey::Traffic;
use kelson_protocol::steps::{AgentStep, Need, Permission, StepId, Target};
use kelson_protocol::{NodeConfig, Role, ports};

use self::peers::Peers;
use crate::access::InstanceRole;
use crate::codes::PATH_UNKNOWN;
use crate::network::{Distinctions, Host, Origin, Remote, describe};
use crate::outcome::{Outcome, Outcomes, Requirer};
use crate::report::{Destination, Site, Verdict};
use crate::world::World;

const HTTPS: u16 = 443;
/// Cilium's health probes and Hubble, without which pods still reach each other.
const ONLY_OBSERVING: [Protocol; 3] = [Protocol::Icmp, Protocol::Tcp(4240), Protocol::Tcp(4244)];

pub(crate) fn check(world: &World<'_>, out: &mut Outcomes) {
    let (machines, is_stocked) = (InstanceRole::all(world), is_stocked(world));
    let mut sites = Vec::new();
    for ((group, placed), machine) in world.groups().zip(&machines) {
        let Some(config) = &placed.config else { continue };
        for subnet in &group.subnets {
            sites.push(GroupInSubnet {
                world,
                group,
                placed,
                config,
                machine,
                signer: &machines[0],
                is_stocked,
                subnet,
                host: world.machine(group, placed, subnet),
            });
        }
    }
    let distinctions = Distinctions::of(&world.network);
    let peers = |has_role: fn(Role) -> bool| {
        Peers::of(sites.iter().filter(|site| has_role(site.group.role)), &distinctions)
    };
    let (control_plane, everyone) =
        (peers(|role| role == Role::ControlPlane), peers(Role::is_node));
    let between_nodes = between_nodes(world);
    let charts = downloads::chart_sources(world.cluster);
    for site in &sites {
        site.boot(&control_plane, out);
        if !site.group.role.is_node() {
            continue;
        }
        site.install_packages(out);
        site.pull_images(out);
        site.fetch_charts(&charts, out);
        site.reach_session_manager(out);
        site.join_network(&everyone, &between_nodes, out);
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

struct GroupInSubnet<'a> {
    world: &'a World<'a>,
    group: &'a Group,
    placed: &'a GroupModel,
    config: &'a NodeConfig,
    machine: &'a InstanceRole<'a>,
    /// The role of the first control-plane node, which signs the links that workers download by.
    signer: &'a InstanceRole<'a>,
    /// Whether no asset has to come from upstream.
    is_stocked: bool,
    subnet: &'a Spanned<String>,
    /// `None` if the subnet was not seen.
    host: Option<Host<'a>>,
}

impl GroupInSubnet<'_> {
    fn subject(&self, step: &'static str, purpose: &'static str) -> Requirer<'_> {
        Requirer {
            noun: "instance group",
            name: &self.group.name,
            subnet: Some(self.subnet),
            step,
            purpose,
            essential: true,
            span: self.subnet.span,
        }
    }

    fn tracing(&self, trace: impl FnOnce(&Host<'_>) -> Outcome) -> Outcome {
        self.host.as_ref().map_or_else(|| Outcome::unseen(format!("subnet {}", self.subnet)), trace)
    }

    fn boot(&self, control_plane: &Peers<'_>, out: &mut Outcomes) {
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
            Target::Service { service, region } => {
                let (site, name) =
                    (if *service == "s3" { Site::S3 } else { Site::Apis }, service.to_uppercase());
                let host = self.world.partition().host(service, region);
                let outcome = self.past_proxy(&host, self.service(service, region, port).0);
                (name.clone(), outcome.toward(Destination::Outside(site, name)))
            }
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

    /// Adds to a failure to reach `host` directly why the proxy does not carry that connection.
    fn past_proxy(&self, host: &str, mut outcome: Outcome) -> Outcome {
        if outcome.verdict == Verdict::Fails
            && let Some(entry) = self.config.host.proxy.as_ref().and_then(|it| it.exclude_for(host))
            && let Some(blame) = &mut outcome.blame
        {
            outcome.why = format!("the proxy is bypassed for {entry}, and {}", outcome.why);
            blame.hint = format!("take {entry} out of egressProxy.excludes; or {}", blame.hint);
        }
        outcome
    }

    fn reach_all(&self, peers: &Peers<'_>, traffic: &Traffic) -> Outcome {
        self.tracing(|from| {
            let outcomes = peers.sample(&self.group.name, from).map(|peer| match peer {
                Some(to) => self.world.network.between(from, to, traffic),
                None => Outcome::unseen("another group's subnet"),
            });
            Outcome::worst(outcomes).unwrap_or_else(|| Outcome::holds("there is no other machine"))
        })
        .toward(Destination::Peers)
    }

    fn service(&self, service: &str, region: &str, port: u16) -> (Outcome, Origin<'_>) {
        let partition = self.world.partition();
        // IAM is global, and so is the name of its endpoint.
        let name = if service == "iam" {
            "com.amazonaws.iam".to_owned()
        } else {
            partition.endpoint_service(service, region)
        };
        // An endpoint's private DNS covers only its own name. GovCloud's plain names are FIPS.
        let fips = format!("{name}-fips");
        let names = match (self.world.model.fips, service) {
            (false, _) => vec![name],
            (true, "ec2" | "sts") if partition != Partition::AwsUsGov => vec![fips],
            (true, _) => vec![name, fips],
        };
        match &self.host {
            Some(host) => self.world.network.to_service(host, &names, port),
            None => (Outcome::unseen(format!("subnet {}", self.subnet)), Origin::Unknown),
        }
    }

    fn origin(&self, permission: &Permission) -> Origin<'_> {
        let service = permission.action.split(':').next().unwrap_or_default();
        let region = if service == "s3" {
            &self.world.model.state.region
        } else {
            &*self.world.cluster.region
        };
        // The calls to KMS are made by S3 and EBS, in the machine's name.
        if service == "kms" { Origin::Unknown } else { self.origin_at(service, region) }
    }

    fn origin_at(&self, service: &str, region: &str) -> Origin<'_> {
        let host = self.world.partition().host(service, region);
        match &self.config.host.proxy {
            Some(proxy) if proxy.carries(&host) => Origin::Unknown,
            _ => self.service(service, region, HTTPS).1,
        }
    }

    /// A host by its name. One that is the user's `own` may be inside the company's network.
    fn host_named(&self, name: &str, port: u16, own: bool) -> Outcome {
        let network = &self.world.network;
        if let Ok(address) = name.parse::<Ipv4Addr>() {
            return self
                .tracing(|from| network.to(from, Remote::Address(address), &Traffic::tcp(port)));
        }
        let labels: Vec<_> = name
            .strip_suffix(self.world.partition().dns_suffix())
            .unwrap_or_default()
            .split('.')
            .collect();
        match labels[..] {
            [.., "dkr", "ecr", region, ""] => {
                let parts = ["ecr.api", "ecr.dkr", "s3"]
                    .map(|service| self.service(service, region, port).0);
                return Outcome::worst(parts).unwrap_or_else(|| Outcome::unseen(name));
            }
            [.., "s3", region, ""] => return self.service("s3", region, port).0,
            [.., "s3", ""] => return self.service("s3", &self.world.cluster.region, port).0,
            _ => {}
        }
        let outcome = self.tracing(|from| network.to(from, Remote::Internet, &Traffic::tcp(port)));
        if own && outcome.verdict == Verdict::Fails {
            let why = format!(
                "{}, so {name} has to be on a private network, where kelson cannot find it",
                outcome.why
            );
            return Outcome {
                path: outcome.path,
                ..Outcome::unknown(why).blame(
                    PATH_UNKNOWN,
                    name,
                    format!("see that the machines reach {name}"),
                )
            };
        }
        outcome
    }

    fn proxy(&self, host: &str, port: u16) -> Outcome {
        let outcome = self
            .host_named(host, port, true)
            .toward(Destination::Outside(Site::Proxy, host.to_owned()));
        if outcome.verdict != Verdict::Holds {
            return outcome;
        }
        let hint =
            "see that it lets the machines through to AWS, the registries and the download sites";
        let unknown =
            Outcome::unknown(format!("kelson cannot see what the proxy {host} lets through"));
        Outcome { path: outcome.path, to: outcome.to, ..unknown.blame(PATH_UNKNOWN, host, hint) }
    }

    fn join_network(
        &self,
        everyone: &Peers<'_>,
        traffic: &[(Traffic, &'static str, bool)],
        out: &mut Outcomes,
    ) {
        for (traffic, purpose, essential) in traffic {
            let subject = Requirer {
                essential: *essential,
                ..self.subject("pod-network", "join the pod network")
            };
            out.need(
                subject,
                format!("{} to every Node, for {purpose}", describe(traffic)),
                self.reach_all(everyone, traffic),
            );
        }
        if self.group.role.serves_api() {
            let traffic = Traffic::tcp(ports::KUBELET);
            let need = format!("{} to every kubelet", describe(&traffic));
            out.need(
                self.subject("reach-kubelets", "serve logs and exec"),
                need,
                self.reach_all(everyone, &traffic),
            );
        }
    }
}
