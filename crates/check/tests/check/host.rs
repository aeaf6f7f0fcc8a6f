//! What is put on a machine, against its image, its disks and its size.

use kelson_addons::codes::NAME_SERVER;
use kelson_check::codes::*;
use kelson_manifest::Severity;
use kelson_model::Attr;
use kelson_model::survey::Seen;

use crate::case::{Case, says};

const FOCAL: &str = "ubuntu/images/hvm-ssd/ubuntu-focal-20.04-amd64-server-*";
const SCRIPT: &str =
    "nodes:spec.additionalUserData=[{name: a.sh, type: text/x-shellscript, content: 'true'}]";

fn nodes(change: &str) -> Case {
    Case::existing().set(&format!("nodes:spec.{change}"))
}

fn described(case: Case, attr: Attr, value: &str) -> Case {
    case.image(|image| drop(image.as_mut().map(|attrs| attrs.insert(attr, value.into()))))
}

fn configured(lines: &str) -> Case {
    let head = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration";
    Case::of(&format!("{}---\n{head}\n{lines}\n", include_str!("existing.yaml")))
}

#[test]
fn containerd_needs_a_recent_c_library() {
    let image = |name: &str| nodes(&format!("image={name}"));
    for (old, release, new) in [
        (FOCAL, "Ubuntu 20.04", "ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-amd64-server-*"),
        ("debian/debian-11-amd64-*", "Debian 11", "debian/debian-12-amd64-*"),
        ("amazon/amzn2-ami-hvm-2.0.*", "Amazon Linux 2,", "amazon/al2023-ami-2023.*"),
        ("redhat/RHEL-8.10.0_HVM-*", "Linux 8", "redhat/RHEL-9.4.0_HVM-*"),
        ("flatcar/Flatcar-stable-3033.2.4-hvm", "Flatcar 3033", "flatcar/Flatcar-stable-*"),
        ("ssm:/aws/service/debian/release/10/latest/amd64", "Debian 10", "ssm:/golden/current"),
    ] {
        image(old).fails(IMAGE_TOO_OLD, &[release, "nodes", "glibc 2.34"]);
        assert!(image(new).report().findings.iter().all(|it| it.code != IMAGE_TOO_OLD), "{new}");
    }
    image(FOCAL).set("spec.containerd.version=2.0.7").is_clean();
    image(FOCAL).set("spec.containerd.skipInstall=true").is_clean();
    image(FOCAL)
        .set("spec.assets.fileRepository=https://files.example.com")
        .warns(IMAGE_TOO_OLD, &["glibc"]);
    let offline = kelson_check::check_offline(&image(FOCAL).model());
    says(&offline, Severity::Error, IMAGE_TOO_OLD, &["Ubuntu 20.04"]);
}

#[test]
fn an_id_is_judged_by_its_images_name_or_description() {
    let by_id = || nodes("image=ami-1").set("control-plane:spec.image=ami-1");
    by_id().is_clean();
    described(by_id(), Attr::Name, "Rocky-8-EC2-Base-8.9")
        .fails(IMAGE_TOO_OLD, &["ami-1", "control-plane and nodes"]);
    let golden = || described(by_id(), Attr::Name, "golden-2026");
    described(golden(), Attr::Description, "Canonical, Ubuntu, 20.04 LTS")
        .fails(IMAGE_TOO_OLD, &["Ubuntu 20.04"]);
    described(golden(), Attr::Description, "Canonical, Ubuntu, 22.04 LTS").is_clean();
}

#[test]
fn cgroup_v1_is_deprecated_and_may_be_refused() {
    let old = |case: Case| {
        case.set(&format!("nodes:spec.image={FOCAL}")).set("spec.containerd.version=2.0.7")
    };
    old(Case::existing())
        .set("spec.kubernetesVersion=1.35.7")
        .warns(IMAGE_TOO_OLD, &["cgroup v1", "deprecated"]);
    old(configured("failCgroupV1: true")).fails(IMAGE_TOO_OLD, &["failCgroupV1"]);
    old(configured("failCgroupV1: true")).set(SCRIPT).warns(IMAGE_TOO_OLD, &["failCgroupV1"]);
    configured("failCgroupV1: true").is_clean();
}

/// The workers have the volume /dev/sdf, and mount `device`.
fn mounting(instance_type: &str, device: &str) -> Case {
    let case = nodes(&format!("machineType={instance_type}"))
        .set("nodes:spec.volumes=[{device: /dev/sdf, size: 20}]")
        .set(&format!(
            "nodes:spec.volumeMounts=[{{device: {device}, filesystem: ext4, path: /d}}]"
        ));
    described(case, Attr::Volumes, "1")
}

#[test]
fn a_mount_takes_the_name_that_the_hypervisor_gives() {
    for (kind, device, words) in [
        ("m5.large", "/dev/sdf", "mount /dev/nvme1n1"),
        ("m5.large", "/dev/xvdf", "Nitro"),
        ("m5.large", "/dev/nvme0n1", "root disk"),
        ("m5.large", "/dev/nvme2n1", "1 EBS volumes and 0"),
        ("m5d.large", "/dev/nvme3n1", "1 EBS volumes and 1"),
        ("t2.large", "/dev/nvme1n1", "Xen"),
        ("t2.large", "/dev/sdf", "mount /dev/xvdf"),
        ("t2.large", "/dev/xvda", "root disk"),
        ("t2.large", "/dev/xvdf1", "partition"),
        ("t2.large", "/dev/xvdg", "none of its volumes"),
    ] {
        mounting(kind, device).fails(MOUNT_DEVICE, &[device, words]);
    }
    mounting("m5.large", "/dev/nvme1n1").is_clean();
    mounting("m5.large", "/dev/md0").is_clean();
    mounting("t2.large", "/dev/xvdf").is_clean();
    mounting("m5d.large", "/dev/nvme1n1").set("nodes:spec.volumes").is_clean();
    mounting("m5d.large", "/dev/nvme1n1").warns(MOUNT_DEVICE, &["in any order"]);
    mounting("m5.large", "/dev/nvme1n1")
        .set("nodes:spec.mixedInstancesPolicy.instances=[m5.large, t2.large]")
        .fails(MOUNT_DEVICE, &["t2.large"]);
    described(mounting("m5.large", "/dev/nvme2n1"), Attr::Volumes, "2").is_clean();
}

#[test]
fn an_image_a_package_or_a_script_may_link_a_volumes_name() {
    let by_name = || mounting("m5.large", "/dev/sdf");
    by_name().set("nodes:spec.packages=[amazon-ec2-utils]").is_clean();
    by_name().set("nodes:spec.image=amazon/al2023-ami-2023.*").is_clean();
    by_name().set("nodes:spec.image=golden-ubuntu-24.04").warns(MOUNT_DEVICE, &["may make"]);
    by_name().set(SCRIPT).warns(MOUNT_DEVICE, &["/dev/sdf"]);
}

#[test]
fn reservations_and_the_eviction_threshold_add_up() {
    let kubelet = |fields: &str| nodes(&format!("kubelet={{{fields}}}"));
    for (fields, words) in [
        ("kubeReserved: {memory: 6Gi}, evictionHard: memory.available<2Gi", "8192 MiB of memory"),
        (
            "kubeReserved: {memory: 3Gi}, systemReserved: {memory: 2Gi}, evictionHard: memory.available<50%",
            "9216",
        ),
        ("kubeReserved: {memory: 8100Mi}", "default evictionHard memory.available<100Mi"),
        ("kubeReserved: {cpu: 1500m}, systemReserved: {cpu: '1'}", "2.5 vCPUs"),
        ("systemReserved: {ephemeral-storage: 120Gi}", "nodefs.available<10%"),
        ("evictionHard: nodefs.available<200Gi", "the root volume has only 128"),
    ] {
        kubelet(fields).fails(MACHINE_TOO_SMALL, &["nodes", words]);
    }
    for fields in [
        "kubeReserved: {memory: 4Gi, cpu: 1900m}, evictionHard: memory.available<2Gi",
        "kubeReserved: {memory: 1Gi}, evictionHard: memory.available<100%",
        "systemReserved: {ephemeral-storage: 110Gi, pid: '1000'}, evictionHard: memory.available<1Gi",
    ] {
        kubelet(fields).is_clean();
    }
    kubelet("kubeReserved: {memory: 7680Mi}").warns(MACHINE_TOO_SMALL, &["little more"]);
    kubelet("kubeReserved: {pid: '40000'}")
        .set("spec.sysctlParameters=['kernel.pid_max=32768']")
        .warns(MACHINE_TOO_SMALL, &["kernel.pid_max"]);
}

#[test]
fn reservations_are_held_against_the_smallest_machine_and_the_kubelets_disk() {
    let reserving = || nodes("kubelet.kubeReserved={memory: 4Gi}");
    reserving()
        .set("nodes:spec.mixedInstancesPolicy.instances=[m5.large, t3.medium]")
        .fails(MACHINE_TOO_SMALL, &["t3.medium"]);
    reserving()
        .set("nodes:spec.mixedInstancesPolicy.instanceRequirements={memory: {min: 2Gi}}")
        .warns(MACHINE_TOO_SMALL, &["instanceRequirements"]);
    let unseen = reserving().set("nodes:spec.machineType=t3.medium");
    let report = unseen.survey(|it| it.compute.types.insert("t3.medium", Seen::Unseen)).report();
    assert!(!report.has(Severity::Error));

    let apart = |size| {
        mounting("t2.large", "/dev/xvdf")
            .set("nodes:spec.volumeMounts[0].path=/var/lib")
            .set(&format!("nodes:spec.volumes[0].size={size}"))
            .set("nodes:spec.kubelet.kubeReserved={ephemeral-storage: 200Gi}")
    };
    apart(500).is_clean();
    apart(100).fails(MACHINE_TOO_SMALL, &["the volume at /var/lib"]);
}

fn enforcing(cgroup: &str) -> Case {
    nodes("kubelet={enforceNodeAllocatable: 'pods,kube-reserved', kubeReserved: {cpu: 100m}}")
        .set(&format!("nodes:spec.kubelet.kubeReservedCgroup={cgroup}"))
}

#[test]
fn an_enforced_control_group_has_to_exist() {
    enforcing("/system.slice").is_clean();
    enforcing("/runtime").fails(CGROUP_MISSING, &["kubeReservedCgroup", "runtime.slice"]);
    enforcing("/system.slice/kubelet.service").fails(CGROUP_MISSING, &["kubelet.service.slice"]);
    enforcing("/runtime").set("nodes:spec.kubelet.enforceNodeAllocatable=pods").is_clean();
    for field in ["kubeletCgroups", "runtimeCgroups", "systemCgroups"] {
        enforcing("/runtime").set(&format!("nodes:spec.kubelet.{field}=/runtime")).is_clean();
    }
    enforcing("/runtime").set(SCRIPT).warns(CGROUP_MISSING, &["script"]);
    enforcing("/runtime").set("nodes:spec.image=golden-*").warns(CGROUP_MISSING, &["image"]);
    enforcing("/runtime.slice")
        .set("spec.hooks=[{name: runtime.slice, useRawManifest: true, manifest: '[Slice]'}]")
        .is_clean();
    let drop_in = "/etc/systemd/system/kubelet.service.d/slice.conf";
    enforcing("/runtime.slice")
        .set(&format!("spec.fileAssets=[{{path: {drop_in}, content: Slice=runtime.slice}}]"))
        .is_clean();
    enforcing("/system.slice")
        .set("nodes:spec.kubelet.kubeReserved")
        .fails(INVALID_SETTING, &["requires kubeReserved,"]);

    nodes("kubelet.cgroupRoot=/pods").fails(CGROUP_MISSING, &["cgroupRoot", "pods.slice"]);
    nodes("kubelet.systemCgroups=/").fails(INVALID_SETTING, &["is the root"]);
    let apart = nodes("kubelet={systemCgroups: /strays, kubeletCgroups: /own}");
    apart.is_clean();
    let model = apart.model();
    assert_eq!(model.cluster.group("nodes").unwrap().components.kubelet.config["cgroupRoot"], "/");
}

#[test]
fn the_kubelets_files_have_to_exist() {
    configured("tlsCertFile: /srv/kubelet.crt").fails(INVALID_SETTING, &["/srv/kubelet.crt"]);
    let resolving = |path: &str| nodes(&format!("kubelet.resolvConf={path}"));
    resolving("/etc/pods.conf").fails(INVALID_SETTING, &["/etc/pods.conf", "no pod starts"]);
    resolving("/etc/pods.conf").set(SCRIPT).warns(INVALID_SETTING, &["/etc/pods.conf"]);
    resolving("/run/systemd/resolve/resolv.conf").is_clean();
    resolving("/run/systemd/resolve/resolv.conf")
        .set("nodes:spec.image=rocky/Rocky-9-EC2-*")
        .fails(INVALID_SETTING, &["resolvConf"]);
}

#[test]
fn the_kubelets_name_servers_must_not_lead_coredns_to_itself() {
    let hosts = || nodes("kubelet.resolvConf=/etc/resolv.conf");
    hosts().fails(NAME_SERVER, &["loop", "systemd-resolved"]);
    hosts().set("nodes:spec.image=amazon/al2023-ami-2023.*").is_clean();
    hosts().set("spec.kubeDNS.upstreamNameservers=[10.0.0.2]").is_clean();
    let own = |server| {
        nodes("kubelet.resolvConf=/etc/pods.conf").set(&format!(
            "spec.fileAssets=[{{path: /etc/pods.conf, content: nameserver {server}}}]"
        ))
    };
    own("10.0.0.2").is_clean();
    own("100.64.0.10").fails(NAME_SERVER, &["/etc/pods.conf"]);
}
