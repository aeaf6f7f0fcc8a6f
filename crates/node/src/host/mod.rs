//! Prepares the operating system: any image with systemd, and apt or dnf if packages are missing.
//! Nothing else has to write under `/usr`, which Flatcar and Fedora CoreOS keep read-only.

pub(crate) mod hooks;
mod interfaces;
pub(crate) mod kernel;
mod mounts;
pub(crate) mod tools;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kelson_protocol::NodeConfig;

use crate::metadata::Metadata;
use crate::system::command;
use crate::system::files::File;
use crate::system::systemd::{default_environment, is_active, systemctl};

/// Amazon Time Sync, which every instance reaches without a route.
const TIME_SERVER: &str = "169.254.169.123";

/// Prepares the host. Each part leaves alone what is already as it should be.
pub(crate) async fn prepare(
    config: &NodeConfig,
    metadata: &Metadata,
    etcd_devices: &[PathBuf],
) -> Result<()> {
    let host = &config.host;
    restrain_updates(host.external_updates).await?;
    if let Some(proxy) = &host.proxy {
        // Hooks and the image's own updates need it too.
        default_environment(&proxy.environment()).write()?;
    }
    // Files come before packages, whose sources they may be, and again after the mounts, which
    // may need a package and may hide a file.
    write_files(config)?;
    install_packages(config).await?;
    for mount in &host.mounts {
        mounts::mount(mount, &host.mounts, etcd_devices)
            .await
            .with_context(|| format!("cannot mount {} at {}", mount.device, mount.path))?;
    }
    write_files(config)?;
    kernel::tune(&host.sysctls).await?;
    if !host.unmanaged_ntp {
        use_amazon_time().await?;
    }
    if !config.network.bridge {
        leave_interfaces_to_the_cni().await?;
    }
    if config.network.pods.is_none() {
        interfaces::release(metadata).await?;
    }
    Ok(())
}

/// Keeps the image from rebooting by itself, which all control-plane nodes would do at once. With
/// `external`, it fetches no updates either.
async fn restrain_updates(external: bool) -> Result<()> {
    if external && Path::new("/etc/apt").exists() {
        File::public("/etc/apt/apt.conf.d/99kelson", "APT::Periodic::Enable \"0\";\n").write()?;
    }
    // Flatcar's and Fedora CoreOS's.
    let rebooting = ["locksmithd.service", "zincati.service"];
    for unit in rebooting.into_iter().chain(external.then_some("update-engine.service")) {
        if Path::new("/usr/lib/systemd/system").join(unit).exists() {
            systemctl(["mask", "--now", unit]).await?;
        }
    }
    Ok(())
}

/// Stops the image from undoing what a CNI does to routes, veths and extra network interfaces.
async fn leave_interfaces_to_the_cni() -> Result<()> {
    // cloud-init would configure each interface that is attached later, with the pods' addresses.
    let once = "updates:\n  network:\n    when: [boot-new-instance]\n";
    File::public("/etc/cloud/cloud.cfg.d/99-kelson.cfg", once).write()?;
    // udev would change a veth's address after the CNI has told the pod about it.
    let link = "[Link]\nMACAddressPolicy=none\n";
    if File::public("/etc/systemd/network/99-default.link.d/kelson.conf", link).write()? {
        command::succeeds("udevadm", ["control", "--reload"]).await;
    }
    let routes = "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n";
    reconfigure(
        "systemd-networkd",
        File::public("/etc/systemd/networkd.conf.d/kelson.conf", routes),
    )
    .await
}

fn write_files(config: &NodeConfig) -> Result<()> {
    config.host.files.iter().try_for_each(|file| {
        File { path: file.path.clone().into(), content: file.content.clone(), mode: file.mode }
            .write()
            .map(drop)
    })
}

/// The programs that the network runs, each with its package. kube-proxy has no image to bring them.
fn network_tools(proxy_mode: Option<&str>, debian: bool) -> Vec<(&'static str, &'static str)> {
    // Amazon Linux also has a legacy kind, which its newer kernels cannot run.
    let mut tools = vec![("iptables", if debian { "iptables" } else { "iptables-nft" })];
    match proxy_mode {
        Some("ipvs") => tools.push(("ipset", "ipset")),
        Some("nftables") => tools.push(("nft", "nftables")),
        _ => {}
    }
    tools
}

async fn install_packages(config: &NodeConfig) -> Result<()> {
    let debian = Path::new("/etc/debian_version").exists();
    let (query, flag) = if debian { ("dpkg", "--status") } else { ("rpm", "--query") };
    let mut missing = Vec::new();
    for package in &config.host.packages {
        if !command::succeeds(query, [flag, "--", package]).await {
            missing.push(package.as_str());
        }
    }
    for (program, package) in network_tools(config.proxy_mode(), debian) {
        if !command::succeeds(program, ["--version"]).await {
            missing.push(package);
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let installed = if debian {
        let apt =
            ["DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes", "-o", "DPkg::Lock::Timeout=120"];
        command::run("env", [&apt[..], &["update"]].concat()).await?;
        command::run(
            "env",
            [&apt[..], &["install", "--no-install-recommends", "--"], &missing].concat(),
        )
        .await
    } else {
        command::run("dnf", [&["install", "--assumeyes"], &missing[..]].concat()).await
    };
    installed.with_context(|| format!("cannot install {}", missing.join(", ")))
}

/// Points whichever time service the image runs at Amazon's.
async fn use_amazon_time() -> Result<()> {
    let chrony = format!("server {TIME_SERVER} prefer iburst\n");
    reconfigure("chrony", File::public("/etc/chrony/sources.d/kelson.sources", chrony)).await?;
    let timesyncd = format!("[Time]\nNTP={TIME_SERVER}\n");
    reconfigure(
        "systemd-timesyncd",
        File::public("/etc/systemd/timesyncd.conf.d/kelson.conf", timesyncd),
    )
    .await
}

/// Gives a service of the image a drop-in, if the image runs that service.
async fn reconfigure(unit: &str, drop_in: File) -> Result<()> {
    if is_active(unit).await && drop_in.write()? {
        systemctl(["try-restart", unit]).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mode_of_kube_proxy_gets_its_program() {
        let tools = |mode| network_tools(Some(mode), true);
        assert_eq!(tools("iptables"), [("iptables", "iptables")]);
        assert_eq!(tools("ipvs"), [("iptables", "iptables"), ("ipset", "ipset")]);
        assert_eq!(tools("nftables"), [("iptables", "iptables"), ("nft", "nftables")]);
        assert_eq!(network_tools(None, false), [("iptables", "iptables-nft")]);
    }
}
