//! A network as plain data: what a [`Fabric`](crate::Fabric) makes the kernel enforce.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

/// The addresses of the world outside a network. The range is reserved for documentation, and
/// exists only in [`Fabric::outside`](crate::Fabric::outside).
pub const OUTSIDE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 51, 100, 0), 24);

/// One private network. IDs are the caller's own, and may be any text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// The network's ranges. Every subnet has a route to them.
    pub ranges: Vec<Ipv4Net>,
    pub subnets: BTreeMap<String, Subnet>,
    pub interfaces: BTreeMap<String, Interface>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subnet {
    /// The subnet's addresses. The first after the network's own is the router's.
    pub range: Ipv4Net,
    /// Where packets from this subnet go. The longest prefix wins; the rest is dropped.
    pub routes: BTreeMap<Ipv4Net, Target>,
    /// Judges each packet that enters the subnet, replies too. The first match wins; the rest is
    /// dropped.
    pub inbound: Vec<AclRule>,
    /// Judges each packet that leaves the subnet, as [`Self::inbound`] does those that enter.
    pub outbound: Vec<AclRule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Outside, for interfaces with a public address, which becomes the source.
    Internet,
    /// Outside, with the private source address kept.
    Endpoint,
    /// The interface with this ID: a NAT gateway, or a machine that holds a range of pods.
    Interface(String),
    Blackhole,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AclRule {
    pub allow: bool,
    pub traffic: Traffic,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traffic {
    /// The source of an inbound packet, or the destination of an outbound one.
    pub peer: Ipv4Net,
    pub protocol: Protocol,
}

impl Traffic {
    pub const ALL: Self =
        Self { peer: Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0), protocol: Protocol::All };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Protocol {
    All,
    Tcp(RangeInclusive<u16>),
    Udp(RangeInclusive<u16>),
    /// Every packet with this protocol number: 1 is ICMP.
    Number(u8),
}

/// A place in a subnet where a machine, a balancer or a NAT gateway is plugged in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub subnet: String,
    pub address: Ipv4Addr,
    /// The address under which the outside knows the interface. It must be routable, so not in
    /// 127.0.0.0/8.
    pub public_address: Option<Ipv4Addr>,
    /// The connections that the interface accepts. Their replies always pass.
    pub ingress: Vec<Traffic>,
    /// The connections that the interface may open. Their replies always pass.
    pub egress: Vec<Traffic>,
    /// Whether the interface may send and receive for addresses other than its own, as pods need.
    pub forwards: bool,
    /// Whether the fabric itself runs a NAT gateway on the interface.
    pub nat_gateway: bool,
}

impl Interface {
    /// An interface that filters nothing and has no public address.
    pub fn open(subnet: impl Into<String>, address: Ipv4Addr) -> Self {
        Self {
            subnet: subnet.into(),
            address,
            public_address: None,
            ingress: vec![Traffic::ALL],
            egress: vec![Traffic::ALL],
            forwards: false,
            nat_gateway: false,
        }
    }

    /// A NAT gateway. Its traffic is subject to its own subnet's routes and access lists.
    pub fn nat_gateway(
        subnet: impl Into<String>,
        address: Ipv4Addr,
        public_address: Option<Ipv4Addr>,
    ) -> Self {
        Self { public_address, forwards: true, nat_gateway: true, ..Self::open(subnet, address) }
    }
}
