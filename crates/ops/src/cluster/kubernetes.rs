//! A client of a cluster's Kubernetes API, and the reads that operations make there.

use std::fmt::Debug;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use kelson_protocol::pki::Authority;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;
use url::Url;

use super::certificate::Certificate;
use super::kubeconfig::{Entry, User, standalone};
use crate::{Error, Result};

/// A name that every API server's certificate has, wherever it is reached.
const UNIVERSAL_NAME: &str = "kubernetes.default";
/// The lifetime of the certificate with which kelson itself calls the API. It never leaves memory.
const OWN_LIFETIME: Duration = Duration::from_hours(24);
/// A load balancer with no healthy target accepts no connection, and refuses none.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const PAGE: u32 = 500;

#[derive(Clone, Debug)]
pub(crate) enum ApiEndpoint {
    Own(Url),
    /// Through something that its certificate may not name, such as a tunnel.
    Override(Url),
}

impl ApiEndpoint {
    fn url(&self) -> &str {
        let (Self::Own(url) | Self::Override(url)) = self;
        url.as_str().trim_end_matches('/')
    }

    pub(super) fn entry(&self, name: &str, authority: String, user: User) -> Entry {
        Entry {
            name: name.to_owned(),
            server: self.url().to_owned(),
            server_name: matches!(self, Self::Override(_)).then(|| UNIVERSAL_NAME.to_owned()),
            authority,
            user,
        }
    }
}

#[derive(Clone)]
pub struct Kubernetes {
    client: Arc<Mutex<Client>>,
    /// What makes the client anew when a plugin's certificate runs out.
    config: Option<Arc<Config>>,
    url: String,
}

impl Kubernetes {
    /// Connects as an administrator, with a certificate from the cluster's own `authority`.
    /// `trusted` has the certificates by which the API is known.
    pub(crate) async fn as_admin(
        endpoint: &ApiEndpoint,
        trusted: String,
        authority: &Authority,
    ) -> Result<Self> {
        let user = User::Certificate(Certificate::of_admin(OWN_LIFETIME).issue(authority)?);
        Self::to(&endpoint.entry("kelson", trusted, user)).await
    }

    /// Fails unless the cluster's API is at `endpoint`. It takes no credentials: a refusal will do.
    pub(crate) async fn knock(endpoint: &ApiEndpoint, trusted: String) -> Result<()> {
        let stranger = Self::to(&endpoint.entry("kelson", trusted, User::Unchanged)).await?;
        match stranger.client().apiserver_version().await {
            Ok(_) | Err(kube::Error::Api(_)) => Ok(()),
            Err(silence) => Err(stranger.failed("reach the API")(silence)),
        }
    }

    async fn to(entry: &Entry) -> Result<Self> {
        let kubeconfig = serde_json::from_value(standalone(entry)).map_err(Error::connect)?;
        Self::connect(kubeconfig, None, None).await
    }

    /// Whether the files that `kubectl` reads have credentials for the context `name`.
    pub(crate) fn has_context(name: &str) -> bool {
        let Ok(kubeconfig) = kube::config::Kubeconfig::read() else { return false };
        let context = kubeconfig.contexts.iter().find(|context| context.name == name);
        let user = context.and_then(|it| it.context.as_ref()?.user.as_ref());
        kubeconfig.auth_infos.iter().any(|it| Some(&it.name) == user)
    }

    /// Connects as the context `name` of a kubeconfig file, or of those that `kubectl` reads. With
    /// `url`, the API is reached there.
    pub(crate) async fn from_kubeconfig(
        path: Option<&Path>,
        name: &str,
        url: Option<Url>,
    ) -> Result<Self> {
        use kube::config::Kubeconfig;
        let kubeconfig = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        Self::connect(kubeconfig.map_err(Error::connect)?, Some(name.to_owned()), url).await
    }

    async fn connect(
        kubeconfig: kube::config::Kubeconfig,
        context: Option<String>,
        url: Option<Url>,
    ) -> Result<Self> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let mut config =
            Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(Error::connect)?;
        if let Some(url) = url {
            config.cluster_url = url.as_str().parse().map_err(Error::connect)?;
            config.tls_server_name = Some(UNIVERSAL_NAME.to_owned());
        }
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.read_timeout = Some(READ_TIMEOUT);
        // The client is built without support for proxies, and `HTTPS_PROXY` would fail it outright.
        config.proxy_url = None;
        // Callers poll, and have their own deadlines.
        config.default_retry = false;
        let url = config.cluster_url.to_string();
        let client = Client::try_from(config.clone()).map_err(Error::connect)?;
        Ok(Self { client: Arc::new(client.into()), config: Some(config.into()), url })
    }

    #[cfg(test)]
    pub(crate) fn scripted(api: axum::Router) -> Self {
        let client = Arc::new(Client::new(api, "default").into());
        Self { client, config: None, url: "https://scripted".to_owned() }
    }

    pub async fn version(&self) -> Result<String> {
        let info = self.client().apiserver_version().await;
        Ok(info.map_err(self.failed("read the version"))?.git_version)
    }

    pub(crate) fn client(&self) -> Client {
        let mut client = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        if client.valid_until().is_some_and(|end| end <= Timestamp::now())
            && let Some(Ok(renewed)) = self.config.as_deref().cloned().map(Client::try_from)
        {
            *client = renewed;
        }
        client.clone()
    }

    /// The objects of every namespace that match `params` and that `keep` wants. They are read a
    /// page at a time, so a large cluster costs little memory.
    pub(crate) async fn list<K>(
        &self,
        params: ListParams,
        keep: impl Fn(&K) -> bool,
    ) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let listed = pages(&Api::all(self.client()), params, keep).await;
        listed.map_err(self.failed(format!("list {}", K::plural(&()))))
    }

    /// The objects of a kind that an add-on defines. There are none until it has.
    pub(crate) async fn list_custom(&self, kind: &ApiResource) -> Result<Vec<DynamicObject>> {
        match pages(&Api::all_with(self.client(), kind), ListParams::default(), |_| true).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            listed => listed.map_err(self.failed(format!("list {}", kind.plural))),
        }
    }

    pub(crate) fn failed(&self, action: impl Into<String>) -> impl FnOnce(kube::Error) -> Error {
        |source| Error::Kubernetes {
            action: action.into(),
            url: self.url.clone(),
            source: Box::new(source),
        }
    }
}

async fn pages<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    params: ListParams,
    keep: impl Fn(&K) -> bool,
) -> kube::Result<Vec<K>> {
    let (mut params, mut kept) = (params.limit(PAGE), Vec::new());
    loop {
        let page = api.list(&params).await?;
        kept.extend(page.items.into_iter().filter(&keep));
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(kept),
        }
    }
}
