//! Many workers at once, each from its own loopback address and with the requests of a real boot.

use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs};

use anyhow::Result;
use futures::future::try_join_all;
use jiff::Timestamp;
use kelson_protocol::assets::Versions;
use kelson_protocol::config::Network;
use kelson_protocol::join::{Admission, Configuration, Links, route};
use kelson_protocol::pki::PrivateKey;
use kelson_protocol::{
    Arch, ComponentSettings, HostSettings, KubernetesVersion, NodeConfig, Report, Role, Sha256,
};
use reqwest::{Client, Response};
use serde::Serialize;
use tokio::time::sleep;
use url::Url;

use super::stand_in::{self, FakeAccount, FakeInstance};
use super::{CLUSTER, KEYS, WORKER, location, serve, session};
use crate::join::client::{self, Requester};

/// A group whose profile is the user's, so that IAM is asked too.
const GROUP: &str = "own";
const ROLE: &str = "own-role";

#[tokio::test]
async fn workers_that_come_together_share_their_calls() {
    let crowd = Crowd::of(20, Duration::ZERO).await;
    crowd.boot(serve(&crowd.endpoint).await).await;

    let account = crowd.account.lock().unwrap();
    assert!(account.ec2.calls < 20, "EC2: {}", account.ec2);
    assert!(account.iam.calls < 20, "IAM: {}", account.iam);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask bench join"]
async fn a_thousand_workers() {
    const LATENCY: Duration = Duration::from_millis(100);
    let crowd = Crowd::of(1000, LATENCY).await;

    // The service is a release build in a process of its own, so that its memory can be told.
    let program = env::var_os("KELSON_JOIN_SERVICE").expect("run `cargo xtask bench join`");
    let mut service =
        Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let input = serde_json::to_string(&super::service(&crowd.endpoint)).unwrap();
    writeln!(service.stdin.as_ref().unwrap(), "{input}").unwrap();
    let port = BufReader::new(service.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let address = (Ipv4Addr::LOCALHOST, port.parse().unwrap()).into();

    let start = Instant::now();
    let retries = crowd.boot(address).await;
    let seconds = start.elapsed().as_secs_f64();
    let about = |file| fs::read_to_string(format!("/proc/{}/{file}", service.id())).unwrap();
    let (memory, times) = (about("status"), about("stat"));
    service.wait().unwrap();

    let peak = memory.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak: f64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    // The user's and the system's time, in hundredths of a second.
    let ticks: u32 = times.split(' ').skip(13).take(2).map(|n| n.parse::<u32>().unwrap()).sum();
    let FakeAccount { sts, ec2, iam, .. } = &*crowd.account.lock().unwrap();
    println!(
        "1000 workers joined through one control-plane node in {seconds:.1} s, with {retries} retries"
    );
    println!("the join service: {:.1} MB at most, {} s of CPU", peak * 1.024e-3, ticks / 100);
    println!("calls: STS {sts}, EC2 {ec2}, IAM {iam}");
}

/// An account with so many workers, and a state that has all that they need.
struct Crowd {
    account: Arc<Mutex<FakeAccount>>,
    endpoint: Url,
    config: Sha256,
}

impl Crowd {
    async fn of(size: u32, latency: Duration) -> Self {
        let machines = (0..size).map(|number| FakeInstance {
            id: format!("i-{number:017x}").leak(),
            address: address(number).to_string().leak(),
            group: GROUP,
            profile: "own-profile",
            ..WORKER
        });
        let (config, state) = (node_config(), location());
        let mut files = vec![(state.node_config(GROUP, config.hash()), config.to_json())];
        for asset in config.programs().map(|program| config.versions.asset(program, Arch::HOST)) {
            let (path, hash) = (asset.path(), Sha256::of(""));
            files.push((state.asset(path), String::new()));
            files.push((state.asset_pin(path), hash.to_string()));
            files.push((state.operator_seal(path, hash), String::new()));
        }
        let account = Arc::new(Mutex::new(FakeAccount {
            machines: machines.collect(),
            profiles: [("own-profile", ROLE)].into(),
            files: files.into_iter().collect(),
            latency,
            ..FakeAccount::default()
        }));
        Self { endpoint: stand_in::serve(account.clone()).await, account, config: config.hash() }
    }

    /// Boots every worker at once, and returns how many requests had to be made again.
    async fn boot(&self, service: SocketAddr) -> u32 {
        let machines = self.account.lock().unwrap().machines.clone();
        let boots = machines.iter().zip(0..).map(|(machine, number)| {
            let worker = Worker {
                http: client(&KEYS.cluster.certificate, service, number),
                id: machine.id,
                retries: 0,
            };
            let aws = session(&self.account, &self.endpoint, ROLE, machine.id);
            let config = self.config;
            tokio::spawn(async move { worker.boot(&aws, config).await.unwrap() })
        });
        let retries = try_join_all(boots).await.unwrap().into_iter().sum();

        let account = self.account.lock().unwrap();
        for FakeInstance { id, .. } in machines {
            assert!(account.objects.contains_key(id), "{id} has no Node");
            assert!(account.files.contains_key(&location().report(id)), "{id} has no report");
        }
        retries
    }
}

struct Worker {
    http: Client,
    id: &'static str,
    retries: u32,
}

impl Worker {
    async fn boot(mut self, aws: &crate::aws::Aws, config: Sha256) -> Result<u32> {
        let (key, instance) = (PrivateKey::generate()?, self.id);
        let requester = Requester { aws, cluster: CLUSTER, instance, key: &key, config, keys: 0 };
        let request = requester.request(SystemTime::now()).await?;
        let report = Report {
            instance: instance.into(),
            group: GROUP.into(),
            updated: Timestamp::now(),
            steps: Vec::new(),
            log: String::new(),
        };

        self.ask(&format!("{}/{config}", route::AGENTS), None::<&()>).await?.text().await?;
        self.ask(route::REPORTS, Some(&report)).await?;
        self.ask(route::CONFIG, Some(&request)).await?.json::<Configuration>().await?;
        self.ask(route::ASSETS, Some(&request)).await?.json::<Links>().await?;
        self.ask(route::JOIN, Some(&request)).await?.json::<Admission>().await?;
        self.ask(route::CONTROL_PLANE, None::<&()>).await?;
        self.ask(route::REPORTS, Some(&report)).await?;
        Ok(self.retries)
    }

    /// Tries again as the agent does, but not for ever.
    async fn ask(&mut self, route: &str, body: Option<&impl Serialize>) -> Result<Response> {
        let mut pause = Duration::from_millis(200);
        loop {
            match client::exchange(&self.http, "the service", route, body).await {
                Err(_) if self.retries < 30 => self.retries += 1,
                answer => return answer,
            }
            sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_secs(3));
        }
    }
}

/// The agent's client, on the address of the worker `number`.
pub(super) fn client(ca: &str, service: SocketAddr, number: u32) -> Client {
    client::http(ca, &[service]).unwrap().local_address(address(number)).build().unwrap()
}

fn address(number: u32) -> IpAddr {
    Ipv4Addr::from_bits(Ipv4Addr::new(127, 1, 0, 1).to_bits() + number).into()
}

fn node_config() -> NodeConfig {
    NodeConfig {
        cluster: CLUSTER.into(),
        group: GROUP.into(),
        role: Role::Node,
        versions: Versions::defaults(KubernetesVersion::new(34, 3)),
        network: Network {
            pods: None,
            services: "100.64.0.0/13".parse().unwrap(),
            non_masquerade: "100.64.0.0/10".parse().unwrap(),
            dns_domain: "cluster.local".into(),
            dns_address: Ipv4Addr::new(100, 64, 0, 10),
            bridge: false,
        },
        host: HostSettings::default(),
        kubelet: ComponentSettings::default(),
        kube_proxy: Some(ComponentSettings::default()),
        ecr: false,
        warm_pool: None,
        control_plane: None,
    }
}
