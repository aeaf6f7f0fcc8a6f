//! A live cluster of kOps': an account filled from a recording, whose machines run the stand-in.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use aws_sdk_ec2::types::{Filter, Tag};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kelson_manifest::Sources;
use kelson_protocol::pki::Subject;
use kelson_protocol::{Arch, Role};
use kelson_store::Bucket;
use serde_json::json;

use crate::harness::{Rig, eventually, skip};

pub(super) const RELEASE: &str = "1.33.4";
const REGION: &str = "us-east-1";
const BUCKET: &str = "example-kops-state";
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/adoption");
const TRIALS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/trials");

pub(super) struct Recorded {
    pub(super) rig: Rig,
    pub(super) name: String,
    /// Where the machines get each program, by its name.
    assets: BTreeMap<&'static str, String>,
}

impl Recorded {
    /// Fills the account from the recording of this name. No machine gets far until [`Self::nodeup`] runs.
    pub(super) async fn replay(recording: &str) -> Option<Self> {
        let folder = format!("{TRIALS}/kops/clusters/{recording}");
        let Ok(manifest) = fs::read_to_string(format!("{folder}/cluster.yaml")) else {
            return skip(&format!("there is no recording at {folder}"));
        };
        let mut rig = Rig::with_machines(REGION).await?;
        rig.export("KOPS_STATE_STORE", &format!("s3://{BUCKET}"));
        // This installs the trials' Python.
        rig.run(format!("{TRIALS}/run"), &["--help"]).ok().await;
        let sources = Sources::single("", manifest.replace("1.34.3", RELEASE));
        let mut cluster = kelson_manifest::read(&sources).cluster.unwrap();
        // The recording makes the zone and the bucket.
        (cluster.dns.value, cluster.iam.discovery) = (kelson_manifest::Dns::None, None);
        rig.sandbox.adapt(&mut cluster, &|_| {}).await.unwrap();
        let assets = cluster.versions.assets(Role::ControlPlane, Arch::HOST).into_iter();
        let assets = assets.map(|asset| (asset.program.name(), asset.url())).collect();
        let recorded = Self { rig, name: cluster.name.to_string(), assets };
        recorded.script(&["fill", &folder, RELEASE]).await;
        recorded.write_kubeconfig().await;
        Some(recorded)
    }

    /// Starts the stand-in on each machine on which kOps' user data waits for nodeup.
    pub(super) async fn nodeup(&self) -> Infallible {
        let mut started = BTreeSet::new();
        loop {
            for machine in self.rig.machines("").await {
                let home = PathBuf::from(format!("/proc/{}/root/opt/kops", machine.pid.unwrap()));
                let is_kops =
                    fs::metadata(home.join("conf/kube_env.yaml")).is_ok_and(|it| it.len() > 0);
                if is_kops && started.insert(machine.instance.clone()) {
                    self.install(&home).unwrap();
                    let start = "systemd-run --unit nodeup -p Restart=on-failure -p RestartSec=3 \
                                 python3 -uB /opt/kops/nodeup.py";
                    self.rig.shell(&machine.instance, start).ok().await;
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Waits until kOps' cluster is ready, and stays so: a static pod is listed some time after its
    /// Node, and as pending.
    pub(super) async fn await_kops(&self) {
        let Self { rig, name, .. } = self;
        let running =
            "get pods -A -l k8s-app=kube-proxy --field-selector status.phase=Running -o name";
        let are_listed = async || {
            let (pods, machines) = (rig.kubectl(running).end().await, rig.machines("").await);
            machines
                .iter()
                .all(|it| pods.stdout.contains(&it.instance))
                .then_some(())
                .ok_or(pods.stderr)
        };
        eventually("each machine runs kube-proxy", are_listed).await;
        rig.kelson(&format!("validate cluster {name} --wait 6m")).ok().await;
    }

    /// All that a revert has to put back, as lines.
    pub(super) async fn account(&self) -> BTreeSet<String> {
        serde_json::from_str(&self.script(&["show"]).await).unwrap()
    }

    pub(super) async fn rename_volume(&self, from: &str, to: &str) {
        let ec2 = aws_sdk_ec2::Client::new(&self.rig.aws);
        let named = Filter::builder().name("tag:Name").values(from).build();
        let found = ec2.describe_volumes().filters(named).send().await.unwrap();
        let renaming = ec2.create_tags().resources(found.volumes()[0].volume_id().unwrap());
        renaming.tags(Tag::builder().key("Name").value(to).build()).send().await.unwrap();
    }

    pub(super) fn bucket(&self) -> Bucket {
        Bucket::new(&self.rig.aws, BUCKET, REGION)
    }

    fn install(&self, home: &Path) -> std::io::Result<()> {
        for file in fs::read_dir(format!("{HERE}/stand_in"))? {
            let file = file?;
            fs::copy(file.path(), home.join(file.file_name()))?;
        }
        fs::write(home.join("assets.json"), json!(self.assets).to_string())
    }

    async fn script(&self, args: &[&str]) -> String {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = cache.unwrap_or_else(|| env::home_dir().unwrap().join(".cache"));
        let script = format!("{HERE}/account.py");
        let args = [&["-B", &script], args].concat();
        self.rig.run(cache.join("kelson-trials/bin/python"), &args).ok().await
    }

    /// The kubeconfig that `kops export kubeconfig --admin` would give, also as `old.kubeconfig`.
    async fn write_kubeconfig(&self) {
        let Self { rig, name, .. } = self;
        let keyset = format!("{name}/pki/private/kubernetes-ca/keyset.yaml");
        let keyset = self.bucket().get(&keyset).await.unwrap().unwrap();
        let authority = kelson_kops::signer(&keyset.value).unwrap();
        let (admin, lifetime) = (Subject::admin("kubecfg"), Duration::from_hours(18));
        let admin = authority.credential(&admin, Timestamp::now(), lifetime).unwrap();

        let balancing = aws_sdk_elasticloadbalancingv2::Client::new(&rig.aws);
        let balancers = balancing.describe_load_balancers().send().await.unwrap();
        let host = balancers.load_balancers().first().and_then(|it| it.dns_name.clone());
        let server = format!("https://{}", host.unwrap_or(format!("api.{name}"))).parse().unwrap();
        let server = rig.sandbox.api_url(name, &server).await.unwrap();
        let data = |pem: &str| BASE64_STANDARD.encode(pem);
        let kubeconfig = json!({
            "clusters": [{"name": "old", "cluster": {
                "server": server.as_str().trim_end_matches('/'),
                "certificate-authority-data": data(&authority.certificate),
            }}],
            "users": [{"name": "old", "user": {
                "client-certificate-data": data(&admin.certificate),
                "client-key-data": data(admin.key.expose()),
            }}],
            "contexts": [{"name": "old", "context": {"cluster": "old", "user": "old"}}],
            "current-context": "old",
        });
        for file in ["kubeconfig", "old.kubeconfig"] {
            rig.write(file, &kubeconfig.to_string());
        }
    }
}
