//! Runs Helm, and clears up after a Helm that was killed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use aws_config::SdkConfig;
use k8s_openapi::api::core::v1::Secret;
use kelson_protocol::Sha256;
use kelson_protocol::addon::Chart;
use kelson_store::{Sealer, Store};
use kube::ResourceExt as _;
use kube::api::{Api, DeleteParams, ListParams};
use serde_json::{Value, json};
use serde_saphyr::DuplicateKeyPolicy;
use tempfile::TempDir;
use tokio::fs;
use tokio::process::Command;
use tokio::sync::{OnceCell, Semaphore};
use tracing::warn;

use super::FindHelm;
use crate::credential_provider;
use crate::system::files::File;

/// Longer than Helm's own five minutes for a hook, so that Helm gets to say what it waited for.
const TIMEOUT: Duration = Duration::from_mins(6);

/// How many Helms may run. A large chart takes some hundred megabytes, on a machine that also runs
/// etcd.
const AT_ONCE: usize = 3;

pub(super) struct Helm<'a> {
    client: kube::Client,
    kubeconfig: PathBuf,
    find: &'a FindHelm<'a>,
    program: OnceCell<PathBuf>,
    turns: Semaphore,
    store: &'a Store,
    sealer: Sealer<'a>,
    aws: &'a SdkConfig,
}

pub(super) struct FetchedChart<'a> {
    helm: &'a Helm<'a>,
    scratch: TempDir,
    path: PathBuf,
}

impl<'a> Helm<'a> {
    pub(super) fn new(
        client: kube::Client,
        kubeconfig: PathBuf,
        find: &'a FindHelm<'a>,
        store: &'a Store,
        sealer: Sealer<'a>,
        aws: &'a SdkConfig,
    ) -> Self {
        Self {
            client,
            kubeconfig,
            find,
            program: OnceCell::new(),
            turns: Semaphore::new(AT_ONCE),
            store,
            sealer,
            aws,
        }
    }

    pub(super) async fn fetch(&'a self, chart: &Chart) -> Result<FetchedChart<'a>> {
        let scratch = scratch()?;
        let folder = scratch.path().join("chart");
        fs::create_dir(&folder).await?;
        let path = match chart {
            Chart::Files(files) => {
                for (path, text) in files {
                    ensure!(Chart::holds(path), "the file {path} is outside the chart");
                    let file = folder.join(path);
                    fs::create_dir_all(file.parent().unwrap_or(&folder)).await?;
                    fs::write(file, text).await.with_context(|| format!("cannot write {path}"))?;
                }
                folder
            }
            Chart::Published { reference, repository, version } => {
                let mut pull =
                    vec!["pull".to_owned(), format!("--destination={}", folder.display())];
                let mut source: Vec<_> =
                    repository.iter().map(|url| format!("--repo={url}")).collect();
                source.extend(version.iter().map(|version| format!("--version={version}")));
                source.extend(["--".to_owned(), reference.clone()]);
                let asset = format!("charts/{}.tgz", Sha256::of(source.join(" ")));
                let upstream = async {
                    pull.extend(self.login(scratch.path(), reference).await?);
                    pull.extend(source);
                    self.run(scratch.path(), pull).await?;
                    let archive = fs::read_dir(&folder).await?.next_entry().await?;
                    Ok(archive.context("Helm fetched no archive")?.path())
                };
                let archive =
                    Box::pin(self.pinned(&asset, folder.join("chart.tgz"), upstream)).await;
                archive.with_context(|| format!("cannot fetch {reference}"))?
            }
        };
        Ok(FetchedChart { helm: self, scratch, path })
    }

    /// The flag that logs Helm in with the machine's role, if `reference` is in ECR.
    async fn login(&self, home: &Path, reference: &str) -> Result<Option<String>> {
        let registry = reference.strip_prefix("oci://").and_then(credential_provider::registry);
        let Some((host, region)) = registry else { return Ok(None) };
        let token = Box::pin(credential_provider::token(self.aws, region)).await?;
        let file = home.join("registry.json");
        File::private(&file, json!({"auths": {host: {"auth": token}}}).to_string()).write()?;
        Ok(Some(format!("--registry-config={}", file.display())))
    }

    /// The chart that the state has as `asset`, downloaded `to` a file. The first time, it comes
    /// from `upstream`, and is pinned.
    async fn pinned(
        &self,
        asset: &str,
        to: PathBuf,
        upstream: impl Future<Output = Result<PathBuf>>,
    ) -> Result<PathBuf> {
        let (bucket, key) = (self.store.bucket(), self.store.location().asset(asset));
        if let Some(hash) = self.store.sealed_pin(asset, self.sealer).await?
            && bucket.exists(&key).await?
        {
            bucket.download(&key, hash, &to).await?;
            return Ok(to);
        }
        let archive = upstream.await?;
        let (_, hash) = kelson_store::digest(&archive).await?;
        self.store.keep_asset(asset, &archive, hash, self.sealer).await?;
        Ok(archive)
    }

    /// The named objects of a release, without its hooks.
    pub(super) async fn objects(&self, name: &str, namespace: &str) -> Result<Vec<Value>> {
        let args = ["get", "manifest", "--namespace", namespace, "--", name];
        let printed = self.run(scratch()?.path(), args).await?;
        let mut objects = objects_in(printed).await.context("cannot read the release's objects")?;
        objects.retain(|object| object["metadata"]["name"].is_string());
        Ok(objects)
    }

    pub(super) async fn uninstall(&self, name: &str, namespace: &str) -> Result<()> {
        let args = ["uninstall", "--ignore-not-found", "--namespace", namespace, "--", name];
        self.run(scratch()?.path(), args).await.map(drop)
    }

    /// Undoes what stops every later Helm when one is killed: the mark that it is still at work.
    /// No Helm of kelson's can be, since only the leader runs any.
    async fn recover(&self, name: &str, namespace: &str) -> Result<()> {
        let secrets = Api::<Secret>::namespaced(self.client.clone(), namespace);
        let revisions = ListParams::default().labels(&format!("owner=helm,name={name}"));
        for revision in
            secrets.list_metadata(&revisions).await.context("cannot list its revisions")?
        {
            match revision.labels().get("status").map(String::as_str) {
                // Forgetting it, unlike a rollback, leaves what it had already changed in place.
                Some(status) if status.starts_with("pending") => {
                    warn!("add-on {name}: clearing a release that was left {status}");
                    secrets.delete_opt(&revision.name_any(), &DeleteParams::default()).await?;
                }
                Some("uninstalling") => return self.uninstall(name, namespace).await,
                _ => {}
            }
        }
        Ok(())
    }

    /// Runs Helm with all of its own files under `home`, and returns what it printed.
    async fn run(
        &self,
        home: &Path,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Vec<u8>> {
        let program = self.program.get_or_try_init(self.find).await.context("cannot get Helm")?;
        let mut command = Command::new(program);
        command.args(args).env("HOME", home).env("KUBECONFIG", &self.kubeconfig);
        command.stdin(Stdio::null()).kill_on_drop(true);

        let _turn = self.turns.acquire().await?;
        let output = tokio::time::timeout(TIMEOUT, command.output()).await;
        let output = output.context("Helm did not end in time")?.context("cannot start Helm")?;
        let said = String::from_utf8_lossy(&output.stderr);
        // Warnings come first; the cause is at the end.
        let cause = said.rsplit_once("Error: ").map_or(&*said, |(_, cause)| cause);
        ensure!(
            output.status.success(),
            "Helm: {}",
            cause.split_whitespace().collect::<Vec<_>>().join(" ")
        );
        Ok(output.stdout)
    }
}

impl FetchedChart<'_> {
    pub(super) async fn definitions(&self) -> Result<Vec<Value>> {
        let args = [OsStr::new("show"), OsStr::new("crds"), self.path.as_os_str()];
        let printed = self.helm.run(self.scratch.path(), args).await?;
        objects_in(printed).await.context("cannot read the chart's CRDs")
    }

    /// Installs or upgrades the release. It waits for hooks, but not for pods.
    pub(super) async fn upgrade(&self, name: &str, namespace: &str, values: &Value) -> Result<()> {
        let file = self.scratch.path().join("values.json");
        fs::write(&file, values.to_string()).await.context("cannot write the values")?;
        self.helm.recover(name, namespace).await?;
        let flags = [
            "upgrade",
            "--install",
            "--create-namespace",
            "--skip-crds",
            "--reset-values",
            "--force-conflicts",
            "--history-max=5",
            "--namespace",
            namespace,
            "--values",
        ];
        let rest = [file.as_os_str(), OsStr::new("--"), OsStr::new(name), self.path.as_os_str()];
        let args: Vec<_> = flags.into_iter().map(OsStr::new).chain(rest).collect();
        self.helm.run(self.scratch.path(), args).await.map(drop)
    }
}

/// The objects in the YAML that Helm has `printed`, with each list replaced by its items.
async fn objects_in(printed: Vec<u8>) -> Result<Vec<Value>> {
    let text = String::from_utf8(printed)?;
    // Some are megabytes of YAML: too much for the parser's usual budget, or for this thread.
    let parse = move || {
        // As Helm does, which takes the last of two equal keys.
        let options =
            serde_saphyr::options! { budget: None, duplicate_keys: DuplicateKeyPolicy::LastWins };
        serde_saphyr::from_multiple_with_options::<Value>(&text, options)
    };
    let documents = tokio::task::spawn_blocking(parse).await??.into_iter();
    let objects = documents.flat_map(|document| match document["items"].as_array() {
        Some(items) => items.clone(),
        None => vec![document],
    });
    Ok(objects.filter(Value::is_object).collect())
}

fn scratch() -> Result<TempDir> {
    TempDir::with_prefix("kelson-helm-").context("cannot make a folder for Helm")
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::ok;
    use jiff::Timestamp;
    use kelson_moto::{Emulator, STATE_BUCKET};
    use kelson_protocol::pki::Keys;
    use kelson_store::Bucket;

    use super::*;

    #[tokio::test]
    async fn what_helm_accepts_is_read() {
        let printed = "---\n# Source: empty.yaml\n---\nkind: A\nkind: B\n---\n\
                       kind: List\nitems: [{kind: C}, {kind: D}]\n";
        let objects = objects_in(printed.into()).await.unwrap();
        assert_eq!(objects.iter().map(|it| &it["kind"]).collect::<Vec<_>>(), ["B", "C", "D"]);
    }

    #[tokio::test]
    async fn a_chart_comes_from_upstream_once_and_is_then_the_states() {
        let aws = Emulator::shared().unwrap().access("us-east-2").sdk_config().await;
        let url = format!("s3://{STATE_BUCKET}").parse().unwrap();
        let store =
            Store::within(Bucket::new(&aws, STATE_BUCKET, "us-east-2"), &url, "charts.example.com");
        let (keys, upstream) = (Keys::generate(Timestamp::now()).unwrap(), scratch().unwrap());
        let (program, archive) = (upstream.path().join("helm"), upstream.path().join("app.tgz"));
        let pull = format!("#!/bin/sh\ncp {} \"${{2#--destination=}}\"\n", archive.display());
        File { mode: 0o755, ..File::public(&program, pull) }.write().unwrap();
        let find = || ok(program.clone()).boxed();
        let client = kube::Config::new("http://127.0.0.1:1".parse().unwrap()).try_into().unwrap();
        let helm = Helm::new(client, PathBuf::new(), &find, &store, Sealer::Node(&keys), &aws);

        for (version, published, installed) in
            [("1", "first", "first"), ("1", "changed", "first"), ("2", "next", "next")]
        {
            fs::write(&archive, published).await.unwrap();
            let chart = Chart::published(Some("https://charts.invalid"), "app", Some(version));
            let fetched = helm.fetch(&chart).await.unwrap();
            assert_eq!(fs::read_to_string(&fetched.path).await.unwrap(), installed);
        }

        // This Helm gives its login for a chart.
        let pull = "#!/bin/sh\ncp \"${3#--registry-config=}\" \"${2#--destination=}\"\n";
        File { mode: 0o755, ..File::public(&program, pull) }.write().unwrap();
        let host = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";
        let chart = Chart::published(Some(&format!("oci://{host}/charts")), "app", Some("1"));
        let login = fs::read(&helm.fetch(&chart).await.unwrap().path).await.unwrap();
        assert!(
            serde_json::from_slice::<Value>(&login).unwrap()["auths"][host]["auth"].is_string()
        );
    }
}
