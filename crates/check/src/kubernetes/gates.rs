//! Feature gates. A component exits on one that it does not know, or that is locked the other way.

use kelson_manifest::Cluster;
use kelson_text::spelling::nearest;

use crate::codes::FEATURE_GATE;
use crate::outcome::Outcomes;

const TABLE: &str = include_str!("gates.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum GateState {
    Free,
    Locked(bool),
    Removed,
}

/// Each gate with a minor and the state that it enters there, oldest first.
fn changes() -> impl Iterator<Item = (&'static str, u32, GateState)> {
    TABLE.split("\n[1.").skip(1).filter_map(|section| section.split_once(']')).flat_map(
        |(heading, names)| {
            let (minor, state) = heading.split_once(' ').unwrap_or_default();
            let state = match state {
                "free" => GateState::Free,
                "removed" => GateState::Removed,
                locked => GateState::Locked(locked == "on"),
            };
            let minor = minor.parse().unwrap_or_default();
            names.split_whitespace().map(move |name| (name, minor, state))
        },
    )
}

pub(super) fn check(cluster: &Cluster, out: &mut Outcomes) {
    let minor = cluster.version.minor;
    for (component, gate, value) in
        cluster.feature_gates().filter(|(_, gate, _)| !matches!(**gate, "AllAlpha" | "AllBeta"))
    {
        let (past, future): (Vec<_>, Vec<_>) = changes()
            .filter(|(name, ..)| *name == *gate)
            .partition(|(_, since, _)| *since <= minor);
        let problem = match (past.last(), future.first()) {
            (Some((_, since, GateState::Removed)), _) => {
                format!("was removed in Kubernetes 1.{since}")
            }
            (Some((.., GateState::Locked(locked))), _) if *locked != value => {
                format!(
                    "is locked to {locked} in Kubernetes 1.{minor}, and cannot be set to {value}"
                )
            }
            (Some(_), _) => continue,
            (None, Some((_, since, _))) => {
                format!("does not exist before Kubernetes 1.{since}, and is unknown to 1.{minor}")
            }
            (None, None) => format!("is unknown to Kubernetes 1.{minor}"),
        };
        let meant = nearest(&gate, changes().map(|(name, ..)| name)).filter(|name| *name != *gate);
        let hint = meant.map_or_else(
            || "remove it from featureGates".to_owned(),
            |name| format!("did you mean {name}?"),
        );
        let message =
            format!("the feature gate {gate} {problem}: {} would exit at start", component.name());
        out.error(FEATURE_GATE, gate.span, message, hint);
    }
}

#[cfg(test)]
mod tests {
    use kelson_protocol::KubernetesVersion;

    use super::*;

    #[test]
    fn the_table_is_in_order_and_has_every_supported_minor() {
        let minors: Vec<_> = changes().map(|(_, minor, _)| minor).collect();
        assert!(minors.is_sorted() && minors[0] > 0);
        assert!(KubernetesVersion::SUPPORTED.into_iter().all(|minor| minors.contains(&minor)));
    }
}
