//! What a machine that serves the API does with the state and the cluster's keys.

pub(crate) mod certificates;
pub(crate) mod leader;
pub(crate) mod nodes;
pub(crate) mod pod_limits;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kelson_protocol::adoption::internal_host;
use kelson_protocol::assets::Asset;
use kelson_protocol::join::{Admission, Instance};
use kelson_protocol::pki::{Keys, PublicKey};
use kelson_protocol::roster::Group;
use kelson_protocol::{NodeConfig, Roster, Sha256, ports, state};
use kelson_store::{Sealer, Store};
use kube::api::{Api, Patch, PatchParams};
use serde_json::json;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::time::{Instant, sleep};

use self::pod_limits::PodLimits;
use crate::system::files;
use crate::{install, paths};

/// The keys, the roster and the API client with which a machine that serves the API certifies and
/// admits Nodes, and stocks their assets.
pub(crate) struct ClusterAccess {
    pub(crate) store: Store,
    pub(crate) keys: Keys,
    /// This machine's own API server, with every right.
    pub(crate) api: kube::Client,
    /// Present where pods take addresses of the VPC.
    pod_limits: Option<PodLimits>,
    node_ports: Option<String>,
    api_fallback: Option<String>,
    region: String,
    roster: watch::Sender<Arc<Roster>>,
    http: reqwest::Client,
    stocked: Mutex<HashMap<Asset, Arc<Mutex<Option<Sha256>>>>>,
}

impl ClusterAccess {
    /// Reads the roster, and the keys unless the machine has `received` them.
    pub(crate) async fn load(store: &Store, received: Option<Keys>, region: &str) -> Result<Self> {
        let keys = async {
            match received {
                Some(keys) => Ok(keys),
                None => store.keys().await,
            }
        };
        let (keys, roster) = tokio::join!(keys, read_roster(store));
        let keys = keys?;
        files::create_folder(paths::DOWNLOADS)?;
        let api = local_api(&keys)?;
        Self::new(store.clone(), keys, roster?, api, region)
    }

    pub(crate) fn new(
        store: Store,
        keys: Keys,
        roster: Roster,
        api: kube::Client,
        region: &str,
    ) -> Result<Self> {
        let roster = watch::Sender::new(Arc::new(roster));
        Ok(Self {
            store,
            keys,
            api,
            pod_limits: None,
            node_ports: None,
            api_fallback: None,
            region: region.to_owned(),
            roster,
            http: install::http()?,
            stocked: Mutex::default(),
        })
    }

    /// Has each [`Admission`] say how many pods the machine has addresses for.
    pub(crate) fn limiting_pods(self, pod_limits: Option<PodLimits>) -> Self {
        Self { pod_limits, ..self }
    }

    /// Has each [`Admission`] name the node ports that the API server of `config` gives out, and
    /// where the API will be if an adoption is reverted.
    pub(crate) fn configured_by(self, config: &NodeConfig) -> Self {
        let plane = config.control_plane.as_ref();
        let range = plane.and_then(|plane| plane.api_server.flag("service-node-port-range"));
        let api_fallback = config.adoption().map(|_| internal_host("api", &config.cluster));
        Self { node_ports: range.map(str::to_owned), api_fallback, ..self }
    }

    pub(crate) fn roster(&self) -> Arc<Roster> {
        self.roster.borrow().clone()
    }

    pub(crate) async fn refresh_roster(&self) -> Result<()> {
        self.roster.send_replace(Arc::new(read_roster(&self.store).await?));
        Ok(())
    }

    pub(crate) fn addresses(&self) -> Result<Vec<IpAddr>> {
        let parse = |address: &str| {
            address
                .parse()
                .with_context(|| format!("`{address}` is not a control-plane node's address"))
        };
        self.roster().control_plane.iter().map(|node| parse(&node.address)).collect()
    }

    /// Sees that the state holds `asset`. Those who ask at once share one copy from upstream.
    pub(crate) async fn stock(&self, asset: &Asset) -> Result<Sha256> {
        let mut stocked = self.turn_for(asset).await;
        if let Some(hash) = *stocked {
            return Ok(hash);
        }
        Ok(*stocked.insert(
            self.store
                .ensure_asset(asset, self.sealer(), &self.http, Path::new(paths::DOWNLOADS))
                .await?,
        ))
    }

    /// Installs an asset on this machine, unless it is there, and sees that the state holds it.
    pub(crate) async fn install(&self, asset: &Asset) -> Result<()> {
        if install::is_installed(asset) {
            return Ok(());
        }
        let mut stocked = self.turn_for(asset).await;
        *stocked = Some(
            self.store
                .fetch_asset(asset, self.sealer(), &self.http, &install::download_path(asset)?)
                .await?,
        );
        drop(stocked);
        install::install(asset).await
    }

    fn sealer(&self) -> Sealer<'_> {
        Sealer::Node(&self.keys)
    }

    /// The right to copy `asset`, with its hash if the state is known to hold it.
    async fn turn_for(&self, asset: &Asset) -> OwnedMutexGuard<Option<Sha256>> {
        let stocked = self.stocked.lock().await.entry(asset.clone()).or_default().clone();
        stocked.lock_owned().await
    }

    pub(crate) async fn api_is_ready(&self) -> Result<()> {
        let request = http::Request::get("/readyz").body(Vec::new())?;
        let answer =
            tokio::time::timeout(Duration::from_secs(5), self.api.request_text(request)).await;
        answer.context("it does not answer")?.map(drop).map_err(|error| match error {
            // The answer lists dozens of checks, of which only the failing ones say anything.
            kube::Error::Api(status) => {
                let failing: Vec<_> = status
                    .message
                    .split("[-]")
                    .skip(1)
                    .filter_map(|check| check.split(' ').next())
                    .collect();
                anyhow::anyhow!("it answers {} ({})", status.code, failing.join(", "))
            }
            error => error.into(),
        })
    }

    /// Waits a while for the API server, so that a new cluster's workers join the moment it is up.
    pub(crate) async fn wait_for_api(&self) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(15);
        loop {
            match self.api_is_ready().await {
                Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(500)).await,
                ready => return ready.context("the control-plane node's API server is not ready"),
            }
        }
    }

    /// Lets API servers into kubelets, for `kubectl logs` and `exec`.
    pub(crate) async fn grant_kubelet_access(&self) -> Result<()> {
        const NAME: &str = "kelson:kubelet-api";
        const GROUP: &str = "rbac.authorization.k8s.io";
        let binding = json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": NAME},
            "roleRef": {"apiGroup": GROUP, "kind": "ClusterRole", "name": "system:kubelet-api-admin"},
            "subjects": [{"apiGroup": GROUP, "kind": "User", "name": certificates::KUBELET_API_USER}],
        });
        let bindings = Api::<ClusterRoleBinding>::all(self.api.clone());
        bindings.patch(NAME, &PatchParams::apply("kelson").force(), &Patch::Apply(binding)).await?;
        Ok(())
    }

    /// Makes `instance` a Node, and certifies `key` as that Node's.
    pub(crate) async fn admit(
        &self,
        instance: &Instance,
        group: &Group,
        key: &PublicKey,
    ) -> Result<Admission> {
        let docker_config = self.store.secret(state::DOCKER_CONFIG).await?;
        let docker_config =
            docker_config.map(|secret| String::from_utf8_lossy(&secret.value).into_owned().into());
        let max_pods = match &self.pod_limits {
            Some(limits) => Some(limits.of(&instance.instance_type).await?),
            None => None,
        };
        nodes::register(&self.api, instance, group, &self.region).await?;
        let certified = certificates::for_node(&self.keys, &self.roster(), instance, key)?;
        let (node_ports, api_fallback) = (self.node_ports.clone(), self.api_fallback.clone());
        Ok(Admission { docker_config, max_pods, node_ports, api_fallback, ..certified })
    }
}

pub(crate) async fn read_roster(store: &Store) -> Result<Roster> {
    let key = store.location().roster();
    store
        .bucket()
        .get_json(&key)
        .await?
        .with_context(|| format!("{} is missing", store.bucket().url(&key)))
}

fn local_api(keys: &Keys) -> Result<kube::Client> {
    let credential = keys.admin("kelson-agent", Timestamp::now(), certificates::IN_MEMORY)?;
    let mut config = kube::Config::new(format!("https://127.0.0.1:{}", ports::API).parse()?);
    let authorities = pem::parse_many(keys.cluster.bundle())?;
    config.root_cert = Some(authorities.into_iter().map(pem::Pem::into_contents).collect());
    config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(credential.certificate));
    config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(credential.key.expose()).into());
    config.read_timeout = Some(Duration::from_mins(1));
    Ok(config.try_into()?)
}
