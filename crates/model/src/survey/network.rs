//! A VPC and all that decides whether a packet gets through it.

use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

use super::{Lookups, Seen, Tags};
use kelson_iam::policy::Policy;

/// A VPC with its contents.
#[derive(Clone, Debug, Default)]
pub struct Vpc {
    /// Its ID.
    pub id: String,
    /// Its IPv4 ranges, the primary first.
    pub cidrs: Vec<Ipv4Net>,
    /// The account that shares it, if it is another's.
    pub shared_by: Option<String>,
    /// Whether it runs every instance on dedicated hardware.
    pub dedicated: bool,
    /// `enableDnsSupport`: whether Amazon's resolver answers in it.
    pub dns_support: Seen<bool>,
    /// `enableDnsHostnames`.
    pub dns_hostnames: Seen<bool>,
    /// Its DHCP options.
    pub dhcp: Seen<DhcpOptions>,
    /// The ID of its internet gateway.
    pub internet_gateway: Seen<String>,
    /// Its subnets.
    pub subnets: Seen<Vec<Subnet>>,
    /// Its route tables.
    pub route_tables: Seen<Vec<RouteTable>>,
    /// Its network ACLs.
    pub acls: Seen<Vec<Acl>>,
    /// Its NAT gateways, also those that failed or were just deleted.
    pub nat_gateways: Seen<Vec<NatGateway>>,
    /// Its endpoints.
    pub endpoints: Seen<Vec<Endpoint>>,
    /// Its security groups.
    pub security_groups: Seen<Vec<SecurityGroup>>,
    /// The IDs of the transit gateways that it is attached to.
    pub transit_gateways: Seen<Vec<String>>,
}

impl Vpc {
    /// Whether the subnet, security group or NAT gateway with this ID was seen in it.
    pub fn holds(&self, id: &str) -> bool {
        let subnets = self.subnets.found().into_iter().flatten().map(|subnet| &subnet.id);
        let groups = self.security_groups.found().into_iter().flatten().map(|group| &group.id);
        let gateways = self.nat_gateways.found().into_iter().flatten().map(|gateway| &gateway.id);
        subnets.chain(groups).chain(gateways).any(|held| held == id)
    }
}

/// What the manifest or a route names by ID, wherever in the region it is.
#[derive(Clone, Debug, Default)]
pub struct Named {
    /// For each subnet, security group or NAT gateway that is not in the VPC, the VPC it is in.
    pub strays: Lookups<String>,
    /// Instances that routes lead to.
    pub routers: Lookups<Router>,
    /// The number of entries that each managed prefix list may have.
    pub prefix_lists: Lookups<u32>,
    /// Target groups, by ARN.
    pub target_groups: Lookups<TargetGroup>,
    /// The VPC of each classic load balancer, by name.
    pub classic_load_balancers: Lookups<String>,
}

/// A set of DHCP options.
#[derive(Clone, Debug, Default)]
pub struct DhcpOptions {
    /// Its ID.
    pub id: String,
    /// The search domains.
    pub domains: Vec<String>,
    /// Addresses, or `AmazonProvidedDNS`.
    pub name_servers: Vec<String>,
}

/// A subnet.
#[derive(Clone, Debug, Default)]
pub struct Subnet {
    /// Its ID.
    pub id: String,
    /// Its availability zone.
    pub zone: String,
    /// Its range. An IPv6-only subnet has none.
    pub cidr: Option<Ipv4Net>,
    /// How many addresses are free.
    pub free_addresses: u32,
    /// Whether instances get a public address unless they say otherwise.
    pub assigns_public_addresses: bool,
    /// Its tags.
    pub tags: Tags,
}

/// A route table.
#[derive(Clone, Debug, Default)]
pub struct RouteTable {
    /// Its ID.
    pub id: String,
    /// Whether it serves the subnets that no table is associated with.
    pub main: bool,
    /// The IDs of its subnets.
    pub subnets: Vec<String>,
    /// Its routes to IPv4 ranges. Those of gateway endpoints are [`Endpoint::route_tables`].
    pub routes: Vec<Route>,
    /// Whether it also routes prefix lists of the user's, whose ranges are not read.
    pub has_prefix_list_routes: bool,
}

/// A route.
#[derive(Clone, Debug)]
pub struct Route {
    /// The destination.
    pub cidr: Ipv4Net,
    /// `local`, or the ID of the next hop, whose prefix tells its kind.
    pub target: String,
    /// Whether the next hop is gone.
    pub blackhole: bool,
}

/// A network ACL.
#[derive(Clone, Debug, Default)]
pub struct Acl {
    /// Its ID.
    pub id: String,
    /// Whether new subnets get it.
    pub default: bool,
    /// The IDs of its subnets.
    pub subnets: Vec<String>,
    /// Its inbound IPv4 rules.
    pub inbound: Vec<AclRule>,
    /// Its outbound IPv4 rules.
    pub outbound: Vec<AclRule>,
}

/// A rule of a network ACL. The matching rule with the lowest number decides.
#[derive(Clone, Debug)]
pub struct AclRule {
    /// Its number. The final rule, which denies all, is left out.
    pub number: u32,
    /// Whether it allows.
    pub allow: bool,
    /// The packets that it is about.
    pub traffic: Traffic,
    /// The far end.
    pub cidr: Ipv4Net,
}

/// A protocol with destination ports.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Traffic {
    /// The IP protocol's number, or `None` for all.
    pub protocol: Option<u8>,
    /// The ports. All of them, unless the protocol is TCP or UDP.
    pub ports: RangeInclusive<u16>,
}

impl Traffic {
    /// The number of ICMP.
    pub const ICMP: u8 = 1;
    /// The number of TCP.
    pub const TCP: u8 = 6;
    /// The number of UDP.
    pub const UDP: u8 = 17;
    /// Every packet.
    pub const ALL: Self = Self { protocol: None, ports: 0..=u16::MAX };

    /// One TCP port.
    pub const fn tcp(port: u16) -> Self {
        Self { protocol: Some(Self::TCP), ports: port..=port }
    }

    /// One UDP port.
    pub const fn udp(port: u16) -> Self {
        Self { protocol: Some(Self::UDP), ports: port..=port }
    }

    /// Whether all of `other` is among these packets.
    pub fn covers(&self, other: &Self) -> bool {
        let ports =
            self.ports.contains(other.ports.start()) && self.ports.contains(other.ports.end());
        ports && (self.protocol.is_none() || self.protocol == other.protocol)
    }

    /// A rule as EC2 spells it: a protocol's name or number, and ports where they have a meaning.
    pub fn of(protocol: &str, from: Option<i32>, to: Option<i32>) -> Self {
        let protocol = match protocol {
            "icmp" => Some(Self::ICMP),
            "tcp" => Some(Self::TCP),
            "udp" => Some(Self::UDP),
            "icmpv6" => Some(58),
            number => number.parse().ok(),
        };
        let port = |port: Option<i32>| port.and_then(|port| u16::try_from(port).ok());
        match protocol {
            Some(Self::TCP | Self::UDP) => {
                Self { protocol, ports: port(from).unwrap_or(0)..=port(to).unwrap_or(u16::MAX) }
            }
            _ => Self { protocol, ..Self::ALL },
        }
    }
}

/// A security group.
#[derive(Clone, Debug, Default)]
pub struct SecurityGroup {
    /// Its ID.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its inbound rules, but for those about IPv6.
    pub inbound: Vec<Rule>,
    /// Its outbound rules, likewise.
    pub outbound: Vec<Rule>,
    /// Its tags.
    pub tags: Tags,
}

/// A rule of a security group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The packets that it admits.
    pub traffic: Traffic,
    /// The far end.
    pub peer: Peer,
}

/// The far end of a [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A range.
    Cidr(Ipv4Net),
    /// The holders of the security group with this ID.
    Group(String),
    /// The ranges of the prefix list with this ID.
    PrefixList(String),
}

/// A NAT gateway.
#[derive(Clone, Debug, Default)]
pub struct NatGateway {
    /// Its ID.
    pub id: String,
    /// The ID of its subnet. A regional gateway has none.
    pub subnet: Option<String>,
    /// Such as `available` or `deleted`.
    pub state: String,
    /// Whether it has an Elastic IP.
    pub public: bool,
    /// That address.
    pub public_ip: Option<String>,
}

/// An instance that a route leads to.
#[derive(Clone, Debug, Default)]
pub struct Router {
    /// The ID of its VPC.
    pub vpc: String,
    /// Such as `running` or `stopped`.
    pub state: String,
    /// Whether EC2 drops the packets that it forwards.
    pub checks_source: bool,
}

/// A VPC endpoint.
#[derive(Clone, Debug, Default)]
pub struct Endpoint {
    /// Its ID.
    pub id: String,
    /// Such as `com.amazonaws.us-east-1.s3`.
    pub service: String,
    /// For a gateway endpoint, the IDs of the tables that route to it.
    pub route_tables: Vec<String>,
    /// For an interface endpoint, the IDs of its subnets.
    pub subnets: Vec<String>,
    /// For an interface endpoint, the IDs of its security groups.
    pub security_groups: Vec<String>,
    /// Whether the service's usual name resolves to it.
    pub private_dns: bool,
    /// Its policy. Without one it allows everything.
    pub policy: Option<Policy>,
}

/// A target group.
#[derive(Clone, Debug, Default)]
pub struct TargetGroup {
    /// The ID of its VPC.
    pub vpc: String,
    /// Such as `instance` or `ip`.
    pub target_type: String,
}
