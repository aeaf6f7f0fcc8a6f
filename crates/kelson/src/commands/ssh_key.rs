//! `kelson create sshpublickey` and `kelson delete sshpublickey`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kelson_manifest::{Document, Documents, Kind};
use kelson_ops::change::Edit;

use super::Status;
use crate::context::Context;
use crate::failure::hinted;
use crate::input;

#[derive(Debug, clap::Args)]
pub(crate) struct CreateArgs {
    /// The cluster
    cluster: Option<String>,
    /// An OpenSSH public key, such as ~/.ssh/id_ed25519.pub
    #[arg(short = 'i', long = "ssh-public-key", alias = "pubkey", value_name = "FILE")]
    file: PathBuf,
}

#[derive(Debug, clap::Args)]
pub(crate) struct DeleteArgs {
    /// The cluster
    cluster: Option<String>,
}

pub(crate) async fn create(args: CreateArgs, context: &Context) -> Result<Status> {
    // Older kOps took the key's name here, which was always `admin`.
    store(args.cluster.as_deref().filter(|name| *name != "admin"), &args.file, context).await?;
    Ok(Status::Success)
}

pub(super) async fn store(cluster: Option<&str>, file: &Path, context: &Context) -> Result<()> {
    let stored = context.manifest(cluster).await?;
    let credential = credential(stored.name(), file)?;
    Ok(context.run(Edit::put(stored, credential)).await?)
}

pub(crate) async fn delete(args: DeleteArgs, context: &Context) -> Result<Status> {
    let stored = context.manifest(args.cluster.as_deref()).await?;
    let keys = Documents(stored.documents.of(Kind::SshCredential).cloned().collect());
    ensure!(!keys.0.is_empty(), "no SSH public key found");
    context.run(Edit::remove(stored, &keys)).await?;
    Ok(Status::Success)
}

/// The key that kOps looks for where none is named.
pub(super) fn of_user() -> Option<PathBuf> {
    let folder = std::env::home_dir()?.join(".ssh");
    ["id_ed25519.pub", "id_rsa.pub"]
        .map(|name| folder.join(name))
        .into_iter()
        .find(|it| it.exists())
}

/// The SSHCredential for the key in `file`. As in kOps, `~` is expanded even in `--flag=~/…`.
pub(super) fn credential(cluster: &str, file: &Path) -> Result<Document> {
    let in_home =
        file.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let key = input::text(in_home.as_deref().unwrap_or(file))?;
    // Refused here, because a finding would show the line.
    if key.trim().lines().count() != 1 || key.contains("PRIVATE KEY") {
        let message = format!("{} is not one OpenSSH public key", file.display());
        return Err(hinted(message, "give the file whose name ends in .pub"));
    }
    Ok(kelson_manifest::new_ssh_credential(cluster, &key))
}
