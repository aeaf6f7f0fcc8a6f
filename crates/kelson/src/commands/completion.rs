use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Status};
use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

pub(crate) fn run(args: &Args, context: &Context) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "kelson", &mut script);
    context.printer.out(String::from_utf8_lossy(&script).trim_end());
    Status::Success
}
