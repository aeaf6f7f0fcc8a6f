//! The VPC, its subnets and routes, and the ranges that Kubernetes hands out.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};

use crate::Spanned;

#[derive(Clone, Debug)]
pub struct Network {
    pub vpc: Vpc,
    /// `additionalNetworkCIDRs`: further ranges of the VPC.
    pub additional_cidrs: Vec<Spanned<Ipv4Net>>,
    /// The subnets as written. There is at least one.
    pub subnets: Vec<Subnet>,
    /// Whether subnets get the cluster's and Kubernetes' tags: not `DisableSubnetTags`.
    pub tag_subnets: Spanned<bool>,
    /// Traffic to this range keeps the pod's address.
    pub non_masquerade_cidr: Spanned<Ipv4Net>,
    /// The pods' range. It is unused where [`Cni::uses_vpc_addresses`](crate::Cni).
    pub pod_cidr: Spanned<Ipv4Net>,
    pub service_cidr: Spanned<Ipv4Net>,
    pub cluster_dns: Spanned<Ipv4Addr>,
    /// The Services' DNS domain, usually `cluster.local`.
    pub cluster_domain: String,
}

#[derive(Clone, Debug)]
pub enum Vpc {
    Owned {
        cidr: Spanned<Ipv4Net>,
    },
    /// `networkID`: a VPC that the user brings.
    Existing {
        id: Spanned<String>,
        cidr: Option<Spanned<Ipv4Net>>,
    },
}

impl Vpc {
    pub const DEFAULT_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(172, 20, 0, 0), 16);

    pub fn cidr(&self) -> Option<Spanned<Ipv4Net>> {
        match self {
            Self::Owned { cidr } => Some(*cidr),
            Self::Existing { cidr, .. } => *cidr,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Subnet {
    pub name: Spanned<String>,
    pub zone: Spanned<String>,
    pub kind: Spanned<SubnetKind>,
    pub origin: SubnetOrigin,
    /// Only [`Egress::External`] has a meaning on a subnet that is not private.
    pub egress: Spanned<Egress>,
    /// `additionalRoutes`, for the zone's private route table.
    pub routes: Vec<Route>,
}

impl Subnet {
    pub fn cidr(&self) -> Option<Spanned<Ipv4Net>> {
        match &self.origin {
            SubnetOrigin::Owned { cidr } => Some(*cidr),
            SubnetOrigin::Existing { cidr, .. } => *cidr,
        }
    }

    /// The ID of a subnet that the user brings.
    pub fn id(&self) -> Option<&Spanned<String>> {
        match &self.origin {
            SubnetOrigin::Owned { .. } => None,
            SubnetOrigin::Existing { id, .. } => Some(id),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
pub enum SubnetKind {
    /// Machines, routed through the internet gateway.
    Public,
    /// Machines with no public address.
    Private,
    /// NAT gateways, load balancers and bastions, routed through the internet gateway.
    Utility,
}

impl SubnetKind {
    /// kOps' spelling, which is also the value of the `SubnetType` tag.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug)]
pub enum SubnetOrigin {
    Owned {
        /// As written, or cut from the VPC's range.
        cidr: Spanned<Ipv4Net>,
    },
    /// The user brings the subnet, with its routes. The VPC is then [`Vpc::Existing`].
    Existing { id: Spanned<String>, cidr: Option<Spanned<Ipv4Net>> },
}

/// A subnet's default route. The private subnets of one zone agree on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Egress {
    /// The internet gateway, or for a private subnet a NAT gateway of kelson's in its zone.
    #[default]
    Managed,
    /// A NAT gateway of kelson's, on this existing Elastic IP (`eipalloc-…`).
    ElasticIp(String),
    /// The same, with the Elastic IP named by its address (`publicIP`).
    PublicIp(Ipv4Addr),
    NatGateway(String),
    Instance(String),
    TransitGateway(String),
    /// The user manages the routing.
    External,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub cidr: Spanned<Ipv4Net>,
    pub target: Spanned<RouteTarget>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RouteTarget {
    Peering(String),
    Instance(String),
    NatGateway(String),
    TransitGateway(String),
    InternetGateway(String),
}

/// Who may reach the machines from outside. An empty list admits nobody.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub ssh: Vec<Spanned<Peer>>,
    pub node_ports: Vec<Spanned<Peer>>,
    /// The first and last node port: `kubeAPIServer.serviceNodePortRange`.
    pub node_port_range: (u16, u16),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub enum Peer {
    Cidr(IpNet),
    PrefixList(String),
}
