//! The ways in which a kubeconfig's user proves who it is.

use std::collections::BTreeMap;

use kelson_manifest::{Cluster, Group};
use kelson_protocol::Role;
use kelson_store::StoreUrl;
use serde_json::{Value, json};

use super::certificate::Certificate;
use super::environment::variable;
use super::kubeconfig::User;
use super::open::OpenCluster;
use crate::{Error, Result};

pub(super) const EXEC_API: &str = "client.authentication.k8s.io/v1beta1";

#[derive(Clone, Debug)]
pub enum Login {
    Certificate(Certificate),
    /// kubectl runs `program`, which is kelson, whenever it needs a certificate.
    Plugin {
        program: String,
        certificate: Certificate,
    },
    /// Through kubelogin, which asks the cluster's OIDC provider for these further scopes.
    Oidc {
        scopes: Vec<String>,
    },
    /// Through the IAM authenticator, as the AWS CLI's user or else as `role`.
    Iam {
        role: Option<String>,
    },
}

impl OpenCluster {
    /// Only a certificate takes the private keys.
    pub(super) async fn user(&self, login: &Login) -> Result<User> {
        let exec = match login {
            Login::Certificate(wanted) => {
                return Ok(User::Certificate(wanted.issue(&self.keys().await?.cluster)?));
            }
            Login::Plugin { program, certificate } => self.plugin(program, certificate),
            Login::Oidc { scopes } => kubelogin(&self.spec, scopes)?,
            Login::Iam { role } => iam_token(&self.spec, role.as_deref())?,
        };
        Ok(User::Plugin(exec))
    }

    /// kubectl may be run in any shell, so the entry has all that led to this state.
    fn plugin(&self, program: &str, Certificate { user, groups, lifetime }: &Certificate) -> Value {
        let state = self.store.location();
        let store = StoreUrl { bucket: state.bucket.clone(), prefix: state.prefix.clone() };
        let mut args = vec![
            "helpers".to_owned(),
            "kubectl-auth".to_owned(),
            format!("--cluster={}", state.cluster),
            format!("--state={store}"),
            format!("--lifetime={}s", lifetime.as_secs()),
        ];
        args.extend(user.iter().map(|user| format!("--for={user}")));
        args.extend(groups.iter().map(|group| format!("--group={group}")));
        let suffix = self.opener.environment.conditions().command_suffix;
        args.extend(suffix.split_whitespace().map(str::to_owned));
        let inherited = ["AWS_PROFILE", "KOPS_AWS_ROLE_ARN"].into_iter();
        let mut env: BTreeMap<_, _> =
            inherited.filter_map(|name| Some((name, variable(name)?))).collect();
        env.insert("AWS_REGION", state.region.clone());
        let mut exec = exec(program, &args, &env, "install kelson, and put it on the PATH");
        exec["provideClusterInfo"] = json!(true);
        exec
    }
}

fn kubelogin(cluster: &Cluster, scopes: &[String]) -> Result<Value> {
    let provider = cluster.groups_of(Role::ControlPlane).find_map(OidcProvider::of);
    let OidcProvider { issuer, client, username_claim } = provider.ok_or_else(|| {
        Error::hinted(
            format!("{} has no OIDC provider", cluster.name),
            "set kubeAPIServer.oidcIssuerURL and oidcClientID, apply, and roll the control plane",
        )
    })?;
    let mut args = vec![
        "oidc-login".to_owned(),
        "get-token".to_owned(),
        format!("--oidc-issuer-url={issuer}"),
        format!("--oidc-client-id={client}"),
    ];
    // A token has the address only if it was asked for.
    let email = username_claim.filter(|claim| claim == "email" && !scopes.contains(claim));
    args.extend(email.iter().chain(scopes).map(|scope| format!("--oidc-extra-scope={scope}")));
    let hint = "install kubectl, and kubelogin with `kubectl krew install oidc-login`";
    Ok(exec("kubectl", &args, &BTreeMap::new(), hint))
}

struct OidcProvider {
    issuer: String,
    client: String,
    username_claim: Option<String>,
}

impl OidcProvider {
    /// The one of the API server's flags, or else the first of its `AuthenticationConfiguration`.
    fn of(group: &Group) -> Option<Self> {
        let flag = |name| group.components.api_server.flag(name).map(str::to_owned);
        if let Some((issuer, client)) = flag("oidc-issuer-url").zip(flag("oidc-client-id")) {
            return Some(Self { issuer, client, username_claim: flag("oidc-username-claim") });
        }
        let path = flag("authentication-config")?;
        let file = group.host.files.iter().find(|file| file.path == path)?;
        let configuration: Value = serde_saphyr::from_slice(&file.content).ok()?;
        let text = |pointer| Some(configuration.pointer(pointer)?.as_str()?.to_owned());
        Some(Self {
            issuer: text("/jwt/0/issuer/url")?,
            client: text("/jwt/0/issuer/audiences/0")?,
            username_claim: text("/jwt/0/claimMappings/username/claim"),
        })
    }
}

/// `aws eks get-token` calls no EKS. It signs the same request as the authenticator's own client.
fn iam_token(cluster: &Cluster, role: Option<&str>) -> Result<Value> {
    let id = kelson_addons::authenticator_id(cluster).ok_or_else(|| {
        Error::hinted(
            format!("{} has no IAM authenticator", cluster.name),
            "add authentication.aws, apply, and roll the control plane",
        )
    })?;
    let mut args = vec![
        "eks".to_owned(),
        "get-token".to_owned(),
        format!("--cluster-name={id}"),
        format!("--region={}", cluster.region),
        "--output=json".to_owned(),
    ];
    args.extend(role.map(|role| format!("--role-arn={role}")));
    Ok(exec("aws", &args, &BTreeMap::new(), "install the AWS CLI"))
}

fn exec(command: &str, args: &[String], env: &BTreeMap<&str, String>, hint: &str) -> Value {
    let env: Vec<_> =
        env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    json!({"apiVersion": EXEC_API, "command": command, "args": args, "env": env, "installHint": hint})
}
