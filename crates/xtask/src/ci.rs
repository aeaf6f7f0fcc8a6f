//! What must pass before a change is merged.

use std::fs::{self, File};
use std::process::Command;
use std::thread;

use crate::python;
use crate::shell::{Result, cargo, command, root, run, target, workspace};

const PYTHON_SOURCE: &str = "crates/sandbox/moto";
const PYTHON_TOOLS: [&str; 2] = ["ruff==0.17.8", "mypy==2.5.0"];

/// The tests that boot machines. They take turns and often wait, so the others run beside them.
const BOOTS: [&str; 5] = [
    "boot::one_control_plane_node_serves_pods_and_never_forgets_its_data",
    "bootstrap::an_install_config_becomes_a_cluster_whose_control_plane_cannot_read_the_keys",
    "faults::a_few",
    "rolling::upgrade::an_upgrade_loses_no_write_and_no_endpoint",
    "sandbox::down_leaves_nothing_even_after_a_crash",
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
    let mut boots = timed_tests("--test e2e");
    boots.args(BOOTS);

    let path = target().join("other-tests.log");
    let log = File::create(&path)?;
    let mut others = timed_tests("--tests");
    others.args(BOOTS.iter().flat_map(|boot| ["--skip", boot]));
    others.stdout(log.try_clone()?).stderr(log);

    let (boots, others) = thread::scope(|scope| {
        let others = scope.spawn(|| run("other tests", &mut others));
        (run("tests that boot", &mut boots), others.join())
    });
    eprint!("{}", String::from_utf8_lossy(&fs::read(path)?));
    boots.and(others.map_err(|_| "the other tests were not run to their end")?)?;
    run("doctests", &mut workspace("test", "--doc"))
}

fn build() -> Result {
    run("clippy and build", &mut workspace("build", "--lib --bins --tests"))
}

/// The selected tests, one at a time and each with its duration. Tests are then named in full.
fn timed_tests(selection: &str) -> Command {
    // libtest reports durations only when it is told that it may use unstable options.
    let runner = r#"target."cfg(all())".runner=["env","RUSTC_BOOTSTRAP=1"]"#;
    let libtest = "--exact --test-threads=1 -Zunstable-options --report-time";
    workspace("test", &format!("{selection} --no-fail-fast --config {runner} -- {libtest}"))
}
