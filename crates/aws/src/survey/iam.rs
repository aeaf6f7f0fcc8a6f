//! Reads the operator, and the roles, profiles, policies and provider that the manifest names.

use aws_sdk_iam::types::{AttachedPermissionsBoundary, AttachedPolicy, SummaryKeyType, Tag};
use futures::future::join_all;
use kelson_iam::policy::Policy;
use kelson_manifest::{Cluster, OidcProvider};
use kelson_model::survey::{Gap, Lookups, Operator, Profile, Seen, UserOrRole, names};
use percent_encoding::percent_decode_str;

use super::{Surveyor, each, text, wanted};

const OF_ROLES: [&str; 6] = [
    "iam:GetPolicy",
    "iam:GetPolicyVersion",
    "iam:GetRole",
    "iam:GetRolePolicy",
    "iam:ListAttachedRolePolicies",
    "iam:ListRolePolicies",
];
pub(super) const OF_USERS: [&str; 8] = [
    "iam:GetGroupPolicy",
    "iam:GetUser",
    "iam:GetUserPolicy",
    "iam:ListAttachedGroupPolicies",
    "iam:ListAttachedUserPolicies",
    "iam:ListGroupPolicies",
    "iam:ListGroupsForUser",
    "iam:ListUserPolicies",
];

pub(super) fn actions(cluster: &Cluster) -> Vec<&'static str> {
    wanted([
        (true, &OF_ROLES),
        (true, &OF_USERS),
        (cluster.groups.iter().any(|group| group.profile.is_some()), &["iam:GetInstanceProfile"]),
        (existing_provider(cluster).is_some(), &["iam:GetOpenIDConnectProvider"]),
        (has_many_policies(cluster), &["iam:GetAccountSummary"]),
    ])
}

/// Whether a role could have more managed policies than every account allows.
fn has_many_policies(cluster: &Cluster) -> bool {
    names::policies(cluster).count() > 10
}

fn existing_provider(cluster: &Cluster) -> Option<&str> {
    match cluster.iam.irsa()?.provider.as_ref()? {
        OidcProvider::Existing(arn) => Some(arn),
        OidcProvider::Owned => None,
    }
}

/// Policies by name. `None` stands for one, or a whole listing, that could not be read.
type Documents = Vec<Option<(String, Policy)>>;

/// Reads the inline and attached policies of a user, group or role, whose calls differ in name only.
macro_rules! policies_of {
    ($name:ident, $kind:literal, $by:ident, $list_inline:ident, $get_inline:ident, $list_attached:ident) => {
        async fn $name(&self, holder: &str) -> Documents {
            let inline = async {
                let listing = self.iam.$list_inline().$by(holder).into_paginator().items().send();
                let names =
                    self.ask(concat!("iam:List", $kind, "Policies"), listing.try_collect()).await;
                let Seen::Found(names) = names else { return vec![None] };
                let documents = names.into_iter().map(|name| async move {
                    const ACTION: &str = concat!("iam:Get", $kind, "Policy");
                    let call = self.iam.$get_inline().$by(holder).policy_name(&name).send();
                    let answer = self.ask(ACTION, call).await;
                    Some((name, self.decoded(ACTION, answer.found()?.policy_document())?))
                });
                join_all(documents).await
            };
            let attached = async {
                let listing = self.iam.$list_attached().$by(holder).into_paginator().items().send();
                match self
                    .ask(concat!("iam:ListAttached", $kind, "Policies"), listing.try_collect())
                    .await
                {
                    Seen::Found(all) => {
                        join_all(all.iter().map(|policy| self.attached(policy))).await
                    }
                    _ => vec![None],
                }
            };
            let (inline, attached) = tokio::join!(inline, attached);
            [inline, attached].concat()
        }
    };
}

impl Surveyor<'_> {
    policies_of!(
        user_policies,
        "User",
        user_name,
        list_user_policies,
        get_user_policy,
        list_attached_user_policies
    );
    policies_of!(
        group_policies,
        "Group",
        group_name,
        list_group_policies,
        get_group_policy,
        list_attached_group_policies
    );
    policies_of!(
        role_policies,
        "Role",
        role_name,
        list_role_policies,
        get_role_policy,
        list_attached_role_policies
    );

    /// The operator, as yet without an identity.
    pub(super) async fn caller(&self) -> Seen<Operator> {
        self.ask("sts:GetCallerIdentity", self.scan.caller()).await.map(|caller| Operator {
            account: text(caller.account()),
            arn: text(caller.arn()),
            identity: Seen::Unseen,
        })
    }

    pub(super) async fn operator(&self, caller: Seen<Operator>) -> Seen<Operator> {
        let Seen::Found(caller) = caller else { return caller };
        let resource: Vec<_> =
            caller.arn.rsplit(':').next().unwrap_or_default().split('/').collect();
        let identity = match resource[..] {
            // No plan follows, so the operator's own rights do not matter.
            _ if self.deployed.is_some() => Seen::Unseen,
            ["user", .., name] => self.user(name).await,
            ["assumed-role", name, ..] => self.role(name).await,
            _ => Seen::Absent,
        };
        Seen::Found(Operator { identity, ..caller })
    }

    pub(super) async fn profiles(&self) -> Lookups<Profile> {
        let names: Vec<_> = self
            .cluster
            .groups
            .iter()
            .filter_map(|group| Some(&*group.profile.as_ref()?.name))
            .collect();
        each(names, |name| self.profile(name)).await
    }

    pub(super) async fn service_account_roles(&self) -> Lookups<UserOrRole> {
        let arns: Vec<_> = names::roles(self.cluster).map(|arn| arn.as_str()).collect();
        each(arns, |arn| self.role(arn.rsplit('/').next().unwrap_or(arn))).await
    }

    pub(super) async fn managed_policies(&self) -> Lookups<Policy> {
        let arns: Vec<_> = names::policies(self.cluster).map(|arn| arn.as_str()).collect();
        each(arns, |arn| self.managed(arn)).await
    }

    pub(super) async fn providers(&self) -> Lookups<Vec<String>> {
        each(existing_provider(self.cluster), |arn| async move {
            let call =
                self.iam.get_open_id_connect_provider().open_id_connect_provider_arn(arn).send();
            self.ask("iam:GetOpenIDConnectProvider", call)
                .await
                .map(|found| found.client_id_list().to_vec())
        })
        .await
    }

    pub(super) async fn policy_quota(&self) -> Option<usize> {
        if !has_many_policies(self.cluster) {
            return None;
        }
        let summary =
            self.ask("iam:GetAccountSummary", self.iam.get_account_summary().send()).await;
        let quota =
            summary.found()?.summary_map()?.get(&SummaryKeyType::AttachedPoliciesPerRoleQuota)?;
        (*quota).try_into().ok()
    }

    async fn profile(&self, name: &str) -> Seen<Profile> {
        let call = self.iam.get_instance_profile().instance_profile_name(name).send();
        let profile = match self
            .ask("iam:GetInstanceProfile", call)
            .await
            .and_then(|found| found.instance_profile)
        {
            Seen::Found(profile) => profile,
            other => return other.and_then(|_| None),
        };
        let mut role = None;
        if let Some(listed) = profile.roles().first() {
            role = Some(match self.role(listed.role_name()).await {
                Seen::Found(role) => role,
                _ => UserOrRole {
                    arn: listed.arn().to_owned(),
                    incomplete: true,
                    ..UserOrRole::default()
                },
            });
        }
        Seen::Found(Profile { arn: profile.arn, role })
    }

    async fn role(&self, name: &str) -> Seen<UserOrRole> {
        let call = self.ask("iam:GetRole", self.iam.get_role().role_name(name).send());
        let (role, policies) = tokio::join!(call, self.role_policies(name));
        let role = match role.and_then(|found| found.role) {
            Seen::Found(role) => role,
            other => return other.and_then(|_| None),
        };
        let trust =
            role.assume_role_policy_document().and_then(|text| self.decoded("iam:GetRole", text));
        let identity =
            self.identity(role.arn(), policies, role.permissions_boundary(), role.tags()).await;
        Seen::Found(UserOrRole { id: role.role_id, trust, ..identity })
    }

    async fn user(&self, name: &str) -> Seen<UserOrRole> {
        let of_groups = async {
            let listing =
                self.iam.list_groups_for_user().user_name(name).into_paginator().items().send();
            match self.ask("iam:ListGroupsForUser", listing.try_collect()).await {
                Seen::Found(all) => {
                    join_all(all.iter().map(|group| self.group_policies(group.group_name())))
                        .await
                        .concat()
                }
                _ => vec![None],
            }
        };
        let call = self.ask("iam:GetUser", self.iam.get_user().user_name(name).send());
        let (user, own, of_groups) = tokio::join!(call, self.user_policies(name), of_groups);
        let Seen::Found(user) = user.and_then(|found| found.user) else { return Seen::Unseen };
        let policies = [own, of_groups].concat();
        let identity =
            self.identity(user.arn(), policies, user.permissions_boundary(), user.tags()).await;
        Seen::Found(UserOrRole { id: user.user_id, ..identity })
    }

    async fn identity(
        &self,
        arn: &str,
        policies: Documents,
        boundary: Option<&AttachedPermissionsBoundary>,
        tags: &[Tag],
    ) -> UserOrRole {
        let mut identity = UserOrRole {
            arn: arn.to_owned(),
            incomplete: policies.iter().any(Option::is_none),
            policies: policies.into_iter().flatten().collect(),
            tags: tags.iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect(),
            ..UserOrRole::default()
        };
        if let Some(arn) = boundary.and_then(AttachedPermissionsBoundary::permissions_boundary_arn)
        {
            match self.managed(arn).await {
                Seen::Found(policy) => identity.boundary = Some((arn.to_owned(), policy)),
                _ => identity.incomplete = true,
            }
        }
        identity
    }

    async fn attached(&self, attached: &AttachedPolicy) -> Option<(String, Policy)> {
        let Seen::Found(policy) = self.managed(attached.policy_arn()?).await else { return None };
        Some((text(attached.policy_name()), policy))
    }

    async fn managed(&self, arn: &str) -> Seen<Policy> {
        let answer = self.ask("iam:GetPolicy", self.iam.get_policy().policy_arn(arn).send()).await;
        let version = match answer.and_then(|found| found.policy?.default_version_id) {
            Seen::Found(version) => version,
            other => return other.and_then(|_| None),
        };
        let call = self.iam.get_policy_version().policy_arn(arn).version_id(version).send();
        let answer = self.ask("iam:GetPolicyVersion", call).await;
        let document = answer.found().and_then(|found| found.policy_version()?.document());
        document
            .and_then(|text| self.decoded("iam:GetPolicyVersion", text))
            .map_or(Seen::Unseen, Seen::Found)
    }

    /// IAM returns documents URL-encoded.
    fn decoded(&self, action: &'static str, text: &str) -> Option<Policy> {
        self.parsed(action, &percent_decode_str(text).decode_utf8_lossy())
    }

    pub(super) fn parsed(&self, action: &'static str, text: &str) -> Option<Policy> {
        let gap = |error| Gap {
            action,
            denied: false,
            reason: format!("a policy that kelson cannot read: {error}"),
        };
        Policy::parse(text).map_err(|error| self.record(gap(error))).ok()
    }
}
