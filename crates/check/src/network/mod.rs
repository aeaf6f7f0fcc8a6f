//! The VPC after the plan, and whether packets get through it.

mod ends;
mod exits;
mod filter;
mod ids;
mod internet_block;
mod likeness;
mod overlay;
mod prefix_lists;
mod trace;
mod transit;

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use kelson_model::survey::{
    Acl, DhcpOptions, Endpoint, InternetBlock, Lookups, NatGateway, PrefixList, RouteTable,
    RoutingInstance, SecurityGroup, Seen, Subnet, TransitAttachment,
};

pub(crate) use self::ends::{Host, Origin, Remote};
pub(crate) use self::filter::{describe, is_private};
pub(crate) use self::ids::{Hop, PlannedIds, id};
pub(crate) use self::likeness::Distinctions;

/// The cluster's VPC as it will be. What is not here was not seen, and whatever depends on it is
/// unknown.
#[derive(Clone, Debug, Default)]
pub(crate) struct Network {
    pub(crate) id: String,
    pub(crate) cidrs: Vec<Ipv4Net>,
    pub(crate) dedicated: bool,
    /// The account that owns the VPC, if another does. Only the subnets that it shares are seen.
    pub(crate) shared_by: Option<String>,
    pub(crate) dns_support: Seen<bool>,
    pub(crate) dns_hostnames: Seen<bool>,
    pub(crate) dhcp: Seen<DhcpOptions>,
    pub(crate) internet_gateway: Seen<String>,
    pub(crate) subnets: Vec<Subnet>,
    tables: Vec<RouteTable>,
    acls: Vec<Acl>,
    pub(crate) nats: Vec<NatGateway>,
    endpoints: Vec<Endpoint>,
    endpoints_seen: bool,
    groups: Vec<SecurityGroup>,
    routers: Lookups<RoutingInstance>,
    prefix_lists: Lookups<PrefixList>,
    transit_attachments: Vec<TransitAttachment>,
    internet_block: Option<InternetBlock>,
    /// The ID of each subnet, by its name in the manifest.
    pub(crate) ids: BTreeMap<String, String>,
    pub(crate) planned: PlannedIds,
}

impl Network {
    pub(crate) fn subnet_named(&self, name: &str) -> Option<&Subnet> {
        self.subnet(self.ids.get(name)?)
    }

    pub(crate) fn subnet(&self, id: &str) -> Option<&Subnet> {
        self.subnets.iter().find(|subnet| subnet.id == id)
    }

    /// `subnet private-a (subnet-0123)`, with as much of that as there is.
    pub(crate) fn label(&self, id: &str) -> String {
        match self.ids.iter().find(|(_, known)| *known == id) {
            Some((name, _)) if self.planned.contains(id) => format!("subnet {name}"),
            Some((name, _)) => format!("subnet {name} ({id})"),
            None => format!("subnet {id}"),
        }
    }

    pub(crate) fn table_of(&self, subnet: &Subnet) -> Option<&RouteTable> {
        let own = self.tables.iter().find(|table| table.subnets.contains(&subnet.id));
        own.or_else(|| self.tables.iter().find(|table| table.main))
    }

    fn acl_of(&self, subnet: &Subnet) -> Option<&Acl> {
        let own = self.acls.iter().find(|acl| acl.subnets.contains(&subnet.id));
        own.or_else(|| self.acls.iter().find(|acl| acl.default))
    }

    pub(crate) fn groups(&self) -> &[SecurityGroup] {
        &self.groups
    }

    pub(crate) fn group(&self, id: &str) -> Option<&SecurityGroup> {
        self.groups.iter().find(|group| group.id == id)
    }

    pub(crate) fn resolver(&self) -> Option<std::net::Ipv4Addr> {
        self.cidrs.first()?.hosts().nth(1)
    }
}
