//! TLS under the cluster's own authorities.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use kelson_protocol::pki::Credential;
use reqwest::{Certificate, Client, Identity};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::paths::Pem;

pub(crate) fn acceptor(credential: &Credential) -> Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_slice(credential.certificate.as_bytes())?;
    let key = PrivateKeyDer::from_pem_slice(credential.key.expose().as_bytes())?;
    let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

/// The client's side of TLS, which trusts only the certificates in the PEM `authorities`.
pub(crate) fn connector(authorities: &str) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(authorities.as_bytes()) {
        roots.add(certificate?)?;
    }
    let config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(TlsConnector::from(Arc::new(config)))
}

/// A client that trusts only `authority`, and presents `identity` as its files are now.
pub(crate) fn mutual_tls(authority: Pem, identity: Pem) -> Result<Client> {
    let read = |path: String| std::fs::read(&path).with_context(|| format!("cannot read {path}"));
    let identity = [read(identity.certificate())?, read(identity.key())?].concat();
    Ok(Client::builder()
        .no_proxy()
        .tls_certs_only(Certificate::from_pem_bundle(&read(authority.certificate())?)?)
        .identity(Identity::from_pem(&identity)?)
        .connect_timeout(Duration::from_secs(2))
        .build()?)
}
