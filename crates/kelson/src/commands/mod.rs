//! The table of commands. Each has a file with its `Args` and its `run`.

mod adopt;
mod apply;
mod apply_flags;
mod applying;
mod check;
mod completion;
mod convert;
mod cost;
mod create_cluster;
mod create_group;
mod create_secret;
mod delete_cluster;
mod delete_documents;
mod delete_instance;
mod destroy_bootstrap;
mod diagnose;
mod edit;
mod editing;
mod etcd;
mod examples;
mod export_kubeconfig;
mod gather;
mod get_assets;
mod get_instances;
mod get_keypairs;
mod get_manifests;
mod get_permissions;
mod history;
mod kubectl_auth;
mod logs;
mod manual;
mod pause;
mod plan;
mod policy;
mod reconcile;
mod roll_flags;
mod rolling_update;
mod rotate;
mod sandbox;
mod ssh_key;
mod status;
mod store_files;
mod toolbox;
mod unlock;
mod update_cluster;
mod upgrade_cluster;
mod validate_cluster;
mod version;
mod wait_for;

pub(crate) mod flags;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::commands::flags::InstallConfigArgs;
use crate::context::{Context, Globals};
use crate::output::Format;

/// Creates and runs self-managed Kubernetes clusters on AWS, from kOps manifests.
#[derive(Debug, Parser)]
#[command(name = "kelson", version, max_term_width = 100, args_override_self = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) globals: Globals,
    /// The command's own words, such as `edit cluster`.
    #[arg(skip)]
    pub(crate) path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Success = 0,
    Failure = 1,
    /// The check found an error, or `--detailed-exitcode` found changes.
    Found = 2,
    /// A question was answered with no.
    Declined = 3,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Show whether a cluster can boot, without writing anything
    Check(check::Args),
    /// Check, then show what apply would change
    Plan(plan::Args),
    /// Check, make the changes, wait until the cluster is ready and write the kubeconfig
    Apply(apply::Args),
    /// Show how a cluster stands, and whether anything needs a person
    Status(status::Args),
    /// Say why machines have not become ready
    Diagnose(diagnose::Args),
    /// Print the log of the API server, etcd, the controllers, a kubelet or the agent
    Logs(logs::Args),
    /// Show what a cluster costs in a month
    Cost(cost::Args),
    /// Stop all of a cluster's machines, and keep its data
    Pause(pause::PauseArgs),
    /// Start a paused cluster again, with the sizes that it had
    Resume(pause::ResumeArgs),
    /// List the manifests that a cluster has had, or print one
    History(history::Args),
    /// Print the least IAM policy that the operator of a cluster needs
    Policy(policy::Args),
    /// Store a manifest, or a part of one
    Create(Create),
    /// Store documents in place of those of the same names
    Replace(store_files::ReplaceArgs),
    /// Change a stored document
    #[command(subcommand)]
    Edit(edit::Command),
    /// Show clusters and their parts
    Get(Get),
    /// Bring AWS in line with a stored manifest
    #[command(subcommand)]
    Update(UpdateNoun),
    /// Replace the machines that are out of date
    #[command(subcommand, alias = "rollingupdate")]
    RollingUpdate(RollingUpdateNoun),
    /// Update a cluster and replace its machines, the control plane first
    #[command(subcommand)]
    Reconcile(ReconcileNoun),
    /// Move a cluster to a newer Kubernetes, etcd or agent
    #[command(subcommand)]
    Upgrade(UpgradeNoun),
    /// Look into, back up and restore etcd
    Etcd(etcd::Args),
    /// Replace a cluster's certificate authorities, or its service-account key
    Rotate(rotate::Args),
    /// Take over a live cluster from kOps, with a way back (experimental)
    Adopt(adopt::Args),
    /// Wait for a stage of the installation
    WaitFor(wait_for::Args),
    /// Remove what an installation no longer needs
    #[command(subcommand)]
    Destroy(DestroyNoun),
    /// Write a support bundle, which holds no secret
    Gather(gather::Args),
    /// Print the kOps manifest that an install-config.yaml stands for
    Convert(convert::Args),
    /// See whether a cluster is ready
    #[command(subcommand)]
    Validate(ValidateNoun),
    /// Write a cluster's kubeconfig
    #[command(subcommand)]
    Export(ExportNoun),
    /// Delete a cluster, or a part of one
    Delete(Delete),
    /// Free the lease that a killed run left on a cluster
    Unlock(unlock::Args),
    /// Run and look into the stand-in for AWS on this machine
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Helpers for writing manifests
    #[command(subcommand)]
    Toolbox(toolbox::Toolbox),
    /// What other programs run
    #[command(subcommand)]
    Helpers(Helper),
    /// Print the JSON Schema of manifests, for editors
    Schema,
    /// Print kelson's version
    Version(version::Args),
    /// Print a shell's completion script
    Completion(completion::Args),
    /// Write the reference of every command, as Markdown or as man pages
    Manual(manual::Args),
}

#[derive(Debug, clap::Args)]
#[command(subcommand_negates_reqs = true)]
pub(crate) struct Create {
    #[command(subcommand)]
    noun: Option<CreateNoun>,
    /// A manifest, a folder of them, an s3:// URL, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    install_config: InstallConfigArgs,
}

#[derive(Debug, Subcommand)]
enum CreateNoun {
    /// Write a new cluster's manifest from flags
    Cluster(Box<create_cluster::Args>),
    /// Add an instance group to a stored cluster
    #[command(visible_alias = "ig", alias = "instancegroups")]
    Instancegroup(create_group::Args),
    /// Store the SSH key of a cluster's machines
    Sshpublickey(ssh_key::CreateArgs),
    /// Store a secret
    #[command(subcommand)]
    Secret(create_secret::Secret),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Get {
    #[command(subcommand)]
    noun: Option<GetNoun>,
    #[command(flatten)]
    all: get_manifests::Args,
    /// The form of the output
    #[arg(short, long, global = true, value_enum, default_value_t)]
    output: GetFormat,
}

/// One `-o` serves every noun.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum GetFormat {
    #[default]
    Table,
    Json,
    Yaml,
    /// For permissions only
    Terraform,
}

impl GetFormat {
    fn general(self) -> Result<Format> {
        match self {
            Self::Table => Ok(Format::Table),
            Self::Json => Ok(Format::Json),
            Self::Yaml => Ok(Format::Yaml),
            Self::Terraform => anyhow::bail!("only `get permissions` takes -o terraform"),
        }
    }
}

#[derive(Debug, Subcommand)]
enum GetNoun {
    /// A cluster's whole manifest
    All(get_manifests::Args),
    /// The stored clusters
    #[command(alias = "cluster")]
    Clusters(get_manifests::ClusterArgs),
    /// A cluster's instance groups
    #[command(visible_alias = "ig", alias = "instancegroup")]
    Instancegroups(get_manifests::GroupArgs),
    /// The SSH key of a cluster's machines
    #[command(aliases = ["sshpublickey", "ssh"])]
    Sshpublickeys(get_manifests::Args),
    /// The machines
    #[command(alias = "instance")]
    Instances(get_instances::Args),
    /// The authorities and the service-account key, with their expiry
    #[command(alias = "keypair")]
    Keypairs(get_keypairs::Args),
    /// The programs, images and charts that the machines download
    Assets(get_assets::Args),
    /// The roles: who may assume each, what it allows, and why
    Permissions(get_permissions::Args),
}

#[derive(Debug, Subcommand)]
pub(crate) enum UpdateNoun {
    /// Preview the changes, or make them with --yes; it does not wait for the machines
    Cluster(update_cluster::Args),
}

#[derive(Debug, Subcommand)]
pub(crate) enum RollingUpdateNoun {
    /// Show which machines are out of date and why, or replace them with --yes
    Cluster(rolling_update::Args),
}

#[derive(Debug, Subcommand)]
pub(crate) enum ReconcileNoun {
    /// Preview the changes, or with --yes make them and replace the machines that they outdate
    Cluster(reconcile::Args),
}

#[derive(Debug, Subcommand)]
pub(crate) enum UpgradeNoun {
    /// Show the steps of an upgrade, or take them with --yes
    Cluster(upgrade_cluster::Args),
}

#[derive(Debug, Subcommand)]
pub(crate) enum DestroyNoun {
    /// Remove the bootstrap machine, once the control plane can do without it
    Bootstrap(destroy_bootstrap::Args),
}

#[derive(Debug, Subcommand)]
pub(crate) enum ValidateNoun {
    /// See whether every machine, system pod and add-on is ready
    Cluster(validate_cluster::Args),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Helper {
    /// Give kubectl a certificate, as `export kubeconfig --auth-plugin` has it ask for
    KubectlAuth(kubectl_auth::Args),
}

#[derive(Debug, Subcommand)]
pub(crate) enum ExportNoun {
    /// Merge a cluster into the kubeconfig, and make it the current one
    #[command(alias = "kubecfg")]
    Kubeconfig(export_kubeconfig::Args),
}

#[derive(Debug, clap::Args)]
#[command(subcommand_negates_reqs = true)]
pub(crate) struct Delete {
    #[command(subcommand)]
    noun: Option<DeleteNoun>,
    /// Delete what this manifest describes; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Delete it; without this, what would go is only shown
    #[arg(short, long, requires = "files")]
    yes: bool,
}

#[derive(Debug, Subcommand)]
enum DeleteNoun {
    /// Delete all that a cluster owns, and its state
    Cluster(delete_cluster::Args),
    /// Delete an instance group and its machines
    #[command(visible_alias = "ig", alias = "instancegroups")]
    Instancegroup(delete_documents::GroupArgs),
    /// Take the SSH key out of a stored manifest
    Sshpublickey(ssh_key::DeleteArgs),
    /// Drain a machine and terminate it, so that its group starts another
    Instance(delete_instance::Args),
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Result<Status> {
        match self {
            Self::Check(args) => check::run(args, context).await,
            Self::Plan(args) => plan::run(args, context).await,
            Self::Apply(args) => apply::run(args, context).await,
            Self::Status(args) => status::run(args, context).await,
            Self::Diagnose(args) => diagnose::run(args, context).await,
            Self::Logs(args) => logs::run(args, context).await,
            Self::Cost(args) => cost::run(args, context).await,
            Self::Pause(args) => pause::pause(args, context).await,
            Self::Resume(args) => pause::resume(args, context).await,
            Self::History(args) => history::run(args, context).await,
            Self::Helpers(Helper::KubectlAuth(args)) => kubectl_auth::run(args, context).await,
            Self::Policy(args) => policy::run(args, context).await,
            Self::Create(create) => create.run(context).await,
            Self::Replace(args) => store_files::replace(args, context).await,
            Self::Edit(edit) => edit.run(context).await,
            Self::Get(get) => get.run(context).await,
            Self::Update(UpdateNoun::Cluster(args)) => update_cluster::run(args, context).await,
            Self::RollingUpdate(RollingUpdateNoun::Cluster(args)) => {
                rolling_update::run(args, context).await
            }
            Self::Reconcile(ReconcileNoun::Cluster(args)) => reconcile::run(args, context).await,
            Self::Upgrade(UpgradeNoun::Cluster(args)) => upgrade_cluster::run(args, context).await,
            Self::Etcd(args) => etcd::run(args, context).await,
            Self::Rotate(args) => rotate::run(args, context).await,
            Self::Adopt(args) => Box::pin(adopt::run(args, context)).await,
            Self::WaitFor(args) => wait_for::run(args, context).await,
            Self::Destroy(DestroyNoun::Bootstrap(args)) => {
                destroy_bootstrap::run(args, context).await
            }
            Self::Gather(args) => gather::run(args, context).await,
            Self::Convert(args) => convert::run(args, context).await,
            Self::Manual(args) => manual::run(&args, context),
            Self::Validate(ValidateNoun::Cluster(args)) => {
                validate_cluster::run(args, context).await
            }
            Self::Export(ExportNoun::Kubeconfig(args)) => {
                export_kubeconfig::run(args, context).await
            }
            Self::Delete(delete) => delete.run(context).await,
            Self::Unlock(args) => unlock::run(args, context).await,
            Self::Sandbox(command) => command.run(context).await,
            Self::Toolbox(toolbox) => toolbox.run(context),
            Self::Schema => {
                context.printer.out(format_args!("{:#}", kelson_manifest::fields::schema()));
                Ok(Status::Success)
            }
            Self::Version(args) => version::run(args, context).await,
            Self::Completion(args) => Ok(completion::run(&args, context)),
        }
    }
}

impl Create {
    async fn run(self, context: &Context) -> Result<Status> {
        let Some(noun) = self.noun else {
            return store_files::create(&self.files, &self.install_config, context).await;
        };
        match noun {
            CreateNoun::Cluster(args) => create_cluster::run(*args, context).await,
            CreateNoun::Instancegroup(args) => create_group::run(args, context).await,
            CreateNoun::Sshpublickey(args) => ssh_key::create(args, context).await,
            CreateNoun::Secret(secret) => secret.run(context).await,
        }
    }
}

impl Get {
    async fn run(self, context: &Context) -> Result<Status> {
        anyhow::ensure!(
            self.noun.is_none() || self.all.cluster.is_none(),
            "name the cluster with --name, not before the subcommand"
        );
        let format = self.output.general();
        match self.noun.unwrap_or(GetNoun::All(self.all)) {
            GetNoun::All(args) => get_manifests::all(args, format?, context).await,
            GetNoun::Clusters(args) => get_manifests::clusters(args, format?, context).await,
            GetNoun::Instancegroups(args) => get_manifests::groups(args, format?, context).await,
            GetNoun::Sshpublickeys(args) => get_manifests::ssh_keys(args, format?, context).await,
            GetNoun::Instances(args) => get_instances::run(args, format?, context).await,
            GetNoun::Keypairs(args) => get_keypairs::run(args, format?, context).await,
            GetNoun::Permissions(args) => get_permissions::run(args, self.output, context).await,
            GetNoun::Assets(args) => get_assets::run(args, format?, context).await,
        }
    }
}

impl Delete {
    async fn run(self, context: &Context) -> Result<Status> {
        let Some(noun) = self.noun else {
            return delete_documents::files(&self.files, self.yes, context).await;
        };
        match noun {
            DeleteNoun::Instancegroup(args) => delete_documents::group(args, context).await,
            DeleteNoun::Sshpublickey(args) => ssh_key::delete(args, context).await,
            DeleteNoun::Cluster(args) => delete_cluster::run(args, context).await,
            DeleteNoun::Instance(args) => delete_instance::run(args, context).await,
        }
    }
}
