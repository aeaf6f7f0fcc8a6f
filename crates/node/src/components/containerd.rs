//! The container runtime, and the bridge network that it sets up for pods.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kelson_protocol::assets::PAUSE_IMAGE;
use kelson_protocol::{ComponentSettings, NodeConfig, Proxy};
use serde_json::{Value, json};

use crate::paths;
use crate::permanent::Permanent;
use crate::system::files::File;
use crate::system::systemd::{Service, unit_file};

const CONFIG: &str = "/etc/containerd/config.toml";
const REGISTRIES: &str = "/etc/containerd/certs.d";
const BRIDGE_TEMPLATE: &str = "/etc/containerd/bridge.template";

pub(crate) fn service(config: &NodeConfig) -> Result<Service> {
    let users = &config.host.containerd;
    let text = match &users.config_override {
        Some(text) => text.clone(),
        None => toml::to_string(&with_additions(defaults(config), &users.config_additions)?)?,
    };
    let mut files = vec![File::public(CONFIG, text)];
    for (registry, mirrors) in &users.registry_mirrors {
        let folder = if registry == "*" { "_default" } else { registry };
        files.push(File::public(format!("{REGISTRIES}/{folder}/hosts.toml"), hosts(mirrors)));
    }
    files.extend(config.network.bridge.then(bridge_template));
    files.extend(users.skip_install.then(drop_in));

    let mut env: BTreeMap<_, _> = config.host.proxy.iter().flat_map(Proxy::environment).collect();
    env.insert("PATH".into(), paths::search_path());
    // Containers outlive a restart of containerd, and have their own limits.
    let lines = [
        "Type=notify",
        "Delegate=yes",
        "KillMode=process",
        "TasksMax=infinity",
        "OOMScoreAdjust=-999",
        "LimitNOFILE=1048576",
    ];
    Ok(Service {
        name: "containerd".into(),
        command: vec![paths::program("containerd")],
        settings: ComponentSettings { env, ..ComponentSettings::default() },
        unit: Vec::new(),
        process: lines.map(Into::into).into(),
        files,
    })
}

/// Leads the image's own unit to the configuration. Flatcar's would read one under `/usr`.
fn drop_in() -> File {
    let text = format!("[Service]\nEnvironment=CONTAINERD_CONFIG={CONFIG}\n");
    unit_file("containerd.service.d/kelson.conf", text)
}

fn defaults(config: &NodeConfig) -> Value {
    let users = &config.host.containerd;
    json!({
        "version": 3,
        "imports": ["/etc/containerd/conf.d/*.toml"],
        "root": users.root.as_deref().unwrap_or("/var/lib/containerd"),
        "state": users.state.as_deref().unwrap_or("/run/containerd"),
        "debug": {"level": users.log_level.as_deref().unwrap_or("info")},
        "plugins": {
            "io.containerd.cri.v1.images": {
                "pinned_images": {"sandbox": users.sandbox_image.as_deref().unwrap_or(PAUSE_IMAGE)},
                "registry": {"config_path": REGISTRIES},
            },
            "io.containerd.cri.v1.runtime": {
                "cni": {"conf_template": if config.network.bridge { BRIDGE_TEMPLATE } else { "" }},
                "containerd": {"runtimes": {"runc": {
                    "runtime_type": "io.containerd.runc.v2",
                    "options": {"SystemdCgroup": true},
                }}},
            },
        },
    })
}

/// Sets each dotted key of `additions`.
fn with_additions(config: Value, additions: &BTreeMap<String, Value>) -> Result<Value> {
    let layer = |value: Value| serde_json::from_value(json!({"config": value}));
    let mut merged: ComponentSettings = layer(config)?;
    for (key, value) in additions {
        let invalid = || Permanent(format!("containerd cannot take the addition `{key}`"));
        let line = format!("{key} = {}", toml::Value::try_from(value).with_context(invalid)?);
        merged = merged.overlay(&layer(toml::from_str(&line).with_context(invalid)?)?);
    }
    Ok(merged.config.into())
}

/// A `hosts.toml`. It is written by hand, because the order of its tables is the order of trial.
fn hosts(mirrors: &[String]) -> String {
    let table = |mirror: &String| {
        format!("[host.{}]\ncapabilities = [\"pull\", \"resolve\"]\n", json!(mirror))
    };
    mirrors.iter().map(table).collect::<Vec<_>>().join("\n")
}

/// The template of the bridge's CNI file. containerd fills in the Node's range once the kubelet has
/// learnt it.
fn bridge_template() -> File {
    let network = json!({
        "cniVersion": "1.0.0",
        "name": "kubenet",
        "plugins": [
            {
                "type": "bridge",
                "bridge": "cbr0",
                "isDefaultGateway": true,
                "hairpinMode": true,
                "ipam": {"type": "host-local", "ranges": [[{"subnet": "{{.PodCIDR}}"}]]},
            },
            {"type": "portmap", "capabilities": {"portMappings": true}},
        ],
    });
    File::public(BRIDGE_TEMPLATE, format!("{network:#}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_addition_reaches_below_a_quoted_key() {
        let base = json!({"plugins": {"io.containerd.x": {"kept": 1}}});
        let additions =
            [(r#"plugins."io.containerd.x".added"#.to_owned(), json!("a \"b\""))].into();
        let merged = with_additions(base.clone(), &additions).unwrap();
        assert_eq!(
            merged,
            json!({"plugins": {"io.containerd.x": {"kept": 1, "added": "a \"b\""}}})
        );
        assert!(with_additions(base, &[("not a key".to_owned(), json!(1))].into()).is_err());
    }
}
