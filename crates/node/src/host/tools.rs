//! Makes ctr, crictl and kubectl work for root, with no flag and no variable.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use kelson_protocol::NodeConfig;
use kelson_protocol::assets::Program;

use crate::paths::{self, Pem};
use crate::system::files::File;

const CRICTL_CONFIG: &str = "/etc/crictl.yaml";

/// Puts the installed tools on root's path, and configures them. What the image has stays.
pub(crate) fn set_up(config: &NodeConfig) -> Result<()> {
    if !Path::new(CRICTL_CONFIG).exists() {
        let endpoint = format!("runtime-endpoint: unix://{}\n", paths::CONTAINERD_SOCKET);
        File::public(CRICTL_CONFIG, endpoint).write()?;
    }
    for tool in config.tools() {
        put_on_path(tool.name())?;
        if tool == Program::Kubectl {
            link(&paths::kubeconfig(Pem::ADMIN.0), "/root/.kube/config")
                .context("cannot give root a kubeconfig")?;
        }
    }
    Ok(())
}

/// Lets people and hooks call an installed program by its name.
pub(crate) fn put_on_path(program: &str) -> Result<()> {
    let link_in = |folder| link(&paths::program(program), &format!("{folder}/{program}"));
    // Flatcar's /usr is read-only, and its path has /opt/bin.
    let linked = link_in("/usr/local/bin").or_else(|_| link_in("/opt/bin"));
    linked.with_context(|| format!("cannot put {program} on the path"))
}

fn link(target: &str, at: &str) -> io::Result<()> {
    Path::new(at).parent().map_or(Ok(()), fs::create_dir_all)?;
    match symlink(target, at) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}
