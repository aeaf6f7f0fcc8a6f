use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::KindId;
use crate::field::{Field, Value};
use crate::kind::{Kind, Ref, Tagging};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vpc {
    pub cidr: Ipv4Net,
    pub dns_support: bool,
    /// Whether instances get names, which private zones need too.
    pub dns_hostnames: bool,
}

impl Kind for Vpc {
    const TERRAFORM_TYPE: &'static str = "aws_vpc";
    const TAKES_USERS_ALONG: bool = true;

    fn fields(&self) -> Vec<Field> {
        let Self { cidr, dns_support, dns_hostnames } = self;
        vec![
            Field::fixed("cidr_block", cidr),
            Field::mutable("enable_dns_support", dns_support),
            Field::mutable("enable_dns_hostnames", dns_hostnames),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VpcRange {
    pub vpc: Ref<Vpc>,
    pub cidr: Ipv4Net,
}

impl Kind for VpcRange {
    const TERRAFORM_TYPE: &'static str = "aws_vpc_ipv4_cidr_block_association";
    const TAGGING: Tagging = Tagging::None;
    const OUTLIVES: &'static [KindId] = &[KindId::Subnet];

    fn fields(&self) -> Vec<Field> {
        let Self { vpc, cidr } = self;
        vec![Field::identity("vpc_id", vpc), Field::identity("cidr_block", cidr)]
    }

    fn terraform_name(name: &str) -> String {
        format!("cidr-{name}")
    }
}

/// What DHCP tells instances. The account's default set may have been edited, so a VPC gets its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DhcpOptions {
    pub domain_name: String,
}

impl DhcpOptions {
    /// Stands for the VPC's own resolver.
    pub const RESOLVER: &str = "AmazonProvidedDNS";
}

impl Kind for DhcpOptions {
    const TERRAFORM_TYPE: &'static str = "aws_vpc_dhcp_options";

    fn fields(&self) -> Vec<Field> {
        let Self { domain_name } = self;
        vec![
            Field::fixed("domain_name", domain_name),
            Field::unread("domain_name_servers", Value::list([Self::RESOLVER])),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DhcpAssociation {
    pub vpc: Ref<Vpc>,
    pub options: Ref<DhcpOptions>,
}

impl Kind for DhcpAssociation {
    const TERRAFORM_TYPE: &'static str = "aws_vpc_dhcp_options_association";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { vpc, options } = self;
        vec![Field::identity("vpc_id", vpc), Field::fixed("dhcp_options_id", options)]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subnet {
    pub vpc: Ref<Vpc>,
    pub zone: String,
    pub cidr: Ipv4Net,
    /// Whether an instance gets a public address unless it says otherwise.
    pub public_ips: bool,
}

impl Kind for Subnet {
    const TERRAFORM_TYPE: &'static str = "aws_subnet";
    const TAKES_USERS_ALONG: bool = true;

    fn fields(&self) -> Vec<Field> {
        let Self { vpc, zone, cidr, public_ips } = self;
        vec![
            Field::fixed("vpc_id", vpc),
            Field::fixed("availability_zone", zone),
            Field::fixed("cidr_block", cidr),
            Field::mutable("map_public_ip_on_launch", public_ips),
        ]
    }
}

/// A tag that shows Kubernetes a subnet which the user brought.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedTag {
    pub subnet: Ref<Subnet>,
    pub key: String,
    pub value: String,
}

impl SharedTag {
    /// What the footprint has of the tag, if kelson added it.
    pub fn place(&self) -> (String, String) {
        (self.subnet.as_str().to_owned(), self.key.clone())
    }
}

impl Kind for SharedTag {
    const TERRAFORM_TYPE: &'static str = "aws_ec2_tag";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { subnet, key, value } = self;
        vec![
            Field::identity("resource_id", subnet),
            Field::identity("key", key),
            Field::unread("value", value),
        ]
    }
}
