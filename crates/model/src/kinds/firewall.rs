use std::fmt;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{KindId, Vpc};
use crate::field::{Field, Value};
use crate::kind::{Kind, Ref, Tagging};

/// A security group. Its rules are resources of their own, since Kubernetes adds some.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecurityGroup {
    pub name: String,
    pub description: String,
    pub vpc: Ref<Vpc>,
}

impl Kind for SecurityGroup {
    const TERRAFORM_TYPE: &'static str = "aws_security_group";
    const TAKES_USERS_ALONG: bool = true;
    const OUTLIVES: &'static [KindId] = &[KindId::AutoscalingGroup, KindId::Instance];

    fn fields(&self) -> Vec<Field> {
        let Self { name, description, vpc } = self;
        vec![
            Field::fixed("name", name),
            Field::unread("description", description),
            Field::fixed("vpc_id", vpc),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecurityGroupRule {
    pub group: Ref<SecurityGroup>,
    pub direction: Direction,
    pub traffic: Traffic,
    pub peer: Peer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Ingress,
    Egress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Traffic {
    All,
    Tcp(u16, u16),
    Udp(u16, u16),
    /// ICMP of a type and a code, where -1 is any.
    Icmp(i32, i32),
    /// All of the IP protocol with this number.
    Protocol(u8),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Peer {
    Range(IpNet),
    PrefixList(String),
    Group(Ref<SecurityGroup>),
}

impl Traffic {
    pub fn protocol(self) -> String {
        match self {
            Self::All => "-1".to_owned(),
            Self::Tcp(..) => "tcp".to_owned(),
            Self::Udp(..) => "udp".to_owned(),
            Self::Icmp(..) => "icmp".to_owned(),
            Self::Protocol(number) => number.to_string(),
        }
    }

    /// What EC2 calls the first and the last port, for protocols that have them.
    pub fn ports(self) -> Option<(i32, i32)> {
        match self {
            Self::Tcp(first, last) | Self::Udp(first, last) => Some((first.into(), last.into())),
            Self::Icmp(kind, code) => Some((kind, code)),
            Self::All | Self::Protocol(_) => None,
        }
    }

    /// Reads EC2's spelling, by name or by number.
    pub fn from_ec2(protocol: &str, first: Option<i32>, last: Option<i32>) -> Option<Self> {
        let port = |number: Option<i32>| u16::try_from(number?).ok();
        Some(match protocol {
            "-1" | "all" => Self::All,
            "tcp" | "6" => Self::Tcp(port(first)?, port(last)?),
            "udp" | "17" => Self::Udp(port(first)?, port(last)?),
            "icmp" | "1" => Self::Icmp(first.unwrap_or(-1), last.unwrap_or(-1)),
            "icmpv6" => Self::Protocol(58),
            number => Self::Protocol(number.parse().ok()?),
        })
    }
}

/// As in kOps' names for rules: `tcp-443to443`.
impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = if *self == Self::All { "all".to_owned() } else { self.protocol() };
        let (first, last) = self.ports().unwrap_or_default();
        write!(f, "{protocol}-{first}to{last}")
    }
}

impl Kind for SecurityGroupRule {
    const TERRAFORM_TYPE: &'static str = "aws_security_group_rule";
    // EC2 can tag a rule, which is how kelson knows its own, but this Terraform type cannot.
    const TAGGING: Tagging = Tagging::AtCreation;

    fn fields(&self) -> Vec<Field> {
        let Self { group, direction, traffic, peer } = self;
        let (first, last) = traffic.ports().unwrap_or_default();
        let peer = match peer {
            Peer::Range(range @ IpNet::V4(_)) => {
                Field::identity("cidr_blocks", Value::list([range]))
            }
            Peer::Range(range) => Field::identity("ipv6_cidr_blocks", Value::list([range])),
            Peer::PrefixList(id) => Field::identity("prefix_list_ids", Value::list([id])),
            Peer::Group(other) => Field::identity("source_security_group_id", other),
        };
        vec![
            Field::identity("security_group_id", group),
            Field::identity("type", direction.to_string()),
            Field::identity("protocol", traffic.protocol()),
            Field::identity("from_port", first),
            Field::identity("to_port", last),
            peer,
        ]
    }
}
