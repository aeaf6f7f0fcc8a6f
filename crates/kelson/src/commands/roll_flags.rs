use std::num::NonZeroUsize;
use std::time::Duration;

use kelson_ops::change::{DrainOptions, RollOptions};
use kelson_ops::review::MachineSelection;
use kelson_protocol::Role;
use kelson_text::duration;

use super::flags::{role, switch};

#[derive(Debug, clap::Args)]
pub(crate) struct SelectionArgs {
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

impl SelectionArgs {
    pub(crate) fn selection(&self) -> MachineSelection {
        let (groups, roles) = (self.instance_group.clone(), self.instance_group_roles.clone());
        MachineSelection { groups, roles, instances: Vec::new() }
    }
}

const HEADING: &str = "Replacing machines";

#[derive(Debug, clap::Args)]
#[command(mut_arg("fail_on_drain_error", switch))]
pub(crate) struct DrainArgs {
    /// How long one drain may take
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = duration::parse, help_heading = HEADING)]
    drain_timeout: Duration,
    /// Whether a machine that is not drained in time stays, and stops the command
    #[arg(long, default_value_t = true, help_heading = HEADING)]
    fail_on_drain_error: bool,
}

impl DrainArgs {
    pub(crate) fn options(&self) -> RollOptions {
        let Self { drain_timeout, fail_on_drain_error } = *self;
        RollOptions { drain_timeout, fail_on_drain_error, ..RollOptions::default() }
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("fail_on_validate_error", switch))]
pub(crate) struct RollArgs {
    /// Roll the workers' groups one after another, as kOps does
    #[arg(long, help_heading = HEADING)]
    sequential: bool,
    /// How many workers of different groups may be replaced at once [default: a quarter, and at
    /// least 10]
    #[arg(long, value_name = "COUNT", conflicts_with = "sequential", help_heading = HEADING)]
    parallelism: Option<NonZeroUsize>,
    #[command(flatten)]
    drain: DrainArgs,
    /// How long the cluster may take to be ready again
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = duration::parse, help_heading = HEADING)]
    validation_timeout: Duration,
    /// How many times in a row it must be found ready
    #[arg(long, default_value_t = 2, value_name = "COUNT", help_heading = HEADING)]
    validate_count: u32,
    /// Whether a cluster that is not ready in time stops the command
    #[arg(long, default_value_t = true, help_heading = HEADING)]
    fail_on_validate_error: bool,
    /// A pause between a drain and the machine's end
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = HEADING)]
    post_drain_delay: Option<Duration>,
    /// A pause after each control-plane node or API server
    #[arg(long, alias = "master-interval", value_name = "DURATION", value_parser = duration::parse, help_heading = HEADING)]
    control_plane_interval: Option<Duration>,
    /// A pause after each wave of workers
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = HEADING)]
    node_interval: Option<Duration>,
    /// A pause after each bastion
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = HEADING)]
    bastion_interval: Option<Duration>,
}

impl RollArgs {
    pub(crate) fn drain(&self, cloud_only: bool) -> DrainOptions {
        DrainOptions { cloud_only, options: self.options() }
    }

    /// The options of a roll of every machine that is out of date.
    pub(crate) fn options(&self) -> RollOptions {
        let intervals = [
            (Role::ControlPlane, self.control_plane_interval),
            (Role::ApiServer, self.control_plane_interval),
            (Role::Node, self.node_interval),
            (Role::Bastion, self.bastion_interval),
        ];
        RollOptions {
            sequential: self.sequential,
            parallelism: self.parallelism.map(NonZeroUsize::get),
            post_drain_delay: self.post_drain_delay.unwrap_or_default(),
            intervals: intervals
                .into_iter()
                .filter_map(|(role, pause)| Some((role, pause?)))
                .collect(),
            validation_timeout: self.validation_timeout,
            validate_count: self.validate_count,
            fail_on_validate_error: self.fail_on_validate_error,
            ..self.drain.options()
        }
    }
}
