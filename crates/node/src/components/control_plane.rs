//! The API server, the controller manager and the scheduler.

use std::net::IpAddr;

use kelson_protocol::addon::authenticator;
use kelson_protocol::config::ControlPlane;
use kelson_protocol::{ComponentSettings, NodeConfig, ports};
use serde_json::json;

use super::{client_config, configured, flags, kubeconfig, service};
use crate::paths::{self, Pem};
use crate::system::files::File;
use crate::system::systemd::Service;

/// The user that the API server is to aggregated APIs.
pub(crate) const FRONT_PROXY_USER: &str = "aggregator";

/// Unit settings that put a program ahead of pods for memory, with room for a connection from every
/// kubelet.
pub(super) const VITAL: [&str; 2] = ["OOMScoreAdjust=-997", "LimitNOFILE=524288"];

/// The API server at `address`, which stores in the etcd members at `etcd`.
pub(crate) fn api_server(
    config: &NodeConfig,
    plane: &ControlPlane,
    address: IpAddr,
    etcd: &[IpAddr],
    encryption: File,
) -> Service {
    let mut ours = flags([
        ("advertise-address", &address.to_string()),
        ("secure-port", &ports::API.to_string()),
        ("tls-cert-file", &Pem::API_SERVER.certificate()),
        ("tls-private-key-file", &Pem::API_SERVER.key()),
        ("client-ca-file", &Pem::CA.certificate()),
        ("anonymous-auth", "false"),
        ("authorization-mode", "Node,RBAC"),
        ("allow-privileged", "true"),
        ("service-cluster-ip-range", &config.network.services.to_string()),
        ("encryption-provider-config", &encryption.path.to_string_lossy()),
        ("etcd-cafile", &Pem::ETCD_CA.certificate()),
        ("etcd-certfile", &Pem::ETCD_CLIENT.certificate()),
        ("etcd-keyfile", &Pem::ETCD_CLIENT.key()),
        ("kubelet-certificate-authority", &Pem::CA.certificate()),
        ("kubelet-client-certificate", &Pem::KUBELET_CLIENT.certificate()),
        ("kubelet-client-key", &Pem::KUBELET_CLIENT.key()),
        ("kubelet-preferred-address-types", "InternalIP"),
        ("service-account-issuer", &plane.service_account_issuer),
        ("service-account-key-file", paths::TOKEN_KEYS),
        ("service-account-signing-key-file", &Pem::SERVICE_ACCOUNT.key()),
        ("api-audiences", "kubernetes.svc.default"),
        ("proxy-client-cert-file", &Pem::FRONT_PROXY_CLIENT.certificate()),
        ("proxy-client-key-file", &Pem::FRONT_PROXY_CLIENT.key()),
        ("requestheader-client-ca-file", &Pem::FRONT_PROXY_CA.certificate()),
        ("requestheader-allowed-names", FRONT_PROXY_USER),
        ("requestheader-username-headers", "X-Remote-User"),
        ("requestheader-group-headers", "X-Remote-Group"),
        ("requestheader-extra-headers-prefix", "X-Remote-Extra-"),
        // Straight to the pods, so that webhooks and aggregated APIs work without kube-proxy.
        ("enable-aggregator-routing", "true"),
        // While it stops, a client is told to try again rather than refused.
        ("shutdown-send-retry-after", "true"),
    ]);
    store_in(&mut ours, plane, etcd);
    if plane.service_account_issuer.starts_with("https://") {
        let issuer = plane.service_account_issuer.trim_end_matches('/');
        ours.set_flag("service-account-jwks-uri", format!("{issuer}/openid/v1/jwks"));
    }
    let webhook = plane.iam_authenticator.then(|| {
        const NAME: &str = "aws-iam-authenticator";
        ours.set_flag("authentication-token-webhook-config-file", paths::kubeconfig(NAME));
        client_config(
            NAME,
            &format!("https://127.0.0.1:{}/authenticate", authenticator::PORT),
            &json!({}),
        )
    });

    let mut api_server = service("kube-apiserver", config, ours, &plane.api_server);
    keep_node_restriction(&mut api_server.settings);
    api_server
        .unit
        .extend(plane.etcd.iter().map(|cluster| format!("After=etcd-{}.service", cluster.name)));
    api_server.process.extend(VITAL.map(Into::into));
    api_server.files.extend(webhook.into_iter().chain([encryption]));
    api_server
}

/// Sends events and leases to their own etcd clusters, where the manifest has them.
fn store_in(settings: &mut ComponentSettings, plane: &ControlPlane, members: &[IpAddr]) {
    let urls = |name: &str, separator| {
        let port = ports::etcd(name)
            .filter(|_| plane.etcd.iter().any(|cluster| cluster.name == name))?
            .client;
        Some(
            members
                .iter()
                .map(|member| format!("https://{member}:{port}"))
                .collect::<Vec<_>>()
                .join(separator),
        )
    };
    settings.set_flag("etcd-servers", urls("main", ",").unwrap_or_default());
    let apart = [("events", "/events"), ("leases", "coordination.k8s.io/leases")];
    let overrides = apart
        .into_iter()
        .filter_map(|(name, resource)| Some(format!("{resource}#{}", urls(name, ";")?)));
    settings.flags.insert("etcd-servers-overrides".into(), overrides.collect());
}

/// Adds NodeRestriction to the user's plugins, unless they disable it by name. Without it any
/// kubelet can change any Node.
fn keep_node_restriction(settings: &mut ComponentSettings) {
    const PLUGIN: &str = "NodeRestriction";
    let listed = |flag| {
        settings
            .flags
            .get(flag)
            .into_iter()
            .flatten()
            .any(|list| list.split(',').any(|name| name == PLUGIN))
    };
    if !listed("enable-admission-plugins") && !listed("disable-admission-plugins") {
        settings.flags.entry("enable-admission-plugins".into()).or_default().push(PLUGIN.into());
    }
}

pub(crate) fn controller_manager(config: &NodeConfig, plane: &ControlPlane) -> Service {
    let mut ours = flags([
        ("kubeconfig", &paths::kubeconfig(Pem::CONTROLLER_MANAGER.0)),
        ("cluster-name", &config.cluster),
        ("cloud-provider", "external"),
        ("use-service-account-credentials", "true"),
        ("service-account-private-key-file", &Pem::SERVICE_ACCOUNT.key()),
        ("root-ca-file", &Pem::CA.certificate()),
        ("cluster-signing-cert-file", &Pem::SIGNER.certificate()),
        ("cluster-signing-key-file", &Pem::SIGNER.key()),
        ("service-cluster-ip-range", &config.network.services.to_string()),
    ]);
    if let Some(pods) = config.network.pods {
        ours.set_flag("allocate-node-cidrs", "true");
        ours.set_flag("cluster-cidr", pods.to_string());
    }
    controller(Pem::CONTROLLER_MANAGER, config, ours, &plane.controller_manager)
}

pub(crate) fn scheduler(config: &NodeConfig, plane: &ControlPlane) -> Service {
    let name = Pem::SCHEDULER.0;
    let file = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": paths::kubeconfig(name)},
    });
    // A configuration written for kOps names a kubeconfig that is elsewhere here.
    let mut users = plane.scheduler.clone();
    if let Some(connection) =
        users.config.get_mut("clientConnection").and_then(|value| value.as_object_mut())
    {
        connection.remove("kubeconfig");
    }
    controller(Pem::SCHEDULER, config, configured(name, file), &users)
}

/// A client of the local API server that serves its metrics to those whom the API allows.
fn controller(
    identity: Pem,
    config: &NodeConfig,
    ours: ComponentSettings,
    users: &ComponentSettings,
) -> Service {
    let name = identity.0;
    let ours = ours.overlay(&flags([
        ("authentication-kubeconfig", &paths::kubeconfig(name)),
        ("authorization-kubeconfig", &paths::kubeconfig(name)),
        ("tls-cert-file", &identity.certificate()),
        ("tls-private-key-file", &identity.key()),
    ]));
    let mut controller = service(name, config, ours, users);
    controller.unit.push("After=kube-apiserver.service".into());
    controller.process.extend(VITAL.map(Into::into));
    controller.files.push(kubeconfig(name, ports::API, identity, identity));
    controller
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn node_restriction_stays_unless_it_is_disabled_by_name() {
        let arguments = |mut settings: ComponentSettings| {
            keep_node_restriction(&mut settings);
            settings.arguments().collect::<Vec<_>>().join(" ")
        };
        assert_eq!(
            arguments(flags([("enable-admission-plugins", "AlwaysPullImages")])),
            "--enable-admission-plugins=AlwaysPullImages --enable-admission-plugins=NodeRestriction"
        );
        assert_eq!(
            arguments(flags([("disable-admission-plugins", "NodeRestriction")])),
            "--disable-admission-plugins=NodeRestriction"
        );
    }
}
