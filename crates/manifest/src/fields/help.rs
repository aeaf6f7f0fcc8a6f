//! What the fields that people use most do, in words.

use std::sync::LazyLock;

use serde_json::Value;

use crate::Span;
use crate::yaml::{self, Budget};

static TEXTS: LazyLock<Value> = LazyLock::new(|| {
    let text = include_str!("help.yaml");
    let parsed = yaml::parse(text, &|bytes| Span::new(0, bytes), &mut Budget::default());
    parsed.expect("help.yaml is valid").to_json()
});

/// The help for a `path` below the `spec` of a `kind`, such as `subnets[].cidr`.
///
/// What a group shares with the Cluster is described once, as the Cluster's.
pub(super) fn of(kind: &str, path: &str) -> Option<&'static str> {
    let shared = path.replacen("masterKubelet.", "kubelet.", 1);
    let is_nested = path.contains('.');
    TEXTS[kind][path].as_str().or_else(|| TEXTS["Cluster"][shared].as_str().filter(|_| is_nested))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fields::{CLUSTER, GROUP, Status};

    #[test]
    fn every_text_is_about_a_field_that_the_reader_takes() {
        for (kind, document) in [("Cluster", CLUSTER), ("InstanceGroup", GROUP)] {
            for path in TEXTS[kind].as_object().unwrap().keys() {
                let (mut shape, mut status) = (document.below("spec"), Status::Honoured);
                for name in path.split('.').map(|name| name.trim_end_matches("[]")) {
                    let field = shape.item().field(name).unwrap_or_else(|| panic!("{path}"));
                    (shape, status) = (field.shape, field.status);
                }
                assert!(!matches!(status, Status::Ignored(_) | Status::Refused(_)), "{path}");
            }
        }
    }
}
