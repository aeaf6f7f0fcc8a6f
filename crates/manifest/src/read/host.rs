//! Reads what a group asks of its machines' operating system and container runtime.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use kelson_protocol::assets::PAUSE_IMAGE;
use kelson_protocol::host::{Containerd, File, Hook, HookAction, Mount};
use kelson_protocol::{HostSettings, Proxy, Role};
use serde_json::Value;

use super::containerd_keys;
use super::cursor::Cursor;
use super::forms::{self, is_name, is_relative_path, is_variable, is_word};
use super::inherited::Inherited;
use crate::instance_types::has_nvidia_gpu;
use crate::{Network, Span, Subnet, codes};

pub(super) fn read<'a>(
    inherited: &Inherited<'a>,
    spec: Cursor<'a>,
    role: Role,
    kubelets: &[Cursor<'a>],
    has_gpu: bool,
) -> HostSettings {
    // A bastion runs no agent, so its own fields stay unvisited and are reported as ignored.
    if role == Role::Bastion {
        return HostSettings::default();
    }
    let cluster = inherited.spec;
    let both = |list| [cluster, spec].into_iter().flat_map(move |layer| layer.at(list).items());
    let mut containerd = containerd(cluster.at("containerd"), spec.at("containerd"));
    // Every machine needs the sandbox image, so the workers' serves the control plane too.
    let mut layers = kubelets.iter().rev().copied().chain([cluster.at("kubelet")]);
    let old_pause = layers.find_map(|it| it.at("podInfraContainerImage").word());
    let mirrored = || Some(inherited.images?.remap(PAUSE_IMAGE));
    containerd.sandbox_image =
        containerd.sandbox_image.or(old_pause.map(|it| it.value)).or_else(mirrored);
    if has_gpu {
        add_nvidia_runtime(&mut containerd.config_additions);
    }
    let package = |item: Cursor<'_>| {
        let is_valid = |text: &str| is_word(text) && !text.starts_with('-');
        Some(item.checked("a package's name", is_valid)?.value)
    };
    HostSettings {
        files: for_role(both("fileAssets"), role, |_, item| file(item), |file| file.path.clone()),
        hooks: for_role(both("hooks"), role, hook, |hook| hook.name.clone()),
        sysctls: sysctls(cluster, spec),
        packages: both("packages").filter_map(package).unique().collect(),
        proxy: inherited.proxy.clone(),
        unmanaged_ntp: cluster.at("ntp.managed").is_off(),
        external_updates: spec.at("updatePolicy").or(cluster.at("updatePolicy")).str()
            == Some("external"),
        containerd,
        mounts: spec.at("volumeMounts").items().filter_map(mount).collect(),
    }
}

/// Reads all of `items`, and keeps those meant for `role`. Of two with one key, the later wins.
fn for_role<'a, T>(
    items: impl Iterator<Item = Cursor<'a>>,
    role: Role,
    read: impl Fn(usize, Cursor<'a>) -> Option<T>,
    key: impl Fn(&T) -> String,
) -> Vec<T> {
    let meant = items.enumerate().filter_map(|(index, item)| {
        let is_meant = is_for(item, role);
        read(index, item).filter(|_| is_meant)
    });
    let mut kept = meant.collect_vec().into_iter().rev().unique_by(key).collect_vec();
    kept.reverse();
    kept
}

/// Whether a file asset or a hook is meant for `role`.
pub(super) fn is_for(item: Cursor<'_>, role: Role) -> bool {
    let roles = item.at("roles").items().filter_map(Cursor::str).map(forms::role).collect_vec();
    roles.is_empty() || roles.contains(&role)
}

pub(super) fn file(item: Cursor<'_>) -> Option<File> {
    let name = item.at("name").checked("a file's name", is_relative_path);
    let path = match (item.at("path").absolute_path(), name) {
        (Some(path), _) => Some(path),
        (None, Some(name)) => Some(format!("{}/{name}", File::DEFAULT_FOLDER)),
        (None, None) => item.require("path", "write where the file goes").string(),
    };
    let mode = item.at("mode").parse("octal permissions such as \"0644\"", |text| {
        u32::from_str_radix(text.trim_start_matches("0o"), 8).ok().filter(|mode| *mode <= 0o7777)
    });
    let written = item.at("content");
    let text = written.str().unwrap_or_default();
    let content = if item.at("isBase64").is_on() {
        let encoded: String = text.split_whitespace().collect();
        BASE64_STANDARD.decode(encoded).unwrap_or_else(|_| {
            written.error(codes::INVALID, "is not base64", "encode it, or remove `isBase64`");
            Vec::new()
        })
    } else {
        text.into()
    };
    Some(File { path: path?, content, mode: mode.map_or(File::DEFAULT_MODE, |mode| mode.value) })
}

fn hook(index: usize, item: Cursor<'_>) -> Option<Hook> {
    let unit = |field: Cursor<'_>| {
        let is_valid = |text: &str| text.len() <= 200 && is_name(text, "-_.@:");
        Some(field.checked("the name of a systemd unit", is_valid)?.value)
    };
    let (container, manifest) = (item.at("execContainer"), item.at("manifest"));
    let action = if item.at("disabled").is_on() {
        item.json();
        HookAction::Disable
    } else if container.exists() {
        let environment = container.at("environment");
        for variable in environment.items().filter(|variable| !is_variable(variable.key())) {
            variable.error(
                codes::INVALID,
                "is not a variable's name",
                "use letters, digits and `_`",
            );
        }
        if manifest.str().is_some() {
            item.error(codes::INVALID, "has both `manifest` and `execContainer`", "make two hooks");
        }
        let words = container.at("command").items().map(|word| word.string().unwrap_or_default());
        HookAction::Container {
            image: container.require("image", "name the image to run").word()?.value,
            command: words.collect(),
            environment: environment.string_map(),
        }
    } else {
        let text =
            item.require("manifest", "write the unit's lines, or an `execContainer`").string()?;
        if item.at("useRawManifest").is_on() {
            HookAction::Unit(text)
        } else {
            HookAction::Service(text)
        }
    };
    Some(Hook {
        name: unit(item.at("name")).unwrap_or_else(|| format!("kops-hook-{index}")),
        requires: item.at("requires").items().filter_map(unit).collect(),
        before: item.at("before").items().filter_map(unit).collect(),
        action,
    })
}

/// Unlike elsewhere the cluster's value wins over the group's, because it does in kOps.
fn sysctls(cluster: Cursor<'_>, group: Cursor<'_>) -> BTreeMap<String, String> {
    let of_cluster: BTreeMap<_, _> =
        cluster.at("sysctlParameters").items().filter_map(sysctl).collect();
    let own = group.at("sysctlParameters").items().filter_map(|item| {
        let (name, value) = sysctl(item)?;
        if of_cluster.get(&name).is_some_and(|it| *it != value) {
            item.ignore(&format!("as in kOps, the cluster's {name} wins over a group's"));
        }
        Some((name, value))
    });
    own.chain(of_cluster.clone()).collect()
}

fn sysctl(item: Cursor<'_>) -> Option<(String, String)> {
    let pair = item.parse("`name=value`, such as vm.max_map_count=262144", |text| {
        let (name, value) = text.split_once('=')?;
        let (name, value) = (name.trim(), value.trim());
        let is_valid =
            is_name(name, "._-/*") && !name.contains("..") && !value.contains(char::is_control);
        is_valid.then(|| (name.to_owned(), value.to_owned()))
    });
    pair.map(|pair| pair.value)
}

fn mount(item: Cursor<'_>) -> Option<Mount> {
    let device = item.require("device", "name the device, such as /dev/xvdd").absolute_path();
    let path = item.require("path", "write where to mount it").absolute_path();
    let filesystem = item.require("filesystem", "write ext4 or xfs");
    let filesystem = filesystem.checked("a file system such as ext4", |text| is_name(text, ""));
    let options = item.at("mountOptions").words();
    Some(Mount {
        format_options: item.at("formatOptions").strings(),
        mount_options: options.into_iter().map(|option| option.value).collect(),
        device: device?,
        filesystem: filesystem?.value,
        path: path?,
    })
}

pub(super) fn mount_spans(spec: Cursor<'_>, role: Role) -> BTreeMap<String, Span> {
    if role == Role::Bastion {
        return BTreeMap::new();
    }
    let devices = spec.at("volumeMounts").items().map(|mount| mount.at("device"));
    devices.filter_map(|device| Some((device.string()?, device.span()))).collect()
}

const CRI: &str = r#"plugins."io.containerd.cri.v1.runtime""#;
const NRI: &str = r#"plugins."io.containerd.nri.v1.nri""#;

fn containerd<'a>(cluster: Cursor<'a>, own: Cursor<'a>) -> Containerd {
    let field = |path| own.at(path).or(cluster.at(path));
    let entries = |path| cluster.at(path).items().chain(own.at(path).items());
    let skip_install = field("skipInstall").is_on();
    for packages in ["packages", "runc.packages"].map(field).into_iter().filter(|it| it.exists()) {
        if skip_install {
            packages.ignore("with `skipInstall` nothing is downloaded");
        } else {
            let hint = "set `version`, and serve your own build from `assets.fileRepository`";
            packages.error(codes::REFUSED, "is not supported", hint);
        }
    }
    let named = [
        (format!("{CRI}.enable_selinux"), field("selinuxEnabled").json()),
        (format!("{NRI}.disable"), field("nri.enabled").flag().map(|is_on| Value::from(!is_on))),
        (
            format!("{NRI}.plugin_registration_timeout"),
            field("nri.pluginRegistrationTimeout").json(),
        ),
        (format!("{NRI}.plugin_request_timeout"), field("nri.pluginRequestTimeout").json()),
    ];
    let additions = entries("configAdditions")
        .map(|it| (containerd_keys::current(it.key()), it.json().map(addition)));
    let config_additions: BTreeMap<_, _> = (named.into_iter().chain(additions))
        .filter_map(|(key, value)| Some((key, value.filter(|value| !value.is_null())?)))
        .collect();
    let added_image = config_additions.get(&containerd_keys::sandbox_image());
    let added_image = added_image.and_then(Value::as_str).map(str::to_owned);
    let mirrors = entries("registryMirrors").map(|registry| {
        if registry.key() != "*" && !is_name(registry.key(), "-_.:") {
            registry.error(
                codes::INVALID,
                "is not a registry",
                "write its host, such as docker.io",
            );
        }
        (registry.key().to_owned(), registry.words().into_iter().map(|url| url.value).collect())
    });
    Containerd {
        skip_install,
        root: field("root").absolute_path(),
        state: field("state").absolute_path(),
        log_level: field("logLevel").word().map(|level| level.value),
        sandbox_image: added_image.or(field("sandboxImage").word().map(|image| image.value)),
        registry_mirrors: mirrors.collect(),
        config_additions,
        config_override: field("configOverride").string(),
    }
}

/// The value of [`crate::Group::host_spans`].
pub(super) fn spans<'a>(
    cluster: Cursor<'a>,
    spec: Cursor<'a>,
    role: Role,
) -> BTreeMap<String, crate::Span> {
    let mut spans = BTreeMap::new();
    if role == Role::Bastion {
        return spans;
    }
    for containerd in [cluster, spec].map(|layer| layer.at("containerd")) {
        let fields = ["configOverride", "logLevel", "registryMirrors", "root", "sandboxImage"];
        let fields = fields.into_iter().map(|name| containerd.at(name)).filter(|it| it.exists());
        let written = fields.chain(containerd.at("configAdditions").items());
        spans.extend(written.map(|it| (containerd_keys::current(it.key()), it.span())));
    }
    let proxy = cluster.at("egressProxy.httpProxy.host");
    spans.extend(proxy.exists().then(|| ("egressProxy".to_owned(), proxy.span())));
    spans
}

/// kOps has only numbers and texts here, so its users write booleans in quotes.
fn addition(value: Value) -> Value {
    value.as_str().and_then(|text| text.parse::<bool>().ok()).map_or(value, Value::from)
}

pub(super) fn has_gpu<'a>(cluster: Cursor<'a>, spec: Cursor<'a>, instance_type: &str) -> bool {
    let enabled = "containerd.nvidiaGPU.enabled";
    spec.at(enabled).or(cluster.at(enabled)).is_on() && has_nvidia_gpu(instance_type)
}

fn add_nvidia_runtime(additions: &mut BTreeMap<String, Value>) {
    let settings = [
        ("runtime_type", Value::from("io.containerd.runc.v2")),
        ("options.BinaryName", "/usr/bin/nvidia-container-runtime".into()),
        ("options.SystemdCgroup", true.into()),
    ];
    for (key, value) in settings {
        additions.entry(format!("{CRI}.containerd.runtimes.nvidia.{key}")).or_insert(value);
    }
}

/// `egressProxy`, with the cluster's own `names` and ranges excluded.
pub(super) fn proxy(spec: Cursor<'_>, network: &Network, names: &[&str]) -> Option<Proxy> {
    let proxy = Some(spec.at("egressProxy")).filter(|proxy| proxy.exists())?;
    let form = "the host of a plain HTTP proxy, without https:// or a port";
    let host = proxy.require("httpProxy.host", "name the proxy").parse(form, |text| {
        let host = text.strip_prefix("http://").unwrap_or(text);
        is_name(host, "-_.").then(|| host.to_owned())
    });
    let written = proxy.at("excludes").parse("domains and ranges, with commas between", |text| {
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty()).collect_vec();
        parts.iter().all(|part| is_word(part)).then_some(parts)
    });
    let ranges = itertools::chain!(
        network.vpc.cidr(),
        network.additional_cidrs.iter().copied(),
        network.subnets.iter().filter(|_| network.vpc.cidr().is_none()).filter_map(Subnet::cidr),
        [network.non_masquerade_cidr, network.pod_cidr, network.service_cidr],
    );
    // kOps' users write 0.0.0.0/0 to turn masquerading off, and do not mean to bypass the proxy.
    let ranges = ranges.filter(|range| range.prefix_len() >= 8).map(|range| range.to_string());
    let own = [".svc", &network.cluster_domain].into_iter().chain(names.iter().copied());
    let domains = written.unwrap_or_default().value.into_iter().chain(own).map(str::to_owned);
    Some(Proxy {
        port: proxy.at("httpProxy.port").integer().map_or(80, |port| port.value),
        excludes: domains.chain(ranges).unique().collect(),
        host: host?.value,
    })
}
