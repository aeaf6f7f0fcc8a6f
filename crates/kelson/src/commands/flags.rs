//! Groups of flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ArgAction;
use kelson_manifest::{Finding, Severity};
use kelson_ops::{AgentSources, Endpoint, Kubeconfig, Kubernetes, Subject, User};
use kelson_protocol::{Arch, Role};
use url::Url;

use crate::context::Context;
use crate::input;

/// kOps' lifetime of an administrator's certificate.
pub(crate) const ADMIN_LIFETIME: Duration = Duration::from_hours(18);

/// Lets a flag be written as in Go: `--surge`, `--surge=true` or `--surge=false`.
pub(crate) fn switch(flag: clap::Arg) -> clap::Arg {
    flag.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_name("BOOL")
        .hide_possible_values(true)
}

/// A role as kOps takes it: in any case, in the plural, or as `master`.
pub(crate) fn role(text: &str) -> Result<Role, String> {
    let plain = text.to_ascii_lowercase().replace('-', "").replace("master", "controlplane");
    let named = Role::ALL
        .into_iter()
        .find(|role| role.name().replace('-', "") == plain.trim_end_matches('s'));
    named.ok_or_else(|| format!("the roles are {}", Role::ALL.map(Role::name).join(", ")))
}

/// What the check's findings lead to.
#[derive(Debug, clap::Args)]
pub(crate) struct Judging {
    /// Leave out the findings with this code; errors in the manifest cannot be left out
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = code)]
    ignore: Vec<&'static str>,
    /// The least severity that counts as failure
    #[arg(long, value_enum, value_name = "SEVERITY", default_value_t = Threshold::Error)]
    fail_on: Threshold,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Threshold {
    Error,
    Warning,
}

impl Judging {
    /// The manifest's findings and the check's as one list, the gravest first.
    pub(crate) fn merge(&self, of_manifest: &[Finding], of_check: &[Finding]) -> Vec<Finding> {
        let wanted = |finding: &&Finding| !self.ignore.contains(&finding.code.name);
        let of_manifest =
            of_manifest.iter().filter(|finding| finding.is_error() || wanted(finding));
        let mut findings: Vec<_> =
            of_manifest.chain(of_check.iter().filter(wanted)).cloned().collect();
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    pub(crate) fn fails(&self, findings: &[Finding]) -> bool {
        let threshold = match self.fail_on {
            Threshold::Error => Severity::Error,
            Threshold::Warning => Severity::Warning,
        };
        findings.iter().any(|finding| finding.severity <= threshold)
    }
}

fn code(text: &str) -> Result<&'static str, String> {
    let names: Vec<_> = kelson_check::codes().iter().map(|code| code.name).collect();
    names.iter().copied().find(|name| *name == text).ok_or_else(|| {
        let nearest =
            names.iter().min_by_key(|name| strsim::levenshtein(name, text)).unwrap_or(&"");
        format!("no finding has this code; the nearest is {nearest}")
    })
}

/// Where the machines' agent comes from.
#[derive(Debug, Default, clap::Args)]
pub(crate) struct Agents {
    /// The agent for amd64 or arm64 machines, in place of the pinned one or the one beside kelson
    #[arg(long = "agent", value_name = "ARCH=PATH", value_parser = agent)]
    given: Vec<(Arch, PathBuf)>,
}

impl Agents {
    pub(crate) fn sources(&self) -> AgentSources {
        // Package managers link to the CLI from a folder on the PATH.
        let cli = std::env::current_exe().and_then(std::fs::canonicalize).ok();
        AgentSources {
            given: self.given.iter().cloned().collect(),
            folder: cli.and_then(|cli| Some(cli.parent()?.to_owned())),
        }
    }
}

fn agent(text: &str) -> Result<(Arch, PathBuf)> {
    let (arch, path) =
        text.split_once('=').ok_or_else(|| anyhow::anyhow!("write it as ARCH=PATH"))?;
    Ok((arch.parse()?, path.into()))
}

/// How kelson reaches the cluster's API.
#[derive(Debug, Default, clap::Args)]
pub(crate) struct Reach {
    /// Reach the API at this URL, such as a tunnel's
    #[arg(long, value_name = "URL", value_parser = https)]
    pub(crate) api_server: Option<Url>,
    /// Use the kubeconfig's address and user, not a certificate from the cluster's keys
    #[arg(long)]
    use_kubeconfig: bool,
    /// The kubeconfig to use, which implies --use-kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Reach {
    pub(crate) async fn connect(&self, context: &Context, subject: &Subject) -> Result<Kubernetes> {
        if self.use_kubeconfig || self.kubeconfig.is_some() {
            let name = context.kube_context(&subject.cluster.name);
            return Ok(Kubernetes::from_kubeconfig(self.kubeconfig.as_deref(), &name).await?);
        }
        let keys = subject.keys()?;
        let endpoint = context.endpoint(subject, self.api_server.as_ref(), false).await?;
        Ok(Kubernetes::as_admin(&endpoint, keys).await?)
    }
}

pub(crate) fn https(text: &str) -> Result<Url> {
    let url: Url = text.parse()?;
    anyhow::ensure!(url.scheme() == "https", "it must start with https://");
    Ok(url)
}

/// What goes into the kubeconfig.
#[derive(Debug, clap::Args)]
pub(crate) struct Exporting {
    /// Add an administrator's certificate that lasts this long [default: 18h]
    #[arg(long, value_name = "LIFETIME", num_args = 0..=1, require_equals = true, default_missing_value = "18h", value_parser = input::duration)]
    pub(crate) admin: Option<Duration>,
    /// Make the context act as this user of the kubeconfig
    #[arg(long, conflicts_with = "admin")]
    pub(crate) user: Option<String>,
    /// Use a member's private address
    #[arg(long)]
    pub(crate) internal: bool,
    /// Reach the API at this URL, such as a tunnel's
    #[arg(long, value_name = "URL", value_parser = https)]
    pub(crate) api_server: Option<Url>,
    /// The file to merge into [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
}

impl Exporting {
    /// Merges the cluster into the kubeconfig, and returns the file's path. Where no flag says who
    /// the context acts as, and the user has put nobody of their own there, `otherwise` is the
    /// lifetime of an administrator's certificate.
    pub(crate) fn export(
        &self,
        context: &Context,
        subject: &Subject,
        endpoint: &Endpoint,
        otherwise: Option<Duration>,
    ) -> Result<PathBuf> {
        let (keys, name) = (subject.keys()?, context.kube_context(&subject.cluster.name));
        let mut file = Kubeconfig::open(self.kubeconfig.as_deref())?;
        let has_own_user = file.user_of(&name).is_some_and(|user| user != name);
        let lifetime = self
            .admin
            .or(otherwise.filter(|_| !has_own_user))
            .filter(|lifetime| !lifetime.is_zero());
        let user = match (&self.user, lifetime) {
            (Some(user), _) => User::Named(user.clone()),
            (None, Some(lifetime)) => kelson_ops::admin(keys, lifetime)?,
            (None, None) => User::Unchanged,
        };
        file.merge(&endpoint.entry(&name, keys, user));
        file.save()?;
        context.printer.note(format_args!("kelson has set your kubectl context to {name}"));
        if file.user_of(&name).is_none() {
            context.printer.warn("the context has no credentials; pass --admin, or --user with a user of the kubeconfig");
        }
        Ok(file.path().to_owned())
    }
}
