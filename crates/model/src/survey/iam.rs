//! Principals, buckets and keys, with the policies on them.

use kelson_iam::policy::Policy;

use super::{Seen, Tags};

/// The caller whose credentials kelson runs with.
#[derive(Clone, Debug, Default)]
pub struct Operator {
    pub account: String,
    /// The ARN that STS gives: a user's, a session's or the root's.
    pub arn: String,
    /// The user or role behind `arn`. The root user and federated users have none.
    pub identity: Seen<UserOrRole>,
}

#[derive(Clone, Debug, Default)]
pub struct UserOrRole {
    pub arn: String,
    /// The unique ID that IAM gave the user or role.
    pub id: String,
    pub trust: Option<Policy>,
    /// The inline and attached policies, and those of a user's groups, by name.
    pub policies: Vec<(String, Policy)>,
    /// The permissions boundary, with its ARN.
    pub boundary: Option<(String, Policy)>,
    /// Whether some of the policies, or the boundary, could not be read.
    pub incomplete: bool,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The ARN, with its path.
    pub arn: String,
    pub role: Option<UserOrRole>,
}

#[derive(Clone, Debug, Default)]
pub struct Bucket {
    pub region: String,
    pub policy: Seen<Policy>,
    /// The bucket's own block on public access.
    pub public_access: Seen<PublicAccessBlock>,
    /// Whether the object ownership is `BucketOwnerEnforced`, which switches ACLs off.
    pub acls_disabled: Seen<bool>,
    /// The customer's KMS key that encrypts new objects.
    pub key: Seen<String>,
    pub is_versioned: Seen<bool>,
    /// The enabled rules that can apply to objects without tags.
    pub lifecycle: Seen<Vec<LifecycleRule>>,
}

#[derive(Clone, Debug, Default)]
pub struct LifecycleRule {
    pub id: String,
    pub prefix: String,
    /// It spares objects of at most this many bytes.
    pub larger_than: Option<i64>,
    /// Whether it deletes current objects.
    pub expires: bool,
    /// Whether it moves current objects to where they cannot be read at once.
    pub archives: bool,
    pub ends_noncurrent: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PublicAccessBlock {
    /// `BlockPublicAcls` or `IgnorePublicAcls`: no ACL makes an object public.
    pub acls: bool,
    /// `RestrictPublicBuckets`: no bucket policy makes an object public.
    pub policies: bool,
}

#[derive(Clone, Debug, Default)]
pub struct KmsKey {
    pub arn: String,
    /// Such as `Enabled` or `PendingDeletion`.
    pub state: String,
    /// Such as `SYMMETRIC_DEFAULT`.
    pub spec: String,
    /// Whether AWS manages the key, and so lets the account's principals use it through its
    /// service.
    pub aws_managed: bool,
    pub policy: Seen<Policy>,
    /// The ARNs of the principals that hold grants on it.
    pub grantees: Vec<String>,
}
