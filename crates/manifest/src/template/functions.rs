//! The functions that templates can call. As in Sprig, the subject is the last argument.
//!
//! A call pays for the size of its arguments and of its result, so no function here may take longer
//! than in proportion to those.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use kelson_protocol::{Arch, KubernetesVersion};
use serde_json::{Map, Value, json};

use crate::instance_types::ubuntu_images;
use crate::limits::{MAX_BYTES, MAX_DEPTH};

const NAMES: &str = "\
    ChannelRecommendedImage ChannelRecommendedKopsKubernetesVersion \
    ChannelRecommendedKubernetesUpgradeVersion add add1 and append atoi b64dec b64enc cat coalesce \
    concat contains default dict dig div empty env eq fail first float64 ge get gt has hasKey \
    hasPrefix hasSuffix include indent index int int64 join keys last le len list lower lt max min \
    mod mul ne nindent nospace not or print printf println quote regexMatch repeat replace rest \
    sortAlpha split splitList squote sub substr ternary toJson toPrettyJson toRawJson toString \
    trim trimAll trimPrefix trimSuffix trunc uniq until upper without";

const TOO_LARGE: &str = "the result is too large";

/// About what a value takes in memory beside its text.
const VALUE_BYTES: usize = 64;

pub(super) fn exists(name: &str) -> bool {
    NAMES.split(' ').any(|known| known == name)
}

type CallResult = Result<Value, String>;

pub(super) fn call(
    name: &str,
    arguments: &[Value],
    environment: &HashMap<String, String>,
) -> CallResult {
    let texts = arguments.iter().map(text).collect_vec();
    let texts = texts.iter().map(String::as_str).collect_vec();
    if growth(name, arguments, &texts) > MAX_BYTES {
        return Err(TOO_LARGE.into());
    }
    let value = match (name, &*texts) {
        ("env", [variable]) => Some(json!(environment.get(*variable).map_or("", String::as_str))),
        ("fail", [reason]) => return Err((*reason).to_owned()),
        _ => logic(name, arguments)
            .or_else(|| collections(name, arguments))
            .or_else(|| arithmetic(name, &arguments.iter().map(integer).collect_vec()))
            .or_else(|| formatting(name, arguments))
            .or_else(|| strings(name, &texts))
            .or_else(|| channel(name, &texts)),
    };
    match value {
        Some(value) if size(&value) > MAX_BYTES => Err(TOO_LARGE.into()),
        // Copying, printing and dropping a value all recurse.
        Some(value) if depth(&value) > 2 * MAX_DEPTH => Err("the result nests too deeply".into()),
        Some(value) => Ok(value),
        None => Err(format!("it cannot take {}", arguments.iter().map(kind).join(", "))),
    }
}

pub(super) fn size(value: &Value) -> usize {
    let content: usize = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + size(field)).sum(),
        _ => 0,
    };
    VALUE_BYTES + content
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// The bytes that a function inserts, for those that multiply one argument by another. Their
/// result could exhaust the memory before it is measured.
fn growth(name: &str, arguments: &[Value], texts: &[&str]) -> usize {
    let (times, each) = match (name, texts, arguments) {
        ("replace", [old, new, text], _) => (text.matches(old).count(), new.len()),
        ("indent" | "nindent", [width, text], _) => {
            (text.matches('\n').count(), width.parse().unwrap_or(0))
        }
        ("join", [separator, _], [_, Value::Array(items)]) => {
            (items.len().saturating_sub(1), separator.len())
        }
        ("split" | "splitList", [separator, text], _) => {
            (text.matches(separator).count(), VALUE_BYTES)
        }
        ("repeat", [times, text], _) => (times.parse().unwrap_or(0), text.len()),
        ("printf", [format, ..], _) => (format.matches('%').count(), u8::MAX.into()),
        _ => return 0,
    };
    times.saturating_mul(each)
}

/// Values may be secrets, so errors give only their kinds.
fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "nothing",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "this number",
        Value::String(_) => "this text",
        Value::Array(_) => "this list",
        Value::Object(_) => "this map",
    }
}

/// Go's truth: anything but a zero value.
pub(super) fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

/// What Go's `%v` prints.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(text).join(" ")),
        Value::Object(fields) => {
            let pairs = fields.iter().map(|(key, value)| format!("{key}:{}", text(value)));
            format!("map[{}]", pairs.sorted().join(" "))
        }
        other => other.to_string().trim_end_matches(".0").to_owned(),
    }
}

/// Sprig takes whatever is no number for zero.
fn integer(value: &Value) -> i64 {
    text(value).split('.').next().and_then(|whole| whole.parse().ok()).unwrap_or(0)
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

fn logic(name: &str, arguments: &[Value]) -> Option<Value> {
    let equal = |a, b| compare(a, b).map_or(a == b, Ordering::is_eq);
    Some(match (name, arguments) {
        ("and" | "or", [.., last]) => last.clone(),
        ("not" | "empty", [value]) => json!(!is_true(value)),
        ("eq", [a, others @ ..]) => json!(others.iter().any(|b| equal(a, b))),
        ("ne", [a, b]) => json!(!equal(a, b)),
        ("lt", [a, b]) => json!(compare(a, b)?.is_lt()),
        ("le", [a, b]) => json!(compare(a, b)?.is_le()),
        ("gt", [a, b]) => json!(compare(a, b)?.is_gt()),
        ("ge", [a, b]) => json!(compare(a, b)?.is_ge()),
        ("default", [fallback, given @ ..]) => {
            given.iter().find(|it| is_true(it)).unwrap_or(fallback).clone()
        }
        ("coalesce", all) => json!(all.iter().find(|it| is_true(it))),
        ("ternary", [yes, no, test]) => if is_true(test) { yes } else { no }.clone(),
        _ => return None,
    })
}

fn collections(name: &str, arguments: &[Value]) -> Option<Value> {
    use Value::{Array, Object};
    Some(match (name, arguments) {
        ("list", items) => json!(items),
        ("dict", pairs) => {
            pairs.iter().tuples().map(|(key, value)| (text(key), value.clone())).collect()
        }
        ("len", [Array(items)]) => json!(items.len()),
        ("len", [Object(fields)]) => json!(fields.len()),
        ("len", [Value::String(text)]) => json!(text.len()),
        ("index", [subject, keys @ ..]) => keys.iter().try_fold(subject, below)?.clone(),
        ("dig", [keys @ .., fallback, subject]) => keys
            .iter()
            .try_fold(subject, |it, key| it.get(key.as_str()?))
            .unwrap_or(fallback)
            .clone(),
        ("get", [Object(fields), key]) => fields.get(key.as_str()?).cloned().unwrap_or(json!("")),
        ("hasKey", [Object(fields), key]) => json!(fields.contains_key(key.as_str()?)),
        ("keys", maps) => {
            maps.iter().filter_map(Value::as_object).flat_map(Map::keys).cloned().collect()
        }
        ("has", [item, Array(items)]) => json!(items.contains(item)),
        ("first", [Array(items)]) => json!(items.first()),
        ("last", [Array(items)]) => json!(items.last()),
        ("rest", [Array(items)]) => items.iter().skip(1).cloned().collect(),
        ("append", [Array(items), item]) => items.iter().chain([item]).cloned().collect(),
        ("concat", lists) => lists.iter().filter_map(Value::as_array).flatten().cloned().collect(),
        ("without", [Array(items), out @ ..]) => {
            let out: HashSet<_> = out.iter().collect();
            items.iter().filter(|it| !out.contains(it)).cloned().collect()
        }
        ("uniq", [Array(items)]) => items.iter().unique().cloned().collect(),
        ("sortAlpha", [Array(items)]) => items.iter().map(text).sorted().collect(),
        ("join", [separator, Array(items)]) => json!(items.iter().map(text).join(&text(separator))),
        _ => return None,
    })
}

/// What a list has at an index, or a map under a key. A key that is missing gives nothing.
fn below<'a>(value: &'a Value, key: &Value) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.get(usize::try_from(key.as_u64()?).ok()?),
        _ => Some(value.get(key.as_str()?).unwrap_or(&Value::Null)),
    }
}

fn arithmetic(name: &str, numbers: &[i64]) -> Option<Value> {
    Some(json!(match (name, numbers) {
        ("int" | "int64" | "atoi", [number]) => *number,
        ("add", all) => all.iter().try_fold(0_i64, |sum, it| sum.checked_add(*it))?,
        ("mul", all) => all.iter().try_fold(1_i64, |product, it| product.checked_mul(*it))?,
        ("add1", [number]) => number.checked_add(1)?,
        ("sub", [a, b]) => a.checked_sub(*b)?,
        ("div", [a, b]) => a.checked_div(*b)?,
        ("mod", [a, b]) => a.checked_rem(*b)?,
        ("max", all) => *all.iter().max()?,
        ("min", all) => *all.iter().min()?,
        ("until", [count @ ..=100_000]) => return Some((0..*count).collect()),
        _ => return None,
    }))
}

fn formatting(name: &str, arguments: &[Value]) -> Option<Value> {
    let written = || arguments.iter().filter(|it| !it.is_null()).map(text);
    let sorted = |value: &Value| {
        let mut value = value.clone();
        value.sort_all_objects();
        value
    };
    Some(json!(match (name, arguments) {
        ("print" | "toString", _) => sprint(arguments),
        ("println", _) => written().join(" ") + "\n",
        ("cat", _) => written().join(" "),
        ("quote", _) => written().map(Value::from).join(" "),
        ("squote", _) => written().map(|text| format!("'{text}'")).join(" "),
        ("toJson" | "toRawJson", [value]) => sorted(value).to_string(),
        ("toPrettyJson", [value]) => format!("{:#}", sorted(value)),
        ("printf", [format, values @ ..]) => printf(format.as_str()?, values)?,
        _ => return None,
    }))
}

/// Go puts a space between two values of which neither is a string.
fn sprint(values: &[Value]) -> String {
    let (mut out, mut follows_string) = (String::new(), true);
    for value in values.iter().filter(|it| !it.is_null()) {
        if !follows_string && !value.is_string() {
            out.push(' ');
        }
        out.push_str(&text(value));
        follows_string = value.is_string();
    }
    out
}

/// Go's verbs `v`, `s`, `d`, `t`, `q` and `f`, with the flags `-` and `0`, a width and a precision.
fn printf(format: &str, values: &[Value]) -> Option<String> {
    let (mut out, mut rest, mut values) = (String::new(), format, values.iter());
    while let Some((before, after)) = rest.split_once('%') {
        let (options, verb) =
            after.split_at(after.find(|c: char| !matches!(c, '0'..='9' | '.' | '-'))?);
        let (width, precision) = options.split_once('.').unwrap_or((options, "6"));
        let piece = match verb.chars().next()? {
            '%' => "%".to_owned(),
            'v' | 's' | 'd' | 't' => text(values.next()?),
            'q' => json!(text(values.next()?)).to_string(),
            'f' => format!(
                "{:.*}",
                usize::from(precision.parse::<u8>().ok()?),
                values.next()?.as_f64()?
            ),
            _ => return None,
        };
        let fill = if width.starts_with('0') { "0" } else { " " };
        let columns = width.trim_start_matches(['-', '0']).parse::<u8>().unwrap_or(0);
        let padding = usize::from(columns).saturating_sub(piece.chars().count());
        if width.contains('-') {
            out.extend([before, &piece, &" ".repeat(padding)]);
        } else {
            out.extend([before, &fill.repeat(padding), &piece]);
        }
        rest = &verb[1..];
    }
    Some(out + rest)
}

fn strings(name: &str, texts: &[&str]) -> Option<Value> {
    let count = |text: &str| text.parse::<u16>().ok().map(usize::from);
    let spaces = |width| Some(" ".repeat(count(width).filter(|width| *width < 1000)?));
    Some(match (name, texts) {
        ("upper", [text]) => json!(text.to_uppercase()),
        ("lower", [text]) => json!(text.to_lowercase()),
        ("trim", [text]) => json!(text.trim()),
        ("nospace", [text]) => json!(text.split_whitespace().join("")),
        ("trimAll", [cut, text]) => {
            let cut: HashSet<_> = cut.chars().collect();
            json!(text.trim_matches(|c| cut.contains(&c)))
        }
        ("trimPrefix", [prefix, text]) => json!(text.strip_prefix(prefix).unwrap_or(text)),
        ("trimSuffix", [suffix, text]) => json!(text.strip_suffix(suffix).unwrap_or(text)),
        ("contains", [part, text]) => json!(text.contains(part)),
        ("hasPrefix", [prefix, text]) => json!(text.starts_with(prefix)),
        ("hasSuffix", [suffix, text]) => json!(text.ends_with(suffix)),
        ("replace", [old, new, text]) => json!(text.replace(old, new)),
        ("repeat", [times, text]) if text.len() < 1000 => json!(text.repeat(count(times)?)),
        ("trunc", [length, text]) => json!(match length.strip_prefix('-') {
            Some(length) => text.get(text.len().saturating_sub(count(length)?)..)?,
            None => text.get(..count(length)?.min(text.len()))?,
        }),
        ("substr", [start, end, text]) => {
            json!(
                text.get(
                    count(start).unwrap_or(0)..count(end).unwrap_or(usize::MAX).min(text.len())
                )?
            )
        }
        ("splitList", [separator, text]) => text.split(separator).collect(),
        ("split", [separator, text]) => text
            .split(separator)
            .enumerate()
            .map(|(index, part)| (format!("_{index}"), part))
            .collect(),
        // kOps has its own, which leaves the first line and empty ones alone.
        ("indent", [width, text]) => {
            let spaces = spaces(width)?;
            let indent = |(index, line): (usize, &str)| {
                if index == 0 || line.is_empty() {
                    line.to_owned()
                } else {
                    format!("{spaces}{line}")
                }
            };
            json!(text.split('\n').enumerate().map(indent).join("\n"))
        }
        ("nindent", [width, text]) => {
            json!(format!("\n{text}").replace('\n', &format!("\n{}", spaces(width)?)))
        }
        ("b64enc", [text]) => json!(BASE64_STANDARD.encode(text)),
        ("b64dec", [text]) => json!(String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()?),
        ("float64", [text]) => json!(text.parse::<f64>().unwrap_or(0.0)),
        _ => return None,
    })
}

/// The `Channel…` functions. kOps asks its channel; kelson answers with its own defaults.
fn channel(name: &str, texts: &[&str]) -> Option<Value> {
    Some(json!(match (name, texts) {
        ("ChannelRecommendedKopsKubernetesVersion", []) => KubernetesVersion::DEFAULT.to_string(),
        ("ChannelRecommendedKubernetesUpgradeVersion", [version]) => {
            KubernetesVersion::recommended(version.split('.').nth(1)?.parse().ok()?)?.to_string()
        }
        ("ChannelRecommendedImage", ["aws", _, arch]) =>
            format!("ubuntu/{}", ubuntu_images(arch.parse::<Arch>().ok()?)),
        _ => return None,
    }))
}
