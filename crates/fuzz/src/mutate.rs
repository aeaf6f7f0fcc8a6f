//! The ways in which an input is damaged.

use std::ops::Range;

use fastrand::Rng;

/// Values at the edge of something: a number's range, a range's size, a name's form.
#[rustfmt::skip]
const VALUES: &[&str] = &[
    "", "\"\"", "null", "true", "[]", "{}", "[[]]", "[null]", "*", "?", "-", ".", "/", ":", "é", "İß", "😀",
    "0", "-1", "1", "255", "256", "65535", "65536", "2147483647", "2147483648", "4294967295", "4294967296",
    "9223372036854775807", "-9223372036854775808", "18446744073709551615", "1e999", "0.5", "NaN",
    "0s", "1ns", "4294967295h", "9223372036854775807s", "0%", "100%", "4294967295%", "16Ei",
    "0.0.0.0/0", "10.0.0.0/8", "10.0.0.1/31", "10.0.0.0/32", "255.255.255.255/32", "255.255.255.0/24", "::/0",
    "1.4294967295.0", "arn:", "arn:aws:iam:::", "s3://", "https://", "${", "${a}", "$(a)", "%{", "%00",
    "9999-12-31T23:59:59Z", "-009999-01-03T00:00:00Z",
];

/// What means something to YAML, JSON, templates or URLs.
#[rustfmt::skip]
const MARKS: &[&str] = &[
    "\n", "\n---\n", "\t", "  ", "- ", ": ", "? ", ",", "\"", "'", "\\", "#", "[", "]", "{", "}", "(", ")", "|", ">",
    "&a ", "*a", "<<: *a", "!!binary ", "{{", "}}", "{{ end }}", "$", "&", "=", "@", "%", "\\u0000", "\\ud800",
    "\0", "\u{85}", "\u{2028}", "\u{FDD0}", "\\uFDD0", "\u{FEFF}",
];

/// One of `seeds`, damaged in up to three places.
pub(crate) fn mutant(seeds: &[&str], rng: &mut Rng) -> Vec<u8> {
    let mut text = pick(seeds, rng).to_vec();
    for _ in 0..rng.u8(1..=3) {
        let (place, new) = damage(&text, pick(seeds, rng), rng);
        text.splice(place, new);
    }
    text
}

/// A part of `text`, and what to put there. `donor` is any seed.
fn damage(text: &[u8], donor: &[u8], rng: &mut Rng) -> (Range<usize>, Vec<u8>) {
    let at = rng.usize(..=text.len());
    let byte = at..(at + 1).min(text.len());
    match rng.u8(..20) {
        0..7 => (value(text, rng), pick(VALUES, rng).into()),
        7..10 => (value(text, rng), donor[value(donor, rng)].into()),
        10 => {
            let place = value(text, rng);
            (place.clone(), text[place].repeat(1 << rng.u8(1..8)))
        }
        11..14 => (line(text, rng), Vec::new()),
        14 => {
            let start = line(text, rng).start;
            (start..start, donor[line(donor, rng)].into())
        }
        15 => (at..at, pick(MARKS, rng).repeat(if rng.u8(..8) == 0 { 1000 } else { 1 })),
        16 => (at..text.len(), Vec::new()),
        17 => (byte, vec![rng.u8(..)]),
        _ => (byte, rng.choice(donor).into_iter().copied().collect()),
    }
}

/// Some word of `text`, but seldom a key, since a damaged key hides all that is under it.
fn value(text: &[u8], rng: &mut Rng) -> Range<usize> {
    let mut word = || around(text, rng.usize(..=text.len()), b" \n\",[]{}()&=");
    let is_value = |word: &Range<usize>| {
        !word.is_empty() && text[word.end - 1] != b':' && !text[word.end..].starts_with(b"\":")
    };
    (0..10).map(|_| word()).find(is_value).unwrap_or_else(word)
}

fn line(text: &[u8], rng: &mut Rng) -> Range<usize> {
    let line = around(text, rng.usize(..=text.len()), b"\n");
    line.start..(line.end + 1).min(text.len())
}

/// The stretch around `at` that has none of `ends`.
fn around(text: &[u8], at: usize, ends: &[u8]) -> Range<usize> {
    let before = text[..at].iter().rev().take_while(|byte| !ends.contains(byte)).count();
    let after = text[at..].iter().take_while(|byte| !ends.contains(byte)).count();
    at - before..at + after
}

fn pick<'a>(texts: &[&'a str], rng: &mut Rng) -> &'a [u8] {
    texts[rng.usize(..texts.len())].as_bytes()
}
