use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use kelson_protocol::host::{Hook, HookAction};

use crate::paths;
use crate::system::systemd::{command_line, is_active, systemctl, unit_file};

/// The target that wants every hook. It stays active, and so remembers that they have run in this
/// boot.
const TARGET: &str = "kelson-hooks.target";

/// Installs the hooks and starts them, once per boot. A unit that one is `before` waits for it.
pub(crate) async fn start(hooks: &[Hook]) -> Result<()> {
    if hooks.is_empty() || is_active(TARGET).await {
        return Ok(());
    }
    let mut target =
        "[Unit]\nDescription=The manifest's hooks\nDefaultDependencies=no\n".to_owned();
    for hook in hooks {
        let name = unit_name(&hook.name);
        if let Some(text) = render(hook) {
            unit_file(&name, text).write()?;
            let _ = writeln!(target, "Wants={name}");
        } else {
            systemctl(["mask", "--runtime", "--now", "--", &name]).await?;
        }
    }
    unit_file(TARGET, target).write()?;
    systemctl(["daemon-reload"]).await?;
    systemctl(["start", "--no-block", TARGET]).await
}

fn unit_name(hook: &str) -> String {
    const TYPES: [&str; 9] =
        ["service", "socket", "mount", "automount", "swap", "target", "path", "timer", "slice"];
    match hook.rsplit_once('.') {
        Some((_, ending)) if TYPES.contains(&ending) => hook.to_owned(),
        _ => format!("{hook}.service"),
    }
}

fn render(hook: &Hook) -> Option<String> {
    let mut unit = format!("[Unit]\nDescription=Hook {}\n", hook.name);
    for needed in &hook.requires {
        let _ = writeln!(unit, "Requires={needed}");
    }
    for later in &hook.before {
        let _ = writeln!(unit, "Before={later}");
    }
    Some(match &hook.action {
        HookAction::Disable => return None,
        HookAction::Unit(text) => text.clone(),
        HookAction::Service(text) => format!("{unit}\n[Service]\n{text}\n"),
        HookAction::Container { image, command, environment } => {
            let run = run_container(&hook.name, &qualified(image), command, environment);
            format!(
                "{unit}Requires=containerd.service\nAfter=containerd.service\n\n[Service]\nType=oneshot\n{run}"
            )
        }
    })
}

fn run_container(
    name: &str,
    image: &str,
    command: &[String],
    environment: &BTreeMap<String, String>,
) -> String {
    let path = format!("PATH={}", paths::search_path());
    let ctr = ["/usr/bin/env", &path, "ctr", "--namespace=k8s.io"];
    let pull = command_line(
        [&ctr[..], &["images", "pull", "--hosts-dir=/etc/containerd/certs.d", image]].concat(),
    );

    let mut run: Vec<String> = [&ctr[..], &["run", "--rm", "--privileged", "--net-host"]]
        .concat()
        .into_iter()
        .map(Into::into)
        .collect();
    let mounts =
        [("/", "/rootfs"), ("/var/run/dbus", "/var/run/dbus"), ("/run/systemd", "/run/systemd")];
    run.extend(
        mounts.map(|(from, to)| {
            format!("--mount=type=bind,src={from},dst={to},options=rbind:rslave")
        }),
    );
    run.extend(environment.iter().map(|(name, value)| format!("--env={name}={value}")));
    run.extend([image.to_owned(), format!("hook-{name}")]);
    run.extend_from_slice(command);
    // The pull may fail for an image that the machine already has.
    format!(
        "EnvironmentFile=/etc/kelson/environment\nExecStartPre=-{pull}\nExecStart={}\n",
        command_line(run)
    )
}

/// An image's full name. Unlike Docker, ctr assumes neither a registry nor a tag.
fn qualified(image: &str) -> String {
    let registry = match image.split_once('/') {
        None => "docker.io/library/",
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => "",
        Some(_) => "docker.io/",
    };
    let tagged = image.rsplit('/').next().is_some_and(|last| last.contains(':'));
    format!("{registry}{image}{}", if tagged { "" } else { ":latest" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_completed_as_kops_and_docker_do() {
        assert_eq!(unit_name("disable.thp"), "disable.thp.service");
        assert_eq!(unit_name("backup.timer"), "backup.timer");
        assert_eq!(qualified("busybox"), "docker.io/library/busybox:latest");
        assert_eq!(qualified("team/tool:1"), "docker.io/team/tool:1");
        assert_eq!(qualified("registry:5000/tool"), "registry:5000/tool:latest");
    }
}
