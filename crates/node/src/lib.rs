//! The agent that turns a machine into a Kubernetes node.
//!
//! `agent` runs each [`kelson_protocol::steps::AgentStep`], and `machine` says what those of a Node
//! do. Errors are never matched on here: they end as text in a boot report, so they are `anyhow`
//! chains, marked `Permanent` where only a repair will help.

mod addons;
mod adoption;
mod agent;
mod aws;
mod balancer;
mod bootstrap;
mod cache;
mod components;
mod config_source;
mod context;
mod control_plane;
mod credential_provider;
mod etcd;
mod host;
mod install;
mod join;
mod machine;
mod metadata;
mod metrics;
mod paths;
mod permanent;
mod reconnect;
mod report;
mod resume;
mod sandbox_image;
mod system;
mod warm_pool;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

pub use crate::components::settings as component_settings;
pub use crate::join::standalone::join_service;

/// The agent on a kelson cluster's machines. User data installs it, and systemd runs it.
#[derive(Clone, Copy, Parser)]
#[command(name = paths::AGENT, version)]
enum Command {
    /// Make this machine a Node, and keep it one
    Run,
    /// Lead from the loopback to the control plane's API servers
    Balance,
    /// Answer one request of the kubelet for ECR credentials
    #[command(name = credential_provider::COMMAND)]
    CredentialProvider,
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("kelson_node=info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .without_time()
        .init();
    match execute(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn execute(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Run => Box::pin(agent::run()).await,
        Command::Balance => balancer::run().await,
        Command::CredentialProvider => {
            credential_provider::run(&context::InstanceContext::read().await?.aws.config).await
        }
    }
}
