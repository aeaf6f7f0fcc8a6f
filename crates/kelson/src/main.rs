//! The `kelson` command: arguments in, output out. The work itself is in `kelson_ops`.
#![expect(clippy::large_futures, reason = "a run has one command's future, and `run` boxes it")]

mod command_line;
mod commands;
mod context;
mod failure;
mod input;
mod nss;
mod output;
mod rehearsal;

use std::process::ExitCode;
use std::rc::Rc;

use kelson_ops::cluster::{Environment, RealAws};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::command_line::CommandLine;
use crate::commands::{Cli, Status};
use crate::context::Context;
use crate::output::Printer;
use crate::rehearsal::Rehearsal;

fn main() -> ExitCode {
    nss::use_built_in_sources();
    kelson_sandbox::run_if_internal();

    let (printer, typed) = (Printer::default(), CommandLine::of_process());
    let cli = match command_line::parse() {
        Ok(cli) => cli,
        Err(usage) => return explain_usage(&usage, &typed, &printer).into(),
    };
    start_logging(cli.globals.verbosity, &printer);
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli, &typed, &printer));
        runtime.shutdown_background();
        outcome
    });
    printer.clear_status();
    match (&outcome, printer.document()) {
        (Err(error), result) if result.is_some() || typed.asks_for_json() => {
            printer.out(format_args!("{:#}", failure::document(error, result)));
        }
        (_, Some(result)) => printer.out(result),
        (_, None) => {}
    }
    let outcome = outcome.and_then(|status| printer.finish().map(|()| status));
    let status = outcome.unwrap_or_else(|error| {
        printer.note(failure::describe(&error));
        Status::Failure
    });
    status.into()
}

/// Prints the help, or what is wrong. clap would exit with 2, which scripts read as "found
/// something".
fn explain_usage(usage: &clap::Error, typed: &CommandLine, printer: &Printer) -> Status {
    if usage.use_stderr() && typed.asks_for_json() {
        let text = usage.to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let error = failure::hinted(message, "--help lists the arguments");
        printer.out(format_args!("{:#}", failure::document(&error, None)));
    }
    if usage.print().is_err() || usage.use_stderr() { Status::Failure } else { Status::Success }
}

async fn run(cli: Cli, typed: &CommandLine, printer: &Printer) -> anyhow::Result<Status> {
    let environment: Rc<dyn Environment> = if cli.globals.sandbox {
        Rc::new(Rehearsal::new(printer.clone()))
    } else {
        Rc::new(RealAws)
    };
    let context = Context::new(cli.globals, &cli.path, environment, printer.clone());
    let mut command = Box::pin(cli.command.run(&context));
    let outcome = tokio::select! {
        // The command first: while it blocks on standard input, Ctrl-C must keep its usual effect.
        biased;
        outcome = &mut command => outcome,
        stopped = stop_on_signal(&context) => stopped,
    };
    outcome.map_err(|error| match error.downcast_ref() {
        Some(kelson_ops::Error::Interrupted) => {
            failure::hinted(error.to_string(), context.how_to_go_on(&typed.quoted()))
        }
        _ => error,
    })
}

/// Ends the command on Ctrl-C or SIGTERM. One that holds the lease is asked to wind up, and
/// is cut short only by a second signal.
async fn stop_on_signal(context: &Context) -> anyhow::Result<Status> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut next =
        async || tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () };
    next().await;
    context.session.interrupt();
    if context.session.is_writing() {
        context.printer.note("Finishing the calls in flight. Interrupt again to stop at once.");
        tokio::select! { () = next() => (), () = context.session.wound_up() => () }
    }
    Err(kelson_ops::Error::Interrupted.into())
}

/// `-v` takes kOps' levels. `KELSON_LOG` takes a filter, for the libraries' logs too.
fn start_logging(verbosity: u8, printer: &Printer) {
    // The SDK's own debug logs hold credentials and object contents, so no level turns them on.
    let filter = EnvFilter::try_from_env("KELSON_LOG").unwrap_or_else(|_| {
        EnvFilter::new(match verbosity {
            0 => "kelson=warn",
            1..=3 => "kelson=info",
            _ => "kelson=debug",
        })
    });
    let printer = printer.clone();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(console::colors_enabled_stderr())
        .with_writer(move || printer.clone())
        .init();
}
