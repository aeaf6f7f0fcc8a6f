//! What a manifest asks of one Kubernetes component.

use std::collections::BTreeMap;

use kelson_text::json::merge;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Settings of the API server, the controller manager, the scheduler, the kubelet, kube-proxy or
/// etcd. The agent lays them over its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ComponentSettings {
    /// Flags by name, without dashes. Each value gives one `--name=value`.
    pub flags: BTreeMap<String, Vec<String>>,
    /// Merged into the configuration file of the kubelet, kube-proxy or the scheduler.
    pub config: Map<String, Value>,
    pub env: BTreeMap<String, String>,
    /// The most CPU that the component's unit may use, in thousandths of a core.
    pub cpu_limit: Option<u64>,
    /// The most memory that the component's unit may use, in bytes.
    pub memory_limit: Option<u64>,
}

impl ComponentSettings {
    pub fn set_flag(&mut self, name: &str, value: impl Into<String>) {
        self.flags.insert(name.to_owned(), vec![value.into()]);
    }

    /// The value of the flag `name`; the last, if it is repeated.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.get(name)?.last().map(String::as_str)
    }

    /// Lays `other` over these settings. Objects in `config` merge; all else is replaced.
    pub fn overlay(mut self, other: &Self) -> Self {
        self.flags.extend(other.flags.clone());
        self.env.extend(other.env.clone());
        self.cpu_limit = other.cpu_limit.or(self.cpu_limit);
        self.memory_limit = other.memory_limit.or(self.memory_limit);
        merge(&mut self.config, other.config.clone());
        self
    }

    pub fn arguments(&self) -> impl Iterator<Item = String> {
        self.flags
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| format!("--{name}={value}")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_overlay_replaces_flags_and_merges_objects() {
        let base = json!({"flags": {"v": ["2"], "a": ["1"]}, "config": {"x": {"y": 1, "z": [1]}}});
        let over = json!({"flags": {"a": ["2", "3"]}, "config": {"x": {"z": [2]}}});
        let merged =
            from_value::<ComponentSettings>(base).unwrap().overlay(&from_value(over).unwrap());
        assert_eq!(merged.arguments().collect::<Vec<_>>(), ["--a=2", "--a=3", "--v=2"]);
        assert_eq!(Value::from(merged.config), json!({"x": {"y": 1, "z": [2]}}));
    }
}
