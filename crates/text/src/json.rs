//! Layers of JSON: components' configuration, charts' values and templates' values.

use serde_json::{Map, Value};

/// Lays `over` on `base` as Helm does: objects merge, and anything else replaces, even `null`.
pub fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.entry(key).or_insert(Value::Null), value) {
            (Value::Object(base), Value::Object(over)) => merge(base, over),
            (slot, value) => *slot = value,
        }
    }
}
