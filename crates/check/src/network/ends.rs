use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;
use kelson_manifest::Span;
use kelson_model::survey::{Endpoint, Subnet, Traffic};

use super::filter::FarEnd;

/// Stands for all of the internet when a route is chosen. It is reserved for documentation.
const SOMEWHERE: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 1);

/// A network interface in the VPC: a machine's, a load balancer's, a gateway's or an endpoint's.
#[derive(Clone, Debug)]
pub(crate) struct Host<'a> {
    pub(crate) subnet: &'a Subnet,
    pub(crate) addresses: Ipv4Net,
    /// The IDs of the security groups. With none, as on a NAT gateway, nothing is filtered.
    pub(crate) groups: Vec<String>,
    pub(crate) public: bool,
    /// The public address, where that is fixed and exists already.
    pub(crate) public_ip: Option<String>,
    /// Where the manifest denies the interface a public address.
    pub(crate) withheld: Option<Span>,
    /// The ports that connections from here come from.
    pub(crate) ephemeral: RangeInclusive<u16>,
}

impl<'a> Host<'a> {
    pub(crate) const LINUX_PORTS: RangeInclusive<u16> = 32768..=60999;

    /// An interface that AWS keeps in `subnet`.
    pub(crate) fn managed(subnet: &'a Subnet, groups: Vec<String>, public: bool) -> Option<Self> {
        let (addresses, ephemeral) = (subnet.cidr?, 1024..=u16::MAX);
        Some(Self { subnet, addresses, groups, public, public_ip: None, withheld: None, ephemeral })
    }

    pub(super) fn far(&self) -> FarEnd<'_> {
        FarEnd { range: self.addresses, internet: false, any: false, groups: &self.groups }
    }

    /// The replies to `traffic` from here. DNS has them; the overlays' UDP and IP-in-IP have none.
    pub(super) fn replies(&self, traffic: &Traffic) -> Option<Traffic> {
        (traffic.protocol == Some(Traffic::TCP) || *traffic == Traffic::udp(53))
            .then(|| Traffic { ports: self.ephemeral.clone(), ..*traffic })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Remote {
    Internet,
    Address(Ipv4Addr),
}

impl Remote {
    pub(super) fn far(self) -> FarEnd<'static> {
        let (range, internet) = match self {
            Self::Internet => (Ipv4Net::default(), true),
            Self::Address(address) => (address.into(), false),
        };
        FarEnd { range, internet, any: false, groups: &[] }
    }

    pub(super) fn address(self) -> Ipv4Addr {
        if let Self::Address(address) = self { address } else { SOMEWHERE }
    }
}

/// Where an AWS service sees a call come from.
#[derive(Clone, Debug)]
pub(crate) enum Origin<'a> {
    Endpoint(&'a Endpoint),
    /// A public address; `None` for one that AWS has yet to choose.
    Address(Option<String>),
    Unknown,
}
