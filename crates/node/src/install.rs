//! Puts a verified download's programs in their place.

use std::fs;
use std::io::{self, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use flate2::bufread::GzDecoder;
use kelson_protocol::Sha256;
use kelson_protocol::assets::{Asset, Program};
use kelson_protocol::join::{Link, Links};

use crate::paths;
use crate::system::command;
use crate::system::files::{self, File};

/// A client for downloads. It follows the proxy variables, and gives up on a silent server.
pub(crate) fn http() -> Result<reqwest::Client> {
    let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(5));
    Ok(client.read_timeout(Duration::from_mins(1)).build()?)
}

pub(crate) fn is_installed(asset: &Asset) -> bool {
    mark(asset).exists()
}

/// Where to download an asset for [`install`]. It is on the file system of the programs.
pub(crate) fn download_path(asset: &Asset) -> Result<PathBuf> {
    files::create_folder(paths::DOWNLOADS)?;
    Ok(Path::new(paths::DOWNLOADS).join(asset.program.name()))
}

/// Downloads an asset from the link that a control-plane node gave, and installs it.
pub(crate) async fn from_link(asset: &Asset, links: &Links, http: &reqwest::Client) -> Result<()> {
    let Link { url, sha256 } =
        links.get(&asset.program).with_context(|| format!("no link to {}", asset.program))?;
    let shown_as = format!("{} from the state's bucket", asset.program);
    kelson_store::download(http, url.expose(), &shown_as, *sha256, &download_path(asset)?).await?;
    install(asset).await
}

/// Installs what was downloaded to [`download_path`].
pub(crate) async fn install(asset: &Asset) -> Result<()> {
    let (program, download) = (asset.program, download_path(asset)?);
    let folder =
        Path::new(if program == Program::CniPlugins { paths::CNI_BIN } else { paths::BIN });
    let place = move || {
        if program.is_archive() {
            unpack(&download, folder)?;
            return files::remove(&download);
        }
        fs::set_permissions(&download, fs::Permissions::from_mode(0o755))?;
        Ok(fs::rename(&download, folder.join(program.name()))?)
    };
    tokio::task::spawn_blocking(place)
        .await?
        .with_context(|| format!("cannot install {program}"))?;
    // A file that was moved keeps its SELinux label. Most images have no such program.
    command::succeeds("restorecon", [Path::new("-R"), folder]).await;
    File::public(mark(asset), asset.path()).write().map(drop)
}

fn mark(asset: &Asset) -> PathBuf {
    Path::new(paths::DOWNLOADS).join(format!(
        "{}-{:.12}.installed",
        asset.program,
        Sha256::of(asset.path())
    ))
}

/// Takes an archive's executables. Only their names count, so no entry can land elsewhere.
fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    let compressed = BufReader::with_capacity(1 << 20, fs::File::open(archive)?);
    let mut archive = tar::Archive::new(GzDecoder::new(compressed));
    for entry in archive.entries()? {
        let entry = entry?;
        let executable =
            entry.header().entry_type().is_file() && entry.header().mode()? & 0o111 != 0;
        if let Some(path) =
            entry.path()?.file_name().filter(|_| executable).map(|name| folder.join(name))
        {
            let mut entry = BufReader::with_capacity(1 << 20, entry);
            files::replace(&path, 0o755, |file| io::copy(&mut entry, file).map(drop))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    #[test]
    fn only_executables_are_unpacked_and_all_into_one_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let (archive, folder) = (scratch.path().join("etcd.tar.gz"), scratch.path().join("bin"));
        let mut builder = tar::Builder::new(GzEncoder::new(
            fs::File::create(&archive).unwrap(),
            Compression::fast(),
        ));
        for (path, mode) in [("etcd-v3/etcd", 0o755), ("etcd-v3/README.md", 0o644)] {
            let mut header = tar::Header::new_gnu();
            header.set_mode(mode);
            header.set_size(2);
            builder.append_data(&mut header, path, &b"hi"[..]).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap();

        unpack(&archive, &folder).unwrap();
        let names: Vec<_> =
            fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(names, ["etcd"]);
        assert_eq!(fs::read(folder.join("etcd")).unwrap(), b"hi");
    }
}
