//! Lays programs out as their makers publish them, for the real agent to install.

use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use kelson_protocol::Arch;
use kelson_protocol::assets::{Asset, Program, Versions};

use crate::error::Result;
use crate::files;

/// The folder of upstream's archive that holds the executables; `None` if there is no archive.
pub(super) fn folder_in_archive(program: Program, versions: &Versions) -> Option<String> {
    program.is_archive().then(|| match program {
        Program::Etcd => format!("etcd-v{}-linux-{}", versions.etcd, Arch::HOST),
        Program::Containerd => "bin".to_owned(),
        Program::Helm => format!("linux-{}", Arch::HOST),
        _ => String::new(),
    })
}

/// Writes the asset, and last its checksum file.
pub(super) fn publish(
    mirror: &Path,
    asset: &Asset,
    versions: &Versions,
    executables: &[PathBuf],
) -> Result<()> {
    let path = files::inside(mirror, asset.path())?;
    match folder_in_archive(asset.program, versions) {
        Some(folder) => pack(&path, Path::new(&folder), executables)?,
        None => executables.iter().try_for_each(|file| files::rename(file, &path))?,
    }
    let digest = files::digest_of(&path)?;
    let checksum = match asset.path().rsplit_once('/') {
        // Kubernetes publishes bare digests, and the others the output of `sha256sum`.
        Some((folder, _)) if folder.starts_with("release/") => digest,
        _ => format!("{digest}  {}\n", path.file_name().unwrap_or_default().display()),
    };
    files::publish(&files::inside(mirror, asset.checksum_path())?, |file| {
        file.write_all(checksum.as_bytes())
    })
}

fn pack(archive: &Path, folder: &Path, executables: &[PathBuf]) -> Result<()> {
    files::publish(archive, |file| {
        let mut tar = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
        tar.mode(tar::HeaderMode::Deterministic);
        for executable in executables {
            tar.append_path_with_name(
                executable,
                folder.join(executable.file_name().unwrap_or_default()),
            )?;
        }
        tar.into_inner()?.finish().map(drop)
    })
}
