//! What the picture shows, and what is joined to what.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use kelson_manifest::{Cluster, Group, Peer, Scheme};
use kelson_protocol::Role;

use crate::network::{Hop, Network};
use crate::report::{Destination, Evaluation, Report, Site, Verdict};

/// A box in the picture. Those of one column are drawn in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Id<'a> {
    Clients,
    Balancer(Role),
    Subnet(&'a str),
    /// The machines of one instance group in one subnet.
    Group {
        subnet: &'a str,
        name: &'a str,
    },
    /// A NAT gateway in a zone.
    Nat {
        zone: &'a str,
        id: &'a str,
    },
    Gateway(&'a str),
    Endpoint(&'a str),
    /// One proxy or registry, by its name; or all sites of another kind.
    Outside(Site, &'a str),
}

pub(super) struct Vertex {
    pub(super) title: String,
    pub(super) details: BTreeSet<String>,
    pub(super) verdict: Verdict,
    /// Whether a connection from the machines gets no further than this.
    pub(super) is_dead_end: bool,
}

pub(super) struct Diagram<'a> {
    pub(super) cluster: &'a Cluster,
    network: &'a Network,
    /// The manifest's name of each subnet, by its ID.
    subnet_names: HashMap<&'a str, &'a str>,
    /// The groups in each subnet that has any, the control plane's first.
    pub(super) groups: BTreeMap<&'a str, Vec<&'a Group>>,
    pub(super) vertices: BTreeMap<Id<'a>, Vertex>,
    /// The worst verdict of the needs that pass between two vertices.
    pub(super) edges: BTreeMap<(Id<'a>, Id<'a>), Verdict>,
    /// A sentence for each cause of failure.
    pub(super) failures: Vec<String>,
}

impl<'a> Diagram<'a> {
    pub(super) fn of(cluster: &'a Cluster, Report { needs, network, .. }: &'a Report) -> Self {
        let failures = needs.iter().filter(|need| need.verdict == Verdict::Fails);
        let failures = failures
            .unique_by(|need| &need.why)
            .map(|need| format!("{} ({}): {}", need.subject, need.step, need.why));
        let mut diagram = Self {
            cluster,
            network,
            subnet_names: network.ids.iter().map(|(name, id)| (&**id, &**name)).collect(),
            groups: BTreeMap::new(),
            vertices: BTreeMap::new(),
            edges: BTreeMap::new(),
            failures: failures.collect(),
        };
        for group in cluster.groups.iter().sorted_by_key(|group| group.role) {
            diagram.add_group(group);
        }
        for need in needs {
            diagram.add_need(need);
        }
        diagram.add_untraced_clients();
        diagram
    }

    fn add(&mut self, id: Id<'a>, title: &str, detail: Option<String>) -> Id<'a> {
        let vertex = self.vertices.entry(id).or_insert_with(|| Vertex {
            title: title.to_owned(),
            details: BTreeSet::new(),
            verdict: Verdict::Holds,
            is_dead_end: false,
        });
        vertex.details.extend(detail);
        id
    }

    fn mark(&mut self, id: Id<'a>, verdict: Verdict) {
        self.vertices.entry(id).and_modify(|vertex| vertex.verdict = verdict.max(vertex.verdict));
    }

    fn join(&mut self, from: Id<'a>, to: Id<'a>, verdict: Verdict) {
        let edge = self.edges.entry((from, to)).or_insert(verdict);
        *edge = verdict.max(*edge);
    }

    fn add_group(&mut self, group: &'a Group) {
        let Group { name, min_size, max_size, .. } = group;
        let size = [**min_size, **max_size].iter().dedup().join(" to ");
        let detail = format!("{size} × {}", group.type_in_words());
        for subnet in self.cluster.subnets_of(group) {
            let range = self.network.subnet_named(&subnet.name).and_then(|found| found.cidr);
            let place = range.map(|it| it.to_string()).or(subnet.id().map(ToString::to_string));
            self.add(Id::Subnet(&subnet.name), &format!("subnet {}", subnet.name), place);
            self.add(Id::Group { subnet: &subnet.name, name }, name, Some(detail.clone()));
            self.groups.entry(&subnet.name).or_default().push(group);
        }
    }

    fn add_need(&mut self, need: &'a Evaluation) {
        let Evaluation { subject, subnet, verdict, to, .. } = need;
        let verdict = *verdict;
        // What is unknown of IAM says nothing of a path.
        if let Some(subnet) = subnet
            && (to.is_some() || verdict == Verdict::Fails)
        {
            self.mark(Id::Group { subnet, name: subject }, verdict);
        }
        match (to, subnet) {
            (Some(Destination::Balancer(role)), _) => {
                let (clients, balancer) = (self.add_clients(), self.add_balancer(*role));
                self.join(clients, balancer, verdict);
                self.mark(balancer, verdict);
            }
            (Some(Destination::Machines(role, subnet)), _) => {
                let from = self.entrance(*role);
                let subnet = self.subnet_names.get(&**subnet).copied().unwrap_or_default();
                for machines in self.machines(subnet, *role) {
                    self.join(from, machines, verdict);
                }
            }
            (Some(Destination::Peers), Some(subnet)) if verdict == Verdict::Fails => {
                let last = need.path.last().and_then(|id| self.subnet_names.get(&**id));
                if let Some(&far) = last.filter(|far| **far != subnet) {
                    self.join(Id::Subnet(subnet), Id::Subnet(far), verdict);
                }
            }
            (Some(Destination::Outside(site, name)), Some(subnet)) => {
                let site = self.add_site(*site, name);
                self.add_way_out(Id::Subnet(subnet), need, site);
            }
            _ => {}
        }
    }

    fn add_way_out(&mut self, mut from: Id<'a>, need: &'a Evaluation, site: Id<'a>) {
        let network = self.network;
        for id in need.path.iter().filter(|id| network.planned.hop(id) != Hop::Subnet) {
            let to = self.add_gateway(id);
            self.join(from, to, need.verdict);
            from = to;
        }
        if need.verdict == Verdict::Fails {
            self.mark(site, need.verdict);
            self.mark(from, need.verdict);
            self.vertices.entry(from).and_modify(|vertex| vertex.is_dead_end = true);
        } else {
            self.join(from, site, need.verdict);
        }
    }

    /// Where the subnets were not seen, nothing was traced, but there still is a way in.
    fn add_untraced_clients(&mut self) {
        let (clients, entrance) = (self.add_clients(), self.entrance(Role::ControlPlane));
        if entrance != clients {
            self.edges.entry((clients, entrance)).or_insert(Verdict::Unknown);
        }
        if !self.edges.keys().any(|(from, _)| *from == entrance) {
            let subnets = self.groups.keys();
            for to in subnets.flat_map(|it| self.machines(it, Role::ControlPlane)).collect_vec() {
                self.join(entrance, to, Verdict::Unknown);
            }
        }
    }

    fn machines(&self, subnet: &'a str, role: Role) -> Vec<Id<'a>> {
        let groups = self.groups.get(subnet).into_iter().flatten().filter(|it| it.role == role);
        groups.map(|group| Id::Group { subnet, name: &group.name }).collect()
    }

    /// What the machines of `role` get their connections from.
    fn entrance(&mut self, role: Role) -> Id<'a> {
        match role {
            Role::Bastion => self.add_balancer(role),
            _ if self.cluster.api.load_balancer.is_some() => self.add_balancer(Role::ControlPlane),
            _ => self.add_clients(),
        }
    }

    fn add_clients(&mut self) -> Id<'a> {
        if !self.vertices.contains_key(&Id::Clients) {
            self.add(Id::Clients, "clients", None);
            for peer in self.cluster.api.access.iter() {
                let detail = match &peer.value {
                    Peer::Cidr(range) => range.to_string(),
                    Peer::PrefixList(id) => id.clone(),
                };
                self.add(Id::Clients, "clients", Some(detail));
            }
        }
        Id::Clients
    }

    fn add_balancer(&mut self, role: Role) -> Id<'a> {
        let Cluster { api, bastion, .. } = self.cluster;
        let (title, scheme) = match role {
            Role::Bastion => ("bastion's load balancer", bastion.as_ref().map(|it| *it.scheme)),
            _ => ("API's load balancer", api.load_balancer.as_ref().map(|it| *it.scheme)),
        };
        let detail = if scheme == Some(Scheme::Public) { "public" } else { "internal" };
        self.add(Id::Balancer(role), title, Some(detail.to_owned()))
    }

    fn add_gateway(&mut self, id: &'a str) -> Id<'a> {
        let (network, hop) = (self.network, self.network.planned.hop(id));
        let nat = network.nats.iter().find(|nat| nat.id == id);
        let home = nat.and_then(|nat| network.subnet(nat.subnet.as_ref()?));
        let vertex = match (home, hop) {
            (Some(home), _) => Id::Nat { zone: &home.zone, id },
            (None, Hop::Endpoint) => Id::Endpoint(id),
            (None, _) => Id::Gateway(id),
        };
        let name = if network.planned.contains(id) { "new" } else { id };
        let detail = match home {
            Some(home) => {
                format!("{name}, in {}", self.subnet_names.get(&*home.id).unwrap_or(&&*home.id))
            }
            None => name.to_owned(),
        };
        self.add(vertex, &hop.to_string(), Some(detail))
    }

    fn add_site(&mut self, site: Site, name: &'a str) -> Id<'a> {
        let (title, own_box, detail) = match site {
            Site::Proxy => ("proxy", name, name),
            Site::Registry => ("registry", name, name),
            Site::Downloads => ("downloads", "", name),
            Site::Apis => ("AWS's APIs", "", name),
            Site::S3 => ("S3", "", "the state, agents and assets"),
        };
        self.add(Id::Outside(site, own_box), title, Some(detail.to_owned()))
    }
}
