use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ArgAction;
use kelson_manifest::{Severity, Sources};
use kelson_ops::cluster::{
    AgentSources, ApiAccess, KubeconfigOptions, ManifestSource, misplaced_install_flags,
};
use kelson_ops::review::Tolerance;
use kelson_protocol::{Arch, Role};
use kelson_text::{boolean, duration};
use url::Url;

use crate::context::Context;
use crate::input;

/// kOps' lifetime of an administrator's certificate.
pub(crate) const ADMIN_LIFETIME: Duration = Duration::from_hours(18);

/// For a switch whose absence does not mean false, so that `--surge=false` has to reach clap.
pub(crate) fn switch(flag: clap::Arg) -> clap::Arg {
    flag.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_parser(|text: &str| boolean::parse(text).ok_or("write true or false"))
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

/// Which cluster: one in files, or one in the state store.
#[derive(Debug, Default, clap::Args)]
pub(crate) struct ManifestArgs {
    /// The name of a stored cluster
    #[arg(value_name = "CLUSTER", conflicts_with = "files")]
    pub(crate) cluster: Option<String>,
    /// A manifest, a folder of them, an s3:// URL, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", alias = "file", value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) install_config: InstallConfigArgs,
}

impl ManifestArgs {
    pub(crate) async fn source(&self, context: &Context) -> Result<ManifestSource> {
        if !self.files.is_empty() {
            let files = self.install_config.read(&self.files, context).await?;
            return Ok(ManifestSource::Files(files.into(), context.name.clone()));
        }
        ensure!(self.install_config.is_empty(), misplaced_install_flags());
        Ok(ManifestSource::Stored(context.cluster_name(self.cluster.as_deref())?))
    }
}

/// What an install-config.yaml cannot say. Once the cluster is stored, they can be left out.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct InstallConfigArgs {
    /// For an install-config.yaml: the release of Kubernetes [default: as stored, or the newest]
    #[arg(long, value_name = "VERSION")]
    pub(crate) kubernetes_version: Option<String>,
    /// For an install-config.yaml: a public place in S3 for the OIDC issuer, which gives each
    /// component a role of its own [default: as stored, or none]
    #[arg(long, value_name = "URL")]
    pub(crate) discovery_store: Option<String>,
}

impl InstallConfigArgs {
    pub(crate) fn is_empty(&self) -> bool {
        self.kubernetes_version.is_none() && self.discovery_store.is_none()
    }

    pub(crate) async fn read(&self, files: &[PathBuf], context: &Context) -> Result<Sources> {
        let mut sources = input::manifests(files, &context.opener).await?;
        sources.supplement.kubernetes_version.clone_from(&self.kubernetes_version);
        sources.supplement.discovery_store.clone_from(&self.discovery_store);
        Ok(sources)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct FindingArgs {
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

impl FindingArgs {
    pub(crate) fn tolerance(&self) -> Tolerance {
        let fail_on = match self.fail_on {
            Threshold::Error => Severity::Error,
            Threshold::Warning => Severity::Warning,
        };
        Tolerance { ignore: self.ignore.clone(), fail_on }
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

#[derive(Debug, Default, clap::Args)]
pub(crate) struct AgentArgs {
    /// The agent for amd64 or arm64 machines, in place of the pinned one or the one beside kelson
    #[arg(long = "agent", value_name = "ARCH=PATH", value_parser = agent)]
    given: Vec<(Arch, PathBuf)>,
}

impl AgentArgs {
    pub(crate) fn sources(&self) -> AgentSources {
        // Package managers link to the CLI from a folder on the PATH.
        let cli = std::env::current_exe().and_then(std::fs::canonicalize).ok();
        AgentSources {
            upgrades: false,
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

#[derive(Debug, Default, clap::Args)]
pub(crate) struct ApiArgs {
    /// Reach the API at this URL, such as a tunnel's
    #[arg(long, value_name = "URL", value_parser = https)]
    api_server: Option<Url>,
    /// Use the kubeconfig's address and user, not a certificate from the cluster's keys
    #[arg(long)]
    use_kubeconfig: bool,
    /// The kubeconfig to use, which implies --use-kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl ApiArgs {
    pub(crate) fn access(&self) -> ApiAccess {
        ApiAccess {
            url: self.api_server.clone(),
            internal: false,
            use_kubeconfig: self.use_kubeconfig || self.kubeconfig.is_some(),
            kubeconfig: self.kubeconfig.clone(),
        }
    }
}

pub(crate) fn https(text: &str) -> Result<Url> {
    let url: Url = text.parse()?;
    anyhow::ensure!(url.scheme() == "https", "it must start with https://");
    Ok(url)
}

#[derive(Debug, clap::Args)]
pub(crate) struct KubeconfigArgs {
    /// Add an administrator's certificate that lasts this long [default: 18h]
    #[arg(long, value_name = "LIFETIME", num_args = 0..=1, require_equals = true, default_missing_value = "18h", value_parser = duration::parse)]
    pub(crate) admin: Option<Duration>,
    /// Make the context act as this user of the kubeconfig
    #[arg(long, conflicts_with = "admin")]
    user: Option<String>,
    /// Use a control-plane node's private address
    #[arg(long)]
    internal: bool,
    /// Reach the API at this URL, such as a tunnel's
    #[arg(long, value_name = "URL", value_parser = https)]
    api_server: Option<Url>,
    /// Reach the API with the kubeconfig's address and user
    #[arg(long)]
    use_kubeconfig: bool,
    /// The file to merge into [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl KubeconfigArgs {
    pub(crate) fn access(&self) -> ApiAccess {
        let (url, kubeconfig) = (self.api_server.clone(), self.kubeconfig.clone());
        ApiAccess { url, internal: self.internal, use_kubeconfig: self.use_kubeconfig, kubeconfig }
    }

    /// `default_admin` is for a command that adds an administrator unasked.
    pub(crate) fn options(&self, default_admin: Option<Duration>) -> KubeconfigOptions {
        let Self { admin, user, kubeconfig, .. } = self;
        KubeconfigOptions {
            path: kubeconfig.clone(),
            user: user.clone(),
            login: None,
            admin: *admin,
            default_admin,
        }
    }
}
