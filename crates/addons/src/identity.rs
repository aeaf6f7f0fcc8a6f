//! Who inside the cluster may do what in AWS: the roles of service accounts, and what falls to the
//! machines' roles.

use kelson_iam::policy::{Grant, Operator, Policy, PrincipalKind, Statement};
use kelson_manifest::{
    Cluster, Cni, CredentialsRequest, RequestedRole, ServiceAccountPermissions, Span,
};
use kelson_protocol::Role;

use crate::declaration::{Declaration, Workload};
use crate::rights::{AwsService, Scoped};
use crate::{LateValues, issuer, select};

/// The audience of the tokens that kelson projects. It is kOps', so that users' pods keep working.
pub(crate) const AUDIENCE: &str = "amazonaws.com";

/// A role that service accounts assume with their tokens.
#[derive(Clone, Debug)]
pub struct ServiceAccountRole {
    /// The first part of the role's name: the service account, or the Secret of a request.
    pub name: String,
    /// The second part of the role's name: the namespace, with `*` spelt `wildcard`.
    pub namespace: String,
    /// Who the role is for, in words.
    pub origin: String,
    /// The tokens' subjects, which may hold `*`.
    pub subjects: Vec<String>,
    pub audiences: Vec<String>,
    pub grants: Vec<Grant>,
    /// The ARNs of the role's managed policies.
    pub managed_policies: Vec<String>,
    /// The ARN of a role that another team made. kelson then makes none.
    pub existing_role: Option<String>,
    /// Where the manifest asks for the role, if it does.
    pub span: Option<Span>,
}

impl ServiceAccountRole {
    /// What tells the role from the cluster's others. kOps names it `<key>.sa.<cluster>`.
    pub fn key(&self) -> String {
        key(&self.name, &self.namespace)
    }

    /// The trust policy, which admits exactly the role's subjects and audiences.
    pub fn trust(&self, provider_arn: &str, issuer_url: &str) -> Policy {
        let issuer = issuer_url.trim_start_matches("https://");
        let patterns = self.subjects.iter().any(|subject| subject.contains('*'));
        let matches = if patterns { Operator::STRING_LIKE } else { Operator::STRING_EQUALS };
        let action = "sts:AssumeRoleWithWebIdentity";
        let statement = Statement::trust(PrincipalKind::Federated, [provider_arn], action)
            .when(matches, format!("{issuer}:sub"), &self.subjects)
            .when(Operator::STRING_EQUALS, format!("{issuer}:aud"), &self.audiences);
        Policy::from_iter([statement])
    }

    fn of_account(cluster: &Cluster, namespace: &str, name: &str, origin: String) -> Self {
        let existing = cluster.iam.existing_roles.get(&format!("{namespace}/{name}"));
        Self {
            name: name.to_owned(),
            namespace: spelt(namespace),
            origin,
            subjects: vec![subject(namespace, name)],
            audiences: issuer::audiences(cluster),
            grants: Vec::new(),
            managed_policies: Vec::new(),
            existing_role: existing.map(|arn| arn.value.clone()),
            span: existing.map(|arn| arn.span),
        }
    }

    fn of_permissions(cluster: &Cluster, asked: &ServiceAccountPermissions) -> Self {
        let origin = format!("service account {}/{}", asked.namespace, asked.name);
        let inline = asked.inline_policy.iter();
        Self {
            grants: inline
                .flat_map(|p| as_written(p, "serviceAccountExternalPermissions"))
                .collect(),
            managed_policies: asked.policy_arns.iter().map(|arn| arn.value.clone()).collect(),
            span: Some(asked.name.span),
            ..Self::of_account(cluster, &asked.namespace, &asked.name, origin)
        }
    }

    fn of_request(cluster: &Cluster, request: &CredentialsRequest) -> Self {
        let origin = format!("CredentialsRequest {}", request.name);
        let (grants, existing_role) = match &request.role {
            RequestedRole::Owned(policy) => (as_written(policy, &origin), None),
            RequestedRole::Existing(arn) => (Vec::new(), Some(arn.value.clone())),
        };
        let accounts = request.service_accounts.iter();
        Self {
            subjects: accounts.map(|account| subject(&request.namespace, account)).collect(),
            grants,
            existing_role,
            span: Some(request.name.span),
            ..Self::of_account(cluster, &request.namespace, &request.secret_name, origin)
        }
    }
}

/// The roles of the cluster's service accounts. There are none unless IAM trusts its issuer.
pub fn service_account_roles(cluster: &Cluster, zone_id: Option<&str>) -> Vec<ServiceAccountRole> {
    if cluster.iam.irsa().is_none() {
        return Vec::new();
    }
    let of_addons = declarations(cluster, zone_id).filter_map(|(name, declaration)| {
        let Declaration { namespace, client, .. } = declaration;
        let client = client.filter(|_| addons_have_roles(cluster))?;
        let origin = format!("add-on {name}");
        Some(ServiceAccountRole {
            audiences: vec![AUDIENCE.to_owned()],
            grants: client.grants,
            ..ServiceAccountRole::of_account(cluster, &namespace, client.service_account, origin)
        })
    });
    let iam = &cluster.iam;
    of_addons
        .chain(
            iam.service_accounts
                .iter()
                .map(|asked| ServiceAccountRole::of_permissions(cluster, asked)),
        )
        .chain(
            iam.credentials_requests
                .iter()
                .map(|asked| ServiceAccountRole::of_request(cluster, asked)),
        )
        .collect()
}

/// What the machines of `role` need beyond booting: Session Manager, ECR, and the rights of add-ons
/// that have no role of their own.
pub fn instance_grants(cluster: &Cluster, role: Role, zone_id: Option<&str>) -> Vec<Grant> {
    let has_sessions = *cluster.iam.session_manager && role != Role::Bootstrap;
    let mut grants = if has_sessions { sessions(cluster) } else { Vec::new() };
    if !role.is_node() {
        return grants;
    }
    if pulls_from_ecr(cluster) {
        grants.extend(ecr_reads(cluster));
    }
    for (name, declaration) in declarations(cluster, zone_id) {
        let without_role = declaration.client.filter(|client| {
            let runs_here =
                role == Role::ControlPlane || matches!(client.workload, Workload::OnAllNodes(_));
            runs_here && !addons_have_roles(cluster)
        });
        let needed = without_role.into_iter().flat_map(|client| client.grants);
        for Grant { statement, reason } in needed.chain(declaration.machine_grants) {
            // Add-ons share some statements, and a role's policies have little room.
            if grants.iter().all(|grant| grant.statement != statement) {
                grants.push(Grant::new(format!("{name}: {reason}"), statement));
            }
        }
    }
    grants
}

/// Whether each add-on has a role of its own. Only the user can say no, once IAM trusts the issuer.
pub fn addons_have_roles(cluster: &Cluster) -> bool {
    cluster.iam.irsa().is_some() && cluster.iam.use_service_account_roles.is_none_or(|on| *on)
}

/// Whether the kubelets need credentials for ECR, which is also where the VPC CNI's images are.
pub fn pulls_from_ecr(cluster: &Cluster) -> bool {
    cluster.iam.allow_container_registry || matches!(*cluster.cni, Cni::AmazonVpc(_))
}

/// AWS's managed policy for this would also let every machine read every parameter.
fn sessions(cluster: &Cluster) -> Vec<Grant> {
    let channels = "CreateControlChannel CreateDataChannel OpenControlChannel OpenDataChannel";
    let instances = cluster.partition().arn("ec2", &cluster.region, "*", "instance/*");
    vec![
        Statement::allow(["ssm:UpdateInstanceInformation"], [instances])
            .because("register with Session Manager"),
        AwsService::new(cluster, "ssmmessages").unscoped(channels).because("carry its sessions"),
    ]
}

fn ecr_reads(cluster: &Cluster) -> Vec<Grant> {
    let reads =
        ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"];
    let repositories = cluster.partition().arn("ecr", "*", "*", "repository/*");
    vec![
        AwsService::new(cluster, "ecr").unscoped("GetAuthorizationToken").because("log in to ECR"),
        Statement::allow(reads, [repositories]).because("pull images from ECR"),
    ]
}

/// Each add-on's name and declaration, for what does not depend on the other late values.
pub(crate) fn declarations<'a>(
    cluster: &'a Cluster,
    zone_id: Option<&str>,
) -> impl Iterator<Item = (&'a str, Declaration)> + use<'a> {
    let late = LateValues { zone_id: zone_id.map(str::to_owned), ..LateValues::default() };
    select(cluster).into_iter().map(move |addon| (addon.name, (addon.declare)(&late)))
}

pub(crate) fn key(name: &str, namespace: &str) -> String {
    format!("{name}.{}", spelt(namespace))
}

/// A namespace as it appears in the name of a role, which cannot hold `*`.
fn spelt(namespace: &str) -> String {
    namespace.replace('*', "wildcard")
}

pub(crate) fn subject(namespace: &str, name: &str) -> String {
    format!("system:serviceaccount:{namespace}:{name}")
}

fn as_written(policy: &Policy, place: &str) -> Vec<Grant> {
    let reason = format!("asked for by {place}");
    policy.statements.iter().map(|statement| Grant::new(&reason, statement.clone())).collect()
}
