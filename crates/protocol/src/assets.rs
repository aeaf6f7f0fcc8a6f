//! The programs and images that machines run, and where upstream publishes them.

use serde::{Deserialize, Serialize};

use crate::{Arch, KubernetesVersion, Role, Sha256};

pub const PAUSE_IMAGE: &str = "registry.k8s.io/pause:3.10.1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Program {
    Kubelet,
    KubeProxy,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    /// An archive with `etcd` and `etcdctl`.
    Etcd,
    /// An archive with `containerd`, its runc shim and `ctr`.
    Containerd,
    Runc,
    CniPlugins,
    /// An archive with `helm`.
    Helm,
    /// An archive with `crictl`.
    Crictl,
    Kubectl,
}

impl Program {
    pub fn of(role: Role) -> &'static [Self] {
        const ALL: &[Program] = &[
            Program::Kubelet,
            Program::KubeProxy,
            Program::Containerd,
            Program::Runc,
            Program::CniPlugins,
            Program::Crictl,
            Program::KubeApiserver,
            Program::KubeControllerManager,
            Program::KubeScheduler,
            Program::Etcd,
            Program::Helm,
            Program::Kubectl,
        ];
        match role {
            Role::Bastion | Role::Bootstrap => &[],
            Role::Node => &ALL[..6],
            Role::ApiServer => &ALL[..7],
            Role::ControlPlane => ALL,
        }
    }

    /// Upstream's name for the program.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the program comes as a gzipped tar archive rather than as one executable.
    pub fn is_archive(self) -> bool {
        matches!(self, Self::Etcd | Self::Containerd | Self::CniPlugins | Self::Helm | Self::Crictl)
    }

    /// Whether the program is only for people who log in, so that no boot waits for it.
    pub fn is_tool(self) -> bool {
        matches!(self, Self::Crictl | Self::Kubectl)
    }
}

/// The version of every program, each without a `v`, and where to get them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    pub kubernetes: KubernetesVersion,
    pub etcd: String,
    /// At least 2.0.
    pub containerd: String,
    pub runc: String,
    pub cni_plugins: String,
    pub helm: String,
    /// A base URL that serves upstream's paths and checksum files (`assets.fileRepository`). It may
    /// be `s3://BUCKET/PREFIX`.
    pub mirror: Option<String>,
}

impl Versions {
    /// What kelson runs beside this release of Kubernetes.
    pub fn defaults(kubernetes: KubernetesVersion) -> Self {
        let cni_plugins = match kubernetes.minor {
            ..=33 => "1.6.2",
            34 => "1.7.1",
            35 => "1.8.0",
            _ => "1.9.1",
        };
        Self {
            kubernetes,
            // One version for every minor, so that upgrading Kubernetes never migrates etcd.
            etcd: "3.6.12".to_owned(),
            containerd: "2.3.4".to_owned(),
            runc: "1.4.3".to_owned(),
            cni_plugins: cni_plugins.to_owned(),
            helm: "4.2.0".to_owned(),
            mirror: None,
        }
    }

    /// The `BUCKET[/PREFIX]` of a mirror in S3, which is read with the reader's own credentials.
    pub fn mirror_in_s3(&self) -> Option<&str> {
        self.mirror.as_deref()?.strip_prefix("s3://")
    }

    pub fn asset(&self, program: Program, arch: Arch) -> Asset {
        let Self { kubernetes, etcd, containerd, runc, cni_plugins, helm, mirror } = self;
        let release = |project, version: &str| format!("{project}/releases/download/v{version}");
        let beside = |path: String, ending| (format!("{path}.{ending}"), path);
        let (host, (checksum_path, path)) = match program {
            Program::Etcd => {
                let folder = release("etcd-io/etcd", etcd);
                let file = format!("{folder}/etcd-v{etcd}-linux-{arch}.tar.gz");
                (GITHUB, (format!("{folder}/SHA256SUMS"), file))
            }
            Program::Containerd => {
                let folder = release("containerd/containerd", containerd);
                let file = format!("{folder}/containerd-{containerd}-linux-{arch}.tar.gz");
                (GITHUB, beside(file, "sha256sum"))
            }
            Program::Runc => {
                let folder = release("opencontainers/runc", runc);
                (GITHUB, (format!("{folder}/runc.sha256sum"), format!("{folder}/runc.{arch}")))
            }
            Program::CniPlugins => {
                let folder = release("containernetworking/plugins", cni_plugins);
                let file = format!("{folder}/cni-plugins-linux-{arch}-v{cni_plugins}.tgz");
                (GITHUB, beside(file, "sha256"))
            }
            Program::Helm => {
                ("get.helm.sh", beside(format!("helm-v{helm}-linux-{arch}.tar.gz"), "sha256sum"))
            }
            Program::Crictl => {
                let version = format!("1.{}.0", kubernetes.minor);
                let folder = release("kubernetes-sigs/cri-tools", &version);
                (
                    GITHUB,
                    beside(format!("{folder}/crictl-v{version}-linux-{arch}.tar.gz"), "sha256"),
                )
            }
            Program::Kubelet
            | Program::Kubectl
            | Program::KubeProxy
            | Program::KubeApiserver
            | Program::KubeControllerManager
            | Program::KubeScheduler => {
                let file = format!("release/v{kubernetes}/bin/linux/{arch}/{program}");
                ("dl.k8s.io", beside(file, "sha256"))
            }
        };
        let upstream = format!("https://{host}");
        let base = mirror.as_deref().unwrap_or(&upstream).trim_end_matches('/').to_owned();
        Asset { program, upstream, base, path, checksum_path }
    }

    pub fn assets(&self, role: Role, arch: Arch) -> Vec<Asset> {
        Program::of(role).iter().map(|&program| self.asset(program, arch)).collect()
    }
}

const GITHUB: &str = "github.com";

/// One program, at one version, for one architecture.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Asset {
    pub program: Program,
    upstream: String,
    base: String,
    path: String,
    checksum_path: String,
}

impl Asset {
    /// The path on upstream's host, on a mirror and in the state, with no leading `/`.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn checksum_path(&self) -> &str {
        &self.checksum_path
    }

    pub fn upstream_url(&self) -> String {
        format!("{}/{}", self.upstream, self.path)
    }

    /// Where to download the asset: from the mirror if there is one.
    pub fn url(&self) -> String {
        format!("{}/{}", self.base, self.path)
    }

    /// Where to download the checksum: from the mirror if there is one.
    pub fn checksum_url(&self) -> String {
        format!("{}/{}", self.base, self.checksum_path)
    }

    /// Finds the asset's digest in a checksum file: a bare digest, or the lines of `sha256sum`.
    pub fn checksum_in(&self, text: &str) -> Option<Sha256> {
        let file_name = |path: &str| path.rsplit(['/', '*']).next().map(str::to_owned);
        text.lines().find_map(|line| {
            let mut words = line.split_whitespace();
            let digest = words.next()?.parse().ok()?;
            words
                .next()
                .is_none_or(|name| file_name(name) == file_name(&self.path))
                .then_some(digest)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_keeps_upstreams_paths() {
        let mut versions = Versions::defaults(KubernetesVersion::new(34, 3));
        versions.mirror = Some("https://files.example.com/k8s/".into());
        let kubelet = versions.asset(Program::Kubelet, Arch::Arm64);
        let path = "release/v1.34.3/bin/linux/arm64/kubelet";
        assert_eq!(kubelet.upstream_url(), format!("https://dl.k8s.io/{path}"));
        assert_eq!(kubelet.checksum_url(), format!("https://files.example.com/k8s/{path}.sha256"));
    }

    #[test]
    fn every_node_has_the_crictl_of_its_minor_and_the_control_plane_kubectl() {
        let tools = |role| -> Vec<_> {
            let assets =
                Versions::defaults(KubernetesVersion::new(34, 3)).assets(role, Arch::Arm64);
            assets.iter().filter(|asset| asset.program.is_tool()).map(Asset::url).collect()
        };
        let crictl = "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.34.0/\
                      crictl-v1.34.0-linux-arm64.tar.gz";
        let kubectl = "https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubectl";
        assert_eq!(tools(Role::Node), [crictl]);
        assert_eq!(tools(Role::ControlPlane), [crictl, kubectl]);
    }

    #[test]
    fn a_checksum_is_picked_by_file_name() {
        let runc = Versions::defaults(KubernetesVersion::NEWEST).asset(Program::Runc, Arch::Arm64);
        let (ours, other) = (Sha256::of("ours"), Sha256::of("other"));
        let signed = format!(
            "-----BEGIN PGP SIGNED MESSAGE-----\n\n{other}  runc.amd64\n{ours} *runc.arm64\n"
        );
        assert_eq!(runc.checksum_in(&signed), Some(ours));
        assert_eq!(runc.checksum_in(&ours.to_string()), Some(ours));
        assert_eq!(runc.checksum_in(&format!("{other}  runc.amd64")), None);
    }
}
