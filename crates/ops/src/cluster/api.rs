//! The way to an open cluster's API: for kelson's own calls, and for the user's kubeconfig.

use std::path::PathBuf;
use std::time::Duration;

use kelson_model::{Attr, Known, Model, api_port, late};
use url::Url;

use super::certificate::Certificate;
use super::kubeconfig::{Kubeconfig, User};
use super::kubernetes::{ApiEndpoint, Kubernetes};
use super::login::Login;
use super::open::OpenCluster;
use super::opener::Opener;
use crate::error::APPLY_FIRST;
use crate::{Error, Event, Result, Session};

#[derive(Clone, Debug, Default)]
pub struct KubeconfigOptions {
    pub path: Option<PathBuf>,
    /// A user of that file for the context to act as.
    pub user: Option<String>,
    pub login: Option<Login>,
    /// The lifetime of an administrator's certificate to add. Zero adds none.
    pub admin: Option<Duration>,
    /// The lifetime to take for want of `admin`, unless the context's credentials last.
    pub default_admin: Option<Duration>,
}

impl OpenCluster {
    pub async fn connect(&self) -> Result<Kubernetes> {
        if self.access.use_kubeconfig {
            return self.connect_as_user().await;
        }
        let endpoint = match self.endpoint(self.nearest_address()).await? {
            // The certificates of kOps' machines need not name the load balancer.
            ApiEndpoint::Own(url) if self.state.is_being_adopted() => ApiEndpoint::Override(url),
            endpoint => endpoint,
        };
        let authority = &self.keys().await?.cluster;
        Kubernetes::as_admin(&endpoint, authority.bundle(), authority).await
    }

    /// A client with the user's own credentials, for a command that reads no private key.
    pub async fn connect_as_user(&self) -> Result<Kubernetes> {
        let (path, name) = (self.access.kubeconfig.as_deref(), self.context_name());
        Kubernetes::from_kubeconfig(path, &name, self.access.url.clone()).await
    }

    /// Whoever may not read the keys may still have a context of their own.
    pub(crate) async fn connect_as_able(&self) -> Result<Kubernetes> {
        match self.connect().await {
            Err(Error::Store(denial)) if denial.is_denied() => self.connect_as_user().await,
            connected => connected,
        }
    }

    /// A client of the API, or none for a command that is to do without.
    pub(crate) async fn connect_unless(&self, cloud_only: bool) -> Result<Option<Kubernetes>> {
        if cloud_only { Ok(None) } else { self.connect().await.map(Some) }
    }

    /// Merges the cluster into the kubeconfig, and returns the file's path.
    pub async fn export(&self, session: &Session, options: &KubeconfigOptions) -> Result<PathBuf> {
        let (keys, name, endpoint) = (
            self.public_keys()?,
            self.context_name(),
            self.endpoint(self.published_address()).await?,
        );
        let path = options.path.as_deref();
        let has_lasting_user = Kubeconfig::open(path)?.has_lasting_user(&name);
        let lifetime = options.admin.or(options.default_admin.filter(|_| !has_lasting_user));
        let admin = lifetime.filter(|lifetime| !lifetime.is_zero()).map(Certificate::of_admin);
        let user = match (&options.user, options.login.clone().or(admin.map(Login::Certificate))) {
            (Some(user), _) => User::Named(user.clone()),
            (None, Some(login)) => self.user(&login).await?,
            (None, None) => User::Unchanged,
        };
        let entry = endpoint.entry(&name, keys.cluster.concat(), user);
        let file = Kubeconfig::change(path, |file| file.merge(&entry)).await?;
        session.emit(Event::Happened(&format!("kelson has set your kubectl context to {name}")));
        if file.user_of(&name).is_none() {
            session.emit(Event::Warning(
                "the context has no credentials; pass --auth-plugin or --admin, or --user with a \
                 user of the kubeconfig",
            ));
        }
        Ok(file.path().to_owned())
    }

    /// The API's URL, unless AWS has yet to choose a part of it.
    pub(crate) fn own_address(&self, model: &Model, known: &Known) -> Option<Url> {
        let of_a_node = || {
            let interface = model.groups.values().find_map(|it| it.interface.as_ref()?.key())?;
            Some((interface.late(Attr::PrivateIp), kelson_protocol::ports::API))
        };
        let public = model.api_host.clone().filter(|_| !self.access.internal);
        let (host, port) = public.map(|host| (host, api_port(&self.spec))).or_else(of_a_node)?;
        let host = Some(known.fill(&host)).filter(|host| late::mentioned(host).next().is_none())?;
        url(&host, port)
    }

    /// The way to the API, which is at its `own` address unless the user or the environment knows
    /// better.
    async fn endpoint(&self, own: impl Future<Output = Result<Url>>) -> Result<ApiEndpoint> {
        self.public_keys()?;
        if let Some(url) = &self.access.url {
            return Ok(ApiEndpoint::Override(url.clone()));
        }
        let own = Box::pin(own).await?;
        let detour = self.opener.environment.api_url(&self.spec.name, &own).await?;
        Ok(detour.map_or(ApiEndpoint::Own(own), ApiEndpoint::Override))
    }

    /// The load balancer's own name where there is one. Unlike a record's, the account can say
    /// whether it exists yet, and no resolver has heard it before.
    async fn nearest_address(&self) -> Result<Url> {
        if self.spec.api.load_balancer.is_some()
            && !self.access.internal
            && let Some(host) = self.cloud.api_balancer_host(&self.spec.name).await?
            && let Some(url) = url(&host, api_port(&self.spec))
        {
            return Ok(url);
        }
        self.published_address().await
    }

    async fn published_address(&self) -> Result<Url> {
        if let Some(address) = self.address.get() {
            return Ok(address.clone());
        }
        let found = self.find_address().await?;
        Ok(self.address.get_or_init(|| found).clone())
    }

    /// The account is read only if AWS chooses the address.
    async fn find_address(&self) -> Result<Url> {
        let model = self.model().await?;
        if let Some(address) = self.own_address(&model, &Known::default()) {
            return Ok(address);
        }
        let plan = kelson_model::diff(&model, &self.cloud.inventory(&model).await);
        self.own_address(&model, &plan.known).ok_or_else(|| {
            if !plan.blockers.is_empty() {
                return Error::Blocked(plan.blockers);
            }
            Error::hinted(format!("the API of {} has no address yet", self.spec.name), APPLY_FIRST)
        })
    }

    fn context_name(&self) -> String {
        self.opener.context_name(&self.spec.name)
    }
}

fn url(host: &str, port: u16) -> Option<Url> {
    Url::parse(&format!("https://{host}:{port}")).ok()
}

impl Opener {
    /// The cluster of kubectl's current context, if that is one of this environment's.
    pub fn current_cluster(&self) -> Option<String> {
        let file = Kubeconfig::open(None).ok()?;
        let suffix = self.environment.conditions().context_suffix;
        Some(file.current_context()?.strip_suffix(suffix)?.to_owned())
    }

    pub(crate) async fn forget(&self, session: &Session, cluster: &str) -> Result<()> {
        let name = self.context_name(cluster);
        if Kubeconfig::open(None)?.remove(&name) {
            Kubeconfig::change(None, |file| _ = file.remove(&name)).await?;
            session.emit(Event::Happened(&format!("Deleted kubectl config for {name}")));
        }
        Ok(())
    }

    pub(crate) fn context_name(&self, cluster: &str) -> String {
        format!("{cluster}{}", self.environment.conditions().context_suffix)
    }
}
