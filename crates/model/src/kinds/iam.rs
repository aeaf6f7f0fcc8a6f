use std::collections::BTreeSet;

use kelson_iam::Partition;
use kelson_iam::policy::Policy;
use serde::{Deserialize, Serialize};

use super::KindId;
use crate::field::Field;
use crate::kind::{Kind, Ref, Tagging};
use crate::late::Attr;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Role {
    pub name: String,
    pub trust: Policy,
    pub boundary: Option<String>,
}

impl Kind for Role {
    const TERRAFORM_TYPE: &'static str = "aws_iam_role";
    const NAMED_BY: Attr = Attr::Name;

    fn fields(&self) -> Vec<Field> {
        let Self { name, trust, boundary } = self;
        vec![
            Field::fixed("name", name),
            Field::mutable("assume_role_policy", trust),
            Field::mutable("permissions_boundary", boundary),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RolePolicy {
    pub role: Ref<Role>,
    pub name: String,
    pub policy: Policy,
}

impl RolePolicy {
    /// The most characters that all of one role's may have together, not counting white space.
    pub const LIMIT: usize = 10_240;
}

impl Kind for RolePolicy {
    const TERRAFORM_TYPE: &'static str = "aws_iam_role_policy";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { role, name, policy } = self;
        vec![
            Field::identity("role", role),
            Field::identity("name", name),
            Field::mutable("policy", policy),
        ]
    }
}

/// A policy of its own, for rights that do not fit into a role's inline policies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManagedPolicy {
    pub name: String,
    /// The path by which the cluster's policies are listed.
    pub path: String,
    pub policy: Policy,
}

impl ManagedPolicy {
    /// The most characters that one may have, not counting white space.
    pub const LIMIT: usize = 6144;
}

impl Kind for ManagedPolicy {
    const TERRAFORM_TYPE: &'static str = "aws_iam_policy";
    const NAMED_BY: Attr = Attr::Arn;

    fn fields(&self) -> Vec<Field> {
        let Self { name, path, policy } = self;
        vec![
            Field::fixed("name", name),
            Field::fixed("path", path),
            Field::mutable("policy", policy),
        ]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoleAttachment {
    pub role: Ref<Role>,
    pub policy_arn: Ref<ManagedPolicy>,
}

impl Kind for RoleAttachment {
    const TERRAFORM_TYPE: &'static str = "aws_iam_role_policy_attachment";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        let Self { role, policy_arn } = self;
        vec![Field::identity("role", role), Field::identity("policy_arn", policy_arn)]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceProfile {
    pub name: String,
    /// An interrupted run can leave a profile with no role.
    pub role: Option<Ref<Role>>,
}

impl Kind for InstanceProfile {
    const TERRAFORM_TYPE: &'static str = "aws_iam_instance_profile";
    const NAMED_BY: Attr = Attr::Name;
    const OUTLIVES: &'static [KindId] = &[KindId::AutoscalingGroup, KindId::Instance];

    fn fields(&self) -> Vec<Field> {
        let Self { name, role } = self;
        vec![Field::fixed("name", name), Field::mutable("role", role)]
    }
}

/// IAM's trust in the cluster's service-account tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OidcProvider {
    pub url: String,
    pub audiences: BTreeSet<String>,
}

impl OidcProvider {
    /// The ARN that the provider has, or will have, in `account`.
    pub fn arn_in(&self, partition: Partition, account: &str) -> String {
        partition.arn("iam", "", account, &self.url.replacen("https://", "oidc-provider/", 1))
    }
}

impl Kind for OidcProvider {
    const TERRAFORM_TYPE: &'static str = "aws_iam_openid_connect_provider";
    const NAMED_BY: Attr = Attr::Arn;

    fn fields(&self) -> Vec<Field> {
        let Self { url, audiences } = self;
        vec![Field::fixed("url", url), Field::mutable("client_id_list", audiences)]
    }
}
