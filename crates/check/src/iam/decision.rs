//! What the evaluator answers, in words fit for a finding.

use std::fmt;

use kelson_iam::policy::Statement;

#[derive(Debug, Clone, PartialEq, Eq, derive_more::Display)]
pub enum Decision {
    /// Allowed, by this statement among others.
    #[display("{_0} allows it")]
    Allowed(Citation),
    Denied(Denial),
    /// Allowed or denied, according to something that is not known.
    #[display("{statement} depends on {key}")]
    Unknown {
        statement: Citation,
        /// The condition key on which the decision turns.
        key: String,
    },
}

impl Decision {
    pub fn is_allowed(&self) -> bool {
        matches!(self, Self::Allowed(_))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Denial {
    Explicit(Citation),
    /// A kind of policy that has to allow it does not.
    Implicit {
        layer: PolicyType,
        policy: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Citation {
    pub layer: PolicyType,
    pub policy: String,
    /// The statement's position, from 1.
    pub number: usize,
    pub statement: Box<Statement>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PolicyType {
    Identity,
    Boundary,
    Resource,
    Trust,
    Key,
    Endpoint,
}

impl PolicyType {
    /// How a sentence refers to the policy of this kind called `name`.
    pub(crate) fn describe(self, name: &str) -> String {
        let kind = match self {
            Self::Identity => "policy",
            Self::Boundary => "the permissions boundary",
            Self::Resource => "the bucket policy of",
            Self::Trust => "the trust policy of",
            Self::Key => "the key policy of",
            Self::Endpoint => "the policy of VPC endpoint",
        };
        format!("{kind} {name}")
    }
}

impl fmt::Display for Citation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policy = self.layer.describe(&self.policy);
        match &self.statement.sid {
            Some(sid) => write!(f, "statement {sid:?} of {policy}"),
            None => write!(f, "statement {} of {policy}", self.number),
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Explicit(citation) => {
                let keys = citation.statement.conditions.values().flat_map(|keys| keys.keys());
                match itertools::join(keys, " and ") {
                    keys if keys.is_empty() => write!(f, "{citation} denies it"),
                    keys => write!(f, "{citation} denies it by its condition on {keys}"),
                }
            }
            Self::Implicit { layer, policy: Some(name) } => {
                write!(f, "{} does not allow it", layer.describe(name))
            }
            Self::Implicit { layer: PolicyType::Identity, .. } => {
                f.write_str("no identity policy allows it")
            }
            Self::Implicit { .. } => f.write_str("the resource has no policy that allows it"),
        }
    }
}
