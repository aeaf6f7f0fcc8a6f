//! The release archives.
//!
//! Each platform is built on its own kind of machine, but every archive carries the agent of every
//! Linux platform. So the work has two halves: [`stage`] runs once a platform, and [`pack`] once.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::shell::{Result, cargo, command, run, target};

const AGENT: &str = "kelson-agent-linux-";
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/kelson"),
    ("fish", "share/fish/vendor_completions.d/kelson.fish"),
    ("zsh", "share/zsh/site-functions/_kelson"),
];
const DOCUMENTS: [&str; 6] =
    ["LICENSE", "README.md", "CHANGELOG.md", "ARCHITECTURE.md", "docs", "examples"];

/// Builds the release binaries, and returns their folder. On Linux they are static, so that the
/// agent runs on any image.
pub(crate) fn build() -> Result<PathBuf> {
    let mut build =
        cargo("build --locked --profile archive --package kelson --package kelson-node");
    let triple = if OS == "macos" {
        format!("{ARCH}-apple-darwin")
    } else {
        build.env("RUSTFLAGS", "-C target-feature=+crt-static");
        format!("{ARCH}-unknown-linux-gnu")
    };
    // Naming the target keeps the flags from procedural macros, which cannot be static.
    run("release build", build.args(["--target", &triple, "--target-dir"]).arg(target()))?;
    Ok(target().join(triple).join("archive"))
}

/// Makes `dist/` hold this platform's files and nothing else, laid out as under `/usr/local`.
pub(crate) fn stage() -> Result {
    let built = build()?;
    let arch = if ARCH == "aarch64" { "arm64" } else { "amd64" };
    let prefix = dist().join(format!("kelson-{}-{OS}-{arch}", env!("CARGO_PKG_VERSION")));
    if dist().exists() {
        fs::remove_dir_all(dist())?;
    }
    let place = |path: &str| -> Result<PathBuf> {
        let path = prefix.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&prefix))?;
        Ok(path)
    };

    let kelson = place("bin/kelson")?;
    fs::copy(built.join("kelson"), &kelson)?;
    if OS == "linux" {
        fs::copy(built.join("kelson-agent"), place(&format!("bin/{AGENT}{arch}"))?)?;
    }
    for (shell, path) in COMPLETIONS {
        let script = File::create(place(path)?)?;
        run(shell, command(&kelson).args(["completion", shell]).stdout(script))?;
    }
    run("man pages", command(&kelson).args(["manual", "--man"]).arg(place("share/man/man1")?))?;
    let documents = prefix.join("share/doc/kelson");
    fs::create_dir_all(&documents)?;
    run("documents", command("cp").arg("-R").args(DOCUMENTS).arg(documents))
}

/// Gives each platform in `dist/` every agent that is there, and archives it.
pub(crate) fn pack() -> Result {
    let prefixes: Vec<_> = entries(&dist())?.into_iter().filter(|path| path.is_dir()).collect();
    let mut agents = Vec::new();
    for prefix in &prefixes {
        let programs = entries(&prefix.join("bin"))?.into_iter();
        agents.extend(programs.filter(|program| name(program).starts_with(AGENT)));
    }
    if agents.is_empty() {
        eprintln!("warning: no Linux platform is staged, so the archives have no agent");
    }

    let mut archives = Vec::new();
    for prefix in &prefixes {
        let bin = prefix.join("bin");
        for agent in agents.iter().filter(|agent| !agent.starts_with(&bin)) {
            fs::copy(agent, bin.join(name(agent)))?;
        }
        // A workflow's artifacts lose their modes on the way from one job to the next.
        for program in entries(&bin)? {
            fs::set_permissions(program, Permissions::from_mode(0o755))?;
        }
        let archive = format!("{}.tar.gz", name(prefix));
        run(&archive, command("tar").args(["-czf", &archive, name(prefix)]).current_dir(dist()))?;
        archives.push(archive);
    }

    let mut sum = command(if OS == "macos" { "shasum" } else { "sha256sum" });
    if OS == "macos" {
        sum.args(["-a", "256"]);
    }
    let sums = File::create(dist().join("SHA256SUMS"))?;
    run("checksums", sum.args(archives).current_dir(dist()).stdout(sums))?;
    eprintln!("The archives are in {}", dist().canonicalize()?.display());
    Ok(())
}

fn dist() -> PathBuf {
    target().join("dist")
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder);
    let listing = listing.map_err(|error| format!("cannot list {}: {error}", folder.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
