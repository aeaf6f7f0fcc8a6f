//! The way to the API of a cluster that stays on kOps.

use url::Url;

use super::{KopsCluster, store};
use crate::cluster::{ApiEndpoint, Kubernetes};
use crate::{Error, Result};

impl KopsCluster {
    /// Connects as the kubeconfig's user. Only where there is none is the CA's key read, and only
    /// once the API has answered.
    pub(crate) async fn connect(&self) -> Result<&Kubernetes> {
        let connect = async || match self.as_user().await {
            Some(kubernetes) => kubernetes,
            None => self.as_admin().await,
        };
        self.kubernetes.get_or_try_init(|| Box::pin(connect())).await
    }

    pub(super) async fn as_user(&self) -> Option<Result<Kubernetes>> {
        let (access, name) = (&self.access, self.opener.context_name(self.stored.name()));
        if !access.use_kubeconfig && !Kubernetes::has_context(&name) {
            return None;
        }
        Some(
            Kubernetes::from_kubeconfig(access.kubeconfig.as_deref(), &name, access.url.clone())
                .await,
        )
    }

    async fn as_admin(&self) -> Result<Kubernetes> {
        let export = format!("`kops export kubeconfig {} --admin` adds one", self.stored.name());
        let without = |why: String| {
            Error::other(format!("the kubeconfig has no user for the cluster, and {why}; {export}"))
        };
        let trusted =
            self.stored.cluster_ca().ok_or_else(|| without("its CA is not known".into()))?;
        let endpoint = self.answering(trusted).await?;
        let place = self.stored.cluster_keyset();
        let keyset =
            store::object(&self.store, &place).await.map_err(|error| without(error.in_short()))?;
        let authority = kelson_kops::signer(&keyset)
            .ok_or_else(|| without(format!("{place} has no key that signs")))?;
        Kubernetes::as_admin(&endpoint, trusted.to_owned(), &authority).await
    }

    /// The first of the API's addresses at which it answers.
    async fn answering(&self, trusted: &str) -> Result<ApiEndpoint> {
        let mut silence = Error::other("no control-plane node is running");
        for url in self.addresses().await? {
            // kOps' certificate names neither the load balancer nor a machine in every cluster.
            let endpoint = ApiEndpoint::Override(url);
            match Kubernetes::knock(&endpoint, trusted.to_owned()).await {
                Ok(()) => return Ok(endpoint),
                Err(error) => silence = error,
            }
        }
        Err(silence)
    }

    async fn addresses(&self) -> Result<Vec<Url>> {
        if let Some(url) = &self.access.url {
            return Ok(vec![url.clone()]);
        }
        let (name, mut urls) = (self.stored.name(), Vec::new());
        let deployed = self.cloud.observer(name).ways_in().await?;
        for (host, port) in self.stored.api(&deployed) {
            let own = Url::parse(&format!("https://{host}:{port}")).map_err(Error::connect)?;
            urls.push(self.opener.environment.api_url(name, &own).await?.unwrap_or(own));
        }
        Ok(urls)
    }
}
