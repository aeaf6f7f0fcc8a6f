//! What the commands that replace machines share: their flags, and the roll itself.

use std::time::Duration;

use anyhow::Result;
use kelson_ops::roll::{self, Options, Selection};
use kelson_ops::{Kubernetes, Session, Subject};
use kelson_protocol::Role;

use super::flags::{role, switch};
use crate::context::Context;
use crate::input;
use crate::output::health::Explanation;

/// The flags that pick some of a cluster's groups.
#[derive(Debug, clap::Args)]
pub(crate) struct Selecting {
    /// Only these instance groups
    #[arg(
        long,
        visible_alias = "ig",
        alias = "instance-groups",
        value_name = "GROUP",
        value_delimiter = ','
    )]
    instance_group: Vec<String>,
    /// Only the groups with these roles: control-plane, apiserver, node, bastion
    #[arg(long, visible_alias = "role", aliases = ["roles", "instance-group-role"], value_name = "ROLE", value_delimiter = ',', value_parser = role)]
    instance_group_roles: Vec<Role>,
}

impl Selecting {
    pub(crate) fn selection(&self) -> Selection {
        let (groups, roles) = (self.instance_group.clone(), self.instance_group_roles.clone());
        Selection { groups, roles, instances: Vec::new() }
    }
}

const PACE: &str = "Replacing machines";

/// The flags that say how patiently machines are replaced.
#[derive(Debug, clap::Args)]
#[command(mut_arg("fail_on_drain_error", switch), mut_arg("fail_on_validate_error", switch))]
pub(crate) struct Pace {
    /// How long one drain may take
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = input::duration, help_heading = PACE)]
    drain_timeout: Duration,
    /// Whether a machine that is not drained in time stays, and stops the command
    #[arg(long, default_value_t = true, help_heading = PACE)]
    fail_on_drain_error: bool,
    /// How long the cluster may take to be ready again
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = input::duration, help_heading = PACE)]
    validation_timeout: Duration,
    /// How many times in a row it must be found ready
    #[arg(long, default_value_t = 2, value_name = "COUNT", help_heading = PACE)]
    validate_count: u32,
    /// Whether a cluster that is not ready in time stops the command
    #[arg(long, default_value_t = true, help_heading = PACE)]
    fail_on_validate_error: bool,
    /// A pause between a drain and the machine's end
    #[arg(long, value_name = "DURATION", value_parser = input::duration, help_heading = PACE)]
    post_drain_delay: Option<Duration>,
    /// A pause after each member or API server
    #[arg(long, alias = "master-interval", value_name = "DURATION", value_parser = input::duration, help_heading = PACE)]
    control_plane_interval: Option<Duration>,
    /// A pause after each wave of workers
    #[arg(long, value_name = "DURATION", value_parser = input::duration, help_heading = PACE)]
    node_interval: Option<Duration>,
    /// A pause after each bastion
    #[arg(long, value_name = "DURATION", value_parser = input::duration, help_heading = PACE)]
    bastion_interval: Option<Duration>,
}

impl Pace {
    /// For a roll of every machine that is out of date.
    pub(crate) fn options(&self) -> Options {
        let intervals = [
            (Role::ControlPlane, self.control_plane_interval),
            (Role::ApiServer, self.control_plane_interval),
            (Role::Node, self.node_interval),
            (Role::Bastion, self.bastion_interval),
        ];
        Options {
            drain_timeout: self.drain_timeout,
            fail_on_drain_error: self.fail_on_drain_error,
            post_drain_delay: self.post_drain_delay.unwrap_or_default(),
            intervals: intervals
                .into_iter()
                .filter_map(|(role, pause)| Some((role, pause?)))
                .collect(),
            validation_timeout: self.validation_timeout,
            validate_count: self.validate_count,
            fail_on_validate_error: self.fail_on_validate_error,
            ..Options::default()
        }
    }
}

/// Rolls under the lease, and returns how many machines were replaced.
pub(super) async fn roll(
    context: &Context,
    subject: &Subject,
    kubernetes: Option<&Kubernetes>,
    options: &Options,
) -> Result<usize> {
    let work =
        async |session: &Session| Box::pin(roll::roll(session, subject, kubernetes, options)).await;
    let rolled = context.session.locked(&subject.store, "rolling-update", work).await;
    context.printer.clear_status();
    rolled.map_err(|error| explained(context, error))
}

/// Shows the diagnosis that an error of a roll comes with, if it has one.
pub(super) fn explained(context: &Context, error: kelson_ops::Error) -> anyhow::Error {
    if let kelson_ops::Error::Roll(roll::Error::Unready { diagnosis, .. }) = &error {
        context.printer.clear_status();
        context.printer.note(format_args!("\n{}", Explanation(diagnosis)));
    }
    error.into()
}
