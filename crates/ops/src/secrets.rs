//! The secrets that users give a cluster. Each is checked first, since a bad one fails at boot.

use kelson_protocol::state::DOCKER_CONFIG;
use kelson_store::Store;
use serde_json::Value;

use crate::{Error, Result};

/// Stores the secret `name`. It may come before the cluster does.
pub async fn store_secret(
    store: &Store,
    name: &'static str,
    data: Vec<u8>,
    replace: bool,
) -> Result<()> {
    let verdict =
        if name == DOCKER_CONFIG { docker_config(&data) } else { encryption_config(&data) };
    verdict.map_err(|why| Error::BadSecret { name, why })?;
    let (_format_is_known, stored) = tokio::try_join!(store.read(), store.secret(name))?;
    match stored {
        Some(stored) if stored.value == data => Ok(()),
        Some(_) if !replace => Err(Error::SecretExists(name)),
        stored => Ok(store
            .write_secret(name, data.into(), stored.as_ref().map(|stored| &stored.etag))
            .await?),
    }
}

// Neither of these passes on a parser's message, which may quote the secret.

fn docker_config(data: &[u8]) -> Result<(), String> {
    let config: Value = serde_json::from_slice(data)
        .map_err(|error| format!("line {} is not JSON", error.line()))?;
    if config["auths"].is_object() { Ok(()) } else { Err("it has no `auths`".to_owned()) }
}

fn encryption_config(data: &[u8]) -> Result<(), String> {
    let config: Value = serde_saphyr::from_slice(data).map_err(|error| match error.location() {
        Some(at) => format!("line {} is not YAML", at.line()),
        None => "it is not YAML".to_owned(),
    })?;
    if !matches!(config["kind"].as_str(), Some("EncryptionConfiguration" | "EncryptionConfig")) {
        return Err("its kind is not EncryptionConfiguration".to_owned());
    }
    let has_resources =
        config["resources"].as_array().is_some_and(|resources| !resources.is_empty());
    if has_resources { Ok(()) } else { Err("it has no `resources`".to_owned()) }
}
