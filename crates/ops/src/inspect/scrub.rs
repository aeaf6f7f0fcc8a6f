//! Takes secrets out of what goes into a bundle, or is shown of a log.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

const REMOVED: &str = "<removed>";

/// Secrets by their form. What a pattern's first group holds is kept.
static FORMS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        r"()(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
        r"()eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"(?i)((?:X-Amz-(?:Signature|Security-Token|Credential))(?:=|%3D))[^&\s\x22\\]+",
        r"(?i)(\b(?:Bearer|Basic) )[\w.~+/=-]{16,}",
        r"(://)[^/\s@\x22]+@",
        r"(?i)((?:password|passwd|secret|secret_?(?:access_?)?key|token)(?:=|\\?\x22: ?\\?\x22))[^\s\x22\\&]+",
    ]
    .map(|form| Regex::new(form).expect("the patterns are valid"))
});

/// The fields whose text is the user's own, and so may be anything.
const FREE_TEXT: [&str; 12] = [
    "annotations",
    "args",
    "command",
    "configOverride",
    "content",
    "data",
    "environment",
    "httpHeaders",
    "managedFields",
    "manifest",
    "stringData",
    "value",
];

pub(super) fn text(text: &str) -> String {
    FORMS.iter().fold(text.to_owned(), |text, form| {
        form.replace_all(&text, format!("${{1}}{REMOVED}")).into_owned()
    })
}

/// A manifest or Kubernetes' objects as JSON, without the fields that could hold a secret.
pub(super) fn document(mut value: Value) -> String {
    blank(&mut value);
    format!("{value:#}\n")
}

fn blank(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(blank),
        Value::Object(fields) => {
            for (name, value) in fields {
                let lower = name.to_lowercase();
                let is_named_so =
                    ["secret", "password", "auth"].iter().any(|it| lower.ends_with(it));
                if FREE_TEXT.contains(&name.as_str()) || (is_named_so && value.is_string()) {
                    *value = REMOVED.into();
                } else {
                    blank(value);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_go_and_the_rest_of_the_line_stays() {
        for line in [
            "key -----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY----- kept",
            "token eyJhbGciOiJSUzI1.eyJhunter2abcd.sig kept",
            "GET /a?X-Amz-Security-Token=hunter2%2F&X-Amz-Signature=hunter2 kept",
            "Authorization: Bearer hunter2hunter2hunter2 kept",
            "proxy http://me:hunter2@proxy:3128 kept",
            "--client-secret=hunter2 AWS_SECRET_ACCESS_KEY=hunter2 kept",
            r#"{"password": "hunter2", "log": "{\"token\":\"hunter2\"}"} kept"#,
        ] {
            let scrubbed = text(line);
            assert!(!scrubbed.contains("hunter2") && scrubbed.ends_with("kept"), "{scrubbed}");
        }
    }

    #[test]
    fn the_users_own_text_is_left_out_of_documents() {
        let scrubbed = document(json!({"spec": {
            "fileAssets": [{"path": "/kept", "content": "hunter2"}],
            "env": [{"name": "KEPT", "value": "hunter2"}],
            "oidcClientSecret": "hunter2",
        }}));
        assert!(!scrubbed.contains("hunter2"), "{scrubbed}");
        assert!(scrubbed.contains("/kept") && scrubbed.contains("KEPT"), "{scrubbed}");
    }
}
