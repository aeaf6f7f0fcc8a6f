//! The boot of machines that another tool has set up, as data for [`check_deployed`](crate::check_deployed).

use kelson_manifest::Code;
use kelson_model::Key;
use kelson_model::survey::Traffic;
use kelson_protocol::steps::Permission;

use crate::Verdict;

/// What one group's next machine goes through.
#[derive(Clone, Debug, Default)]
pub struct Boot {
    /// Whether the cluster fails with the group.
    pub essential: bool,
    /// What Auto Scaling needs to start it, in whichever subnet.
    pub launch: Vec<Fact>,
    pub steps: Vec<Step>,
    /// The traffic between all Nodes without which pods are cut off, and what it is for.
    pub pod_network: Vec<(Traffic, &'static str)>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub name: &'static str,
    /// What the step does, to follow "cannot".
    pub purpose: &'static str,
    /// Whether the machine is of no use without it.
    pub essential: bool,
    pub needs: Vec<Need>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// The credentials of the instance profile's role.
    Credentials,
    /// A name that the VPC's resolver must answer.
    Resolve(String),
    /// HTTPS to an AWS service in a region.
    Service(&'static str, String),
    /// TCP to this port of every control-plane node.
    ControlPlane(u16),
    /// TCP to a port of a load balancer, in any of the subnets with these IDs.
    Balancer {
        key: Key,
        subnets: Vec<String>,
        port: u16,
    },
    /// A file from any of these URLs.
    Download(Vec<String>),
    /// An image, by its name.
    Pull(String),
    /// A call with the machine's role.
    Allowed(Permission),
    /// A service account's own role, and the calls that its pod makes with that.
    Assume(WebIdentity, Vec<Permission>),
    Fact(Fact),
}

/// What a pod presents to STS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebIdentity {
    /// The ARN of the role that it asks for.
    pub role: String,
    /// The ARN of the OIDC provider of the token's issuer.
    pub provider: String,
    pub subject: String,
    pub audience: String,
}

/// A need that takes no evaluation: what was read settles it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fact {
    pub need: String,
    pub verdict: Verdict,
    pub why: String,
    /// The finding's code and its hint. Without them, another finding says what was not seen.
    pub blame: Option<(Code, String)>,
}

impl Fact {
    pub fn holds(need: impl Into<String>, why: impl Into<String>) -> Self {
        Self { need: need.into(), verdict: Verdict::Holds, why: why.into(), blame: None }
    }

    pub fn unknown(need: impl Into<String>, why: impl Into<String>) -> Self {
        Self { verdict: Verdict::Unknown, ..Self::holds(need, why) }
    }

    pub fn fails(need: impl Into<String>, why: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fails, ..Self::holds(need, why) }
    }

    pub fn blame(self, code: Code, hint: impl Into<String>) -> Self {
        Self { blame: Some((code, hint.into())), ..self }
    }
}
