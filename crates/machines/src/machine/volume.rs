//! Volumes: sparse files that a machine sees as block devices.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use crate::error::{During, Error, Result};
use crate::program::{Run, command};
use crate::{files, sys};

#[derive(Clone, Debug)]
pub struct Volume {
    pub(super) id: String,
    file: PathBuf,
}

impl Volume {
    /// Creates or grows the volume. It never shrinks.
    pub(crate) fn open(id: &str, file: PathBuf, size: u64) -> Result<Self> {
        files::create_parent(&file)?;
        let disk = File::options().create(true).append(true).open(&file).at("open", &file)?;
        disk.metadata().and_then(|now| disk.set_len(size.max(now.len()))).at("size", &file)?;
        Ok(Self { id: id.to_owned(), file })
    }
}

/// A volume's loop device, and its names in one machine.
#[derive(Debug)]
pub(super) struct Attachment {
    device: PathBuf,
    names: Vec<PathBuf>,
    /// The kernel frees the device once this and the machine's mounts are gone, crash or not.
    _held: File,
}

impl Attachment {
    /// The first of `names` becomes a device node under `root`, and the others link to it.
    pub(super) fn new(volume: &Volume, root: &Path, names: &[&Path]) -> Result<Self> {
        if !released(&volume.file) {
            return Err(Error::Invalid(format!("volume {} is attached already", volume.id)));
        }
        let device = command("losetup").args(["--find", "--show"]).arg(&volume.file).run()?;
        let device = PathBuf::from(device.trim());
        let held = File::open(&device).at("open", &device)?;
        release(&device)?;

        let number = held.metadata().at("inspect", &device)?.rdev();
        let paths =
            names.iter().map(|name| files::inside(root, name)).collect::<Result<Vec<_>>>()?;
        if let Some((node, links)) = paths.split_first() {
            files::create_parent(node)?;
            sys::make_block_device(node, number).at("create", node)?;
            links.iter().try_for_each(|link| files::symlink(names[0], link))?;
        }
        Ok(Self { device, names: paths, _held: held })
    }

    /// Takes the device's names away, unless it is mounted.
    pub(super) fn withdraw(&self) -> Result<()> {
        let exclusive = File::options().read(true).custom_flags(libc::O_EXCL).open(&self.device);
        exclusive.during("detach a volume that is mounted")?;
        self.names.iter().try_for_each(files::remove)
    }
}

/// Frees every loop device that a file under `dir` backs.
pub(crate) fn release_all(dir: &Path) -> Result<()> {
    for device in devices(dir) {
        // A device may have freed itself just now; what counts is the outcome.
        release(&device).ok();
    }
    if released(dir) {
        Ok(())
    } else {
        Err(Error::Invalid(format!("a volume in {} is still in use", dir.display())))
    }
}

/// Frees a loop device, or has the kernel do so when its last user closes it.
fn release(device: &Path) -> Result<()> {
    command("losetup").arg("--detach").arg(device).run().map(drop)
}

/// Waits a moment for the devices under `path` to go: a dead machine's mounts linger briefly.
fn released(path: &Path) -> bool {
    (0..100).any(|_| {
        let free = devices(path).is_empty();
        if !free {
            sleep(Duration::from_millis(50));
        }
        free
    })
}

fn devices(under: &Path) -> Vec<PathBuf> {
    let backed = |block: PathBuf| {
        let file = fs::read_to_string(block.join("loop/backing_file")).ok()?;
        let name = block.file_name()?;
        Path::new(file.trim_end()).starts_with(under).then(|| Path::new("/dev").join(name))
    };
    files::entries("/sys/block").into_iter().filter_map(backed).collect()
}
