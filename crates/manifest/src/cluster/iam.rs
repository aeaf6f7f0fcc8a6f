//! The rights of machines and of service accounts.

use std::collections::BTreeMap;

use kelson_iam::policy::Policy;
use kelson_protocol::Role;

use crate::Spanned;

#[derive(Clone, Debug, Default)]
pub struct Iam {
    /// The ARN of the boundary of every role that kelson makes.
    pub permissions_boundary: Option<Spanned<String>>,
    pub allow_container_registry: bool,
    /// `kelson/session-manager`: whether the machines may register with Session Manager.
    pub session_manager: Spanned<bool>,
    /// `additionalPolicies`: an inline policy for a role's machines.
    pub additional_policies: BTreeMap<Role, Spanned<Policy>>,
    /// `externalPolicies`: the ARNs of managed policies for a role's machines.
    pub external_policies: BTreeMap<Role, Vec<Spanned<String>>>,
    /// `serviceAccountIssuerDiscovery`.
    pub discovery: Option<Discovery>,
    /// `useServiceAccountExternalPermissions`, if written.
    pub use_service_account_roles: Option<Spanned<bool>>,
    /// `serviceAccountExternalPermissions`. Empty unless [`Iam::irsa`] is on.
    pub service_accounts: Vec<ServiceAccountPermissions>,
    /// The CredentialsRequest documents. Empty unless [`Iam::irsa`] is on.
    pub credentials_requests: Vec<CredentialsRequest>,
    /// `kelson/service-account-roles`: the ARNs of roles that another team made, to use in place
    /// of kelson's, by `namespace/name` of the service account.
    pub existing_roles: BTreeMap<String, Spanned<String>>,
}

impl Iam {
    /// The discovery settings, if IAM trusts the issuer, so that service accounts can have roles.
    pub fn irsa(&self) -> Option<&Discovery> {
        self.discovery.as_ref().filter(|discovery| discovery.provider.is_some())
    }
}

/// The public place of the service-account issuer's documents.
#[derive(Clone, Debug)]
pub struct Discovery {
    /// The bucket of `discoveryStore`.
    pub bucket: Spanned<String>,
    /// The prefix in the bucket, with no slash at either end. It may be empty.
    pub prefix: String,
    /// `kubeAPIServer.serviceAccountIssuer`: the store's URL, if it is not the bucket's own.
    pub issuer: Option<Spanned<String>>,
    pub provider: Option<OidcProvider>,
    /// The provider's audiences beside `amazonaws.com`.
    pub additional_audiences: Vec<String>,
}

/// Who registers the issuer with IAM.
#[derive(Clone, Debug)]
pub enum OidcProvider {
    /// kelson registers the issuer: `enableAWSOIDCProvider`.
    Owned,
    /// Another team has registered the issuer: the ARN in `kelson/oidc-provider`.
    Existing(Spanned<String>),
}

/// A role for one of the user's service accounts.
#[derive(Clone, Debug)]
pub struct ServiceAccountPermissions {
    pub name: Spanned<String>,
    /// May hold `*`.
    pub namespace: Spanned<String>,
    pub inline_policy: Option<Spanned<Policy>>,
    pub policy_arns: Vec<Spanned<String>>,
}

#[derive(Clone, Debug)]
pub struct CredentialsRequest {
    pub name: Spanned<String>,
    pub secret_name: Spanned<String>,
    /// The namespace of the Secret and of the service accounts.
    pub namespace: Spanned<String>,
    /// Who may assume the role. There is at least one.
    pub service_accounts: Vec<Spanned<String>>,
    /// The token file that the Secret names.
    pub token_path: String,
    pub role: RequestedRole,
}

#[derive(Clone, Debug)]
pub enum RequestedRole {
    /// A role that kelson makes, with this policy.
    Owned(Spanned<Policy>),
    /// `stsIAMRoleARN`: an existing role.
    Existing(Spanned<String>),
}
