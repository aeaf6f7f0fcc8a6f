//! The examples at the end of `--help`.

use clap::{Command, CommandFactory};

use super::Cli;

/// Each line is a comment, or a command that the manual's tests hold against the flags.
const ALL: [(&str, &str); 17] = [
    (
        "check",
        "# Would it boot in this account?
        kelson check -f cluster.yaml
        # In CI, without credentials
        kelson check -f cluster.yaml --offline --fail-on warning",
    ),
    (
        "plan",
        "# What would this file change?
        kelson plan -f cluster.yaml
        # Has the account drifted from the stored manifest?
        kelson plan prod.example.com --detailed-exitcode",
    ),
    (
        "apply",
        "# Make or change a cluster, and wait until it is ready
        kelson apply -f cluster.yaml --yes
        # The same, and replace the machines that it outdates
        kelson apply -f cluster.yaml --yes --roll",
    ),
    ("status", "kelson status prod.example.com"),
    (
        "diagnose",
        "# Why is this machine not ready?
        kelson diagnose prod.example.com i-0123456789abcdef0",
    ),
    (
        "logs",
        "kelson logs prod.example.com apiserver --since 10m
        kelson logs prod.example.com kubelet --node i-0123456789abcdef0 -f",
    ),
    (
        "cost",
        "kelson cost -f cluster.yaml
        # With the machines that it has now
        kelson cost prod.example.com",
    ),
    (
        "pause",
        "# What would that save?
        kelson pause dev.example.com --delete-nat-gateways
        kelson pause dev.example.com --delete-nat-gateways --yes",
    ),
    ("resume", "kelson resume dev.example.com --yes"),
    (
        "history",
        "kelson history prod.example.com
        # Go back to an earlier manifest
        kelson history prod.example.com --revision 7 | kelson apply -f - --yes",
    ),
    (
        "adopt",
        "# What would change, and does anything speak against it?
        kelson adopt prod.example.com
        # Move onto kelson's machines. Then go back, or give that up
        kelson adopt prod.example.com --yes
        kelson adopt prod.example.com --revert --yes
        kelson adopt prod.example.com --commit --yes",
    ),
    (
        "create cluster",
        "# Write a manifest for three zones, and make nothing
        kelson create cluster demo.k8s.local --zones us-east-2a,us-east-2b,us-east-2c \\
          --control-plane-count 3 --dry-run -o yaml > cluster.yaml",
    ),
    (
        "update cluster",
        "kelson edit ig workers --name prod.example.com --set spec.maxSize=10
        kelson update cluster prod.example.com --yes",
    ),
    (
        "rolling-update cluster",
        "# Which machines are out of date, and why?
        kelson rolling-update cluster prod.example.com
        kelson rolling-update cluster prod.example.com --yes",
    ),
    (
        "upgrade cluster",
        "# Move to the next Kubernetes, and replace the machines
        kelson upgrade cluster prod.example.com --roll --yes",
    ),
    (
        "export kubeconfig",
        "# For yourself, with a credential that renews itself
        kelson export kubeconfig prod.example.com --auth-plugin
        # For a colleague, for a day
        kelson export kubeconfig prod.example.com --for ana --group dev --lifetime 24h \\
          --kubeconfig ana.yaml",
    ),
    (
        "delete cluster",
        "# What would go?
        kelson delete cluster demo.k8s.local
        kelson delete cluster demo.k8s.local --yes",
    ),
];

/// What the lines after an example's first are indented by here.
const MARGIN: &str = "\n        ";

impl Cli {
    pub(crate) fn with_examples() -> Command {
        let mut kelson = Self::command();
        for (path, examples) in ALL {
            if let Some(command) =
                path.split(' ').try_fold(&mut kelson, |it, name| it.find_subcommand_mut(name))
            {
                let text = format!("Examples:\n  {}", examples.replace(MARGIN, "\n  "));
                *command = std::mem::take(command).after_help(text);
            }
        }
        kelson
    }
}
