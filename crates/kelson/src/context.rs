//! What every command starts from: the global flags, the terminal, and the way to clusters.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Context as _;
use clap::builder::FalseyValueParser;
use kelson_ops::change::Operation;
use kelson_ops::cluster::{
    ApiAccess, Conditions, Environment, ManifestSource, OpenCluster, Opener, StoredManifest,
    variable,
};
use kelson_ops::view::View;
use kelson_ops::{Error, Result, Session};

use crate::commands::flags::switch;
use crate::input;
use crate::output::{Printer, progress};

const LOG_SWITCHES: [&str; 6] = [
    "add_dir_header",
    "alsologtostderr",
    "legacy_stderr_threshold_behavior",
    "one_output",
    "skip_headers",
    "skip_log_headers",
];
const LOG_SETTINGS: [&str; 6] = [
    "alsologtostderrthreshold",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "vmodule",
];

#[derive(Debug, clap::Args)]
#[command(
    next_help_heading = "Global options",
    mut_arg("sandbox", |flag| switch(flag).value_parser(FalseyValueParser::new()))
)]
pub(crate) struct Globals {
    /// The cluster's name [env: KOPS_CLUSTER_NAME]
    #[arg(long, global = true, value_name = "CLUSTER", id = "global-name")]
    name: Option<String>,
    /// The state store, as s3://BUCKET[/PREFIX]
    #[arg(
        long,
        global = true,
        env = "KOPS_STATE_STORE",
        value_name = "URL",
        hide_env_values = true
    )]
    state: Option<String>,
    /// A file that sets kops_state_store [default: ~/.kops.yaml, then ~/.kops/config]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use the stand-in for AWS on this machine, and start it if need be
    #[arg(
        long,
        global = true,
        env = "KELSON_SANDBOX",
        hide_env_values = true,
        default_value_t = false,
        hide_default_value = true
    )]
    pub(crate) sandbox: bool,
    /// How much to log, from 0 to 10
    #[arg(short, long = "v", global = true, default_value_t = 0, value_name = "LEVEL")]
    pub(crate) verbosity: u8,
    /// The switches of kOps' logger, which kelson has no use for
    #[arg(long, global = true, hide = true, aliases = LOG_SWITCHES)]
    logtostderr: bool,
    /// The other flags of kOps' logger. None of them moves its log from standard error.
    #[arg(long, global = true, hide = true, aliases = LOG_SETTINGS)]
    stderrthreshold: Option<String>,
}

pub(crate) struct Context {
    pub(crate) printer: Printer,
    pub(crate) session: Session,
    pub(crate) opener: Opener,
    pub(crate) name: Option<String>,
    resumption: RefCell<Resumption>,
}

/// What finishes a command that is interrupted.
pub(crate) enum Resumption {
    SameCommand,
    /// The same command would fail by now, and this one goes on from there.
    Other(String),
    /// The same command would start over, which is wrong once this `event` has come. From then on
    /// the cluster goes on by itself, and the command `wait` waits for it.
    Unless {
        event: &'static str,
        wait: String,
    },
}

impl Context {
    pub(crate) fn new(
        globals: Globals,
        command: &str,
        environment: Rc<dyn Environment>,
        printer: Printer,
    ) -> Self {
        let Globals { name, state, config, .. } = globals;
        let opener = Opener::new(environment, state, move || {
            configured_store(config.as_deref()).map_err(Error::other)
        });
        let session = Session::new(progress::listener(printer.clone())).of_command(command);
        Self { session, printer, opener, name, resumption: Resumption::SameCommand.into() }
    }

    pub(crate) fn resume_with(&self, resumption: Resumption) {
        self.resumption.replace(resumption);
    }

    /// What to do after an interrupt. `same` names the command that was typed.
    pub(crate) fn how_to_go_on(&self, same: &str) -> String {
        let advice = match &*self.resumption.borrow() {
            Resumption::SameCommand => format!("to go on, run {same} again"),
            Resumption::Other(command) => format!("to go on, run `{command}`"),
            Resumption::Unless { event, wait } => {
                format!("if {event}, `{wait}` waits for the rest; otherwise run {same} again")
            }
        };
        if self.session.is_writing() {
            format!(
                "the lease is still held, until it lapses or `kelson unlock` frees it; {advice}"
            )
        } else {
            advice
        }
    }

    /// The cluster that an argument, `--name` or `KOPS_CLUSTER_NAME` names, if one does.
    pub(crate) fn named(&self, argument: Option<&str>) -> Result<Option<String>> {
        let name = match (argument, self.name.as_deref()) {
            (Some(one), Some(other)) if one != other => {
                return Err(Error::other(format!(
                    "two clusters are named: {one}, and {other} with --name"
                )));
            }
            (one, other) => {
                one.or(other).map(str::to_owned).or_else(|| variable("KOPS_CLUSTER_NAME"))
            }
        };
        // The name becomes a part of keys, so it must not lead into another cluster's state.
        let sound = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        match name {
            Some(name) if !sound(&name) && std::path::Path::new(&name).exists() => {
                Err(Error::hinted(
                    format!("{name} is a path, not a cluster's name"),
                    "give a manifest with -f",
                ))
            }
            Some(name) if !sound(&name) => {
                Err(Error::other(format!("{name:?} is not a cluster's name")))
            }
            name => Ok(name),
        }
    }

    /// The cluster for a command that destroys. That of kubectl's context is too easily another
    /// than the one in mind.
    pub(crate) fn named_outright(&self, argument: Option<&str>, verb: &str) -> Result<String> {
        self.named(argument)?.ok_or_else(|| {
            Error::hinted(
                "no cluster is named",
                format!("for safety, {verb} needs the name or --name"),
            )
        })
    }

    /// The cluster that is named, or else the one of kubectl's current context.
    pub(crate) fn cluster_name(&self, argument: Option<&str>) -> Result<String> {
        if let Some(name) = self.named(argument)? {
            return Ok(name);
        }
        let current = self.opener.current_cluster();
        let name =
            current.and_then(|current| self.named(Some(&current)).ok()?).ok_or_else(|| {
                let hint = "give its name as an argument, with --name or in KOPS_CLUSTER_NAME";
                Error::hinted("no cluster is named", hint)
            })?;
        self.printer.note(format_args!("Using cluster from kubectl context: {name}"));
        Ok(name)
    }

    /// A cluster whose manifest has no errors. Its warnings are not shown.
    pub(crate) async fn open(
        &self,
        source: ManifestSource,
        access: ApiAccess,
    ) -> Result<OpenCluster> {
        Ok(self.opener.open(source).await?.reached_by(access))
    }

    /// A stored cluster of kelson's or of kOps', to look at.
    pub(crate) async fn view(&self, argument: Option<&str>, access: ApiAccess) -> Result<View> {
        View::open(&self.opener, ManifestSource::Stored(self.cluster_name(argument)?), access).await
    }

    pub(crate) async fn stored(
        &self,
        argument: Option<&str>,
        access: ApiAccess,
    ) -> Result<OpenCluster> {
        self.open(ManifestSource::Stored(self.cluster_name(argument)?), access).await
    }

    pub(crate) async fn manifest(&self, argument: Option<&str>) -> Result<StoredManifest> {
        self.opener.manifest(&self.cluster_name(argument)?).await
    }

    /// Shows what `operation` would do, and with `yes` does it. A preview has no outcome.
    pub(crate) async fn perform<O: Operation>(
        &self,
        operation: O,
        yes: bool,
        show: impl FnOnce(&O::Preview) -> anyhow::Result<()>,
    ) -> anyhow::Result<Option<O::Outcome>> {
        let show = |preview: &O::Preview| {
            self.printer.clear_status();
            show(preview)
        };
        if !yes {
            return show(&Box::pin(operation.preview(&self.session)).await?).map(|()| None);
        }
        let outcome = Box::pin(operation.run(&self.session, show)).await?;
        self.printer.clear_status();
        Ok(Some(outcome))
    }

    /// Runs an operation that has nothing to show beforehand.
    pub(crate) async fn run<O: Operation>(&self, operation: O) -> Result<O::Outcome> {
        Box::pin(operation.run(&self.session, |_| Ok(()))).await
    }

    pub(crate) fn conditions(&self) -> Conditions {
        self.opener.environment.conditions()
    }
}

/// The store that kOps' configuration file names. `flag` is the value of `--config`.
fn configured_store(flag: Option<&Path>) -> anyhow::Result<Option<String>> {
    let in_home = |name| Some(std::env::home_dir()?.join(name)).filter(|path| path.is_file());
    let path = flag
        .map(Path::to_owned)
        .or_else(|| [".kops.yaml", ".kops/config"].into_iter().find_map(in_home));
    let Some(path) = path else { return Ok(None) };
    let settings: Option<serde_json::Map<_, _>> =
        serde_saphyr::from_slice(&input::bytes(&path)?)
            .with_context(|| format!("cannot read {}", path.display()))?;
    let store =
        settings.iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case("kops_state_store"));
    Ok(store.and_then(|(_, url)| url.as_str()).map(str::to_owned))
}
