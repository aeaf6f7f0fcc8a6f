//! What must pass before a change is merged.

use std::fs::{self, File};
use std::process::Command;
use std::thread;

use crate::python;
use crate::shell::{Result, cargo, command, root, run, target, workspace};

const PYTHON_SOURCE: &str = "crates/sandbox/moto";
const PYTHON_TOOLS: [&str; 2] = ["ruff==0.17.8", "mypy==2.5.0"];

/// The tests that boot machines. They take turns.
const BOOTS: [&str; 6] = [
    "boot::one_control_plane_node_serves_pods_and_never_forgets_its_data",
    "bootstrap::an_install_config_becomes_a_cluster_whose_control_plane_cannot_read_the_keys",
    "faults::a_few",
    "rolling::upgrade::an_upgrade_loses_no_write_and_no_endpoint",
    "sandbox::down_leaves_nothing_even_after_a_crash",
    "team::access_logs_and_a_pause",
];

/// The tests that spend minutes waiting for OpenTofu's provider.
const TOFU: [&str; 2] = [
    "bootstrap::in_terraform_one_variable_removes_it",
    "terraform::opentofu_creates_extends_and_destroys_a_cluster",
];

/// The linters, the quick ones first. The last is the build that the tests use.
pub(crate) fn lint() -> Result {
    run("rustfmt", &mut cargo("fmt --all --check"))?;
    let tools = python::environment("python", &PYTHON_TOOLS.join("\n"))?;
    run("ruff", command(tools.join("ruff")).args(["check", "."]))?;
    run("ruff format", command(tools.join("ruff")).args(["format", "--check", "."]))?;
    run("mypy", command(tools.join("mypy")).arg(".").current_dir(root().join(PYTHON_SOURCE)))?;
    build()
}

/// Every test. Those that need the emulator or machines install them on first use.
pub(crate) fn test() -> Result {
    build()?;
    let listing = workspace("test", "--test cli -- --list --format=terse").output()?;
    let listing = String::from_utf8(listing.stdout)?;
    let of_cli = listing.lines().filter_map(|line| line.strip_suffix(": test"));
    let skips = BOOTS.into_iter().chain(TOFU).chain(of_cli).flat_map(|test| ["--skip", test]);
    // Boots and OpenTofu leave the processor idle for much of their time, so three lanes run at
    // once. The CLI's is the longest, and the others' work is done beside its end.
    let lanes = [
        vec![
            ("boot-tests", "--test e2e", 1, BOOTS.to_vec()),
            ("other-tests", "--tests", 2, skips.collect()),
        ],
        vec![("tofu-tests", "--test e2e", 1, TOFU.to_vec())],
        vec![("cli-tests", "--test cli", 2, Vec::new())],
    ];
    let in_turn = |lane: Vec<(&str, &str, u8, Vec<&str>)>| {
        let outcomes = lane.into_iter().map(|(step, targets, threads, names)| {
            run_logged(step, timed_tests(targets, threads).args(names))
        });
        // A failure hides no later one.
        outcomes.reduce(Result::and).unwrap_or(Ok(()))
    };
    thread::scope(|scope| {
        let running = lanes.map(|lane| scope.spawn(|| in_turn(lane)));
        running.into_iter().try_for_each(|lane| lane.join().map_err(|_| "a lane was cut short")?)
    })?;
    run("doctests", &mut workspace("test", "--doc"))
}

/// Shows the output at the end, in one piece. Until then it can be followed in the file.
fn run_logged(step: &str, command: &mut Command) -> Result {
    let path = target().join(format!("{step}.log"));
    let log = File::create(&path)?;
    let outcome = run(step, command.stdout(log.try_clone()?).stderr(log));
    eprint!("{}", String::from_utf8_lossy(&fs::read(path)?));
    outcome
}

fn build() -> Result {
    run("clippy and build", &mut workspace("build", "--lib --bins --tests"))
}

/// The selected tests, each with its duration. Tests are then named in full.
fn timed_tests(selection: &str, threads: u8) -> Command {
    // libtest reports durations only when it is told that it may use unstable options.
    let runner = r#"target."cfg(all())".runner=["env","RUSTC_BOOTSTRAP=1"]"#;
    let libtest = format!("--exact --test-threads={threads} -Zunstable-options --report-time");
    workspace("test", &format!("{selection} --no-fail-fast --config {runner} -- {libtest}"))
}
