//! Adds a cluster to the user's kubeconfig, and takes it out again.
//!
//! The file is handled as plain YAML, so that whatever kelson does not know of survives, and it is
//! replaced in one step. As with `kubectl`, comments are not kept.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kelson_protocol::pki::Credential;
use serde_json::{Map, Value, json};
use tempfile::TempPath;
use tokio::time::{Instant, sleep};

use crate::{Error, Result, files};

/// The lists of a kubeconfig. An entry holds its settings under the list's name, less the `s`.
const LISTS: [&str; 3] = ["clusters", "contexts", "users"];

pub(super) struct Entry {
    /// The name of the cluster and of its context.
    pub(super) name: String,
    pub(super) server: String,
    /// The name that the API's certificate is verified against, if not the URL's host.
    pub(super) server_name: Option<String>,
    /// The PEM of the authority that signed the API's certificate.
    pub(super) authority: String,
    pub(super) user: User,
}

pub(super) enum User {
    Unchanged,
    /// A user that the file already has.
    Named(String),
    Certificate(Credential),
    /// The `exec` of a program that gives kubectl its credentials.
    Plugin(Value),
}

pub(super) struct Kubeconfig {
    path: PathBuf,
    document: Map<String, Value>,
}

impl Kubeconfig {
    /// Reads `path`, or else the file that `kubectl` would write. A missing file is an empty one.
    pub(super) fn open(path: Option<&Path>) -> Result<Self> {
        let path = path.map(Path::to_owned).or_else(default_path).ok_or_else(|| {
            let hint = "set KUBECONFIG or pass --kubeconfig";
            Error::hinted("there is no home folder to keep a kubeconfig in", hint)
        })?;
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(Error::file("read", &path))?,
        };
        match parse(&text) {
            Ok(document) => Ok(Self { path, document }),
            Err(cause) => Err(Error::other(format!(
                "{} is not a kubeconfig, and was left alone: {cause}",
                path.display()
            ))),
        }
    }

    /// Reads the file, has `change` change it, and replaces it, all under client-go's lock.
    pub(super) async fn change(
        path: Option<&Path>,
        change: impl FnOnce(&mut Self),
    ) -> Result<Self> {
        let path = Self::open(path)?.path;
        let _lock = lock(&path).await?;
        let mut file = Self::open(Some(&path))?;
        change(&mut file);
        file.save().map(|()| file)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn current_context(&self) -> Option<&str> {
        self.document.get("current-context")?.as_str().filter(|name| !name.is_empty())
    }

    /// The user of the context `name`, if the file has credentials for one.
    pub(super) fn user_of(&self, name: &str) -> Option<&str> {
        let user = self.find("contexts", name)?["context"]["user"].as_str()?;
        self.find("users", user).map(|_| user)
    }

    /// Whether the context `name` has credentials that need no new export.
    pub(super) fn has_lasting_user(&self, name: &str) -> bool {
        let has_plugin =
            || self.find("users", name).is_some_and(|it| it["user"]["exec"].is_object());
        self.user_of(name).is_some_and(|user| user != name || has_plugin())
    }

    /// Adds or updates a cluster and makes it current. A context keeps its namespace.
    pub(super) fn merge(&mut self, entry: &Entry) {
        let Entry { name, server, server_name, authority, user } = entry;
        let encode = |pem: &str| BASE64_STANDARD.encode(pem);
        let cluster = json!({
            "server": server,
            "tls-server-name": server_name,
            "certificate-authority-data": encode(authority),
            "certificate-authority": null,
            "insecure-skip-tls-verify": null,
        });
        self.update("clusters", name, cluster);
        let context = match user {
            User::Unchanged if self.find("contexts", name).is_some() => json!({ "cluster": name }),
            User::Named(user) => json!({ "cluster": name, "user": user }),
            _ => json!({ "cluster": name, "user": name }),
        };
        self.update("contexts", name, context);
        let credentials = match user {
            User::Unchanged | User::Named(_) => None,
            User::Certificate(Credential { certificate, key }) => Some(json!({
                "client-certificate-data": encode(certificate),
                "client-key-data": encode(key.expose()),
            })),
            User::Plugin(exec) => Some(json!({ "exec": exec })),
        };
        if let Some(credentials) = credentials {
            self.list("users").retain(|user| user["name"] != **name);
            self.update("users", name, credentials);
        }
        self.document.insert("current-context".to_owned(), json!(name));
    }

    /// Takes a cluster out, and says whether it was in.
    pub(super) fn remove(&mut self, name: &str) -> bool {
        let was_in = LISTS.iter().any(|list| self.find(list, name).is_some());
        for list in LISTS {
            self.list(list).retain(|entry| entry["name"] != name);
        }
        if self.current_context() == Some(name) {
            self.document.insert("current-context".to_owned(), json!(""));
        }
        was_in
    }

    /// Replaces the file with one that only its owner can read.
    fn save(&self) -> Result<()> {
        let text = self.to_yaml().map_err(std::io::Error::other);
        let saved = text.and_then(|text| files::replace(&self.path, text.as_bytes()));
        saved.map_err(Error::file("write", &self.path))
    }

    fn to_yaml(&self) -> Result<String, impl std::error::Error + Send + Sync + use<>> {
        // Folded over several lines, the long base64 values would defeat scripts that grep for them.
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(&self.document, options)
    }

    fn find(&self, list: &str, name: &str) -> Option<&Value> {
        self.document.get(list)?.as_array()?.iter().find(|entry| entry["name"] == name)
    }

    fn list(&mut self, list: &str) -> &mut Vec<Value> {
        match self.document.entry(list).or_insert(json!([])) {
            Value::Array(entries) => entries,
            _ => unreachable!("`parse` lets nothing but a list stand here"),
        }
    }

    /// Lays `settings` over those of an entry. A null takes a setting away.
    fn update(&mut self, list: &str, name: &str, settings: Value) {
        let field = list.trim_end_matches('s');
        let old = self.find(list, name).and_then(|entry| entry[field].as_object());
        let mut merged = old.cloned().unwrap_or_default();
        if let Value::Object(settings) = settings {
            merged.extend(settings);
        }
        merged.retain(|_, value| !value.is_null());
        let entries = self.list(list);
        let entry = json!({ "name": name, field: merged });
        match entries.iter_mut().find(|entry| entry["name"] == name) {
            Some(old) => *old = entry,
            None => entries.push(entry),
        }
    }
}

/// Makes `FILE.lock`, which goes when the result is dropped.
async fn lock(kubeconfig: &Path) -> Result<TempPath> {
    const PATIENCE: Duration = Duration::from_secs(10);
    let mut path = std::path::absolute(kubeconfig).map_err(Error::file("find", kubeconfig))?;
    path.as_mut_os_string().push(".lock");
    let create = || {
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::File::create_new(&path).and_then(|_| TempPath::try_from_path(&path))
    };
    let began = Instant::now();
    loop {
        match create() {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(Error::file("write", kubeconfig)(error));
            }
            Err(_) if began.elapsed() < PATIENCE => sleep(Duration::from_millis(20)).await,
            Err(_) => {
                let message = format!("another program is changing {}", kubeconfig.display());
                return Err(Error::hinted(
                    message,
                    format!("if none is, remove {}", path.display()),
                ));
            }
            Ok(lock) => return Ok(lock),
        }
    }
}

pub(super) fn standalone(entry: &Entry) -> Value {
    let mut kubeconfig = Kubeconfig { path: PathBuf::new(), document: Map::new() };
    kubeconfig.merge(entry);
    kubeconfig.document.into()
}

fn parse(text: &str) -> Result<Map<String, Value>, String> {
    // No excerpt in errors: the lines around a fault may hold keys.
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    let parsed: Option<Map<String, Value>> =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())?;
    let mut document = parsed.unwrap_or_default();
    document.entry("apiVersion").or_insert(json!("v1"));
    if document.entry("kind").or_insert(json!("Config")) != "Config" {
        return Err("its kind is not Config".to_owned());
    }
    for list in LISTS {
        match document.entry(list).or_insert(Value::Null) {
            Value::Array(_) => {}
            empty @ Value::Null => *empty = json!([]),
            _ => return Err(format!("`{list}` is not a list")),
        }
    }
    Ok(document)
}

/// Of the files in `KUBECONFIG`, the first that exists or else the last; without it, the usual one.
fn default_path() -> Option<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> =
        env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    let chosen = listed.iter().find(|path| path.exists()).or(listed.last()).cloned();
    chosen.or_else(|| Some(env::home_dir()?.join(".kube/config")))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use kelson_protocol::pki::PrivateKey;

    use super::*;

    const THEIRS: &str = "
apiVersion: v1
kind: Config
current-context: other
x-unknown: {kept: true}
clusters:
- {name: other, cluster: {server: 'https://other'}}
- {name: ours, cluster: {server: 'https://old', proxy-url: 'http://proxy', insecure-skip-tls-verify: true}}
contexts:
- {name: ours, context: {cluster: ours, user: sso, namespace: web}}
users:
- {name: sso, user: {exec: {command: login, args: ['0755', 'no']}}}
";

    fn entry(user: User) -> Entry {
        let (name, server) = ("ours".to_owned(), "https://new".to_owned());
        Entry { name, server, server_name: None, authority: "CA".to_owned(), user }
    }

    fn after(text: &str, change: impl FnOnce(&mut Kubeconfig)) -> Value {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config");
        fs::write(&path, text).unwrap();
        let mut config = Kubeconfig::open(Some(&path)).unwrap();
        change(&mut config);
        config.save().unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        Kubeconfig::open(Some(&path)).unwrap().document.into()
    }

    #[test]
    fn merging_keeps_all_that_is_the_users() {
        let mut expected = Value::from(parse(THEIRS).unwrap());
        expected["current-context"] = json!("ours");
        expected["clusters"][1]["cluster"] = json!({ "server": "https://new", "proxy-url": "http://proxy", "certificate-authority-data": "Q0E=" });
        assert_eq!(after(THEIRS, |config| config.merge(&entry(User::Unchanged))), expected);
    }

    #[test]
    fn an_admin_takes_over_the_context_but_not_its_namespace() {
        let admin = User::Certificate(Credential {
            certificate: "cert".to_owned(),
            key: PrivateKey::from_pem("key".to_owned()),
        });
        let merged = after(THEIRS, |config| config.merge(&entry(admin)));
        assert_eq!(
            merged["contexts"][0]["context"],
            json!({ "cluster": "ours", "user": "ours", "namespace": "web" })
        );
        assert_eq!(merged["users"][1]["user"]["client-key-data"], "a2V5");
    }

    #[test]
    fn removing_undoes_merging_into_an_empty_file() {
        let emptied = after("", |config| {
            config.merge(&entry(User::Unchanged));
            assert!(config.remove("ours"));
        });
        assert_eq!(emptied["clusters"], json!([]));
        assert_eq!(emptied["current-context"], "");
    }

    #[test]
    fn what_is_no_kubeconfig_is_refused_without_quoting_it() {
        for text in ["kind: Pod", "users: 3", "users:\n- user: {token: hunter2\n"] {
            let cause = parse(text).unwrap_err();
            assert!(!cause.contains("hunter2"), "{cause}");
        }
    }
}
