//! What the user hands in: files, folders, objects in S3 and standard input.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kelson_manifest::{MAX_BYTES, Sources};
use kelson_ops::cluster::Opener;

use crate::failure::hinted;

/// Reads the values of `-f`. As in kOps, one may list several with commas between, and name an
/// object in S3.
pub(crate) async fn manifests(values: &[PathBuf], opener: &Opener) -> Result<Sources> {
    let mut sources = Sources::default();
    for value in values {
        let Some(list) = value.to_str().filter(|_| !value.exists()) else {
            add(&mut sources, value)?;
            continue;
        };
        for name in list.split(',') {
            let object = name.strip_prefix("s3://").and_then(|it| it.split_once('/'));
            if let Some((bucket, key)) = object.filter(|(a, b)| !a.is_empty() && !b.is_empty()) {
                sources.add(name, Box::pin(opener.object(bucket, key)).await?);
            } else if name.contains("://") {
                let hint = "pipe any other to `-f -`";
                return Err(hinted("-f takes no URL but s3://BUCKET/KEY", hint));
            } else {
                add(&mut sources, name.as_ref())?;
            }
        }
    }
    Ok(sources)
}

/// Reads files, folders of manifests, or `-` for standard input.
pub(crate) fn sources(paths: &[PathBuf]) -> Result<Sources> {
    let mut sources = Sources::default();
    paths.iter().try_for_each(|path| add(&mut sources, path))?;
    Ok(sources)
}

fn add(sources: &mut Sources, path: &Path) -> Result<()> {
    let files = if path.is_dir() { manifests_in(path)? } else { vec![path.to_owned()] };
    for file in files {
        let name = if file == *"-" { "stdin".to_owned() } else { file.display().to_string() };
        sources.add(name, beginning(&file)?);
    }
    Ok(())
}

pub(crate) fn bytes(path: &Path) -> Result<Vec<u8>> {
    let bytes = beginning(path)?;
    ensure!(bytes.len() <= MAX_BYTES, "{} is larger than {} MB", path.display(), MAX_BYTES >> 20);
    Ok(bytes)
}

/// Stops just past the limit for manifests, so that an endless file is refused quickly.
fn beginning(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let reader: Box<dyn Read> =
            if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn manifests_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        listing.with_context(|| format!("cannot read {}", folder.display()))?;
    files.retain(|file| {
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let ending = file.extension().unwrap_or_default();
        let is_manifest =
            ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known));
        is_manifest && !hidden && !file.is_dir()
    });
    if files.is_empty() {
        bail!("{} holds no .yaml, .yml or .json file", folder.display());
    }
    files.sort();
    Ok(files)
}

pub(crate) fn text(path: &Path) -> Result<String> {
    let decoded = kelson_text::encoding::decode(&path.display().to_string(), &bytes(path)?);
    decoded.map_err(|error| hinted(error.to_string(), error.hint))
}

pub(crate) fn is_on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}
