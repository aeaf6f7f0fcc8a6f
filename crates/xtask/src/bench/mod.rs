//! The figures of `docs/reference/performance.md`. They are printed, and none is held to a limit.
#![expect(clippy::print_stdout, reason = "the figures are this chore's output")]

mod account;
mod boot;
mod commands;
mod gate;
mod growth;
mod kelson;

use self::kelson::Kelson;
use crate::shell::Result;
use crate::{dist, suites};

type Section = (&'static str, fn(&Kelson) -> Result);

const SECTIONS: [Section; 7] = [
    ("offline", commands::offline),
    ("growth", growth::measure),
    ("ha", commands::ha),
    ("wide", commands::wide),
    ("crowd", commands::crowd),
    ("boot", boot::measure),
    ("join", |kelson| suites::join(&kelson.program)),
];

/// `[--kelson PATH] [SECTION...]`: by default every section, with a new release build.
pub(crate) fn run(args: &[&str]) -> Result {
    let (program, chosen) = match args {
        ["--kelson", program, chosen @ ..] => (Some(program), chosen),
        chosen => (None, chosen),
    };
    let names = SECTIONS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(name)) {
        return Err(format!("there is no section {unknown}; there are {}", names.join(", ")).into());
    }
    let program = match program {
        Some(given) => std::fs::canonicalize(given).map_err(|error| format!("{given}: {error}"))?,
        None => dist::build()?.join("kelson"),
    };

    // A machine that cannot boot a sandbox still gives the other figures.
    let mut failed = Vec::new();
    for (name, measure) in SECTIONS.iter().filter(|it| chosen.is_empty() || chosen.contains(&it.0))
    {
        println!("{name}");
        if let Err(error) = Kelson::new(&program, name).and_then(|kelson| measure(&kelson)) {
            eprintln!("{error}");
            failed.push(*name);
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(format!("failed: {}", failed.join(", ")).into()) }
}

/// An InstanceGroup of `cluster`, to be appended to its manifest.
fn group(cluster: &str, name: &str, role: &str, subnet: &str, size: u8) -> String {
    format!(
        "---\n\
         apiVersion: kops.k8s.io/v1alpha2\n\
         kind: InstanceGroup\n\
         metadata: {{name: {name}, labels: {{kops.k8s.io/cluster: {cluster}}}}}\n\
         spec: {{role: {role}, machineType: t3.medium, minSize: {size}, maxSize: {size}, subnets: [{subnet}]}}\n"
    )
}
