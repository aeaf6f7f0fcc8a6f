//! A user's folder: a manifest, a home, and kelson with an agent beside it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::OnceLock;

use aws_config::SdkConfig;
use aws_sdk_s3::types::CreateBucketConfiguration;
use kelson_moto::{Emulator, STATE_BUCKET};
use kelson_protocol::AGENT_STAMP;
use kelson_store::{Bucket, Store};
use regex::Regex;
use tempfile::TempDir;

pub(crate) const REGION: &str = "us-east-2";
pub(crate) const APPLY: &str = "apply -f cluster.yaml --yes --wait 0 --skip-check";
/// Lines for a Cluster's spec, with a folder in [`Project::issuers_bucket`].
pub(crate) const ISSUER: &str = "  serviceAccountIssuerDiscovery:
    {discoveryStore: \"s3://issuers/first\", enableAWSOIDCProvider: true}\n";
const MINIMAL: &str = include_str!("../../../../examples/minimal.yaml");

/// What differs from run to run, and what stands for it in snapshots.
const VOLATILE: [(&str, &str); 6] = [
    (r"\.[0-9a-f]{16}\b", ".ID"),
    (r"\b(ami|eni|i|igw|lt|rtb|sgr?|subnet|vol|vpc)-[0-9a-f]{8,}\b", "$1-ID"),
    (r"\S+@\S+ (\(`[a-z ]+`), process \d+, since \S+\)", "USER@HOST $1, ...)"),
    (r"\b[0-9a-f]{64}\b", "HASH"),
    (r" \(\d+ s\)", ""),
    // These show in a log only on a slow machine.
    (r"(?m)^(Reading the account|Writing the state|\[\d+/\d+\] .*)\n", ""),
];

pub(crate) struct Project {
    /// The cluster's name.
    pub(crate) name: String,
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
    account: Option<Emulator>,
    /// Another account, and the URL of the STS that gives its ID.
    stranger: OnceLock<(Emulator, String)>,
}

/// How a command ended. It prints as a snapshot.
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    /// `examples/minimal.yaml` as `cluster.yaml`, named `<label>.k8s.local`, with no account.
    pub(crate) fn offline(label: &str) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let variables = vec![
            ("HOME", folder.path().display().to_string()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
        ];
        let project = Self {
            name: format!("{label}.k8s.local"),
            folder,
            variables,
            account: None,
            stranger: OnceLock::new(),
        };
        project.write("cluster.yaml", MINIMAL.replace("minimal.k8s.local", &project.name));
        project.write("bin/kelson-agent", agent(AGENT_STAMP));
        // Another release's can be put to the same tests.
        let kelson =
            std::env::var("KELSON_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_kelson").into());
        fs::hard_link(kelson, project.path("bin/kelson")).unwrap();
        project
    }

    /// The same with an emulated account of its own, since a shared one would run into its quotas.
    pub(crate) fn new(label: &str) -> Self {
        let mut project = Self::offline(label);
        let account = project.account.insert(Emulator::start().unwrap());
        project.variables.extend(account.access(REGION).variables());
        // The emulator loads each service at its first call, which can outlast a lease.
        project.run("check -f cluster.yaml");
        project
    }

    /// The same with the cluster applied.
    pub(crate) fn applied(label: &str) -> Self {
        let project = Self::new(label);
        project.ok("apply -f cluster.yaml --yes --wait 0");
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Replaces text in `cluster.yaml`.
    #[track_caller]
    pub(crate) fn edit(&self, from: &str, to: &str) {
        let manifest = self.read("cluster.yaml");
        assert!(manifest.contains(from), "the manifest has no {from:?}");
        self.write("cluster.yaml", manifest.replace(from, to));
    }

    /// Adds lines to the Cluster's spec in `cluster.yaml`.
    pub(crate) fn add_to_spec(&self, lines: &str) {
        self.edit("  cloudProvider: aws\n", &format!("  cloudProvider: aws\n{lines}"));
    }

    /// `cluster.yaml` with a copy of the workers' group that is called `name`.
    pub(crate) fn with_group(&self, name: &str) -> String {
        let manifest = self.read("cluster.yaml");
        let workers = manifest.rsplit("---\n").next().unwrap();
        format!("{manifest}---\n{}", workers.replace("name: workers", &format!("name: {name}")))
    }

    /// kelson with these arguments, in which `NAME` is the cluster's. `< FILE` gives it an input.
    pub(crate) fn command(&self, args: &str) -> Command {
        let (args, input) =
            args.split_once(" < ").map_or((args, None), |(args, file)| (args, Some(file)));
        let mut command = Command::new(self.path("bin/kelson"));
        command.args(shlex::split(&args.replace("NAME", &self.name)).unwrap());
        command.env_clear().envs(self.variables.clone()).current_dir(&self.folder);
        command.stdin(
            input.map_or_else(Stdio::null, |file| File::open(self.path(file)).unwrap().into()),
        );
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// A shell script, with kelson on the path.
    pub(crate) fn script(&self, script: &str) -> Ran {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env_clear().envs(self.variables.clone());
        shell.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        shell.current_dir(&self.folder).stdin(Stdio::null());
        shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap().into()
    }

    /// Gives every later command a variable.
    pub(crate) fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.variables.push((name, value.into()));
    }

    pub(crate) fn run(&self, args: &str) -> Ran {
        self.command(args).spawn().unwrap().into()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, args: &str) -> String {
        let ran = self.run(args);
        assert_eq!(ran.status, 0, "`{args}` failed:\n{ran}");
        ran.stdout
    }

    /// All that a command said which must fail with `status`.
    #[track_caller]
    pub(crate) fn fails(&self, status: i32, args: &str) -> String {
        let ran = self.run(args);
        assert_eq!(ran.status, status, "`{args}`:\n{ran}");
        ran.stdout + &ran.stderr
    }

    /// A command with credentials for another account, which shares the state's bucket.
    pub(crate) fn run_as_stranger(&self, args: &str) -> Ran {
        let (account, sts) =
            self.stranger.get_or_init(|| (Emulator::start().unwrap(), strangers_sts()));
        let mut command = self.command(args);
        command.envs([
            ("AWS_ENDPOINT_URL", account.url()),
            ("AWS_ENDPOINT_URL_S3", self.account().url()),
            ("AWS_ENDPOINT_URL_STS", sts),
        ]);
        command.spawn().unwrap().into()
    }

    pub(crate) async fn ec2(&self) -> aws_sdk_ec2::Client {
        aws_sdk_ec2::Client::new(&self.aws().await)
    }

    /// Makes a bucket for issuers' documents.
    pub(crate) async fn issuers_bucket(&self) -> Bucket {
        let bucket = Bucket::new(&self.aws().await, "issuers", REGION);
        let place = CreateBucketConfiguration::builder().location_constraint(REGION.into()).build();
        let request = bucket.client().create_bucket().bucket("issuers");
        request.create_bucket_configuration(place).send().await.unwrap();
        bucket
    }

    pub(crate) fn account(&self) -> &Emulator {
        self.account.as_ref().expect("the project is not offline")
    }

    pub(crate) async fn aws(&self) -> SdkConfig {
        self.account().access(REGION).sdk_config().await
    }

    pub(crate) async fn store(&self) -> Store {
        let bucket = Bucket::new(&self.aws().await, STATE_BUCKET, REGION);
        Store::within(bucket, &format!("s3://{STATE_BUCKET}").parse().unwrap(), &self.name)
    }

    /// The keys in the cluster's state, from its root.
    pub(crate) async fn state(&self) -> Vec<String> {
        let store = self.store().await;
        let root = store.location().root();
        store.bucket().list(&root).await.unwrap().iter().map(|key| key.replace(&root, "")).collect()
    }
}

/// Every emulator has the same account ID, so this answers for the stranger's.
fn strangers_sts() -> String {
    const CALLER: &str = "<GetCallerIdentityResponse><GetCallerIdentityResult>\
        <Account>210987654321</Account><Arn>arn:aws:iam::210987654321:root</Arn>\
        </GetCallerIdentityResult></GetCallerIdentityResponse>";
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener, axum::Router::new().fallback(CALLER)).await
        })
    });
    url
}

/// An agent for amd64. Nothing runs it, so its header and its stamp will do.
pub(crate) fn agent(stamp: &str) -> Vec<u8> {
    [&elf(62), stamp.as_bytes()].concat()
}

/// The header of a Linux executable for the ELF machine number `machine`.
pub(crate) fn elf(machine: u8) -> [u8; 20] {
    [0x7F, b'E', b'L', b'F', 2, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, 0, machine, 0]
}

impl Ran {
    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }
}

impl From<Child> for Ran {
    fn from(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: status.code().unwrap_or(-1), stdout: text(stdout), stderr: text(stderr) }
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "exit: {}", self.status)?;
        for (stream, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let steady = VOLATILE.iter().fold(text.clone(), |text, (pattern, stand_in)| {
                Regex::new(pattern).unwrap().replace_all(&text, *stand_in).into_owned()
            });
            if !steady.is_empty() {
                write!(f, "--- {stream}\n{steady}")?;
            }
        }
        Ok(())
    }
}
