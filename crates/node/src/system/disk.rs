//! Block devices and the file systems on them.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::sys::statvfs::statvfs;

use super::{command, files};

/// The device of an attached EBS volume.
///
/// Nitro instances ignore the name that a volume was attached as, and present an NVMe disk whose
/// serial number is the volume's ID.
pub(crate) fn find_volume(volume: &str, attached_as: &str) -> Option<PathBuf> {
    let plain = || Some(PathBuf::from(attached_as)).filter(|device| device.exists());
    find_nvme(Path::new("/sys/block"), volume).filter(|device| device.exists()).or_else(plain)
}

fn find_nvme(disks: &Path, volume: &str) -> Option<PathBuf> {
    let serial = volume.replace('-', "");
    let disk = fs::read_dir(disks).ok()?.flatten().find(|disk| {
        fs::read_to_string(disk.path().join("device/serial"))
            .is_ok_and(|found| found.trim() == serial)
    })?;
    Some(Path::new("/dev").join(disk.file_name()))
}

/// Whether a device bears no signature of a file system, a partition table or the like.
pub(crate) async fn is_blank(device: &Path) -> Result<bool> {
    // blkid answers "nothing found" for a device that it cannot read, too.
    let readable = fs::File::open(device).and_then(|mut device| device.read_exact(&mut [0; 4096]));
    readable.with_context(|| format!("cannot read {}", device.display()))?;
    let probe = command::output("blkid", [Path::new("--probe"), device]).await?;
    match probe.status.code() {
        Some(0) => Ok(false),
        Some(2) => Ok(true),
        _ => bail!(
            "cannot tell what {} holds: {}",
            device.display(),
            command::last_lines(&probe.stderr)
        ),
    }
}

/// Makes a file system on a device, unless it holds anything.
pub(crate) async fn format_if_blank(
    device: &Path,
    filesystem: &str,
    options: &[String],
) -> Result<()> {
    if is_blank(device).await? {
        let args = options.iter().map(Path::new).chain([device]);
        command::run(&format!("mkfs.{filesystem}"), args).await?;
    }
    Ok(())
}

pub(crate) async fn uuid_of(device: &Path) -> Option<String> {
    blkid(&["--probe", "--match-tag=UUID", "--output=value", device.to_str()?]).await
}

pub(crate) async fn find_file_system(uuid: &str) -> Option<PathBuf> {
    blkid(&["--uuid", uuid]).await.map(PathBuf::from)
}

async fn blkid(args: &[&str]) -> Option<String> {
    let said = String::from_utf8(command::output("blkid", args).await.ok()?.stdout).ok()?;
    said.lines().next().map(str::to_owned)
}

pub(crate) async fn is_mount_point(path: &str) -> bool {
    command::succeeds("mountpoint", ["--quiet", path]).await
}

/// The size and the free bytes of the file system that is mounted at `path`, if one is.
pub(crate) fn space(path: &str) -> Option<(u64, u64)> {
    let device = |path: &Path| Some(fs::metadata(path).ok()?.dev());
    if device(Path::new(path))? == device(Path::new(path).parent()?)? {
        return None;
    }
    let stats = statvfs(path).ok()?;
    #[allow(clippy::useless_conversion, reason = "the types depend on the system")]
    let (blocks, free) = (u64::from(stats.blocks()), u64::from(stats.blocks_available()));
    Some((blocks * stats.fragment_size(), free * stats.fragment_size()))
}

/// Mounts a device, unless something is mounted there.
pub(crate) async fn mount(device: &Path, at: &str, options: &[String]) -> Result<()> {
    if is_mount_point(at).await {
        return Ok(());
    }
    files::create_folder(at)?;
    let options = [&["defaults".to_owned()], options].concat().join(",");
    command::run(
        "mount",
        ["--options", &options, "--source", &device.to_string_lossy(), "--target", at],
    )
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_nvme_disk_is_found_by_its_serial_number() {
        let disks = tempfile::tempdir().unwrap();
        for (disk, serial) in [("nvme0n1", "vol0aaa  \n"), ("nvme1n1", "vol0bbb  \n")] {
            files::File::public(disks.path().join(disk).join("device/serial"), serial)
                .write()
                .unwrap();
        }
        assert_eq!(find_nvme(disks.path(), "vol-0bbb"), Some("/dev/nvme1n1".into()));
        assert_eq!(find_nvme(disks.path(), "vol-0b"), None);
    }
}
