//! The container runtime, and the bridge network that it sets up for pods.

use std::collections::BTreeMap;

use anyhow::Result;
use kelson_protocol::containerd::{self, BRIDGE_TEMPLATE, REGISTRIES};
use kelson_protocol::slices::Slices;
use kelson_protocol::{ComponentSettings, NodeConfig, Proxy};
use serde_json::json;

use crate::paths;
use crate::permanent::Permanent;
use crate::system::files::File;
use crate::system::systemd::{Service, unit_file};

const CONFIG: &str = "/etc/containerd/config.toml";

pub(crate) fn service(config: &NodeConfig) -> Result<Service> {
    let users = &config.host.containerd;
    let text = containerd::config(users, config.network.bridge)
        .map_err(|error| Permanent(error.to_string()))?;
    let mut files = vec![File::public(CONFIG, text)];
    for (registry, mirrors) in &users.registry_mirrors {
        let folder = if registry == "*" { "_default" } else { registry };
        files.push(File::public(format!("{REGISTRIES}/{folder}/hosts.toml"), hosts(mirrors)));
    }
    files.extend(config.network.bridge.then(bridge_template));
    let slice = Slices::of(&config.kubelet).runtime.map(|slice| format!("Slice={slice}"));
    files.extend(users.skip_install.then(|| drop_in(slice.as_deref())));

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
        process: lines.map(Into::into).into_iter().chain(slice).collect(),
        files,
    })
}

/// Leads the image's own unit to the configuration. Flatcar's would read one under `/usr`.
fn drop_in(further_line: Option<&str>) -> File {
    let further = further_line.map(|line| format!("{line}\n")).unwrap_or_default();
    let text = format!("[Service]\nEnvironment=CONTAINERD_CONFIG={CONFIG}\n{further}");
    unit_file("containerd.service.d/kelson.conf", text)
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
