//! How the API server encrypts what it stores.

use anyhow::{Context, Result};
use kelson_protocol::pki::Secret;
use serde_json::{Value, json};

use crate::paths;
use crate::permanent::Permanent;
use crate::system::files::File;

/// What becomes of Secrets that are not encrypted, as kOps stores them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plaintext {
    Refused,
    Read,
    /// New ones are stored so too, unless the user's configuration covers them.
    Written,
}

/// The `EncryptionConfiguration`: the user's, if there is one, with kelson's `keys` after theirs.
///
/// The first of those therefore encrypts Secrets unless the user's own does, and always reads those
/// that were written before the user brought one.
pub(crate) fn config<'a>(
    keys: impl IntoIterator<Item = &'a Secret>,
    users: Option<&[u8]>,
    plaintext: Plaintext,
) -> Result<File> {
    let base = match users {
        // The parser's message would quote the keys.
        Some(text) => serde_saphyr::from_slice(text)
            .map_err(|_| Permanent("the encryptionconfig secret is not YAML".into()))?,
        None => {
            json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": []})
        }
    };
    // All have one name. The API server then tries each in turn, and only the right one verifies.
    let provider =
        |key: &Secret| json!({"secretbox": {"keys": [{"name": "kelson", "secret": key.expose()}]}});
    let config = with_providers(base, keys.into_iter().map(provider).collect(), plaintext)
        .context(Permanent("the encryptionconfig secret is no EncryptionConfiguration".into()))?;
    Ok(super::json_file(paths::config("encryption"), &config))
}

fn with_providers(mut config: Value, mut ours: Vec<Value>, plaintext: Plaintext) -> Option<Value> {
    match plaintext {
        Plaintext::Refused => {}
        Plaintext::Read => ours.push(json!({"identity": {}})),
        Plaintext::Written => ours.insert(0, json!({"identity": {}})),
    }
    let covers_secrets = |entry: &&mut Value| {
        let mut resources = entry["resources"].as_array().into_iter().flatten();
        resources.any(|resource| matches!(resource.as_str(), Some("secrets" | "*." | "*.*")))
    };
    let entries = config.get_mut("resources")?.as_array_mut()?;
    match entries.iter_mut().find(covers_secrets) {
        Some(entry) => entry.get_mut("providers")?.as_array_mut()?.extend(ours),
        None => entries.push(json!({"resources": ["secrets"], "providers": ours})),
    }
    Some(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resources(users: &str) -> Result<Value> {
        let file = config([&"KEY".to_owned().into()], Some(users.as_bytes()), Plaintext::Refused)?;
        Ok(serde_json::from_slice::<Value>(&file.content)?["resources"].take())
    }

    #[test]
    fn the_users_provider_comes_first_and_secrets_are_always_covered() {
        let shared =
            resources("resources: [{resources: ['*.*'], providers: [{aescbc: {}}]}]").unwrap();
        assert_eq!(shared[0]["providers"][1]["secretbox"]["keys"][0]["secret"], "KEY");
        let apart =
            resources("resources: [{resources: [configmaps], providers: [{aescbc: {}}]}]").unwrap();
        assert_eq!(apart[1]["resources"], json!(["secrets"]));
    }

    #[test]
    fn secrets_are_stored_in_the_clear_only_beside_kops() {
        let providers = |plaintext| {
            let file = config([&"KEY".to_owned().into()], None, plaintext).unwrap();
            let config: Value = serde_json::from_slice(&file.content).unwrap();
            let all = config["resources"][0]["providers"].as_array().unwrap().iter();
            all.flat_map(|it| it.as_object().unwrap().keys().cloned()).collect::<Vec<_>>()
        };
        assert_eq!(providers(Plaintext::Refused), ["secretbox"]);
        assert_eq!(providers(Plaintext::Read), ["secretbox", "identity"]);
        assert_eq!(providers(Plaintext::Written), ["identity", "secretbox"]);
    }

    #[test]
    fn a_broken_secret_is_not_quoted() {
        for text in ["secret: [hunter2", "hunter2"] {
            assert!(!format!("{:#}", resources(text).unwrap_err()).contains("hunter2"));
        }
    }
}
