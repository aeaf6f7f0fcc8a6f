//! What a cluster of kOps' becomes under kelson, and what speaks against its move.

mod addons;
mod flags;
mod keys;
mod manifest;
mod refusals;

use std::collections::{BTreeMap, BTreeSet};

use kelson_check::codes::NOT_ADOPTABLE;
use kelson_manifest::{Dns, Finding};
use kelson_model::kinds::{NetworkInterface, Record, Role, SecurityGroupRule, TargetGroup};
use kelson_model::survey::Deployed;
use kelson_model::{Key, Listed, Model, names};
use kelson_protocol::adoption::internal_host;

pub use self::addons::{KopsAddon, cilium_mismatch, counterpart};
pub use self::flags::FlagChange;
pub use self::keys::{import_keys, secret};
pub use self::manifest::UNMANAGED;
pub use self::refusals::harm;
use crate::Stored;

/// A release that no kOps dares to downgrade from.
pub const FENCE_RELEASE: &str = "999.0.0";
const FENCE_KIND: &str = "AdoptedByKelson";

/// What takes the Cluster's place. No verb of kOps' gets past a kind that it does not know, and in
/// another API group it would break the listing of the whole store.
pub fn fence(cluster: &str) -> String {
    format!("apiVersion: kops.k8s.io/v1alpha2\nkind: {FENCE_KIND}\nmetadata:\n  name: {cluster}\n")
}

pub fn is_fence(config: &[u8]) -> bool {
    crate::parse::<serde_json::Value>(config).is_ok_and(|it| it["kind"] == FENCE_KIND)
}

pub fn refusal(message: impl Into<String>, way_forward: impl Into<String>) -> Finding {
    Finding::error(NOT_ADOPTABLE, message).hint(way_forward)
}

impl Stored {
    /// The names of what kelson takes over, by kind: all that `model` has, and what only kOps needs.
    /// A machine's own interface has its group's name, and a rule is known by what it lets through.
    pub fn estate(&self, model: &Model, deployed: &Deployed) -> BTreeMap<String, BTreeSet<String>> {
        let unnamed = [NetworkInterface::ID, SecurityGroupRule::ID];
        let wanted = model.resources.keys().filter(|key| !unnamed.contains(&key.kind)).cloned();
        let listeners = self.api_balancer(deployed).into_iter().flat_map(|it| &it.listeners);
        let targets = listeners.filter_map(|it| deployed.target_groups.get(it.targets.as_str()));
        let name = self.name();
        let of_dns = [
            Key::of::<Record>(internal_host("kops-controller", name)),
            Key::of::<Role>(names::service_account_role(name, "kube-system", "dns-controller")),
        ];
        let mut estate = BTreeMap::<_, BTreeSet<_>>::new();
        for key in wanted.chain(targets.map(|it| Key::of::<TargetGroup>(&it.name))).chain(of_dns) {
            estate.entry(key.kind.traits().name.to_owned()).or_default().insert(key.name);
        }
        estate
    }

    /// The annotations by which a pod beside an API server has dns-controller publish its machine.
    pub fn api_annotations(&self) -> BTreeMap<String, String> {
        let has_zone = matches!(*self.cluster.dns, Dns::Zone { .. });
        let is_balanced = *self.spec.at("api.loadBalancer.useForInternalApi") == true;
        let names = [
            ("internal", internal_host("api", self.name()), !is_balanced),
            (
                "external",
                self.cluster.api.public_name.to_string(),
                !self.spec.at("api.dns").is_null(),
            ),
        ];
        let published = names.into_iter().filter(|(.., is_published)| has_zone && *is_published);
        published.map(|(side, name, _)| (format!("{DNS_ANNOTATION}{side}"), name)).collect()
    }
}

/// What the annotations that dns-controller serves begin with.
pub const DNS_ANNOTATION: &str = "dns.alpha.kubernetes.io/";
