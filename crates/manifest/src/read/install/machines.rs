//! What every machine shares: the proxy, further roots of trust, and mirrors of registries.

use super::config::InstallConfig;
use super::overlay::Overlay;
use crate::codes;
use crate::read::annotations::trust_bundle;
use crate::read::cursor::Cursor;
use crate::read::forms::{is_name, is_word};

pub(super) fn describe(config: &InstallConfig<'_>, cluster: &mut Overlay) {
    let root = config.root;
    let has_proxy = proxy(root.at("proxy"), cluster);
    let policy = root.at("additionalTrustBundlePolicy");
    if let Some(bundle) = trust_bundle(root.at("additionalTrustBundle")) {
        cluster.annotate("kelson/trust-bundle", bundle);
        if policy.str() == Some("Proxyonly") && !has_proxy {
            policy.ignore("the machines trust the bundle with or without a proxy");
        }
    }
    for list in ["imageContentSources", "imageDigestSources"] {
        root.at(list).items().for_each(|item| mirror(item, cluster));
    }
}

/// Describes the proxy, and says whether there is one.
fn proxy(proxy: Cursor<'_>, cluster: &mut Overlay) -> bool {
    let (plain, secure, direct) =
        (proxy.at("httpProxy"), proxy.at("httpsProxy"), proxy.at("noProxy"));
    let field = secure.or(plain);
    let Some(url) = field.str().filter(|_| direct.str() != Some("*")) else { return false };
    if plain.str().is_some_and(|other| other.trim_end_matches('/') != url.trim_end_matches('/')) {
        plain.ignore("a cluster has one proxy, and that of `httpsProxy` is taken");
    }
    if url.contains('@') {
        let hint = "let the proxy admit the machines by their addresses: its URL is in user data";
        field.error(codes::REFUSED, "holds a password", hint);
        return true;
    }
    let address = field.parse("a URL such as http://proxy.example.com:3128", |url| {
        let address = url.strip_prefix("http://")?.trim_end_matches('/');
        let (host, port) = address.split_once(':').unwrap_or((address, "80"));
        let port: u16 = port.parse().ok()?;
        is_name(host, "-_.").then(|| serde_json::json!({"host": host, "port": port}))
    });
    cluster.offer("spec.egressProxy.httpProxy", address);
    let is_list = |text: &str| text.split(',').map(str::trim).all(is_word);
    let excludes = direct.checked("domains and ranges, with commas between", is_list);
    cluster.offer("spec.egressProxy.excludes", excludes);
    true
}

/// containerd mirrors whole registries. OpenShift's usual entries are for its own release images.
fn mirror(item: Cursor<'_>, cluster: &mut Overlay) {
    let is_registry = |text: &str| is_name(text, "-_.:");
    let source = item.require("source", "name the registry that is mirrored").str();
    let mirrors = item.at("mirrors").strings();
    match source {
        Some(source) if is_registry(source) && mirrors.iter().all(|it| is_registry(it)) => {
            let urls: Vec<_> = mirrors.iter().map(|host| format!("https://{host}")).collect();
            cluster.insert("spec.containerd.registryMirrors", source, item.place(urls));
        }
        _ => item.ignore("containerd mirrors whole registries, and this entry has a path"),
    }
}
