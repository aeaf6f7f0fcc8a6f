//! Durations, in the one notation of flags and manifests: Go's.

use std::time::Duration;

use jiff::fmt::friendly::SpanParser;

/// jiff knows more spellings, but a manifest's durations are handed to Go programs as written.
const UNITS: [&str; 7] = ["h", "m", "s", "ms", "us", "µs", "ns"];

/// The longest duration that Go can hold: 292 years.
const LONGEST: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write a duration such as 90s, 15m or 1h30m")]
pub struct InvalidDuration;

/// Reads a bare `0`, or a sum of terms in any order, such as `1h30m`, `1.5h` or `500ms`.
pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let is_numeral = |c: char| c.is_ascii_digit() || c == '.';
    let mut numbers = text.split(|c| !is_numeral(c)).filter(|number| !number.is_empty());
    let mut units = text.split(is_numeral).filter(|unit| !unit.is_empty());
    let sum = numbers.try_fold(Duration::ZERO, |sum, number| {
        let unit = units.next().filter(|unit| UNITS.contains(unit) && number != ".")?;
        // Go lets a number start or end with its point.
        let term = format!("0{}{unit}", number.strip_suffix('.').unwrap_or(number));
        sum.checked_add(SpanParser::new().parse_unsigned_duration(term).ok()?)
    });
    sum.filter(|sum| text.starts_with(is_numeral) && *sum <= LONGEST).ok_or(InvalidDuration)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            ("90s", 90_000),
            ("15m", 900_000),
            ("18h0m0s", 64_800_000),
            ("48h20m", 174_000_000),
            ("1.5m", 90_000),
            ("2000ms", 2000),
            ("1000us1000µs1000000ns", 3),
            ("30m1.5h", 7_200_000),
            (".5s1.s", 1500),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn what_go_would_refuse_is_refused() {
        let too_long = ["2562048h", "2000000000000000h"];
        let malformed = ["", "15", "1h30", "h", ".s", "h1", "1..5s", "-1m", "soon"];
        let of_others = ["1d", "5min", "1h 30m", "PT1H", "1,5h", "1h ago"];
        for text in [&too_long[..], &malformed, &of_others].concat() {
            assert_eq!(parse(text), Err(InvalidDuration), "{text}");
        }
    }
}
