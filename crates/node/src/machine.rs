//! What the boot steps that make a configured machine a Node do.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use kelson_protocol::assets::Program;
use kelson_protocol::config::ControlPlane;
use kelson_protocol::join::{Admission, Instance, Links, route};
use kelson_protocol::{Arch, NodeConfig, Role, Roster, ports, state};
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::components::encryption::Plaintext;
use crate::components::{containerd, control_plane, encryption, node};
use crate::context::InstanceContext;
use crate::control_plane::{ClusterAccess, certificates, nodes};
use crate::etcd::LocalMember;
use crate::host::{self, hooks, kernel, tools};
use crate::join::client::JoinClient;
use crate::paths::{self, Pem};
use crate::system::files::{self, File};
use crate::system::systemd::{self, Service};
use crate::{adoption, balancer, install, join, sandbox_image, warm_pool};

pub(crate) const WRONG_ROLE: &str =
    "the user data and the configuration disagree on the machine's role";

/// Where a machine's assets and certificates come from.
pub(crate) enum Source<'a> {
    State(Arc<ClusterAccess>),
    ControlPlane(&'a JoinClient),
}

pub(crate) struct LocalMachine<'a> {
    pub(crate) context: &'a InstanceContext,
    pub(crate) config: NodeConfig,
    pub(crate) source: Source<'a>,
}

impl LocalMachine<'_> {
    pub(crate) async fn renew(&self) -> Result<()> {
        if self.config.role.serves_api() {
            self.certify_control_plane()?;
        }
        self.join().await?;
        if certificates::kubelet_needs_restart() {
            systemd::systemctl(["try-restart", "--no-block", "kubelet"]).await?;
        }
        Ok(())
    }

    /// Keeps the balancer and the API server in step with the roster.
    pub(crate) async fn follow_roster(&self) {
        let period = Duration::from_secs(if self.config.role.serves_api() { 10 } else { 60 });
        let mut followed = self.access().ok().map(|(access, _)| access.roster());
        loop {
            sleep(period).await;
            if let Err(error) = self.catch_up(&mut followed).await {
                tracing::warn!("cannot learn the control plane's addresses: {error:#}");
            }
        }
    }

    /// Reads the roster again and acts on its changes. `followed` is the one that the machine last
    /// agreed with.
    async fn catch_up(&self, followed: &mut Option<Arc<Roster>>) -> Result<()> {
        if let Source::State(access) = &self.source {
            access.refresh_roster().await?;
            let roster = access.roster();
            if let Some(before) = followed {
                if roster.api_names != before.api_names {
                    self.certify_control_plane()?;
                }
                // Unlike a control-plane node's, this API server reaches etcd at the members'
                // addresses.
                let serving = self.config.role == Role::ApiServer
                    && systemd::is_active("kube-apiserver").await;
                if serving && roster.control_plane != before.control_plane {
                    self.start_control_plane().await?;
                }
            }
            *followed = Some(roster);
        }
        self.tell_balancer().await
    }

    async fn tell_balancer(&self) -> Result<()> {
        balancer::set_servers(&match &self.source {
            Source::State(access) => access.addresses()?,
            Source::ControlPlane(client) => client.addresses().await?,
        })
    }

    pub(crate) async fn serve_joins(&self) -> Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, ports::JOIN)).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {}", ports::JOIN))?;
        join::service::spawn(
            listener,
            self.access()?.0.clone(),
            self.context.aws.clone(),
            &self.context.identity.account,
        )
    }

    pub(crate) async fn prepare_host(&self) -> Result<()> {
        let etcd = self.etcd().unwrap_or_default();
        let devices: Vec<_> = etcd.iter().filter_map(|etcd| etcd.device().ok()).collect();
        host::prepare(&self.config, &self.context.metadata, &devices).await
    }

    pub(crate) async fn install_assets(&self) -> Result<()> {
        self.download(self.config.programs(), route::ASSETS).await?;
        self.start_runtime().await
    }

    pub(crate) async fn install_tools(&self) -> Result<()> {
        self.download(self.config.tools(), route::TOOLS).await?;
        tools::set_up(&self.config)
    }

    /// Downloads all at once. One failure does not stop the others, which a retry then skips. A
    /// worker gets its links from `route`.
    async fn download(&self, programs: impl Iterator<Item = Program>, route: &str) -> Result<()> {
        let assets = programs.map(|program| self.config.versions.asset(program, Arch::HOST));
        let missing: Vec<_> = assets.filter(|asset| !install::is_installed(asset)).collect();
        let results = match &self.source {
            _ if missing.is_empty() => return Ok(()),
            Source::State(access) => {
                join_all(missing.iter().map(|asset| access.install(asset))).await
            }
            Source::ControlPlane(client) => {
                let links: Links = client.ask(route, &self.context.request().await?).await?;
                let http = install::http()?;
                join_all(missing.iter().map(|asset| install::from_link(asset, &links, &http))).await
            }
        };
        results.into_iter().collect()
    }

    /// Starts containerd and the hooks, which may name the kubelet's unit.
    async fn start_runtime(&self) -> Result<()> {
        files::create_folder(node::KUBELET_DROP_INS)?;
        files::create_folder(node::STATIC_PODS)?;
        let containerd = containerd::service(&self.config)?;
        let mut changed = self.kubelet().install()?;
        let stale = if self.config.host.containerd.skip_install {
            // The image's own may have started before its configuration was written.
            files::write_all(&containerd.files)?
        } else {
            tools::put_on_path("ctr")?;
            changed |= containerd.install()?;
            changed
        };
        if changed || stale {
            systemd::systemctl(["daemon-reload"]).await?;
        }
        hooks::start(&self.config.host.hooks).await?;
        containerd.launch(stale).await
    }

    pub(crate) async fn attach_volumes(&self) -> Result<()> {
        let clusters = self.etcd()?;
        let attached =
            clusters.iter().map(|etcd| etcd.attach(&self.context.aws, &self.instance().id));
        join_all(attached).await.into_iter().collect()
    }

    pub(crate) async fn start_etcd(&self) -> Result<()> {
        self.certify_control_plane()?;
        if self.config.adoption().is_some() {
            adoption::name_peers(self).await?;
        }
        let (clusters, (access, _)) = (self.etcd()?, self.access()?);
        let started = clusters.iter().map(|etcd| etcd.start(&access.store));
        join_all(started).await.into_iter().collect()
    }

    pub(crate) async fn start_control_plane(&self) -> Result<()> {
        let (access, plane) = self.access()?;
        let is_control_plane = self.config.role == Role::ControlPlane;
        self.certify_control_plane()?;
        let users = if plane.custom_encryption {
            let secret = access.store.secret(state::ENCRYPTION_CONFIG).await?;
            Some(
                secret
                    .context(
                        "encryptionConfig is set, so run `kelson create secret encryptionconfig`",
                    )?
                    .value,
            )
        } else {
            None
        };
        let plaintext = match plane.adoption {
            Some(_) => Plaintext::Written,
            None if access.keys.reads_plaintext => Plaintext::Read,
            None => Plaintext::Refused,
        };
        let encryption =
            encryption::config(access.keys.for_secrets(), users.as_deref(), plaintext)?;
        let has_every_member = is_control_plane && self.etcd()?.len() == plane.etcd.len();
        let etcd = if has_every_member {
            vec![IpAddr::from(Ipv4Addr::LOCALHOST)]
        } else {
            access.addresses()?
        };
        let api_server = control_plane::api_server(
            &self.config,
            plane,
            self.instance().address,
            &etcd,
            encryption,
        );
        systemd::start(&[api_server]).await?;
        systemd::wait_until("kube-apiserver", || access.api_is_ready()).await?;
        if is_control_plane {
            let controllers = [
                control_plane::controller_manager(&self.config, plane),
                control_plane::scheduler(&self.config, plane),
            ];
            systemd::start(&controllers).await?;
            access.grant_kubelet_access().await?;
            // kOps' kubelets make their own Nodes.
            if plane.adoption.is_none() {
                nodes::forbid_registration(&access.api).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn enter_service(&self) -> Result<()> {
        let pool = self.config.warm_pool.as_ref().context("the group has no warm pool")?;
        warm_pool::enter_service(self.context, pool).await
    }

    pub(crate) async fn join(&self) -> Result<()> {
        let (ca, admission): (_, Admission) = match &self.source {
            Source::State(access) => {
                let (roster, name) = (access.roster(), &self.config.group);
                let group = roster
                    .groups
                    .get(name)
                    .with_context(|| format!("the roster has no group {name}"))?;
                (
                    access.keys.cluster.bundle(),
                    access.admit(self.instance(), group, &self.context.key.public()?).await?,
                )
            }
            Source::ControlPlane(client) => {
                (client.ca.clone(), client.ask(route::JOIN, &self.context.request().await?).await?)
            }
        };
        files::write_all(&[
            File::public(Pem::CA.certificate(), ca),
            File::public(Pem::NODE.certificate(), admission.kubelet_client),
            File::public(Pem::KUBELET_SERVER.certificate(), admission.kubelet_server),
            File::public(Pem::KUBE_PROXY.certificate(), admission.kube_proxy),
        ])?;
        if let Some(docker_config) = admission.docker_config {
            File::private(paths::DOCKER_CONFIG, docker_config.expose()).write()?;
        }
        balancer::set_fallback(admission.api_fallback)?;
        let limit = admission.max_pods.and_then(|most| node::pod_limit(&self.config.kubelet, most));
        if let Some(limit) = limit {
            limit.write()?;
        }
        kernel::reserve_node_ports(admission.node_ports.as_deref(), &self.config.host.sysctls)
    }

    pub(crate) async fn start_kubelet(&self) -> Result<()> {
        self.tell_balancer().await?;
        balancer::reach_api().await?;
        kernel::masquerade(&self.config.network).await?;
        sandbox_image::pull(&self.context.aws.config, &self.config).await?;
        let sizes_conntrack = kernel::is_writable("net.netfilter.nf_conntrack_max");
        let kube_proxy = self.config.kube_proxy.as_ref();
        let mut services = vec![balancer::service(), self.kubelet()];
        services.extend(
            kube_proxy.map(|users| {
                node::kube_proxy(&self.config, users, self.instance(), sizes_conntrack)
            }),
        );
        systemd::start(&services).await?;

        // The controllers are watched here too, so that the kubelet need not wait for that.
        let mut units = vec!["containerd"];
        units.extend(services.iter().map(|service| service.name.as_str()));
        if self.config.role == Role::ControlPlane {
            units.extend([Pem::CONTROLLER_MANAGER.0, Pem::SCHEDULER.0]);
        }
        join_all(units.into_iter().map(systemd::settle)).await.into_iter().collect()
    }

    fn kubelet(&self) -> Service {
        // systemd-resolved's stub is on the loopback, where a pod would find itself.
        let upstream = "/run/systemd/resolve/resolv.conf";
        let resolv_conf = if Path::new(upstream).exists() { upstream } else { "/etc/resolv.conf" };
        node::kubelet(&self.config, self.instance(), resolv_conf)
    }

    fn certify_control_plane(&self) -> Result<()> {
        let (access, _) = self.access()?;
        certificates::write_control_plane(
            &access.keys,
            &self.config,
            self.instance().address,
            &access.roster(),
        )
    }

    /// This node's member of each etcd cluster in which it has one.
    pub(crate) fn etcd(&self) -> Result<Vec<LocalMember<'_>>> {
        let (access, plane) = self.access()?;
        plane
            .etcd
            .iter()
            .filter_map(|cluster| {
                LocalMember::new(cluster, &access.roster(), &self.config).transpose()
            })
            .collect()
    }

    pub(crate) fn access(&self) -> Result<(&Arc<ClusterAccess>, &ControlPlane)> {
        match (&self.source, &self.config.control_plane) {
            (Source::State(access), Some(plane)) => Ok((access, plane)),
            _ => anyhow::bail!(WRONG_ROLE),
        }
    }

    pub(crate) fn instance(&self) -> &Instance {
        &self.context.identity.instance
    }
}
