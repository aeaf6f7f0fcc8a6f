//! How long a cluster takes to boot in the sandbox, and how much of a worker's boot is the agent's.

use std::fs;

use super::group;
use super::kelson::Kelson;
use crate::shell::{Result, root};

const APPLY: &str = "apply -f cluster.yaml --yes --wait 5m --sandbox";

pub(super) fn measure(kelson: &Kelson) -> Result {
    let measured = boot(kelson);
    measured.and(kelson.run("sandbox down").map(drop))
}

fn boot(kelson: &Kelson) -> Result {
    let manifest = fs::read_to_string(root().join("examples/minimal.yaml"))?;
    kelson.write_manifest(&manifest)?;
    // A warm sandbox is installed and running, and has loaded the emulator's services.
    kelson.run("plan -f cluster.yaml --sandbox")?;
    let applied = kelson.run(APPLY)?;
    if !applied.output.contains("is ready, with 3 nodes") {
        return Err(format!("{}no cluster booted", applied.output).into());
    }
    println!("  apply to three Ready nodes: {:.1} s", applied.took.as_secs_f64());
    println!("  the control-plane node's agent: {}", steps(kelson, "control-plane-a")?);

    // The first workers spend their boot waiting for the control plane. A later one does not.
    kelson
        .write_manifest(&(manifest + &group("minimal.k8s.local", "late", "Node", "public-a", 1)))?;
    println!("  apply to one more Ready node: {:.1} s", kelson.run(APPLY)?.took.as_secs_f64());
    println!("  that worker's agent: {}", steps(kelson, "late")?);
    Ok(())
}

/// The time from the agent's start to the kubelet's, and how much of it each step added.
fn steps(kelson: &Kelson, machine: &str) -> Result<String> {
    let journal =
        |unit| kelson.run(&format!("sandbox shell {machine} journalctl -qo short-unix -u {unit}"));
    let (agent, kubelet) = (journal("kelson-agent")?.output, journal("kubelet")?.output);
    let time = |line: &str| line.split(' ').next()?.parse::<f64>().ok();
    // The agent's first word is that it was fetched. Its last step goes on to watch the kubelet.
    let mut ends: Vec<_> = (agent.lines())
        .filter_map(|line| {
            line.split_once("kelson-boot: ")?.1.strip_suffix(" done").zip(time(line))
        })
        .take_while(|(step, _)| *step != "start-kubelet")
        .collect();
    ends.push(("start-kubelet", time(&kubelet).ok_or("the kubelet has no journal")?));
    let [(_, first), .., (_, last)] = ends[..] else {
        return Err(format!("{agent}the journal of {machine} has no boot").into());
    };
    let each = ends.windows(2).map(|pair| format!("{} {:.1}", pair[1].0, pair[1].1 - pair[0].1));
    Ok(format!("{:.1} s ({})", last - first, each.collect::<Vec<_>>().join(", ")))
}
