//! Questions about what exists already. Their answers are late values, so building a model and
//! rendering it need no account.

use std::fmt;

use kelson_manifest::Zone;
use serde::{Deserialize, Serialize};

use crate::field::{Field, Value, block};
use crate::kind::Kind;
use crate::late::Attr;

fn filter(name: &str, value: &str) -> Field {
    Field::identity("filter", block! { "name": name, "values": Value::list([value]) })
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller;

impl Kind for Caller {
    const TERRAFORM_TYPE: &'static str = "aws_caller_identity";
    const NAMED_BY: Attr = Attr::AccountId;

    fn fields(&self) -> Vec<Field> {
        Vec::new()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
}

impl Kind for Parameter {
    const TERRAFORM_TYPE: &'static str = "aws_ssm_parameter";
    const NAMED_BY: Attr = Attr::ParameterValue;

    fn fields(&self) -> Vec<Field> {
        let Self { name } = self;
        vec![Field::identity("name", name)]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
pub enum Image {
    #[display("{}", crate::late::readable(_0))]
    Id(String),
    /// The newest image with a name.
    #[display("{owner}/{name}")]
    Named {
        /// The account that publishes the image, or `self`.
        owner: String,
        /// The name, which may hold `*`.
        name: String,
    },
}

impl Kind for Image {
    const TERRAFORM_TYPE: &'static str = "aws_ami";

    fn fields(&self) -> Vec<Field> {
        // A pinned image is deprecated after two years, and still boots.
        let deprecated = Field::identity("include_deprecated", true);
        match self {
            Self::Id(id) => vec![deprecated, filter("image-id", id)],
            Self::Named { owner, name } => vec![
                Field::identity("owners", Value::list([owner])),
                Field::identity("most_recent", true),
                deprecated,
                filter("name", name),
            ],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostedZone {
    Id(String),
    /// The only zone with a name.
    Named {
        /// The name, in lower case and without the final dot.
        name: String,
        private: bool,
        /// A VPC whose private zone is meant, if several have the name.
        vpc: Option<String>,
    },
    /// The zone with the longest name that a domain lies under.
    Containing {
        domain: String,
        private: bool,
        /// A VPC whose private zone is meant, if several have the name.
        vpc: Option<String>,
    },
}

impl fmt::Display for HostedZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let visibility = |private: &bool| if *private { "private" } else { "public" };
        match self {
            Self::Id(id) => write!(f, "hosted zone {id}"),
            Self::Named { name, private, .. } => {
                write!(f, "{} hosted zone named {name}", visibility(private))
            }
            Self::Containing { domain, private, .. } => {
                write!(f, "{} hosted zone for {domain}", visibility(private))
            }
        }
    }
}

impl Kind for HostedZone {
    const TERRAFORM_TYPE: &'static str = "aws_route53_zone";
    const NAMED_BY: Attr = Attr::ZoneId;

    fn fields(&self) -> Vec<Field> {
        let named = |name: &str, private: bool, vpc: Option<&String>| {
            vec![
                Field::identity("name", name),
                Field::identity("private_zone", private),
                Field::identity("vpc_id", vpc),
            ]
        };
        match self {
            Self::Id(id) => vec![Field::identity("zone_id", id)],
            Self::Named { name, private, vpc } => named(name, *private, vpc.as_ref()),
            // Terraform cannot search by suffix, so it gets the usual case: the parent domain.
            Self::Containing { domain, private, vpc } => {
                let parent = domain.split_once('.').map_or(domain.as_str(), |(_, parent)| parent);
                named(parent, *private, vpc.as_ref())
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExistingVpc {
    pub id: String,
}

impl Kind for ExistingVpc {
    const TERRAFORM_TYPE: &'static str = "aws_vpc";

    fn fields(&self) -> Vec<Field> {
        let Self { id } = self;
        vec![Field::identity("id", id)]
    }
}

/// An Elastic IP that the user brought.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExistingAddress {
    pub public_ip: String,
}

impl Kind for ExistingAddress {
    const TERRAFORM_TYPE: &'static str = "aws_eip";

    fn fields(&self) -> Vec<Field> {
        let Self { public_ip } = self;
        vec![Field::identity("public_ip", public_ip)]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttachedGateway {
    pub vpc: String,
}

impl Kind for AttachedGateway {
    const TERRAFORM_TYPE: &'static str = "aws_internet_gateway";

    fn fields(&self) -> Vec<Field> {
        let Self { vpc } = self;
        vec![filter("attachment.vpc-id", vpc)]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NatInstance {
    pub id: String,
}

impl Kind for NatInstance {
    const TERRAFORM_TYPE: &'static str = "aws_instance";
    const NAMED_BY: Attr = Attr::InterfaceId;

    fn fields(&self) -> Vec<Field> {
        let Self { id } = self;
        vec![Field::identity("instance_id", id)]
    }
}

/// An instance profile that the user brought.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExistingProfile {
    pub name: String,
}

impl Kind for ExistingProfile {
    const TERRAFORM_TYPE: &'static str = "aws_iam_instance_profile";

    fn fields(&self) -> Vec<Field> {
        let Self { name } = self;
        vec![Field::identity("name", name)]
    }
}

impl HostedZone {
    /// The question for the `zone` of `cluster`, unless that is kelson's to make.
    pub fn of(cluster: &str, zone: &Zone, private: bool, vpc: Option<String>) -> Option<Self> {
        match zone {
            Zone::Id(id) => Some(Self::Id(id.clone())),
            Zone::Name(name) => Some(Self::Named { name: name.clone(), private, vpc }),
            Zone::Enclosing => Some(Self::Containing { domain: cluster.to_owned(), private, vpc }),
            Zone::Owned => None,
        }
    }
}
