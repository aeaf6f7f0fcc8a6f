//! The flags, files and unit of each program, rendered from values.
//!
//! Each starts from kelson's settings and lays the manifest's over them. Nothing here touches the
//! machine.

pub(crate) mod containerd;
pub(crate) mod control_plane;
pub(crate) mod encryption;
pub(crate) mod etcd;
pub(crate) mod node;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use kelson_protocol::join::Instance;
use kelson_protocol::{ComponentSettings, NodeConfig, Proxy};
use serde_json::{Value, json};

use crate::paths::{self, Pem};
use crate::system::files::File;
use crate::system::systemd::Service;

/// The settings with which a machine of `config` runs each of Kubernetes' programs. Those that name
/// the machine have an empty ID, and the address `0.0.0.0`.
pub fn settings(config: &NodeConfig) -> BTreeMap<String, ComponentSettings> {
    let address = Ipv4Addr::UNSPECIFIED.into();
    let instance = Instance::at(address);
    let mut all = vec![node::kubelet(config, &instance, "/etc/resolv.conf")];
    all.extend(config.kube_proxy.iter().map(|it| node::kube_proxy(config, it, &instance, true)));
    if let Some(plane) = &config.control_plane {
        let encryption = File::private(paths::config("encryption"), "");
        all.extend([
            control_plane::api_server(config, plane, address, &[address], encryption),
            control_plane::controller_manager(config, plane),
            control_plane::scheduler(config, plane),
        ]);
    }
    all.into_iter().map(|service| (service.name, service.settings)).collect()
}

fn flags<const N: usize>(flags: [(&str, &str); N]) -> ComponentSettings {
    let mut settings = ComponentSettings::default();
    for (name, value) in flags {
        settings.set_flag(name, value);
    }
    settings
}

/// Settings that hand the component `name` this configuration file.
fn configured(name: &str, config: Value) -> ComponentSettings {
    let config = if let Value::Object(config) = config { config } else { serde_json::Map::new() };
    ComponentSettings { config, ..flags([("config", &paths::config(name))]) }
}

/// The service that runs the installed program `name`, with its configuration file if it has one.
fn service(
    name: &str,
    config: &NodeConfig,
    mut ours: ComponentSettings,
    users: &ComponentSettings,
) -> Service {
    ours.env.extend(config.host.proxy.iter().flat_map(Proxy::environment));
    let settings = ours.overlay(users);
    let file = (!settings.config.is_empty())
        .then(|| json_file(paths::config(name), &json!(settings.config)));
    Service {
        name: name.to_owned(),
        command: vec![paths::program(name)],
        settings,
        files: file.into_iter().collect(),
        ..Service::default()
    }
}

/// A kubeconfig for the API on a port of the loopback. It names the certificate's file, which
/// clients read again when it is renewed.
pub(crate) fn kubeconfig(name: &str, port: u16, certificate: Pem, key: Pem) -> File {
    let user = json!({"client-certificate": certificate.certificate(), "client-key": key.key()});
    client_config(name, &format!("https://127.0.0.1:{port}"), &user)
}

/// A kubeconfig for a server that the cluster's CA vouches for.
fn client_config(name: &str, server: &str, user: &Value) -> File {
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": {"server": server, "certificate-authority": Pem::CA.certificate()}}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
        "current-context": "local",
    });
    json_file(paths::kubeconfig(name), &kubeconfig)
}

fn json_file(path: String, value: &Value) -> File {
    File::private(path, format!("{value:#}\n"))
}
