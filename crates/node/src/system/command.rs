use std::ffi::OsStr;
use std::process::{Output, Stdio};

use anyhow::{Context, Result, bail};
use tokio::process::Command;

/// Runs a program to its end, whatever its status.
pub(crate) async fn output(
    program: &str,
    args: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result<Output> {
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).kill_on_drop(true);
    command.output().await.with_context(|| format!("cannot run {program}"))
}

/// Runs a program that must succeed. The error quotes the last lines of its complaint.
pub(crate) async fn run(program: &str, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
    let Output { status, stderr, .. } = output(program, args).await?;
    if !status.success() {
        bail!("{program} failed ({status}): {}", last_lines(&stderr));
    }
    Ok(())
}

pub(crate) async fn succeeds(program: &str, args: impl IntoIterator<Item: AsRef<OsStr>>) -> bool {
    output(program, args).await.is_ok_and(|output| output.status.success())
}

pub(crate) fn last_lines(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(2)..].join("; ")
}
