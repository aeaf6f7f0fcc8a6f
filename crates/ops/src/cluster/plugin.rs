//! The credential plugin: what kubectl gets each time that it runs kelson for a certificate.

use jiff::Timestamp;
use kelson_protocol::pki::{self, Credential};
use serde_json::{Value, json};

use super::certificate::Certificate;
use super::environment::variable;
use super::login::EXEC_API;
use super::opener::Opener;
use crate::files::Cache;
use crate::{Error, Result};

impl Opener {
    /// An `ExecCredential` for the cluster `name`. AWS is called only when the last certificate has
    /// less than a quarter of its life left.
    pub async fn exec_credential(&self, name: &str, wanted: &Certificate) -> Result<Value> {
        let request = variable("KUBERNETES_EXEC_INFO");
        let request: Value =
            request.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
        // The kubeconfig's authorities change with a rotation, and when a name is used again.
        let authorities = &request["spec"]["cluster"]["certificate-authority-data"];
        let store = self.state_url(None)?.map(|url| url.to_string());
        let folder = std::env::home_dir().map(|home| home.join(".kube/cache/kelson"));
        let cache = Cache::new(folder, &json!([store, name, wanted, authorities]));

        let renewal = |credential: &Credential| {
            pki::expiry(&credential.certificate)?.checked_sub(wanted.lifetime / 4).ok()
        };
        let credential = match cache.read().filter(|it| renewal(it) > Some(Timestamp::now())) {
            Some(cached) => cached,
            None => self.issue(name, wanted).await.inspect(|issued| cache.write(issued))?,
        };
        Ok(json!({
            "apiVersion": request["apiVersion"].as_str().unwrap_or(EXEC_API),
            "kind": "ExecCredential",
            "status": {
                "clientCertificateData": credential.certificate,
                "clientKeyData": credential.key.expose(),
                "expirationTimestamp": renewal(&credential).map(|at| format!("{at:.0}")),
            },
        }))
    }

    async fn issue(&self, name: &str, wanted: &Certificate) -> Result<Credential> {
        match self.store(name).await?.keys().await {
            Err(kelson_store::Error::Missing(url)) => Err(Error::hinted(
                format!("{name} has no keys at {url}"),
                "if the cluster is gone, `kubectl config delete-context` removes its context",
            )),
            keys => wanted.issue(&keys?.cluster),
        }
    }
}
