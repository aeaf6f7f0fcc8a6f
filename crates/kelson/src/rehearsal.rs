//! The sandbox, as the environment of a command that is given `--sandbox`.

use std::path::PathBuf;

use aws_config::{Region, SdkConfig};
use kelson_manifest::Cluster;
use kelson_ops::cluster::{Conditions, Environment, Pending};
use kelson_ops::{Error, Result};
use kelson_sandbox::{Home, STATE_BUCKET, Sandbox};
use tokio::sync::OnceCell;
use url::Url;

use crate::output::Printer;

pub(crate) struct Rehearsal {
    printer: Printer,
    sandbox: OnceCell<Sandbox>,
}

impl Rehearsal {
    pub(crate) fn new(printer: Printer) -> Self {
        Self { printer, sandbox: OnceCell::new() }
    }

    /// The sandbox, which is started at the first call if need be.
    async fn sandbox(&self) -> Result<&Sandbox> {
        let up = async || Sandbox::up(&Home::from_env()?, &|line| self.printer.note(line)).await;
        self.sandbox.get_or_try_init(up).await.map_err(Error::other)
    }
}

impl Environment for Rehearsal {
    fn account(&self, region: Region) -> Pending<'_, SdkConfig> {
        Box::pin(
            async move { Ok(self.sandbox().await?.access(region.as_ref()).sdk_config().await) },
        )
    }

    /// This is ahead of `configBase` too, which later commands that give only a name cannot see.
    fn default_store(&self) -> Option<String> {
        Some(format!("s3://{STATE_BUCKET}"))
    }

    fn expect_bucket<'a>(&'a self, name: &'a str, region: &'a str) -> Pending<'a, ()> {
        Box::pin(async {
            let made = self.sandbox().await?.stand_in_bucket(name, region).await;
            made.map_err(Error::other)?.inspect(|line| self.printer.note(line));
            Ok(())
        })
    }

    fn adapt<'a>(&'a self, cluster: &'a mut Cluster) -> Pending<'a, ()> {
        Box::pin(async {
            let say = |line: &str| self.printer.note(line);
            self.sandbox().await?.adapt(cluster, &say).await.map_err(Error::other)
        })
    }

    fn substitute(&self, cluster: &mut Cluster) {
        if let Some(sandbox) = self.sandbox.get() {
            sandbox.substitute(cluster);
        }
    }

    fn api_url<'a>(&'a self, cluster: &'a str, own: &'a Url) -> Pending<'a, Option<Url>> {
        Box::pin(async {
            self.sandbox().await?.api_url(cluster, own).await.map(Some).map_err(Error::other)
        })
    }

    fn kubectl(&self) -> Pending<'_, Option<PathBuf>> {
        Box::pin(async {
            Sandbox::kubectl(&|line| self.printer.note(line)).await.map(Some).map_err(Error::other)
        })
    }

    fn conditions(&self) -> Conditions {
        let is_api_only = self.sandbox.get().is_some_and(|sandbox| !sandbox.has_machines());
        Conditions {
            context_suffix: "@sandbox",
            command_suffix: " --sandbox",
            no_machines: is_api_only.then_some("No instance boots in this sandbox"),
            no_downloads: Some("only the sandbox's machines can reach its mirror"),
            no_prices: Some("the sandbox has no prices"),
            lifetime: Some("It runs on this machine until `kelson sandbox down`."),
        }
    }
}
