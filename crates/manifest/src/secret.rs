//! Where a manifest's text may hold a secret.

/// What stands for a value that may be a secret.
pub const HIDDEN: &str = "(hidden)";

/// The keys of files, scripts and variables, which is where users put secrets.
const SECRET_KEYS: [&str; 15] = [
    "additionalConfig",
    "binaryData",
    "command",
    "configOverride",
    "content",
    "data",
    "environment",
    "externalCoreFile",
    "files",
    "keyData",
    "manifest",
    "staticPodURLHeader",
    "stringData",
    "webhookTemplate",
    "userData",
];

macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $pattern:literal;)+) => {
        $($(#[$doc])* static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));)+
    };
}
pub(crate) use patterns;

patterns! {
    /// A user and a password before a host, a URL's query, or a private key.
    CREDENTIAL = r":\S*@|://\S*\?|PRIVATE KEY";
    KEY = r#"([\w.-]+)["']?[ \t]*:[ \t]*"#;
    NAMES_A_SECRET = r"(?i)(auth|password|passwd|secret|token|webhookurl)$";
    WORD = r"\S+";
}

pub(crate) fn holds_secrets(key: &str) -> bool {
    let lower = key.to_ascii_lowercase();
    SECRET_KEYS.contains(&key) || ["env", "envs", "envvars"].iter().any(|it| lower.ends_with(it))
}

/// An image's digest and a user's ARN have an `@` too.
pub(crate) fn has_credential(text: &str) -> bool {
    !text.starts_with("arn:") && CREDENTIAL.is_match(&text.replace("@sha256:", ""))
}

/// A line of a manifest, up to the first value in it that may be a secret.
pub fn before_secret(line: &str) -> &str {
    let after_key = KEY.captures_iter(line).find_map(|found| {
        let start = found.get(0)?.end();
        let has_value = line[start..].starts_with(|c| !matches!(c, '|' | '>' | '#'));
        let is_secret = holds_secrets(&found[1]) || NAMES_A_SECRET.is_match(&found[1]);
        (has_value && is_secret).then_some(start)
    });
    let credential = WORD.find_iter(line).find(|word| has_credential(word.as_str()));
    let starts = after_key.into_iter().chain(credential.map(|word| word.start()));
    &line[..starts.min().unwrap_or(line.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_ends_before_its_first_secret() {
        for (shown, rest) in [
            ("  password: ", "x"),
            ("oidcClientSecret: ", "x"),
            ("webhookURL: ", "https://hooks.test/x"),
            ("{kind: Secret, stringData: ", "{a: x}}"),
            (r#"{"configOverride":"#, r#""x"}"#),
            ("host: ", "bob:x@proxy.test # and more"),
            ("content: |", ""),
            ("env:", ""),
            ("httpTokens: never", ""),
            ("image: a.test/b:1@sha256:ab", ""),
        ] {
            assert_eq!(before_secret(&[shown, rest].concat()), shown);
        }
    }
}
