//! Evaluates the [`Boot`] of machines that another tool has set up.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_model::Key;
use kelson_model::kinds::LoadBalancer;
use kelson_model::survey::Traffic;
use kelson_protocol::Role;

use super::HTTPS;
use super::downloads::{address, registry};
use super::peers::Peers;
use super::site::GroupInSubnet;
use crate::access::InstanceRole;
use crate::needs::{Boot, Fact, Need};
use crate::network::{Distinctions, Host};
use crate::outcome::{Outcome, Outcomes, Requirer};
use crate::report::{Destination, Site};
use crate::world::World;

/// The domains that only the internet leads to. Any other may be in the company's own network.
const PUBLIC: [&str; 8] = [
    "docker.io",
    "gcr.io",
    "ghcr.io",
    "github.com",
    "googleapis.com",
    "k8s.io",
    "public.ecr.aws",
    "quay.io",
];

pub(crate) fn check(world: &World<'_>, boots: &BTreeMap<String, Boot>, out: &mut Outcomes) {
    let machines = InstanceRole::all(world).into_iter().filter_map(|machine| {
        let boot = boots.get(&*machine.group.name)?;
        let needs = boot.steps.iter().flat_map(|step| &step.needs);
        let calls = needs.filter_map(|it| if let Need::Allowed(it) = it { Some(it) } else { None });
        Some((InstanceRole { calls: calls.collect(), ..machine }, boot))
    });
    let machines = machines.collect_vec();
    let sites = machines.iter().map(|(it, _)| GroupInSubnet::all(it, &it.group.host).collect_vec());
    let sites = sites.collect_vec();
    let distinctions = Distinctions::of(&world.network);
    let peers = |has_role| Peers::of(sites.iter().flatten(), has_role, &distinctions);
    let (control_plane, everyone) =
        (peers(|role| role == Role::ControlPlane), peers(Role::is_node));

    for ((machine, boot), sites) in machines.iter().zip(&sites) {
        let launch = Requirer { essential: boot.essential, ..Requirer::launch(machine.group) };
        boot.launch.iter().for_each(|fact| settle(launch, fact, out));
        let pod_network = boot.pod_network.iter().cloned();
        let pod_network = pod_network.map(|(it, why)| (it, why, boot.essential)).collect_vec();
        for site in sites {
            for step in &boot.steps {
                let essential = boot.essential && step.essential;
                let subject = Requirer { essential, ..site.subject(step.name, step.purpose) };
                step.needs.iter().for_each(|it| site.evaluate(subject, it, &control_plane, out));
            }
            if !pod_network.is_empty() {
                site.join_network(&everyone, &pod_network, out);
            }
        }
    }
}

fn settle(subject: Requirer<'_>, fact: &Fact, out: &mut Outcomes) {
    let Fact { need, verdict, why, blame } = fact.clone();
    let mut outcome = Outcome::new(verdict, &why);
    if let Some((code, hint)) = blame {
        outcome = outcome.blame(code, format!("{need} {why}"), hint);
    }
    out.need(subject, need, outcome);
}

fn is_own(host: &str) -> bool {
    !PUBLIC.iter().any(|domain| kelson_model::survey::encloses(domain, host))
}

impl GroupInSubnet<'_> {
    fn evaluate(
        &self,
        subject: Requirer<'_>,
        need: &Need,
        control_plane: &Peers<'_>,
        out: &mut Outcomes,
    ) {
        let (need, outcome) = match need {
            Need::Fact(fact) => return settle(subject, fact, out),
            Need::Credentials => return self.machine.credentials(subject, out),
            Need::Allowed(call) => return self.machine.may(subject, call, &self.origin(call), out),
            Need::Assume(identity, calls) => {
                if let Some(role) = self.machine.assume(subject, identity, calls, out) {
                    for call in calls {
                        role.may(subject, call, &self.origin(call), out);
                    }
                }
                return;
            }
            Need::Pull(image) => {
                let from = self.mirror_of(registry(image)).unwrap_or(registry(image));
                return self.pull(from, is_own(address(from).0), subject, out);
            }
            Need::Resolve(name) if self.through_proxy(name).is_some() => return,
            Need::Resolve(name) => {
                (format!("resolve {name}"), crate::dns::resolves(self.world, self.host.as_ref()))
            }
            Need::Service(service, region) => {
                let host = self.world.partition().host(service, region);
                self.through_proxy(&host).unwrap_or_else(|| {
                    let (name, outcome) = self.reach_service(service, region, HTTPS);
                    (format!("TCP {HTTPS} to {name}"), outcome)
                })
            }
            Need::ControlPlane(port) => (
                format!("TCP {port} to the control plane"),
                self.reach_all(control_plane, &Traffic::tcp(*port)),
            ),
            Need::Balancer { key, subnets, port } => (
                format!("TCP {port} to the API's load balancer"),
                self.balancer(key, subnets, *port),
            ),
            Need::Download(urls) => {
                let mirrors = urls.iter().map(|url| address(url));
                let tried =
                    mirrors.map(|it| self.reach_host((Site::Downloads, ""), it, is_own(it.0)));
                let Some(best) = tried.min_by_key(|(_, outcome)| outcome.verdict) else { return };
                best
            }
        };
        out.need(subject, need, outcome);
    }

    /// A machine tries each address in turn, so one that answers is enough.
    fn balancer(&self, key: &Key, subnets: &[String], port: u16) -> Outcome {
        let network = &self.world.network;
        let groups =
            self.world.model.get::<LoadBalancer>(key).into_iter().flat_map(|it| &it.groups);
        let groups = groups.map(String::from).collect_vec();
        let outcome = self.tracing(|from| {
            let hosts = subnets.iter().filter_map(|id| network.subnet(id));
            let hosts = hosts.filter_map(|subnet| Host::managed(subnet, groups.clone(), false));
            let outcomes = hosts.map(|to| network.between(from, &to, &Traffic::tcp(port)));
            let best = outcomes.min_by_key(|outcome| outcome.verdict);
            best.unwrap_or_else(|| Outcome::unseen("the load balancer's subnet"))
        });
        outcome.toward(Destination::Peers)
    }
}
