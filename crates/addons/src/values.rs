//! Operations on the JSON of Helm values and Kubernetes objects.

use kelson_text::json::merge;
pub(crate) use kelson_text::json::without_nulls;
use serde_json::Value;

/// Lays `over` on `base` as Helm does: objects merge, and anything else replaces.
pub(crate) fn merged(base: Value, over: Value) -> Value {
    match (base, over) {
        (Value::Object(mut base), Value::Object(over)) => {
            merge(&mut base, over);
            base.into()
        }
        (_, over) => over,
    }
}

/// A scalar as a flag or an environment variable spells it.
pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_users_null_survives_to_delete_a_default_of_the_chart() {
        let ours = without_nulls(json!({"a": {"set": 1, "unset": null}, "list": [1, null]}));
        let all = merged(ours, json!({"a": {"limit": null}, "list": [2]}));
        assert_eq!(all, json!({"a": {"set": 1, "limit": null}, "list": [2]}));
    }
}
