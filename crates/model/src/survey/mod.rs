//! What the check reads about an account beside the cluster's own resources, as plain data.
//!
//! Every read can be denied or fail, so every answer can be [`Seen::Unseen`]. The default survey
//! has seen nothing, which is what an offline check works from.

mod compute;
mod deployed;
mod dns;
mod iam;
pub mod names;
mod network;

use std::collections::{BTreeMap, BTreeSet};

pub use self::compute::*;
pub use self::deployed::*;
pub use self::dns::*;
pub use self::iam::*;
pub use self::network::*;
pub use crate::kind::Tags;

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub operator: Seen<Operator>,
    /// The plan's actions that service control policies deny the operator, by IAM's simulator.
    pub denied_by_organization: BTreeSet<String>,
    /// The cluster's VPC, whether the user brings it or an earlier run made it.
    pub vpc: Seen<Vpc>,
    /// VPC Block Public Access, unless it is off or nothing was read.
    pub internet_block: Option<InternetBlock>,
    pub named: NamedResources,
    /// The certificate of the API's load balancer, if it is one of Certificate Manager's.
    pub certificate: Seen<Certificate>,
    pub compute: Compute,
    pub zones: Seen<Vec<HostedZone>>,
    /// The private zones of other accounts that are associated with the cluster's VPC.
    pub foreign_zones: Vec<HostedZone>,
    /// The instance profiles that groups name, by name, each with its role if it has one.
    pub profiles: Lookups<Profile>,
    /// The roles that service accounts name, by ARN.
    pub roles: Lookups<UserOrRole>,
    /// The managed policies that the manifest names, by ARN.
    pub policies: Lookups<kelson_iam::policy::Policy>,
    /// The audiences of the OIDC provider that the manifest names, by ARN.
    pub providers: Lookups<Vec<String>>,
    /// The state, discovery and log buckets, by name.
    pub buckets: Lookups<Bucket>,
    /// Whether S3 has shown that another account owns the state's bucket. It does not say which.
    pub state_is_foreign: bool,
    /// The account's own block on public access, which adds to each bucket's.
    pub public_access: Seen<PublicAccessBlock>,
    /// The KMS keys of volumes and of the state bucket, by the text that names them.
    pub keys: Lookups<KmsKey>,
    /// The keys of the assets that the state holds already.
    pub assets: Seen<Vec<String>>,
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Seen<T> {
    /// The read was not made, or AWS gave no answer.
    #[default]
    Unseen,
    Absent,
    Found(T),
}

impl<T> Seen<T> {
    pub fn found(&self) -> Option<&T> {
        match self {
            Self::Found(found) => Some(found),
            _ => None,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn is_unseen(&self) -> bool {
        matches!(self, Self::Unseen)
    }

    /// Looks further into what was found; `None` means that the thing sought is absent.
    pub fn and_then<U>(self, inner: impl FnOnce(T) -> Option<U>) -> Seen<U> {
        match self {
            Self::Unseen => Seen::Unseen,
            Self::Absent => Seen::Absent,
            Self::Found(found) => inner(found).map_or(Seen::Absent, Seen::Found),
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Seen<U> {
        self.and_then(|found| Some(convert(found)))
    }

    pub fn as_ref(&self) -> Seen<&T> {
        match self {
            Self::Unseen => Seen::Unseen,
            Self::Absent => Seen::Absent,
            Self::Found(found) => Seen::Found(found),
        }
    }
}

/// Answers about things that the manifest names.
#[derive(Clone, Debug)]
pub struct Lookups<T>(BTreeMap<String, Seen<T>>);

impl<T> Lookups<T> {
    pub fn get(&self, name: &str) -> Seen<&T> {
        self.0.get(name).map_or(Seen::Unseen, Seen::as_ref)
    }

    pub fn insert(&mut self, name: impl Into<String>, answer: Seen<T>) {
        self.0.insert(name.into(), answer);
    }

    pub fn found(&self) -> impl Iterator<Item = &T> {
        self.0.values().filter_map(Seen::found)
    }
}

impl<T> Default for Lookups<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> FromIterator<(String, Seen<T>)> for Lookups<T> {
    fn from_iter<I: IntoIterator<Item = (String, Seen<T>)>>(answers: I) -> Self {
        Self(answers.into_iter().collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub action: &'static str,
    pub denied: bool,
    /// AWS's error code, or what else went wrong.
    pub reason: String,
}
