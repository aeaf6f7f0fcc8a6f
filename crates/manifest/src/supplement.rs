//! What an install-config cannot say, and has to come from flags, the state and the account.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;

use crate::Document;

/// What an install-config leaves to flags, the state and the account.
#[derive(Clone, Debug, Default)]
pub struct Supplement {
    pub kubernetes_version: Option<String>,
    /// `--discovery-store`, to which the cluster's name is added.
    pub discovery_store: Option<String>,
    /// The Cluster document in the state, which keeps what flags and upgrades chose before.
    pub stored: Option<Document>,
    /// What the account said. Without it, the reader assumes what it must, and warns.
    pub answers: Option<AccountAnswers>,
}

/// What to ask the account about an install-config. It is empty for one with errors.
#[derive(Clone, Debug, Default)]
pub struct AccountQuery {
    pub cluster: String,
    pub region: String,
    /// Whether neither a pool nor a subnet tells a zone.
    pub lacks_zones: bool,
    /// The IDs of the subnets that the user brings.
    pub subnets: Vec<String>,
    /// The roles and profiles that the user brings.
    pub identities: Vec<PoolIdentity>,
}

#[derive(Clone, Debug, Default)]
pub struct AccountAnswers {
    pub zones: Vec<String>,
    pub subnets: Vec<FoundSubnet>,
    /// The ARN of the instance profile of each identity that has one.
    pub profiles: BTreeMap<PoolIdentity, String>,
}

#[derive(Clone, Debug)]
pub struct FoundSubnet {
    pub id: String,
    pub vpc: String,
    pub zone: String,
    /// `None` for a subnet without IPv4.
    pub range: Option<Ipv4Net>,
    /// Whether the subnet has a route to an internet gateway.
    pub is_public: bool,
}

/// What a pool's machines are to run as, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PoolIdentity {
    Profile(String),
    Role(String),
}
