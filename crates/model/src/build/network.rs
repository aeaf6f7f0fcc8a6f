//! The VPC, its subnets, and their ways out.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use itertools::Itertools;
use kelson_manifest::{self as manifest, Egress, Span, Spanned, SubnetKind, SubnetOrigin};
use kelson_protocol::{Role, tags};

use super::Builder;
use crate::kind::{Key, Ref};
use crate::kinds::{
    AttachedGateway, DhcpAssociation, DhcpOptions, ElasticIp, ExistingAddress, ExistingVpc,
    InternetGateway, NatGateway, NatInstance, Route, RouteTable, RouteTableAssociation,
    RouteTarget, SharedTag, Subnet, Vpc, VpcEndpoint, VpcRange,
};
use crate::late::Attr;

pub(super) struct Network {
    pub(super) vpc: Ref<Vpc>,
    /// The VPC's primary range, as a late value.
    pub(super) range: String,
    pub(super) subnets: BTreeMap<String, Ref<Subnet>>,
    /// The internet gateway, if it is kelson's. Nothing gets a public address before it is there.
    pub(super) gateway: Option<Key>,
    /// The route tables, by kOps' names for them: `public` and `private-<zone>`.
    pub(super) tables: BTreeMap<String, Ref<RouteTable>>,
    /// What has to be there before a machine in each subnet has a way out.
    pub(super) connected: BTreeMap<String, Vec<Key>>,
}

impl Network {
    /// The subnet that the manifest calls `name`. The manifest has no name that dangles.
    pub(super) fn subnet(&self, name: &str) -> Ref<Subnet> {
        self.subnets.get(name).cloned().unwrap_or_else(|| Ref::new(name))
    }
}

impl<'a> Builder<'a> {
    pub(super) fn network(&mut self) -> Network {
        let (vpc, dhcp) = self.vpc();
        let mut network = Network {
            range: vpc.late(Attr::CidrBlock),
            vpc: match &self.cluster.network.vpc {
                manifest::Vpc::Owned { .. } => Ref::to(&vpc.name),
                manifest::Vpc::Existing { id, .. } => Ref::new(&id.value),
            },
            subnets: BTreeMap::new(),
            gateway: None,
            tables: BTreeMap::new(),
            connected: BTreeMap::new(),
        };
        for subnet in &self.cluster.network.subnets {
            let reference = self.subnet(&network.vpc, subnet);
            network.subnets.insert(subnet.name.to_string(), reference);
            network.connected.insert(subnet.name.to_string(), dhcp.iter().cloned().collect());
        }

        let routed = self.cluster.network.subnets.iter();
        let routed =
            routed.filter(|subnet| subnet.id().is_none() && *subnet.egress != Egress::External);
        let (private, public): (Vec<_>, Vec<_>) =
            routed.partition(|subnet| *subnet.kind == SubnetKind::Private);
        self.public_routes(&mut network, &public);
        for zone in private.iter().map(|subnet| &subnet.zone.value).unique() {
            let subnets =
                private.iter().copied().filter(|subnet| subnet.zone.value == *zone).collect_vec();
            self.private_routes(&mut network, &subnets);
        }
        self.s3_endpoint(&network);
        network
    }

    /// The VPC or its look-up, and the association of its DHCP options if those are kelson's.
    fn vpc(&mut self) -> (Key, Option<Key>) {
        let cidr = match &self.cluster.network.vpc {
            manifest::Vpc::Owned { cidr } => cidr,
            manifest::Vpc::Existing { id, .. } => {
                return (self.ask(self.name, ExistingVpc { id: id.to_string() }, id.span), None);
            }
        };
        let settings = Vpc { cidr: cidr.value, dns_support: true, dns_hostnames: true };
        let key = self.add(self.name, settings).at(cidr.span).key();
        let vpc = Ref::to(self.name);
        for cidr in &self.cluster.network.additional_cidrs {
            self.add(cidr.to_string(), VpcRange { vpc: vpc.clone(), cidr: cidr.value })
                .at(cidr.span);
        }
        let domain_name = self.cluster.partition().instance_domain(&self.cluster.region);
        let options = self.add(self.name, DhcpOptions { domain_name }).reference();
        (key, Some(self.add(self.name, DhcpAssociation { vpc, options }).key()))
    }

    fn subnet(&mut self, vpc: &Ref<Vpc>, subnet: &manifest::Subnet) -> Ref<Subnet> {
        let (network, name) = (&self.cluster.network, self.qualified(&subnet.name));
        let cidr = match &subnet.origin {
            SubnetOrigin::Owned { cidr } => cidr,
            SubnetOrigin::Existing { id, .. } => {
                let reference = Ref::new(&id.value);
                if *network.tag_subnets {
                    let tag = |key: &str, value: &str| SharedTag {
                        subnet: reference.clone(),
                        key: key.to_owned(),
                        value: value.to_owned(),
                    };
                    self.add(&name, tag(&tags::ownership(self.name), tags::SHARED)).at(id.span);
                    for key in self.balancer_roles(*subnet.kind) {
                        let role = key.rsplit('/').next().unwrap_or(key);
                        self.add(format!("{role}.{name}"), tag(key, "1")).at(id.span);
                    }
                }
                return reference;
            }
        };
        let ranges = network.additional_cidrs.iter().filter(|range| range.contains(&cidr.value));
        let ranges = ranges
            .map(|range| Key::of::<VpcRange>(range.to_string()))
            .filter(|_| vpc.key().is_some());
        let settings = Subnet {
            vpc: vpc.clone(),
            zone: subnet.zone.to_string(),
            cidr: cidr.value,
            public_ips: self.assigns_addresses(subnet),
        };
        let roles = self.balancer_roles(*subnet.kind).into_iter().map(|key| (key, "1"));
        let tags =
            roles.chain([("SubnetType", subnet.kind.name())]).filter(|_| *network.tag_subnets);
        self.add(name, settings).at(cidr.span).after(ranges).tagged(tags).reference()
    }

    /// Whether `subnet` gives public addresses by default. That is how a control-plane node gets
    /// one, since its interface exists before its instance; other machines say for themselves.
    pub(super) fn assigns_addresses(&self, subnet: &manifest::Subnet) -> bool {
        let nodes = self.cluster.groups_of(Role::ControlPlane);
        let mut wishes = nodes
            .filter(|node| node.subnets.contains(&subnet.name))
            .map(|node| self.wants_public_ip(node))
            .peekable();
        subnet.id().is_none() && wishes.peek().is_some() && wishes.all(|wants| wants)
    }

    pub(super) fn wants_public_ip(&self, group: &manifest::Group) -> bool {
        let public =
            self.cluster.subnets_of(group).all(|subnet| *subnet.kind != SubnetKind::Private);
        public && group.public_ip.is_none_or(|wish| *wish)
    }

    /// The keys of the tags by which Kubernetes picks subnets for load balancers.
    fn balancer_roles(&self, kind: SubnetKind) -> Vec<&'static str> {
        let mut subnets = self.cluster.network.subnets.iter();
        match kind {
            SubnetKind::Private => vec![tags::INTERNAL_BALANCERS],
            _ if subnets.any(|it| *it.kind == SubnetKind::Private) => vec![tags::PUBLIC_BALANCERS],
            _ => vec![tags::PUBLIC_BALANCERS, tags::INTERNAL_BALANCERS],
        }
    }

    fn public_routes(&mut self, network: &mut Network, subnets: &[&manifest::Subnet]) {
        if subnets.is_empty() {
            return;
        }
        let gateway = match &self.cluster.network.vpc {
            manifest::Vpc::Owned { .. } => {
                let own =
                    self.add(self.name, InternetGateway { vpc: Some(network.vpc.clone()) }).key();
                network.gateway.insert(own).clone()
            }
            manifest::Vpc::Existing { id, .. } => {
                self.ask(self.name, AttachedGateway { vpc: id.to_string() }, id.span)
            }
        };
        let table = self.route_table(network, "public", self.name.to_owned());
        let target = RouteTarget::InternetGateway(Ref::new(gateway.late(Attr::Id)));
        let route = self
            .add(
                "0.0.0.0/0",
                Route { table: table.clone(), destination: Ipv4Net::default(), target },
            )
            .key();
        self.connect(network, subnets, "", &table, Some(&route));
    }

    /// The table of one zone's private subnets, which agree on their egress.
    fn private_routes(&mut self, network: &mut Network, subnets: &[&'a manifest::Subnet]) {
        let [first, ..] = subnets else { return };
        let role = format!("private-{}", first.zone);
        let table = self.route_table(network, &role, self.qualified(&role));
        let default = self.egress(network, first).map(|target| {
            let route = Route { table: table.clone(), destination: Ipv4Net::default(), target };
            self.add(format!("{role}-0.0.0.0/0"), route).at(first.egress.span).key()
        });
        let routes = subnets
            .iter()
            .flat_map(|subnet| subnet.routes.iter().map(|route| (&subnet.name, route)));
        for (subnet, manifest::Route { cidr, target }) in
            routes.unique_by(|(_, route)| route.cidr.value)
        {
            let route = Route {
                table: table.clone(),
                destination: cidr.value,
                target: self.next_hop(target),
            };
            self.add(format!("private-{subnet}.{cidr}"), route).at(cidr.span);
        }
        self.connect(network, subnets, "private-", &table, default.as_ref());
    }

    fn route_table(&mut self, network: &mut Network, role: &str, name: String) -> Ref<RouteTable> {
        let table = self.add(name, RouteTable { vpc: network.vpc.clone() });
        let table = table.tagged([("kubernetes.io/kops/role", role)]).reference();
        network.tables.insert(role.to_owned(), table.clone());
        table
    }

    fn connect(
        &mut self,
        network: &mut Network,
        subnets: &[&manifest::Subnet],
        prefix: &str,
        table: &Ref<RouteTable>,
        default_route: Option<&Key>,
    ) {
        for subnet in subnets {
            let association = RouteTableAssociation {
                subnet: network.subnet(&subnet.name),
                table: table.clone(),
            };
            let association =
                self.add(format!("{prefix}{}", self.qualified(&subnet.name)), association).key();
            let needs = network.connected.entry(subnet.name.to_string()).or_default();
            needs.extend([association].into_iter().chain(default_route.cloned()));
        }
    }

    /// Where a private subnet's default route leads. Nowhere, if a NAT gateway has no place to
    /// stand; the check says so.
    fn egress(&mut self, network: &Network, subnet: &manifest::Subnet) -> Option<RouteTarget> {
        let address = match &*subnet.egress {
            Egress::Managed => None,
            Egress::ElasticIp(id) => Some(Ref::new(id)),
            Egress::PublicIp(ip) => {
                let question = ExistingAddress { public_ip: ip.to_string() };
                Some(Ref::new(
                    self.ask(ip.to_string(), question, subnet.egress.span).late(Attr::Id),
                ))
            }
            Egress::NatGateway(id) => return Some(RouteTarget::NatGateway(Ref::new(id))),
            Egress::Instance(id) => return Some(self.instance_hop(id, subnet.egress.span)),
            Egress::TransitGateway(id) => return Some(RouteTarget::TransitGateway(id.clone())),
            Egress::External => return None,
        };
        let public =
            self.cluster.network.subnets.iter().filter(|other| *other.kind != SubnetKind::Private);
        let place = public
            .min_by_key(|other| (other.zone != subnet.zone, *other.kind != SubnetKind::Utility))?;
        let name = self.qualified(&subnet.zone);
        let address =
            address.unwrap_or_else(|| self.add(&name, ElasticIp).at(subnet.zone.span).reference());
        let gateway = self.add(name, NatGateway { subnet: network.subnet(&place.name), address });
        Some(RouteTarget::NatGateway(
            gateway.at(subnet.egress.span).after(network.gateway.clone()).reference(),
        ))
    }

    fn next_hop(&mut self, target: &Spanned<manifest::RouteTarget>) -> RouteTarget {
        match &target.value {
            manifest::RouteTarget::Peering(id) => RouteTarget::Peering(id.clone()),
            manifest::RouteTarget::Instance(id) => self.instance_hop(id, target.span),
            manifest::RouteTarget::NatGateway(id) => RouteTarget::NatGateway(Ref::new(id)),
            manifest::RouteTarget::TransitGateway(id) => RouteTarget::TransitGateway(id.clone()),
            manifest::RouteTarget::InternetGateway(id) => {
                RouteTarget::InternetGateway(Ref::new(id))
            }
        }
    }

    fn instance_hop(&mut self, id: &str, span: Span) -> RouteTarget {
        let instance = self.ask(id, NatInstance { id: id.to_owned() }, span);
        RouteTarget::Interface(Ref::new(instance.late(Attr::InterfaceId)))
    }

    /// In somebody else's VPC the way to S3 is theirs to choose: bucket policies may depend on it.
    fn s3_endpoint(&mut self, network: &Network) {
        let tables: BTreeSet<_> = network.tables.values().cloned().collect();
        if network.vpc.key().is_some() && !tables.is_empty() {
            let service = self.cluster.partition().endpoint_service("s3", &self.cluster.region);
            self.add(
                self.qualified("s3"),
                VpcEndpoint { vpc: network.vpc.clone(), service, tables },
            );
        }
    }
}
