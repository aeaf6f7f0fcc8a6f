use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;

/// AWS's own month, in its calculator.
const HOURS_A_MONTH: f64 = 730.0;

/// Something that AWS charges for by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Product {
    Instance {
        instance_type: String,
        is_dedicated: bool,
    },
    /// A Spot instance of any of these types, in any of these zones.
    Spot {
        types: BTreeSet<String>,
        zones: BTreeSet<String>,
    },
    /// An instance whose type AWS chooses by requirements.
    UnnamedInstance,
    /// A GiB of an EBS type.
    Storage(String),
    /// An operation a second, beyond those that the type includes. Only io2 has a second and a
    /// third tier.
    Iops {
        volume_type: String,
        tier: u8,
    },
    /// A MiB/s of gp3, beyond those that it includes.
    Throughput,
    NatGateway,
    LoadBalancer,
    PublicAddress,
    HostedZone,
}

impl Product {
    /// What a price is for.
    pub fn unit(&self) -> &'static str {
        match self {
            Self::Storage(_) => "GiB-month",
            Self::Iops { .. } => "IOPS-month",
            Self::Throughput => "MiB/s-month",
            Self::HostedZone => "month",
            _ => "hour",
        }
    }

    pub(super) fn units_a_month(&self) -> f64 {
        if self.unit() == "hour" { HOURS_A_MONTH } else { 1.0 }
    }
}

/// No two products read the same.
impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instance { instance_type, is_dedicated: false } => f.write_str(instance_type),
            Self::Instance { instance_type, .. } => write!(f, "dedicated {instance_type}"),
            Self::Spot { types, zones } => {
                write!(f, "Spot {} in {}", types.iter().join("/"), zones.iter().join("/"))
            }
            Self::UnnamedInstance => f.write_str("instance that AWS chooses"),
            Self::Storage(volume_type) => write!(f, "GiB of {volume_type}"),
            Self::Iops { volume_type, tier: 1 } => write!(f, "IOPS of {volume_type}"),
            Self::Iops { volume_type, tier } => write!(f, "IOPS of {volume_type}, tier {tier}"),
            Self::Throughput => f.write_str("MiB/s of gp3"),
            Self::NatGateway => f.write_str("NAT gateway"),
            Self::LoadBalancer => f.write_str("Network Load Balancer"),
            Self::PublicAddress => f.write_str("public IPv4 address"),
            Self::HostedZone => f.write_str("hosted zone"),
        }
    }
}
