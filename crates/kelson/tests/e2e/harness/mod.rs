//! A sandbox of a test's own, with the tools that a user has: kelson, kubectl and AWS's clients.

pub(crate) mod load;
mod run;
mod tofu;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use aws_config::SdkConfig;
use kelson_sandbox::{Home, MachineStatus, STATE_BUCKET, Sandbox};
use kelson_store::{Bucket, Store};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

pub(crate) use self::run::Run;

pub(crate) const MINIMAL: &str = include_str!("../../../../../examples/minimal.yaml");
pub(crate) const HA: &str = include_str!("../../../../../examples/ha.yaml");
pub(crate) const BUILT: &str = env!("CARGO_BIN_EXE_kelson");
/// The examples' region.
pub(crate) const REGION: &str = "us-east-2";
/// What the names of the examples' control-plane groups begin with.
pub(crate) const CONTROL_PLANE: &str = "control-plane";
pub(crate) const WORKERS: &str = "workers";

/// The variable that makes a sandbox keep AWS's time. The soak sets it for every test.
const DELAYS: &str = "KELSON_SANDBOX_DELAYS";

/// How long anything may take, on a busy machine with two cores.
const PATIENCE: Duration = Duration::from_mins(6);

/// The right to boot machines, which one test has at a time.
type Turn = MutexGuard<'static, ()>;

/// The test rig: a running sandbox and the folder that commands run in. The sandbox is taken
/// down when this is dropped, and also when the test is killed. If the test fails, the logs are
/// kept first.
pub(crate) struct Rig {
    pub(crate) sandbox: Sandbox,
    /// The operator's configuration, for any of the SDK's clients.
    pub(crate) aws: SdkConfig,
    dir: WorkDir,
}

/// A folder with the binaries, the kubeconfig and the sandbox's home.
struct WorkDir {
    /// Runs `kelson sandbox down` when its input closes.
    janitor: Child,
    root: TempDir,
    variables: Vec<(&'static str, String)>,
    _turn: Option<Turn>,
}

impl Rig {
    /// A sandbox whose instances boot. On a host that cannot have one, the test is skipped aloud,
    /// or fails in CI.
    pub(crate) async fn with_machines(region: &str) -> Option<Self> {
        Self::booting(region, env::var_os(DELAYS).is_some()).await
    }

    /// As [`Self::with_machines`], in an account that keeps AWS's time outside the soak too.
    pub(crate) async fn with_delays(region: &str) -> Option<Self> {
        Self::booting(region, true).await
    }

    /// A sandbox with the gateway and the account, whose instances stay off. It needs no root.
    pub(crate) async fn api_only(region: &str) -> Self {
        Self::start(region, None, env::var_os(DELAYS).is_some()).await
    }

    async fn booting(region: &str, delays: bool) -> Option<Self> {
        static TURN: Mutex<()> = Mutex::const_new(());
        let rig = Self::start(region, Some(TURN.lock().await), delays).await;
        rig.sandbox.status().await.unwrap().api_only.map_or(Some(rig), |why| skip(&why))
    }

    async fn start(region: &str, turn: Option<Turn>, delays: bool) -> Self {
        let switch = |is_on| if is_on { "1" } else { "" }.to_owned();
        let switches =
            [("KELSON_SANDBOX_API_ONLY", switch(turn.is_none())), (DELAYS, switch(delays))];
        let mut dir = WorkDir::new(turn);
        dir.variables.extend(switches);
        dir.run(&dir.path("bin/kelson"), &["sandbox", "up"]).ok().await;
        let home = Home::at(&dir.path("sandbox")).unwrap();
        let sandbox = Sandbox::connect(&home).await.unwrap().expect("the sandbox runs");
        dir.variables.extend(sandbox.access(region).variables());
        Self { aws: sandbox.access(region).sdk_config().await, sandbox, dir }
    }

    /// A path in the folder that commands run in.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path(name)
    }

    /// Sets a variable for every command from now on.
    pub(crate) fn export(&mut self, name: &'static str, value: &str) {
        self.dir.variables.push((name, value.to_owned()));
    }

    /// Writes a file to the folder that commands run in.
    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Any program, in the environment of `kelson sandbox env`, with kelson on the path.
    pub(crate) fn run(&self, program: impl AsRef<Path>, args: &[&str]) -> Run {
        self.dir.run(program.as_ref(), args)
    }

    /// kelson, with arguments that are split as a shell would.
    pub(crate) fn kelson(&self, args: &str) -> Run {
        self.run(self.path("bin/kelson"), &[]).words(args)
    }

    /// kubectl on the cluster that was last applied or exported.
    pub(crate) fn kubectl(&self, args: &str) -> Run {
        self.run("sh", &["-c", r#"eval "$(kelson sandbox env)" && exec kubectl "$@""#, "kubectl"])
            .words(args)
    }

    /// A shell script, as root on a machine.
    pub(crate) fn shell(&self, machine: &str, script: &str) -> Run {
        self.run(self.path("bin/kelson"), &["sandbox", "shell", machine, "sh", "-ec", script])
    }

    /// A shell script on a control-plane node, in which `etcdctl` reaches the server on `port`.
    pub(crate) fn etcdctl(&self, node: &str, port: u16, script: &str) -> Run {
        let script = format!(
            "cd /etc/kubernetes/pki; export PATH=/opt/kelson/bin:$PATH ETCDCTL_CACERT=etcd-ca.crt \
             ETCDCTL_CERT=etcd-client.crt ETCDCTL_KEY=etcd-client.key \
             ETCDCTL_ENDPOINTS=https://127.0.0.1:{port}; {script}"
        );
        self.shell(node, &script)
    }

    /// Runs kelson, and kills it as soon as it has said `words`. Its lease is then freed.
    pub(crate) async fn kill_at(&self, args: &str, words: &str, cluster: &str) {
        self.write("killed.log", "");
        let run = self.run("sh", &["-c", &format!("exec kelson {args} >> killed.log 2>&1")]).end();
        let log = || fs::read_to_string(self.path("killed.log")).unwrap();
        let has_said = async {
            while !log().contains(words) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        // A run that is dropped gets SIGKILL.
        tokio::select! {
            ended = run => panic!("kelson ended first: {ended:?}\n{}", log()),
            () = has_said => eprintln!("{}", log()),
        }
        self.kelson(&format!("unlock {cluster}")).ok().await;
    }

    /// Stores `word` in a Secret of that name, which only the key from the state can read back.
    pub(crate) async fn remember(&self, word: &str) {
        let create = format!("create secret generic {word} --from-literal=word={word}");
        self.kubectl(&create).ok().await;
    }

    /// Writes `cluster.yaml` and applies it, until the cluster is ready.
    pub(crate) async fn apply(&self, manifest: &str) {
        self.write("cluster.yaml", manifest);
        self.kelson("apply -f cluster.yaml --yes --wait 4m").ok().await;
    }

    /// The running machines of the instance groups whose names begin with `prefix`.
    pub(crate) async fn machines(&self, prefix: &str) -> Vec<MachineStatus> {
        let mut machines = self.sandbox.status().await.unwrap().machines;
        machines.retain(|each| {
            each.pid.is_some() && each.group.as_deref().unwrap_or_default().starts_with(prefix)
        });
        machines
    }

    /// The ID of one running machine of the instance groups whose names begin with `prefix`.
    pub(crate) async fn instance(&self, prefix: &str) -> String {
        self.machines(prefix).await.remove(0).instance
    }

    /// Cuts a machine's power, behind its group's back.
    pub(crate) async fn terminate(&self, instance: &str) {
        let ec2 = aws_sdk_ec2::Client::new(&self.aws);
        ec2.terminate_instances().instance_ids(instance).send().await.unwrap();
    }

    /// Whether the role of a control-plane node is allowed the state's keys.
    pub(crate) async fn role_reads_keys(&self, cluster: &str) -> bool {
        let (iam, role) = (aws_sdk_iam::Client::new(&self.aws), format!("masters.{cluster}"));
        let policy = iam.get_role_policy().role_name(&role).policy_name(&role).send().await;
        policy.unwrap().policy_document.contains("keys.json")
    }

    pub(crate) fn store(&self, cluster: &str) -> Store {
        let url = format!("s3://{STATE_BUCKET}").parse().unwrap();
        Store::within(Bucket::new(&self.aws, STATE_BUCKET, REGION), &url, cluster)
    }

    /// What the gateway has refused, as `caller action: reason`.
    pub(crate) async fn denials(&self) -> Vec<String> {
        let calls = self.sandbox.calls().await.unwrap().into_iter();
        calls
            .filter_map(|(call, _)| {
                Some(format!("{} {}: {}", call.caller, call.action, call.denial?))
            })
            .collect()
    }

    /// What has gone wrong for want of waiting: failed launches, cached misses and lost connections.
    pub(crate) fn setbacks(&self) -> Vec<String> {
        let log = fs::read_to_string(Home::at(&self.path("sandbox")).unwrap().log()).unwrap();
        log.lines().filter(|line| line.contains("setback: ")).map(str::to_owned).collect()
    }

    fn keep_logs(&self) {
        let test = thread::current().name().unwrap_or_default().replace("::", "-");
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("e2e-logs").join(test);
        let script = r#"
            rm -rf "$1"; mkdir -p "$1"
            kelson sandbox logs | tee "$1/sandbox.log" | tail -n 20
            kelson sandbox status | grep '^i-' | while read -r machine rest; do
                echo "--- $machine $rest"
                kelson sandbox logs --console "$machine" | tee "$1/$machine.console" | tail -n 12
                kelson sandbox logs "$machine" > "$1/$machine.journal" < /dev/null
            done
            echo "The whole logs are in $1""#;
        if let Ok(said) =
            self.dir.command(Path::new("sh")).args(["-c", script, "sh"]).arg(kept).output()
        {
            eprintln!("{}", String::from_utf8_lossy(&said.stdout));
        }
    }

    /// Makes a VPC such as a user would bring, with host names on, and returns its ID.
    pub(crate) async fn existing_vpc(&self, range: &str) -> String {
        let ec2 = aws_sdk_ec2::Client::new(&self.aws);
        let made = ec2.create_vpc().cidr_block(range).send().await.unwrap();
        let vpc = made.vpc.unwrap().vpc_id.unwrap();
        let on = aws_sdk_ec2::types::AttributeBooleanValue::builder().value(true).build();
        ec2.modify_vpc_attribute().vpc_id(&vpc).enable_dns_hostnames(on).send().await.unwrap();
        vpc
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if thread::panicking() {
            self.keep_logs();
        }
    }
}

impl WorkDir {
    fn new(turn: Option<Turn>) -> Self {
        let root = tempfile::Builder::new()
            .prefix("e2e-")
            .tempdir_in(env!("CARGO_TARGET_TMPDIR"))
            .unwrap();
        let bin = root.path().join("bin");
        fs::create_dir(&bin).unwrap();
        let under_test = env::var_os("KELSON_UNDER_TEST").map(PathBuf::from);
        link_binaries(under_test.as_deref().unwrap_or(Path::new(BUILT)), &bin);
        let variables = vec![
            ("PATH", format!("{}:{}", bin.display(), env::var("PATH").unwrap())),
            (Home::VARIABLE, root.path().join("sandbox").display().to_string()),
            ("KUBECONFIG", root.path().join("kubeconfig").display().to_string()),
            ("KELSON_SANDBOX", "1".to_owned()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
            ("NO_COLOR", "1".to_owned()),
        ];
        let mut janitor = Command::new("sh");
        janitor.args(["-c", "read -r _; kelson sandbox down"]).envs(variables.clone());
        std::os::unix::process::CommandExt::process_group(&mut janitor, 0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        Self { janitor, root, variables, _turn: turn }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let is_foreign = |name: &String| {
            ["AWS_", "KOPS_", "KELSON_"].iter().any(|start| name.starts_with(start))
        };
        for name in
            env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_foreign)
        {
            command.env_remove(name);
        }
        command.envs(self.variables.clone()).current_dir(&self.root);
        command
    }

    fn run(&self, program: &Path, args: &[&str]) -> Run {
        let mut command = self.command(program);
        command.args(args);
        Run::new(command)
    }
}

impl Drop for WorkDir {
    fn drop(&mut self) {
        // Waiting closes its input.
        let down = self.janitor.wait();
        assert!(thread::panicking() || down.unwrap().success(), "the sandbox did not come down");
    }
}

/// Links `kelson` and the agent beside it into `bin`, so that a build in the meantime changes
/// nothing.
pub(crate) fn link_binaries(kelson: &Path, bin: &Path) {
    for name in ["kelson", "kelson-agent"] {
        fs::remove_file(bin.join(name)).ok();
        fs::hard_link(kelson.with_file_name(name), bin.join(name)).unwrap();
    }
}

/// Says that the test cannot run here, or fails it in CI.
pub(crate) fn skip<T>(why: &str) -> Option<T> {
    assert!(env::var_os("CI").is_none(), "this test must run in CI: {why}");
    let notice = format!("SKIPPED {}: {why}\n", thread::current().name().unwrap_or_default());
    // The test runner would swallow an `eprintln!`.
    std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    None
}

/// Tries `attempt` until it succeeds. Its error is what is shown if it never does.
pub(crate) async fn eventually<T>(
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T, String>,
) -> T {
    let start = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => {
                eprintln!("{what}: after {:.0?}", start.elapsed());
                return value;
            }
            Err(last) => {
                assert!(start.elapsed() < PATIENCE, "{what}: not within {PATIENCE:?}: {last}");
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
