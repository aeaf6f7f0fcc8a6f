//! Running other programs from the project's root.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The checkout that `cargo run` was called in. One that shares its target folder may have built this.
pub(crate) fn root() -> PathBuf {
    let package =
        env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    Path::new(&package).join("../..")
}

/// Where builds go.
pub(crate) fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// The folder in which tools are kept between runs.
pub(crate) fn cache() -> Result<PathBuf> {
    let home = || env::home_dir().map(|home| home.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
    Ok(cache.ok_or("set HOME or XDG_CACHE_HOME")?.join("kelson-xtask"))
}

pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root()).env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

pub(crate) fn cargo(args: &str) -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes this package in the environment. Some build scripts watch these
    // variables, and would have everything above them rebuilt.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    cargo.args(args.split(' '));
    cargo
}

/// `cargo VERB ARGS` for the whole workspace, since one package alone would want the SDK with other
/// features. Clippy is the compiler, so that linting does not check the SDK a second time.
pub(crate) fn workspace(verb: &str, args: &str) -> Command {
    let mut cargo = cargo(&format!("{verb} --locked --workspace {args}"));
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver").env("CLIPPY_ARGS", "-Dwarnings");
    cargo
}

/// Runs one step to its end, and says how long it took.
pub(crate) fn run(step: &str, command: &mut Command) -> Result {
    eprintln!("==> {step}");
    let began = Instant::now();
    let status = command.status().map_err(|error| {
        format!("{step}: cannot run {}: {error}", command.get_program().display())
    })?;
    if !status.success() {
        return Err(format!("{step} failed ({status})").into());
    }
    eprintln!("==> {step}: {} s", began.elapsed().as_secs());
    Ok(())
}
