//! What an unquoted scalar means.

use serde_json::Value;

/// YAML 1.1's booleans.
pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_any(["true", "yes", "y", "on"]) {
        Some(true)
    } else {
        is_any(["false", "no", "n", "off"]).then_some(false)
    }
}

/// The boolean or number that a plain scalar stands for.
pub(super) fn implicit(text: &str) -> Option<Value> {
    if let Some(flag) = boolean(text) {
        return Some(flag.into());
    }
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let digits = text.replace('_', "");
    let (sign, unsigned) = digits.split_at(usize::from(digits.starts_with(['+', '-'])));
    let in_radix = |(prefix, radix): (&str, u32)| {
        // A sign after the prefix makes it text: `0-3` is not the octal -3.
        let number = unsigned.strip_prefix(prefix).filter(|it| !it.starts_with(['+', '-']))?;
        i64::from_str_radix(&format!("{sign}{number}"), radix).ok()
    };
    let whole = [("0x", 16), ("0o", 8), ("0", 8), ("", 10)].into_iter().find_map(in_radix);
    whole
        .map(Value::from)
        .or_else(|| serde_json::Number::from_f64(digits.parse().ok()?).map(Value::Number))
}

/// Whether `text` reads back as the same text without quotes.
pub(super) fn is_plain_text(text: &str) -> bool {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || " ._-/:=+@*".contains(c);
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || "/_".contains(c))
        && text.chars().all(is_safe)
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.eq_ignore_ascii_case("null")
        && implicit(text).is_none()
}
