//! Each test breaks one thing in a sound cluster or account, and reads what the check says.

mod access;
mod account;
mod bootstrap;
mod case;
mod certificate;
mod changes;
mod compute;
mod containerd;
mod dns;
mod documents;
mod graph;
mod host;
mod internet_block;
mod karpenter;
mod kubernetes;
mod layout;
mod options;
mod organization;
mod output;
mod prefix_lists;
mod quotas;
mod reach;
mod settings;
mod simulator;
mod transit;
