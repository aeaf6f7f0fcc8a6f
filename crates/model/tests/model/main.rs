//! The model, from manifest text to plans and Terraform.
#![cfg(test)]

mod balancers;
mod bootstrap;
mod explain;
mod fields;
mod karpenter;
mod kinds;
mod late;
mod plans;
mod resources;
mod terraform;

use kelson_manifest::Cluster;
use kelson_manifest::testing::edited;
use kelson_model::{Inputs, Model, build};
use kelson_protocol::{Arch, Sha256};

const IRSA: &str = "spec.serviceAccountIssuerDiscovery={discoveryStore: 's3://issuer/oidc', enableAWSOIDCProvider: true}";

fn model(manifest: &str, changes: &[&str]) -> Model {
    model_with(manifest, changes, true)
}

fn model_with(manifest: &str, changes: &[&str], bootstrap: bool) -> Model {
    let cluster = edited(manifest, changes);
    build(&cluster, &Inputs { bootstrap, ..inputs(&cluster) }).expect("there is no key to be wrong")
}

fn inputs(cluster: &Cluster) -> Inputs {
    Inputs {
        ca_certificate: "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n".into(),
        agents: Arch::ALL.map(|arch| (arch, Sha256::of(arch.name()))).into(),
        ..Inputs::bare(cluster, "example-state")
    }
}
