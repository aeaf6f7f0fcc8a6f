//! The manifest's `volumeMounts`.
//!
//! NVMe disks are numbered in the order in which they answer, anew at each boot. So a device's name
//! serves once, and from then on the file system that was found there is looked for.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kelson_protocol::Sha256;
use kelson_protocol::host::Mount;

use crate::permanent::Permanent;
use crate::system::disk;
use crate::system::files::File;

/// The UUID of each mount point's file system.
const RECORDS: &str = "/etc/kelson/mounts";

pub(super) async fn mount(mount: &Mount, etcd_devices: &[PathBuf]) -> Result<()> {
    if disk::is_mount_point(&mount.path).await {
        return Ok(());
    }
    let record = Path::new(RECORDS).join(Sha256::of(&mount.path).to_string());
    let known = match fs::read_to_string(&record) {
        Ok(uuid) => disk::find_file_system(&uuid).await,
        Err(_) => None,
    };
    // An instance store is blank again after a stop.
    let device = known.map_or_else(|| fs::canonicalize(&mount.device), Ok).context(
        "there is no such device; Nitro instances name theirs /dev/nvme1n1 and so on, unless the \
         package amazon-ec2-utils is installed",
    )?;
    ensure!(!etcd_devices.contains(&device), Permanent("that device is an etcd volume".into()));
    disk::format_if_blank(&device, &mount.filesystem, &mount.format_options).await?;
    if let Some(uuid) = disk::uuid_of(&device).await {
        File::public(record, uuid).write()?;
    }
    disk::mount(&device, &mount.path, &mount.mount_options).await
}
