//! Keeps the image from configuring the interfaces and addresses that a CNI gives to pods.
//!
//! Images make every address of an interface the host's own, so that packets for a pod would never
//! leave the host. A control-plane node's interface has such addresses from its first boot on, if
//! it has served another machine.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::reconfigure;
use crate::metadata::Metadata;
use crate::system::command;
use crate::system::files::File;

/// What cloud-init found at the first boot.
const NETPLAN: &str = "/etc/netplan/50-cloud-init.yaml";
/// The udev rules of Amazon Linux's `amazon-ec2-net-utils`.
const RULES: &str = "udev/rules.d/99-vpc-policy-routes.rules";
/// A network file that sorts before the image's `80-ec2.network`, which runs DHCP on every
/// interface.
const UNMANAGED: &str = "/etc/systemd/network/75-kelson.network";

/// Leaves the image only its first interface, with its first address.
pub(super) async fn release(metadata: &Metadata) -> Result<()> {
    if Path::new("/usr/lib").join(RULES).exists() {
        return on_amazon_linux(metadata).await;
    }
    let Ok(found) = fs::read_to_string(NETPLAN) else { return Ok(()) };
    let Some(bare) = without_further_addresses(&found) else { return Ok(()) };
    File::private(NETPLAN, bare).write()?;
    let applied = command::run("netplan", ["apply"]).await;
    if applied.is_err() {
        // Or the next attempt would find nothing to do.
        File::private(NETPLAN, found).write()?;
    }
    applied
}

/// A netplan file less the addresses that it adds to those from DHCP, if it adds any.
fn without_further_addresses(netplan: &str) -> Option<String> {
    let mut netplan: Value = serde_saphyr::from_str(netplan).ok()?;
    let interfaces = netplan.pointer_mut("/network/ethernets")?.as_object_mut()?.values_mut();
    let leased = interfaces.filter(|interface| interface["dhcp4"] == true);
    let removed = leased.filter_map(|it| it.as_object_mut()?.remove("addresses")).count();
    (removed > 0).then(|| format!("{netplan:#}\n"))
}

async fn on_amazon_linux(metadata: &Metadata) -> Result<()> {
    let mac = metadata.mac().await?;
    let first = device_with(Path::new("/sys/class/net"), &mac)
        .with_context(|| format!("no network interface has the address {mac}"))?;

    // An empty file hides the image's rules, which start these units for each interface.
    if File::public(Path::new("/etc").join(RULES), "").write()? {
        command::succeeds("udevadm", ["control", "--reload"]).await;
    }
    let units = ["policy-routes@*", "refresh-policy-routes@*"];
    command::succeeds("systemctl", ["stop"].into_iter().chain(units)).await;
    // In the same way, this hides the further addresses that they have found already.
    let aliases = format!("/etc/systemd/network/70-{first}.network.d/ec2net_alias.conf");
    File::public(aliases, "").write()?;

    // A negated `Name=` would still match the first interface, by its alternative names.
    let others =
        format!("[Match]\nDriver=ena\nProperty=!INTERFACE={first}\n[Link]\nUnmanaged=yes\n");
    reconfigure("systemd-networkd", File::public(UNMANAGED, others)).await
}

/// The name of the interface with this hardware address. A virtual one may share it, and is skipped.
fn device_with(interfaces: &Path, mac: &str) -> Option<String> {
    let found = fs::read_dir(interfaces).ok()?.flatten().find(|interface| {
        interface.path().join("device").exists()
            && fs::read_to_string(interface.path().join("address"))
                .is_ok_and(|address| address.trim().eq_ignore_ascii_case(mac))
    })?;
    found.file_name().into_string().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_predecessors_pods_addresses_are_taken_from_the_host() {
        let netplan = "network:
  version: 2
  ethernets:
    ens5:
      match: {macaddress: '06:12:34:56:07:08'}
      addresses: [10.20.0.9/20, 10.20.0.77/20]
      dhcp4: true
      set-name: ens5
";
        let bare = without_further_addresses(netplan).unwrap();
        let interface = serde_json::json!({
            "match": {"macaddress": "06:12:34:56:07:08"}, "dhcp4": true, "set-name": "ens5",
        });
        assert_eq!(
            serde_json::from_str::<Value>(&bare).unwrap(),
            serde_json::json!({"network": {"version": 2, "ethernets": {"ens5": interface}}})
        );
        assert_eq!(without_further_addresses(&bare), None);
        assert_eq!(without_further_addresses(&netplan.replace("true", "false")), None);
    }

    #[test]
    fn only_a_device_is_found_by_its_address() {
        let interfaces = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("ens5/address", "0a:01\n"),
            ("ens5/device", ""),
            ("ens6/address", "0a:02\n"),
            ("ens6/device", ""),
            ("veth0/address", "0a:03\n"),
        ] {
            File::public(interfaces.path().join(file), text).write().unwrap();
        }
        assert_eq!(device_with(interfaces.path(), "0A:02").as_deref(), Some("ens6"));
        assert_eq!(device_with(interfaces.path(), "0a:03"), None);
    }
}
