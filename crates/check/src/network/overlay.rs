//! Lays the model's resources over the surveyed VPC.

use ipnet::{IpNet, Ipv4Net};
use kelson_model::kinds::{self, Direction, RouteTarget};
use kelson_model::survey::{
    Acl, AclRule, Endpoint, NatGateway, Peer, Route, RouteOrigin, RouteTable, Rule, SecurityGroup,
    Seen, Subnet, Survey, Traffic, Vpc,
};
use kelson_model::{Attr, Key, Known, Model, Plan, Resource, Tags, any_kind};

use super::{Network, PlannedIds, id};

/// AWS keeps the first four addresses of a subnet, and the last.
const RESERVED_ADDRESSES: u32 = 5;

/// A pattern for the kinds that neither carry nor filter packets, or that are read from the model.
macro_rules! off_the_path {
    () => {
        any_kind!(
            DhcpAssociation SharedTag NetworkInterface ElasticIp AddressAssociation OidcProvider
            Role RolePolicy ManagedPolicy RoleAttachment InstanceProfile Volume Object LoadBalancer
            TargetGroup IpTarget Listener ClassicLoadBalancer PrivateZone ZoneAssociation Record
            Queue EventRule EventTarget KeyPair LaunchTemplate AutoscalingGroup LifecycleHook
            Instance Snapshot
        )
    };
}

#[expect(clippy::unnested_or_patterns, reason = "two matches share `off_the_path!`")]
impl Network {
    pub(crate) fn after(model: &Model, plan: &Plan, survey: &Survey) -> Self {
        let known = &plan.known;
        let vpc = id(known, model.vpc.as_str());
        let mut planned = PlannedIds::of(model, known);
        let mut network = match survey.vpc.found() {
            Some(found) if found.id == vpc => Self::surveyed(found.clone()),
            _ if planned.contains(&vpc) => Self::empty(vpc, &mut planned),
            _ => Self { id: vpc, ..Self::default() },
        };
        network.planned = planned;
        network.routers = survey.named.routers.clone();
        network.prefix_lists = survey.named.prefix_lists.clone();
        network.internet_block.clone_from(&survey.internet_block);
        network.ids = model
            .subnets
            .iter()
            .map(|(name, subnet)| (name.clone(), id(known, subnet.as_str())))
            .collect();

        let doomed = plan.changes.iter().filter(|change| change.action.deletes());
        for found in doomed.filter_map(|change| change.found.as_ref()) {
            network.remove(found.id(), &found.resource, known);
        }
        // Keys sort by kind, and kinds are listed with containers before their contents.
        for (key, declared) in &model.resources {
            let own = id(known, &key.late(Attr::Id));
            network.add(own.clone(), &declared.resource, known);
            match &declared.resource {
                Resource::Subnet(_) | Resource::SecurityGroup(_) => {
                    network.tag(&own, declared.tags.clone());
                }
                Resource::SharedTag(tag) => {
                    let pair = (tag.key.clone(), tag.value.clone());
                    network.tag(&id(known, tag.subnet.as_str()), [pair].into());
                }
                _ => {}
            }
        }
        network.spell_out_list_routes();
        network
    }

    fn surveyed(vpc: Vpc) -> Self {
        fn all<T>(seen: Seen<Vec<T>>) -> Vec<T> {
            if let Seen::Found(all) = seen { all } else { Vec::new() }
        }
        Self {
            id: vpc.id,
            cidrs: vpc.cidrs,
            dedicated: vpc.dedicated,
            shared_by: vpc.shared_by,
            dns_support: vpc.dns_support,
            dns_hostnames: vpc.dns_hostnames,
            dhcp: vpc.dhcp,
            internet_gateway: vpc.internet_gateway,
            subnets: all(vpc.subnets),
            tables: all(vpc.route_tables),
            acls: all(vpc.acls),
            nats: all(vpc.nat_gateways),
            endpoints_seen: !vpc.endpoints.is_unseen(),
            endpoints: all(vpc.endpoints),
            groups: all(vpc.security_groups),
            transit_attachments: all(vpc.transit_attachments),
            ..Self::default()
        }
    }

    /// What AWS puts into a new VPC.
    fn empty(id: String, planned: &mut PlannedIds) -> Self {
        let open = vec![AclRule {
            number: 100,
            allow: true,
            traffic: Traffic::ALL,
            cidr: Ipv4Net::default(),
        }];
        let acl = Acl {
            id: "acl-<default>".into(),
            default: true,
            inbound: open.clone(),
            outbound: open,
            ..Acl::default()
        };
        let main = planned.insert(Key::of::<kinds::RouteTable>("main"));
        let table = RouteTable { id: main, main: true, ..RouteTable::default() };
        Self { id, acls: vec![acl], tables: vec![table], endpoints_seen: true, ..Self::default() }
    }

    fn remove(&mut self, gone: &str, resource: &Resource, known: &Known) {
        match resource {
            Resource::Subnet(_) => self.subnets.retain(|subnet| subnet.id != gone),
            Resource::VpcEndpoint(_) => self.endpoints.retain(|endpoint| endpoint.id != gone),
            Resource::RouteTable(_) => self.tables.retain(|table| table.id != gone),
            Resource::Route(route) => self.set_route(route.table.as_str(), route.destination, None),
            Resource::RouteTableAssociation(association) => {
                self.associate(association.subnet.as_str(), None);
            }
            Resource::SecurityGroupRule(doomed) => {
                if let Some((rules, rule)) = self.rules_for(doomed, known) {
                    rules.retain(|other| *other != rule);
                }
            }
            // The plan takes away the routes and rules that lead to these, or the whole VPC.
            any_kind!(Vpc VpcRange DhcpOptions InternetGateway NatGateway SecurityGroup)
            | off_the_path!() => {}
        }
    }

    fn add(&mut self, own: String, resource: &Resource, known: &Known) {
        let id = |reference: &str| id(known, reference);
        match resource {
            Resource::Vpc(vpc) => {
                self.add_range(vpc.cidr);
                (self.dns_support, self.dns_hostnames) =
                    (Seen::Found(vpc.dns_support), Seen::Found(vpc.dns_hostnames));
            }
            Resource::VpcRange(range) => self.add_range(range.cidr),
            Resource::DhcpOptions(_) => self.dhcp = Seen::Absent,
            Resource::InternetGateway(_) => self.internet_gateway = Seen::Found(own),
            Resource::Subnet(subnet) => self.add_subnet(own, subnet),
            Resource::NatGateway(gateway) if !self.nats.iter().any(|nat| nat.id == own) => {
                let subnet = Some(id(gateway.subnet.as_str()));
                self.nats.push(NatGateway {
                    id: own,
                    subnet,
                    state: "available".into(),
                    public: true,
                    public_ip: None,
                });
            }
            Resource::RouteTable(_) if !self.tables.iter().any(|table| table.id == own) => {
                self.tables.push(RouteTable { id: own, ..RouteTable::default() });
            }
            Resource::Route(route) => {
                self.set_route(
                    &id(route.table.as_str()),
                    route.destination,
                    Some(&next_hop(known, &route.target)),
                );
            }
            Resource::RouteTableAssociation(association) => {
                self.associate(
                    &id(association.subnet.as_str()),
                    Some(&id(association.table.as_str())),
                );
            }
            Resource::VpcEndpoint(endpoint) => {
                let policy = self
                    .endpoints
                    .extract_if(.., |found| found.id == own)
                    .find_map(|found| found.policy);
                let route_tables = endpoint.tables.iter().map(|table| id(table.as_str())).collect();
                let service = endpoint.service.clone();
                self.endpoints.push(Endpoint {
                    id: own,
                    service,
                    route_tables,
                    policy,
                    ..Endpoint::default()
                });
            }
            Resource::SecurityGroup(group) if self.group(&own).is_none() => {
                self.groups.push(SecurityGroup {
                    id: own,
                    name: group.name.clone(),
                    ..SecurityGroup::default()
                });
            }
            Resource::SecurityGroupRule(wanted) => {
                if let Some((rules, rule)) =
                    self.rules_for(wanted, known).filter(|(rules, rule)| !rules.contains(rule))
                {
                    rules.push(rule);
                }
            }
            // The first three were surveyed, and are not changed in place.
            any_kind!(NatGateway RouteTable SecurityGroup) | off_the_path!() => {}
        }
    }

    fn tag(&mut self, id: &str, tags: Tags) {
        let subnets = self.subnets.iter_mut().map(|it| (&it.id, &mut it.tags));
        let groups = self.groups.iter_mut().map(|it| (&it.id, &mut it.tags));
        if let Some((_, has)) = subnets.chain(groups).find(|(found, _)| *found == id) {
            has.extend(tags);
        }
    }

    fn add_range(&mut self, range: Ipv4Net) {
        if !self.cidrs.contains(&range) {
            self.cidrs.push(range);
        }
    }

    fn add_subnet(&mut self, id: String, wanted: &kinds::Subnet) {
        if let Some(found) = self.subnets.iter_mut().find(|subnet| subnet.id == id) {
            found.assigns_public_addresses = wanted.public_ips;
            return;
        }
        self.subnets.push(Subnet {
            id,
            zone: wanted.zone.clone(),
            cidr: Some(wanted.cidr),
            free_addresses: wanted.cidr.hostmask().to_bits().saturating_sub(RESERVED_ADDRESSES - 1),
            assigns_public_addresses: wanted.public_ips,
            ..Subnet::default()
        });
    }

    fn set_route(&mut self, table: &str, cidr: Ipv4Net, target: Option<&str>) {
        for table in self.tables.iter_mut().filter(|found| found.id == table) {
            table.routes.retain(|route| route.cidr != cidr);
            table.routes.extend(target.map(|target| Route {
                cidr,
                target: target.into(),
                blackhole: false,
                origin: RouteOrigin::Static,
            }));
        }
    }

    fn associate(&mut self, subnet: &str, with: Option<&str>) {
        for table in &mut self.tables {
            table.subnets.retain(|found| found != subnet);
            table.subnets.extend((with == Some(&table.id)).then(|| subnet.to_owned()));
        }
    }

    /// The list that a rule of the model belongs in, and the rule as that list has it.
    fn rules_for(
        &mut self,
        rule: &kinds::SecurityGroupRule,
        known: &Known,
    ) -> Option<(&mut Vec<Rule>, Rule)> {
        let peer = match &rule.peer {
            kinds::Peer::Range(IpNet::V4(range)) => Peer::Cidr(range.trunc()),
            kinds::Peer::Range(IpNet::V6(_)) => return None,
            kinds::Peer::PrefixList(list) => Peer::PrefixList(list.clone()),
            kinds::Peer::Group(group) => Peer::Group(id(known, group.as_str())),
        };
        let (from, to) = rule.traffic.ports().unzip();
        let traffic = Traffic::of(&rule.traffic.protocol(), from, to);
        let holder = id(known, rule.group.as_str());
        let group = self.groups.iter_mut().find(|group| group.id == holder)?;
        let rules = if rule.direction == Direction::Ingress {
            &mut group.inbound
        } else {
            &mut group.outbound
        };
        Some((rules, Rule { traffic, peer }))
    }
}

/// A route's target. A NAT instance goes by its own ID, under which the survey has it.
fn next_hop(known: &Known, target: &RouteTarget) -> String {
    match target {
        RouteTarget::InternetGateway(gateway) => id(known, gateway.as_str()),
        RouteTarget::NatGateway(gateway) => id(known, gateway.as_str()),
        RouteTarget::Interface(interface) => {
            interface.key().map_or_else(|| interface.as_str().to_owned(), |key| key.name)
        }
        RouteTarget::TransitGateway(id) | RouteTarget::Peering(id) => id.clone(),
    }
}
