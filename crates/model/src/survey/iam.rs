//! Principals, buckets and keys, with the policies on them.

use kelson_iam::policy::Policy;

use super::{Seen, Tags};

/// Whose credentials kelson runs with.
#[derive(Clone, Debug, Default)]
pub struct Operator {
    /// The account's ID.
    pub account: String,
    /// The ARN that STS gives: a user's, a session's or the root's.
    pub arn: String,
    /// The user or role behind it. The root user and federated users have none.
    pub identity: Seen<Identity>,
}

/// A user or a role.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// Its ARN.
    pub arn: String,
    /// The unique ID that IAM gave it.
    pub id: String,
    /// Who may assume a role.
    pub trust: Option<Policy>,
    /// Its inline and attached policies, and those of a user's groups, by name.
    pub policies: Vec<(String, Policy)>,
    /// Its permissions boundary, by ARN.
    pub boundary: Option<(String, Policy)>,
    /// Whether some of its policies, or its boundary, could not be read.
    pub incomplete: bool,
    /// Its tags.
    pub tags: Tags,
}

/// An instance profile.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Its ARN, with its path.
    pub arn: String,
    /// The role in it.
    pub role: Option<Identity>,
}

/// An S3 bucket.
#[derive(Clone, Debug, Default)]
pub struct Bucket {
    /// Its region.
    pub region: String,
    /// Its policy.
    pub policy: Seen<Policy>,
    /// Its block on public access.
    pub public_access: Seen<PublicAccessBlock>,
    /// Whether its object ownership is `BucketOwnerEnforced`, which switches ACLs off.
    pub acls_disabled: Seen<bool>,
    /// The customer's KMS key that encrypts new objects.
    pub key: Seen<String>,
}

/// The effect of S3 Block Public Access.
#[derive(Clone, Copy, Debug, Default)]
pub struct PublicAccessBlock {
    /// `BlockPublicAcls` or `IgnorePublicAcls`: no ACL makes an object public.
    pub acls: bool,
    /// `RestrictPublicBuckets`: no bucket policy does.
    pub policies: bool,
}

/// A KMS key.
#[derive(Clone, Debug, Default)]
pub struct Key {
    /// Its ARN.
    pub arn: String,
    /// Such as `Enabled` or `PendingDeletion`.
    pub state: String,
    /// Such as `SYMMETRIC_DEFAULT`.
    pub spec: String,
    /// Whether AWS manages it, and so lets the account's principals use it through its service.
    pub aws_managed: bool,
    /// Its policy.
    pub policy: Seen<Policy>,
    /// The ARNs of the principals that hold grants on it.
    pub grantees: Vec<String>,
}
