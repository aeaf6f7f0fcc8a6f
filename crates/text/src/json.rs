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

/// Removes every `null`, so that a field which the manifest omits keeps its default.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.into_iter().filter(|(_, value)| !value.is_null());
            present.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(items) => {
            items.into_iter().filter(|item| !item.is_null()).map(without_nulls).collect()
        }
        other => other,
    }
}
