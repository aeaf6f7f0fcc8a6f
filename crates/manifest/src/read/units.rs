//! The notations that manifests borrow from Go and Kubernetes.

use std::ops::RangeInclusive;
use std::time::Duration;

pub(super) fn duration(text: &str, within: RangeInclusive<Duration>) -> Option<Duration> {
    kelson_text::duration::parse(text).ok().filter(|duration| within.contains(duration))
}

pub(super) fn seconds(text: &str) -> Option<f64> {
    Some(kelson_text::duration::parse(text).ok()?.as_secs_f64())
}

/// The amount in a Kubernetes quantity such as `500m`, `2Gi` or `3.14`.
pub(super) fn amount(text: &str) -> Option<f64> {
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text.strip_suffix(suffix)?.parse().ok()?;
    let power = |prefixes: &str, prefix: &str| {
        (1..).zip(prefixes.split(' ')).find_map(|(power, known)| (known == prefix).then_some(power))
    };
    let amount = match (suffix, suffix.strip_suffix('i')) {
        ("", _) => number,
        ("m", _) => number / 1000.0,
        (_, Some(prefix)) => number * 1024_f64.powi(power("K M G T P E", prefix)?),
        (prefix, None) => match power("k M G T P E", prefix) {
            Some(power) => number * 1000_f64.powi(power),
            None => text.parse().ok()?,
        },
    };
    amount.is_finite().then_some(amount)
}

/// `value` rounded up, if `T` holds it.
pub(super) fn whole<T: std::str::FromStr>(value: f64) -> Option<T> {
    // Binary fractions can leave a whole product a hair too large, as in 4.03 * 1000.
    let nearest = value.round();
    let is_whole = (value - nearest).abs() <= nearest * 4.0 * f64::EPSILON;
    let rounded = if is_whole { nearest } else { value.ceil() };
    rounded.to_string().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_quantities_are_read_as_go_reads_them() {
        for (text, expected) in [("0", 0), ("48h20m", 174_000), ("1.5m", 90), ("2000ms", 2)] {
            assert_eq!(seconds(text).and_then(whole), Some(expected), "{text}");
        }
        for (text, expected) in
            [("2", 2_u64), ("2000m", 2), ("1Ki", 1024), ("1G", 1_000_000_000), ("1e3", 1000)]
        {
            assert_eq!(amount(text).and_then(whole), Some(expected), "{text}");
        }
        assert_eq!(["", "10", "1d", "h", "-1s"].map(seconds), [None; 5]);
        assert_eq!(["", "1GB", "Mi", "-1", "1e999"].map(amount), [None; 5]);
    }

    #[test]
    fn only_a_real_fraction_is_rounded_up() {
        for (text, expected) in [("1.1", 1100_u64), ("4.03", 4030), ("2007m", 2007), ("0.0011", 2)]
        {
            assert_eq!(
                amount(text).and_then(|cpus| whole(cpus * 1000.0)),
                Some(expected),
                "{text}"
            );
        }
    }
}
