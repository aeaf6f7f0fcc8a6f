//! Machines boot, keep their data, and leave nothing behind.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use flate2::{Compression, write::GzEncoder};
use kelson_machines::{
    COREDNS_IMAGE, Fabric, Host, Interface, Machine, MachineSpec, PACKAGED_KUBERNETES, TEST_IMAGE,
    Target, Topology, clean_up,
};
use kelson_protocol::Arch;
use kelson_protocol::assets::{PAUSE_IMAGE, Program, Versions};

use crate::{ip, net, subnet, toolchain};

/// The arguments with which this executable runs one of the entry points below.
fn entry_point(name: &str) -> [&str; 4] {
    [name, "--exact", "--ignored", "--nocapture"]
}

#[test]
#[ignore = "not a test: the first process of the other tests' machines"]
fn init() {
    let error = kelson_machines::init();
    eprintln!("{error}: {:?}", error.source());
}

#[test]
#[ignore = "not a test: the process that another test kills"]
fn victim() {
    let Some(fixture) = env::var_os("LAB").and_then(|dir| Fixture::open(dir.as_ref())) else {
        return;
    };
    let machine = fixture.boot(&spec("a"));
    fixture.attach(&machine);
    sh(&machine, "mkfs.ext4 -q /dev/xvdf && mount /dev/xvdf /mnt");
    println!("\nready {}", machine.pid());
    std::io::stdin().lines().next();
}

/// A host, and a network with the interfaces `a` and `b`.
struct Fixture {
    host: Host,
    fabric: Fabric,
}

impl Fixture {
    fn open(dir: &Path) -> Option<Self> {
        let host = Host::open(dir, toolchain()?, &entry_point("machines::init")).expect("a host");
        let interface =
            |(id, address): (&str, _)| (id.to_owned(), Interface::open("main", ip(address)));
        let topology = Topology {
            ranges: vec![net("10.0.0.0/16")],
            subnets: [("main".into(), subnet("10.0.1.0/24", Target::Blackhole))].into(),
            interfaces: [("a", "10.0.1.10"), ("b", "10.0.1.11")].map(interface).into(),
        };
        let fabric = Fabric::new().expect("a fabric");
        fabric.apply(&topology).expect("the topology applies");
        Some(Self { host, fabric })
    }

    /// Starts a machine, and waits until its user data has run.
    fn boot(&self, spec: &MachineSpec) -> Machine {
        let plug = self.fabric.plug(&spec.id).expect("a plug");
        let machine = self.host.start(spec, &plug).expect("the machine starts");
        let succeeds = |line| {
            machine.command("sh").args(["-c", line]).output().is_ok_and(|it| it.status.success())
        };
        let booted = eventually(|| succeeds("test -e /run/cloud-init/result.json"));
        assert!(booted, "{:?}\n{:?}", self.host.console(&spec.id), machine.journal());
        machine
    }

    fn attach(&self, machine: &Machine) {
        let volume = self.host.volume("data", 64 << 20).expect("a volume");
        machine
            .attach(&volume, &["/dev/xvdf", "/dev/disk/by-id/data"].map(Path::new))
            .expect("it attaches");
    }
}

fn spec(id: &str) -> MachineSpec {
    MachineSpec { id: id.into(), hostname: format!("host-{id}"), ..MachineSpec::default() }
}

fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_mins(5);
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(200));
    }
    true
}

#[track_caller]
fn sh(machine: &Machine, script: &str) -> String {
    let output = machine.command("sh").args(["-ec", script]).output().expect("a shell");
    assert!(
        output.status.success(),
        "{script}: {output:?}\n{}",
        machine.journal().unwrap_or_default()
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// The control groups that the host in `dir` has recorded.
fn cgroups(dir: &Path) -> Vec<PathBuf> {
    let record = fs::read(dir.join("cgroups.json")).expect("a record");
    let record: serde_json::Value = serde_json::from_slice(&record).expect("JSON");
    let branches = record["branches"].as_array().expect("a list");
    branches.iter().map(|branch| branch["dir"].as_str().expect("a path").into()).collect()
}

#[track_caller]
fn assert_nothing_left(dir: &Path, cgroups: &[PathBuf], pid: u32) {
    assert!(!dir.exists());
    assert!(!cgroups.is_empty() && !cgroups.iter().any(|group| group.exists()), "{cgroups:?}");
    // A dead process that nobody has reaped yet has no namespaces.
    assert!(fs::read_link(format!("/proc/{pid}/ns/mnt")).is_err());
    let dir = dir.to_string_lossy();
    assert!(!fs::read_to_string("/proc/self/mountinfo").expect("mounts").contains(&*dir));
    let loop_devices = Command::new("losetup").arg("--all").output().expect("losetup");
    assert!(!String::from_utf8_lossy(&loop_devices.stdout).contains(&*dir));
}

const MULTIPART: &str = r#"Content-Type: multipart/mixed; boundary="part"
MIME-Version: 1.0

--part
Content-Type: text/cloud-config

write_files: [{path: /srv/www/index.html, content: served}]
--part
Content-Type: text/x-shellscript

#!/bin/sh
echo "$GREETING from $(hostname)" | tee -a /srv/runs
systemd-run busybox httpd -f -h /srv/www
--part--
"#;

#[test]
fn a_machine_runs_its_user_data_once_and_cannot_tune_the_host() {
    let dir = tempfile::tempdir().unwrap();
    let Some(fixture) = Fixture::open(dir.path()) else { return };
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(MULTIPART.as_bytes()).unwrap();
    let greeting = r#"a "100%h" \ hello"#;
    let spec = MachineSpec {
        user_data: gzip.finish().unwrap(),
        environment: [("GREETING".into(), greeting.into())].into(),
        memory_mib: Some(512),
        ..spec("a")
    };
    let said = format!("{greeting} from host-a");

    let machine = fixture.boot(&spec);
    assert_eq!(sh(&machine, "systemctl is-system-running --wait || systemctl --failed"), "running");
    assert_eq!(sh(&machine, "head -n 1 /proc/meminfo"), "MemTotal: 524288 kB");
    sh(&machine, "test ! -w /proc/sys/vm/swappiness; test -w /proc/sys/net/ipv4/ip_forward");
    let neighbour = fixture.fabric.plug("b").unwrap();
    let server = (ip("10.0.1.10"), 80).into();
    assert!(eventually(|| neighbour.namespace().connect(server, Duration::from_secs(1)).is_ok()));
    machine.stop().unwrap();
    assert!(!machine.is_running());
    let console = fixture.host.console("a").unwrap();
    assert!(console.contains(&said), "{console}");

    let again = fixture.boot(&spec);
    drop(machine);
    assert_eq!(sh(&again, "cat /srv/runs"), said);
    assert!(again.journal().unwrap().contains("poweroff.target"), "it was shut down in order");
}

#[test]
fn a_volume_moves_with_its_data_and_nothing_stays_behind() {
    let dir = tempfile::tempdir().unwrap();
    let Some(fixture) = Fixture::open(dir.path()) else { return };
    let (a, b) = (fixture.boot(&spec("a")), fixture.boot(&spec("b")));
    fixture.attach(&a);
    sh(&a, "mkfs.ext4 -q /dev/xvdf; mount /dev/xvdf /mnt; echo kept >/mnt/file; sync -f /mnt");
    assert!(a.detach("data").is_err(), "it is mounted");
    a.kill().unwrap();

    fixture.attach(&b);
    assert_eq!(sh(&b, "mount /dev/disk/by-id/data /mnt; cat /mnt/file; umount /mnt"), "kept");
    b.detach("data").unwrap();
    sh(&b, "test ! -e /dev/xvdf");

    let groups = cgroups(dir.path());
    b.stop().unwrap();
    clean_up(dir.path()).unwrap();
    assert_nothing_left(dir.path(), &groups, b.pid());
}

#[test]
fn nothing_stays_behind_after_a_crash() {
    let Some(_) = toolchain() else { return };
    let dir = tempfile::tempdir().unwrap();
    let mut victim = Command::new(env::current_exe().unwrap());
    victim.args(entry_point("machines::victim")).env("LAB", dir.path());
    let mut victim = victim.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
    let pid = lines.find_map(|line| line.strip_prefix("ready ")?.parse().ok()).unwrap();
    let groups = cgroups(dir.path());

    victim.kill().unwrap();
    victim.wait().unwrap();
    clean_up(dir.path()).unwrap();
    assert_nothing_left(dir.path(), &groups, pid);
}

/// Installs the runtime and a kubelet from the mirror, with no cluster, and gives it one pod.
const NODE: &str = r#"
tar -xzf /srv/containerd -C /usr/local
install /srv/runc /srv/kubelet /usr/local/bin
mkdir -p /opt/cni/bin /etc/cni/net.d /etc/kubernetes/manifests
tar -xzf /srv/cni-plugins -C /opt/cni/bin
cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "100.96.1.0/24", "rangeStart": "100.96.1.2"}}]}
END
cat >/etc/containerd/config.toml <<END
version = 3
imports = ["/etc/containerd/conf.d/*.toml"]
plugins."io.containerd.cri.v1.images".pinned_images.sandbox = "$PAUSE_IMAGE"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
END
cat >/etc/systemd/system/containerd.service <<END
[Service]
Type=notify
Delegate=yes
ExecStart=/usr/local/bin/containerd
END
cat >/etc/kubernetes/manifests/web.json <<END
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [{
  "name": "web", "image": "$TEST_IMAGE", "resources": {"limits": {"memory": "32Mi", "cpu": "500m"}},
  "command": ["sh", "-c", "echo hello >/tmp/index.html; exec httpd -f -h /tmp"]}]}}
END
systemctl start containerd
systemd-run --unit=kubelet kubelet --config-dir=/etc/kubernetes/kubelet.conf.d
"#;

const STANDALONE_KUBELET: &str = "
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
cgroupDriver: systemd
authentication: { webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
";

#[test]
fn a_kubelet_from_the_mirror_runs_a_pod() {
    let dir = tempfile::tempdir().unwrap();
    let (Some(fixture), Some(toolchain)) = (Fixture::open(dir.path()), toolchain()) else { return };
    let versions = Versions::defaults(PACKAGED_KUBERNETES[2]);
    toolchain.provide(&versions, &|_| {}).unwrap();
    let mut spec = spec("a");
    spec.files
        .insert("/etc/kubernetes/kubelet.conf.d/10-test.conf".into(), STANDALONE_KUBELET.into());
    let machine = fixture.boot(&spec);

    for program in [Program::Containerd, Program::Runc, Program::CniPlugins, Program::Kubelet] {
        let (asset, mirror) = (versions.asset(program, Arch::HOST), toolchain.mirror());
        fs::copy(mirror.join(asset.path()), format!("/proc/{}/root/srv/{program}", machine.pid()))
            .unwrap();
        let checksum =
            asset.checksum_in(&fs::read_to_string(mirror.join(asset.checksum_path())).unwrap());
        sh(&machine, &format!("echo '{} /srv/{program}' | sha256sum --check", checksum.unwrap()));
    }
    sh(&machine, &format!("PAUSE_IMAGE={PAUSE_IMAGE} TEST_IMAGE={TEST_IMAGE}{NODE}"));

    assert!(sh(&machine, "ctr -n k8s.io images list --quiet").contains(COREDNS_IMAGE));
    let fetch = "curl --silent --max-time 1 http://100.96.1.2 || true";
    assert!(eventually(|| sh(&machine, fetch) == "hello"), "{}", machine.journal().unwrap());
}
