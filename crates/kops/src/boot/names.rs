//! How the control plane is found: by DNS records, or by its load balancer's addresses.

use std::net::IpAddr;

use itertools::Itertools;
use kelson_check::Verdict;
use kelson_check::codes::{LOAD_BALANCER, NOT_JUDGED, STALE_ADDRESS, ZONE_NOT_DELEGATED};
use kelson_check::needs::{Fact, Need};
use kelson_manifest::Peer;
use kelson_model::kinds::LoadBalancer;
use kelson_model::survey::{DeployedBalancer, HostedZone, Record, encloses};
use kelson_model::{Attr, Key};
use kelson_protocol::ports;

use super::{Machine, Observed, fact};

/// What kOps puts into a record until dns-controller has the control plane's addresses.
const PLACEHOLDER: &str = "203.0.113.123";

/// What a record leads to.
pub(crate) enum Lead<'a> {
    Machines,
    Balancer(&'a DeployedBalancer),
    Elsewhere,
}

impl<'a> Observed<'a> {
    pub(super) fn zone(&self) -> Option<&'a HostedZone> {
        let id = self.account.inventory.answers.get(&self.stored.zone_key(), Attr::ZoneId)?;
        self.account.survey.zones.found()?.iter().find(|zone| zone.id == id)
    }

    /// Another zone than the cluster's that answers for `name` in the VPC, where the closest
    /// private zone does.
    fn shadow(&self, name: &str) -> Option<&'a HostedZone> {
        let survey = &self.account.survey;
        let (vpc, own) = (&survey.vpc.found()?.id, self.zone()?);
        let zones = survey.zones.found()?.iter().chain(&survey.foreign_zones);
        let answers = |zone: &&HostedZone| {
            zone.private
                && encloses(&zone.name, name)
                && zone.vpcs.found().is_some_and(|it| it.contains(vpc))
        };
        zones.filter(answers).max_by_key(|zone| zone.name.len()).filter(|zone| zone.id != own.id)
    }

    /// What the machines get for `name`.
    fn answer(&self, name: &str) -> (Fact, Lead<'a>) {
        let Some(shadow) = self.shadow(name) else { return self.record(name) };
        let (mut fact, lead) = self.record_in(Some(shadow), name);
        if fact.verdict != Verdict::Holds {
            let HostedZone { id, name: domain, .. } = shadow;
            fact.why = format!(
                "in the VPC the private zone {domain} ({id}) answers for it, and {}",
                fact.why
            );
            let hint = "disassociate that zone from the VPC, or make it the cluster's dnsZone with `kops edit cluster`";
            fact = fact.blame(ZONE_NOT_DELEGATED, hint);
        }
        (fact, lead)
    }

    /// Whether the cluster's record `name` leads to the control plane, and how.
    pub(crate) fn record(&self, name: &str) -> (Fact, Lead<'a>) {
        self.record_in(self.zone(), name)
    }

    fn record_in(&self, zone: Option<&'a HostedZone>, name: &str) -> (Fact, Lead<'a>) {
        let need = format!("the record {name}");
        let Some((zone, records)) = zone.and_then(|it| Some((it, it.records.found()?))) else {
            return (Fact::unknown(need, "its hosted zone was not seen"), Lead::Elsewhere);
        };
        let is_it = |it: &&Record| it.name == name && matches!(&*it.kind, "A" | "CNAME");
        let values = records.iter().filter(is_it).flat_map(|it| &it.values).collect_vec();
        let mut balancers = self.deployed.balancers.iter();
        let is_named = |it: &&DeployedBalancer| {
            values.iter().any(|value| value.ends_with(it.balancer.attr(Attr::DnsName)))
        };
        if let Some(balancer) = balancers.find(is_named) {
            return (Fact::holds(need, "it leads to the load balancer"), Lead::Balancer(balancer));
        }
        let rewrite = || {
            "dns-controller writes it: see why it does not with `kubectl -n kube-system logs \
             deploy/dns-controller`, on a control-plane node if need be"
        };
        let is_live = |address: &&&String| {
            let mut machines = self.deployed.machines.iter();
            machines.any(|it| it.addresses.contains(address) && self.stored.serves_api(&it.group))
        };
        let (live, stale): (Vec<&String>, Vec<_>) = values.iter().partition(is_live);
        let (id, stale) = (&zone.id, stale.iter().join(", "));
        let fact = match &values[..] {
            [] => Fact::fails(need, format!("hosted zone {id} has no record {name}"))
                .blame(STALE_ADDRESS, format!("{}; {}", self.update(), rewrite())),
            [value] if *value == PLACEHOLDER => {
                Fact::fails(need, format!("{name} still has kOps' placeholder, {PLACEHOLDER}"))
                    .blame(STALE_ADDRESS, rewrite())
            }
            [value, ..]
                if value.parse::<IpAddr>().is_err() && self.stored.has_classic_balancer() =>
            {
                return (Fact::unknown(need, format!("it leads to {value}")), Lead::Elsewhere);
            }
            [value, ..] if value.parse::<IpAddr>().is_err() => {
                let why =
                    format!("{name} leads to {value}, which is not the cluster's load balancer");
                let fact = Fact::unknown(need, why).blame(STALE_ADDRESS, self.update());
                return (fact, Lead::Elsewhere);
            }
            _ if stale.is_empty() => Fact::holds(need, "it has the control plane's addresses"),
            _ => {
                let why = format!("{name} has {stale}, where no control-plane node is");
                let fact =
                    if live.is_empty() { Fact::fails(need, why) } else { Fact::unknown(need, why) };
                fact.blame(STALE_ADDRESS, rewrite())
            }
        };
        (fact, Lead::Machines)
    }

    /// The machines' port that kOps puts behind this one of the API's load balancer.
    pub(super) fn port_behind(port: u16) -> Option<u16> {
        match port {
            ports::API | ports::API_PASSTHROUGH => Some(ports::API),
            ports::JOIN => Some(ports::JOIN),
            _ => None,
        }
    }

    /// Whether `balancer` passes `port` on to the control plane's.
    pub(crate) fn listener(&self, balancer: &DeployedBalancer, port: u16) -> Fact {
        let (need, name) = (format!("a listener on port {port}"), &balancer.balancer.name);
        let listener = balancer.listeners.iter().find(|listener| listener.port == port);
        let targets = listener.map(|it| self.deployed.target_groups.get(it.targets.as_str()));
        let why = match targets {
            None => format!("load balancer {name} has no listener on port {port}"),
            Some(Some(group)) if Some(group.port) == Self::port_behind(port) => {
                return Fact::holds(need, format!("it forwards to target group {}", group.name));
            }
            Some(_) => format!(
                "port {port} of load balancer {name} is not forwarded to the control plane's"
            ),
        };
        Fact::fails(need, why).blame(LOAD_BALANCER, self.update())
    }
}

impl Machine<'_> {
    pub(super) fn by_name(&self, name: &str, port: u16) -> Vec<Need> {
        if self.stored.uses_gossip() {
            let why = "the machines find it by gossip, which kelson cannot see";
            let hint = format!(
                "set topology.dns.type to None with `kops edit cluster {}`, or leave this unknown",
                self.stored.name()
            );
            let unknown = Fact::unknown("the control plane's address", why).blame(NOT_JUDGED, hint);
            return vec![fact(unknown), Need::ControlPlane(port)];
        }
        if self.stored.spec.text("topology.dns.type") == Some("None") {
            let why =
                format!("{} has no APIServerIPs, and the cluster has no DNS", self.template_name());
            let hint = format!("{}, now that the load balancer has addresses", self.update());
            return vec![fact(
                Fact::fails("the load balancer's addresses", why).blame(STALE_ADDRESS, hint),
            )];
        }
        let (record, lead) = self.answer(name);
        let mut needs = vec![Need::Resolve(name.to_owned()), fact(record)];
        needs.extend(match lead {
            Lead::Machines => vec![Need::ControlPlane(port)],
            Lead::Balancer(balancer) if !balancer.balancer.resource.internal => {
                let outside = Need::Download(vec![format!("https://{name}:{port}")]);
                vec![fact(self.listener(balancer, port)), outside, fact(self.admits_machines())]
            }
            Lead::Balancer(balancer) => {
                let subnets = balancer.balancer.resource.subnets.iter();
                self.through(balancer, subnets.map(|it| String::from(&it.subnet)).collect(), port)
            }
            Lead::Elsewhere => Vec::new(),
        });
        needs
    }

    /// A public load balancer's name leads to its public addresses, from inside the VPC too.
    fn admits_machines(&self) -> Fact {
        let need = "the load balancer's leave for the machines' public addresses";
        let mut access = self.stored.cluster.api.access.iter();
        if access.any(|it| matches!(&it.value, Peer::Cidr(range) if range.addr().is_ipv4() && range.prefix_len() == 0)) {
            return Fact::holds(need, "kubernetesApiAccess admits all");
        }
        let why =
            "they come to it from the internet, of which kubernetesApiAccess admits only a part";
        Fact::unknown(need, why).blame(
            NOT_JUDGED,
            "see that it has the addresses of the NAT gateways, or of the machines",
        )
    }

    /// `addresses` are those that the load balancer had at the last update.
    pub(super) fn by_address(&self, addresses: &[IpAddr], port: u16) -> Vec<Need> {
        let addresses = addresses.iter().filter_map(|it| match it {
            IpAddr::V4(address) => Some(address),
            IpAddr::V6(_) => None,
        });
        let addresses = addresses.unique().collect_vec();
        let held = |it: &DeployedBalancer| {
            addresses.iter().filter_map(|address| it.addresses.get(address).cloned()).collect_vec()
        };
        let balancer = self.deployed.balancers.iter().max_by_key(|it| held(it).len());
        let is_stale =
            |address: &&&_| balancer.is_none_or(|it| !it.addresses.contains_key(address));
        let stale = addresses.iter().filter(is_stale).join(", ");
        let need = "the load balancer's addresses";
        let why = format!(
            "APIServerIPs in its user data has {stale}, where no load balancer of the cluster is"
        );
        let hint = format!("{}, and then `{}`", self.update(), self.stored.roll_command());
        let Some((balancer, subnets)) =
            balancer.map(|it| (it, held(it))).filter(|it| !it.1.is_empty())
        else {
            return vec![fact(Fact::fails(need, why).blame(STALE_ADDRESS, hint))];
        };
        let current = if stale.is_empty() {
            Fact::holds(need, "APIServerIPs in its user data has them")
        } else {
            Fact::unknown(need, why).blame(STALE_ADDRESS, hint)
        };
        [vec![fact(current)], self.through(balancer, subnets, port)].concat()
    }

    fn through(&self, balancer: &DeployedBalancer, subnets: Vec<String>, port: u16) -> Vec<Need> {
        let key = Key::of::<LoadBalancer>(&balancer.balancer.name);
        vec![fact(self.listener(balancer, port)), Need::Balancer { key, subnets, port }]
    }
}
