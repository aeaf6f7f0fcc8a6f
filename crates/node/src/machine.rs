//! What each boot step does on this machine.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use kelson_protocol::config::ControlPlane;
use kelson_protocol::join::{Admission, Instance, Links, route};
use kelson_protocol::steps::StepId;
use kelson_protocol::{Arch, NodeConfig, Role, Roster, ports, state};
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::components::{containerd, control_plane, encryption, node};
use crate::etcd::Etcd;
use crate::host::{self, hooks, kernel};
use crate::join::client::Members;
use crate::member::{Keyholder, certificates};
use crate::origin::Origin;
use crate::paths::{self, Pem};
use crate::system::files::{self, File};
use crate::system::systemd::{self, Service};
use crate::{balancer, install, join, warm_pool};

/// Where a machine's assets and certificates come from.
pub(crate) enum Source<'a> {
    State(Arc<Keyholder>),
    Members(&'a Members),
}

/// A machine with its configuration.
pub(crate) struct Machine<'a> {
    pub(crate) origin: &'a Origin,
    pub(crate) config: NodeConfig,
    pub(crate) source: Source<'a>,
}

impl Machine<'_> {
    /// Makes one attempt at a step.
    pub(crate) async fn run(&self, step: StepId) -> Result<()> {
        match step {
            // These come before there is a `Machine`.
            StepId::FetchAgent | StepId::ReadConfig | StepId::ReceiveKeys | StepId::DeliverKeys => {
                Ok(())
            }
            StepId::ServeJoins => self.serve_joins().await,
            StepId::PrepareHost => {
                let etcd = self.etcd().unwrap_or_default();
                let devices: Vec<_> = etcd.iter().filter_map(|etcd| etcd.device().ok()).collect();
                host::prepare(&self.config, &self.origin.metadata, &devices).await
            }
            StepId::InstallAssets => {
                self.download().await?;
                self.start_runtime().await
            }
            StepId::AttachVolumes => self.attach_volumes().await,
            StepId::StartEtcd => self.start_etcd().await,
            StepId::StartControlPlane => self.start_control_plane().await,
            StepId::EnterService => {
                let pool = self.config.warm_pool.as_ref().context("the group has no warm pool")?;
                warm_pool::enter_service(self.origin, pool).await
            }
            StepId::Join => self.join().await,
            StepId::StartKubelet => self.start_kubelet().await,
        }
    }

    /// Renews every certificate on the machine.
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
    pub(crate) async fn follow_members(&self) {
        let period = Duration::from_secs(if self.config.role.serves_api() { 10 } else { 60 });
        let mut followed = self.keyholder().ok().map(|(member, _)| member.roster());
        loop {
            sleep(period).await;
            if let Err(error) = self.catch_up(&mut followed).await {
                tracing::warn!("cannot learn who the members are: {error:#}");
            }
        }
    }

    /// `followed` is the roster that the machine last agreed with.
    async fn catch_up(&self, followed: &mut Option<Arc<Roster>>) -> Result<()> {
        if let Source::State(member) = &self.source {
            member.refresh_roster().await?;
            let roster = member.roster();
            if let Some(before) = followed {
                if roster.api_names != before.api_names {
                    self.certify_control_plane()?;
                }
                // Unlike a member, this API server reaches etcd at the members' addresses.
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
        balancer::set_members(&match &self.source {
            Source::State(member) => member.addresses()?,
            Source::Members(members) => members.addresses().await?,
        })
    }

    async fn serve_joins(&self) -> Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, ports::JOIN)).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {}", ports::JOIN))?;
        join::service::spawn(
            listener,
            self.keyholder()?.0.clone(),
            self.origin.aws.clone(),
            &self.origin.identity.account,
        )
    }

    /// Downloads all at once. One failure does not stop the others, which a retry then skips.
    async fn download(&self) -> Result<()> {
        let assets =
            self.config.programs().map(|program| self.config.versions.asset(program, Arch::HOST));
        let missing: Vec<_> = assets.filter(|asset| !install::is_installed(asset)).collect();
        let results = match &self.source {
            _ if missing.is_empty() => return Ok(()),
            Source::State(member) => {
                join_all(missing.iter().map(|asset| member.install(asset))).await
            }
            Source::Members(members) => {
                let links: Links =
                    members.ask(route::ASSETS, &self.origin.request().await?).await?;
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
            changed |= containerd.install()?;
            changed
        };
        if changed || stale {
            systemd::systemctl(["daemon-reload"]).await?;
        }
        hooks::start(&self.config.host.hooks).await?;
        containerd.launch(stale).await
    }

    async fn attach_volumes(&self) -> Result<()> {
        let clusters = self.etcd()?;
        let attached =
            clusters.iter().map(|etcd| etcd.attach(&self.origin.aws, &self.instance().id));
        join_all(attached).await.into_iter().collect()
    }

    async fn start_etcd(&self) -> Result<()> {
        self.certify_control_plane()?;
        let (clusters, (member, _)) = (self.etcd()?, self.keyholder()?);
        let started = clusters.iter().map(|etcd| etcd.start(&member.store));
        join_all(started).await.into_iter().collect()
    }

    async fn start_control_plane(&self) -> Result<()> {
        let (member, plane) = self.keyholder()?;
        let is_member = self.config.role == Role::ControlPlane;
        self.certify_control_plane()?;
        let users = if plane.custom_encryption {
            let secret = member.store.secret(state::ENCRYPTION_CONFIG).await?;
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
        let encryption = encryption::config(&member.keys.encryption, users.as_deref())?;
        let has_every_seat = is_member && self.etcd()?.len() == plane.etcd.len();
        let etcd = if has_every_seat {
            vec![IpAddr::from(Ipv4Addr::LOCALHOST)]
        } else {
            member.addresses()?
        };
        let api_server = control_plane::api_server(
            &self.config,
            plane,
            self.instance().address,
            &etcd,
            encryption,
        );
        systemd::start(&[api_server]).await?;
        systemd::wait_until("kube-apiserver", || member.api_is_ready()).await?;
        if is_member {
            let controllers = [
                control_plane::controller_manager(&self.config, plane),
                control_plane::scheduler(&self.config, plane),
            ];
            systemd::start(&controllers).await?;
            member.grant_kubelet_access().await?;
        }
        Ok(())
    }

    async fn join(&self) -> Result<()> {
        let (ca, admission): (_, Admission) = match &self.source {
            Source::State(member) => {
                let (roster, name) = (member.roster(), &self.config.group);
                let group = roster
                    .groups
                    .get(name)
                    .with_context(|| format!("the roster has no group {name}"))?;
                (
                    member.keys.cluster.bundle(),
                    member.admit(self.instance(), group, &self.origin.key.public()?).await?,
                )
            }
            Source::Members(members) => {
                (members.ca.clone(), members.ask(route::JOIN, &self.origin.request().await?).await?)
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
        let limit = admission.max_pods.and_then(|most| node::pod_limit(&self.config.kubelet, most));
        if let Some(limit) = limit {
            limit.write()?;
        }
        Ok(())
    }

    async fn start_kubelet(&self) -> Result<()> {
        self.tell_balancer().await?;
        balancer::reach_api().await?;
        kernel::masquerade(&self.config.network).await?;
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
        let (member, _) = self.keyholder()?;
        certificates::write_control_plane(
            &member.keys,
            &self.config,
            self.instance().address,
            &member.roster(),
        )
    }

    /// The etcd clusters in which this member has a seat.
    pub(crate) fn etcd(&self) -> Result<Vec<Etcd<'_>>> {
        let (member, plane) = self.keyholder()?;
        plane
            .etcd
            .iter()
            .filter_map(|cluster| {
                Etcd::new(cluster, &member.roster(), &self.config.group).transpose()
            })
            .collect()
    }

    pub(crate) fn keyholder(&self) -> Result<(&Arc<Keyholder>, &ControlPlane)> {
        match (&self.source, &self.config.control_plane) {
            (Source::State(member), Some(plane)) => Ok((member, plane)),
            _ => {
                anyhow::bail!("the user data and the configuration disagree on the machine's role")
            }
        }
    }

    pub(crate) fn instance(&self) -> &Instance {
        &self.origin.identity.instance
    }
}
