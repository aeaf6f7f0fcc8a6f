//! A machine whose user data is an Ignition config. It is laid out as Flatcar and Fedora CoreOS
//! are: no cloud-init, a read-only `/usr`, and `/opt` as a link into `/var`.

use std::path::Path;

use crate::error::Result;
use crate::files;
use crate::program::{Run, SYSTEM_PATH, command};

/// Where Debian installs Ignition, for an initramfs to take.
const IGNITION: &str = "/usr/lib/dracut/modules.d/30ignition/ignition";
const CONFIG: &str = "/run/ignition/user-data.json";
const STAND_INS: &str = "/run/ignition/bin";
/// Ignition's own record of a first boot that succeeded.
const RESULT: &str = "/etc/.ignition-result.json";

pub(super) fn is_config(user_data: &[u8]) -> bool {
    serde_json::from_slice(user_data).is_ok_and(|it: serde_json::Value| it["ignition"].is_object())
}

/// Does what the initramfs of an image with Ignition does. The caller's root must be the machine's.
pub(super) fn boot(config: &[u8]) -> Result<()> {
    run("mount", &["--rbind", "/usr", "/usr"])?;
    run("mount", &["-o", "remount,bind,ro", "/usr"])?;
    if Path::new(RESULT).exists() {
        return Ok(());
    }
    files::write("/etc/cloud/cloud-init.disabled", "")?;
    files::create_dir("/var/opt")?;
    files::symlink("var/opt", "/opt")?;

    // Ignition ends by giving its files SELinux labels, and a machine has no policy to take them
    // from.
    files::write("/etc/selinux/config", "SELINUX=disabled\nSELINUXTYPE=none\n")?;
    files::symlink("/usr/bin/true", Path::new(STAND_INS).join("setfiles"))?;

    files::write(CONFIG, config)?;
    run("ignition-validate", &[CONFIG])?;
    for stage in ["fetch-offline", "files"] {
        run(IGNITION, &["--platform=file", "--root=/", "--log-to-stdout", "--stage", stage])?;
    }
    // Ignition enables a unit with a preset, which systemd applies like this at a first boot.
    files::write("/etc/systemd/system-preset/50-sandbox.preset", "disable *\n")?;
    run("systemctl", &["--root=/", "--preset-mode=enable-only", "preset-all"])
}

fn run(program: &str, args: &[&str]) -> Result<()> {
    let path = format!("{STAND_INS}:{SYSTEM_PATH}");
    let variables = [("PATH", path.as_str()), ("IGNITION_CONFIG_FILE", CONFIG)];
    command(program).args(args).env_clear().envs(variables).run().map(drop)
}
