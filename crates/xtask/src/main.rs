//! The project's chores, run as `cargo xtask CHORE`.
//!
//! This crate has no dependencies, so that it starts at once and never competes with the
//! workspace's build for a different set of features.
#![expect(clippy::print_stderr, reason = "a chore reports straight to the terminal")]

mod bench;
mod ci;
mod dist;
mod python;
mod shell;
mod suites;

use std::process::ExitCode;

const USAGE: &str = "\
usage: cargo xtask CHORE

  ci                 the lints, then the tests
  lint               rustfmt, clippy, ruff and mypy
  test               the tests, but for those of `soak`
  faults             every fault of the boot, where `test` tries a few
  soak [WORD...]     every end-to-end scenario, however long, or those with a word in their name
  fuzz [SECONDS]     new inputs for each fuzz target, by default for a minute
  bench [SECTION...] the figures of docs/reference/performance.md; --kelson PATH, first, spares the build
  live s3://BUCKET   a cluster's life in a real AWS account; it asks first, cleans up and reports
  dist [stage|pack]  the release archive in target/dist, or one half of that work";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ci"] => ci::lint().and_then(|()| ci::test()),
        ["lint"] => ci::lint(),
        ["test"] => ci::test(),
        ["faults"] => suites::faults(),
        ["soak", ref words @ ..] => suites::soak(words),
        ["fuzz"] => suites::fuzz("60"),
        ["fuzz", seconds] => suites::fuzz(seconds),
        ["bench", ref rest @ ..] => bench::run(rest),
        ["live", state] => suites::live(state),
        ["dist"] => dist::stage().and_then(|()| dist::pack()),
        ["dist", "stage"] => dist::stage(),
        ["dist", "pack"] => dist::pack(),
        _ => Err(USAGE.into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
