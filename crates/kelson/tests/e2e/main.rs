//! End-to-end tests: the real binaries, in a sandbox whose instances boot real Kubernetes.
//!
//! A boot is dear, so each test is a scenario that gets all it can out of one cluster. Those
//! that boot take turns; see [`harness::Rig`].

#![cfg(test)]

mod addons;
mod adoption;
mod boot;
mod bootstrap;
mod delays;
mod etcd;
mod faults;
mod govcloud;
mod harness;
mod hosts;
mod ignition;
mod karpenter;
mod keys;
mod kops;
mod live;
mod operator;
mod real_kernel;
#[path = "../shared/recipe.rs"]
mod recipe;
mod releases;
mod rolling;
mod sandbox;
mod scripts;
mod settings;
mod slips;
mod team;
mod terraform;
