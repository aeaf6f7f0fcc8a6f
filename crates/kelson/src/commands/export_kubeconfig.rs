use std::time::Duration;

use anyhow::Result;
use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use kelson_ops::cluster::{ApiAccess, Certificate, KubeconfigOptions, Login};
use kelson_text::duration;

use super::Status;
use super::flags::{ADMIN_LIFETIME, KubeconfigArgs};
use crate::context::Context;
use crate::input::is_on_path;

/// kOps' lifetime of the certificates that its plugin gives.
pub(super) const PLUGIN_LIFETIME: Duration = Duration::from_hours(1);

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("use_kubeconfig", |flag| flag.hide(true)),
    group(ArgGroup::new("certified").args(["auth_plugin", "subject"]).multiple(true).conflicts_with_all(["user", "oidc", "iam"])),
    mut_arg("subject", |flag| flag.conflicts_with("admin")),
    mut_arg("lifetime", |flag| flag.requires("certified"))
)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct Args {
    /// The cluster
    cluster: Option<String>,
    /// Export every cluster of the state store that has been applied
    #[arg(long, conflicts_with_all = ["cluster", "api_server"])]
    all: bool,
    /// Have kubectl run kelson for a certificate whenever the last one runs out
    #[arg(long)]
    auth_plugin: bool,
    #[command(flatten)]
    certificate: CertificateArgs,
    /// Log in at the cluster's OIDC provider, through kubelogin; it reads no private key
    #[arg(long, conflicts_with_all = ["admin", "user", "iam"])]
    oidc: bool,
    /// With --oidc, a further scope to ask for, such as groups
    #[arg(long, value_name = "SCOPE", value_delimiter = ',', requires = "oidc")]
    scope: Vec<String>,
    /// Log in at the cluster's IAM authenticator, through the AWS CLI; it reads no private key
    #[arg(long, conflicts_with_all = ["admin", "user"])]
    iam: bool,
    /// With --iam, a role to assume for that
    #[arg(long, value_name = "ARN", requires = "iam")]
    role_arn: Option<String>,
    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

#[derive(Debug, clap::Args)]
pub(super) struct CertificateArgs {
    /// Issue the certificate to this user, who has only the rights that RBAC gives
    #[arg(long = "for", value_name = "USER", value_parser = NonEmptyStringValueParser::new())]
    subject: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long = "group", value_name = "GROUP", value_delimiter = ',', requires = "subject", value_parser = NonEmptyStringValueParser::new())]
    groups: Vec<String>,
    /// How long the certificate lasts [default: 18h, and 1h from the plugin]
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    lifetime: Option<Duration>,
}

impl CertificateArgs {
    pub(super) fn certificate(&self, default_lifetime: Duration) -> Certificate {
        let lifetime = self.lifetime.unwrap_or(default_lifetime);
        Certificate { user: self.subject.clone(), groups: self.groups.clone(), lifetime }
    }
}

fn lifetime(text: &str) -> Result<Duration> {
    let lifetime = duration::parse(text)?;
    anyhow::ensure!(lifetime >= Duration::from_secs(10), "a certificate has to last at least 10s");
    Ok(lifetime)
}

pub(crate) async fn run(args: Args, context: &Context) -> Result<Status> {
    let options = KubeconfigOptions { login: args.login()?, ..args.kubeconfig.options(None) };
    let clusters = if args.all {
        context.opener.open_applied(&context.session).await?
    } else {
        vec![context.stored(args.cluster.as_deref(), ApiAccess::default()).await?]
    };
    for mut cluster in clusters {
        cluster.access = args.kubeconfig.access();
        cluster.export(&context.session, &options).await?;
    }
    Ok(Status::Success)
}

impl Args {
    fn login(&self) -> Result<Option<Login>> {
        Ok(if self.auth_plugin {
            // A name on the path outlasts an upgrade that moves the file.
            let program = if is_on_path("kelson") {
                "kelson".to_owned()
            } else {
                std::env::current_exe()?.display().to_string()
            };
            Some(Login::Plugin {
                program,
                certificate: self.certificate.certificate(PLUGIN_LIFETIME),
            })
        } else if self.oidc {
            Some(Login::Oidc { scopes: self.scope.clone() })
        } else if self.iam {
            Some(Login::Iam { role: self.role_arn.clone() })
        } else {
            let certificate = self.certificate.certificate(ADMIN_LIFETIME);
            certificate.user.is_some().then_some(Login::Certificate(certificate))
        })
    }
}
