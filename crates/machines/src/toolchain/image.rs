//! Container images of one static program, as OCI archives that containerd imports.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use kelson_protocol::Arch;
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use crate::error::{During, Result};
use crate::files;
use crate::program::Run;

pub(super) struct Image {
    layer: Vec<u8>,
    entry_point: Vec<String>,
    user: u32,
}

impl Image {
    /// An image that runs `binary`, which it holds at the root.
    pub(super) fn of(binary: &Path) -> Result<Self> {
        let name = binary.file_name().unwrap_or_default().to_string_lossy();
        let layer = layer(binary, &name, &[]).at("make an image of", binary)?;
        Ok(Self { layer, entry_point: vec![format!("/{name}")], user: 0 })
    }

    /// An image with all of BusyBox's commands in `/bin`, and no entry point.
    pub(super) fn busybox(binary: &Path) -> Result<Self> {
        let commands = Command::new(binary).arg("--list").run()?;
        let links: Vec<_> = commands
            .lines()
            .filter(|&name| name != "busybox")
            .map(|name| format!("bin/{name}"))
            .collect();
        let layer = layer(binary, "bin/busybox", &links).at("make an image of", binary)?;
        Ok(Self { layer, entry_point: Vec::new(), user: 0 })
    }

    pub(super) fn with_argument(mut self, argument: &str) -> Self {
        self.entry_point.push(argument.to_owned());
        self
    }

    pub(super) fn run_as(self, user: u32) -> Self {
        Self { user, ..self }
    }

    /// Writes the archive into `dir` under a fully qualified `name`.
    pub(super) fn save(&self, dir: &Path, name: &str) -> Result<()> {
        files::publish(&dir.join(format!("{:.16}.tar", files::digest(name))), |file| {
            let mut archive = Builder::new(file);
            let layer = add_blob(&mut archive, "layer.v1.tar", &self.layer)?;
            let config = json!({
                "architecture": Arch::HOST.name(),
                "os": "linux",
                "config": { "Entrypoint": self.entry_point, "Env": ["PATH=/bin"], "User": self.user.to_string() },
                "rootfs": { "type": "layers", "diff_ids": [layer["digest"]] },
            });
            let config = add_blob(&mut archive, "config.v1+json", config.to_string().as_bytes())?;
            let manifest = json!({
                "schemaVersion": 2,
                "mediaType": media_type("manifest.v1+json"),
                "config": config,
                "layers": [layer],
            });
            let mut manifest =
                add_blob(&mut archive, "manifest.v1+json", manifest.to_string().as_bytes())?;
            manifest["annotations"] = json!({ "io.containerd.image.name": name });
            let index = json!({ "schemaVersion": 2, "manifests": [manifest] });
            add_file(&mut archive, "index.json", index.to_string().as_bytes())?;
            add_file(&mut archive, "oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
            archive.finish()
        })
    }
}

/// A file system with `binary` at `path`, links to it, and a `/tmp`.
fn layer(binary: &Path, path: &str, links: &[String]) -> io::Result<Vec<u8>> {
    let mut layer = Builder::new(Vec::new());
    layer.append_data(&mut header(EntryType::Directory, 0o1777, 0), "tmp", io::empty())?;
    add_file(&mut layer, path, &fs::read(binary)?)?;
    for link in links {
        layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), link, format!("/{path}"))?;
    }
    layer.into_inner()
}

/// Stores `content` under its digest, and returns its descriptor.
fn add_blob(
    archive: &mut Builder<impl io::Write>,
    kind: &str,
    content: &[u8],
) -> io::Result<Value> {
    let digest = files::digest(content);
    add_file(archive, &format!("blobs/sha256/{digest}"), content)?;
    Ok(
        json!({ "mediaType": media_type(kind), "digest": format!("sha256:{digest}"), "size": content.len() }),
    )
}

fn add_file(archive: &mut Builder<impl io::Write>, path: &str, content: &[u8]) -> io::Result<()> {
    archive.append_data(&mut header(EntryType::Regular, 0o755, content.len()), path, content)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}
