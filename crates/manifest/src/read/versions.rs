//! The versions of Kubernetes and of the programs around it.

use kelson_protocol::KubernetesVersion;
use kelson_protocol::assets::Versions;

use super::cursor::Cursor;
use super::forms::is_name;
use crate::yaml::excerpt;
use crate::{Finding, Spanned, codes};

/// `fallback` is the release of a manifest that names none.
pub(super) fn kubernetes(spec: Cursor<'_>, fallback: &str) -> Spanned<KubernetesVersion> {
    const DEFAULT: KubernetesVersion = KubernetesVersion::DEFAULT;
    let field = spec.at("kubernetesVersion");
    if let Some(url) = field.str().filter(|text| text.contains("://")) {
        let hint = format!(
            "write a release, such as {DEFAULT}, and serve your own build from \
             `assets.fileRepository`"
        );
        field.error(codes::REFUSED, format_args!("is the URL {}", excerpt(url)), hint);
        return field.place(DEFAULT);
    }
    if field.str().is_none() && !field.is_rejected() && spec.exists() {
        let version = parse_release(fallback).and_then(|(minor, patch, _)| release(minor, patch));
        let version = version.unwrap_or(DEFAULT);
        let message = format!("`spec.kubernetesVersion` is missing, and is read as {version}");
        let finding = Finding::warning(codes::TRANSLATED, message).at(field.span());
        spec.report().add(finding.hint(format!("write `kubernetesVersion: {version}`")));
        return field.place(version);
    }
    let parsed = field.parse(&format!("a release of Kubernetes, such as {DEFAULT}"), parse_release);
    let Some((minor, patch, suffix)) = parsed.map(|it| it.value) else {
        return field.place(DEFAULT);
    };
    let written = excerpt(field.str().unwrap_or_default());
    let Some(version) = release(minor, patch) else {
        let (oldest, newest) = KubernetesVersion::SUPPORTED.into_inner();
        let hint = format!(
            "kelson runs Kubernetes 1.{oldest} to 1.{newest}: write one, such as {DEFAULT}"
        );
        field.error(codes::REFUSED, format_args!("{written} is not supported"), hint);
        return field.place(DEFAULT);
    };
    if !suffix.is_empty() {
        let reading = format_args!("{written} is a pre-release, and is read as {version}");
        field.translated(reading, "write a release");
    } else if patch.is_none() {
        let reading = format_args!("{written} names no patch release, and is read as {version}");
        field.translated(reading, "write all three numbers, or a newer kelson may choose another");
    }
    field.place(version)
}

/// The minor, the patch if there is one, and what follows a dash.
fn parse_release(text: &str) -> Option<(u32, Option<u32>, &str)> {
    let (release, suffix) = text.split_once('-').unwrap_or((text, ""));
    match *numbers(release)? {
        [1, minor] => Some((minor, None, suffix)),
        [1, minor, patch] => Some((minor, Some(patch), suffix)),
        _ => None,
    }
}

/// The release, if kelson runs its minor.
fn release(minor: u32, patch: Option<u32>) -> Option<KubernetesVersion> {
    let recommended = KubernetesVersion::recommended(minor)?;
    Some(patch.map_or(recommended, |patch| KubernetesVersion::new(minor, patch)))
}

pub(super) fn all(
    spec: Cursor<'_>,
    groups: &[Cursor<'_>],
    kubernetes: KubernetesVersion,
) -> Versions {
    let defaults = Versions::defaults(kubernetes);
    let everywhere = |path| groups.iter().chain([&spec]).rev().map(move |spec| spec.at(path));
    let etcd = spec.at("etcdClusters").items().map(|cluster| cluster.at("version"));
    Versions {
        etcd: pinned(etcd, [3, 5], defaults.etcd),
        containerd: pinned(everywhere("containerd.version"), [2, 0], defaults.containerd),
        runc: pinned(everywhere("containerd.runc.version"), [1, 1], defaults.runc),
        mirror: file_repository(spec.at("assets.fileRepository")).map(|url| url.value),
        ..defaults
    }
}

fn file_repository(field: Cursor<'_>) -> Option<Spanned<String>> {
    if field.str().is_some_and(|url| url.starts_with("s3://")) {
        // The path ends up in a policy, where other characters would be wildcards or variables.
        field.parse("s3://BUCKET[/PREFIX], of letters, digits, `-`, `_` and `.`", |url| {
            let url = url.trim_end_matches('/');
            let mut parts = url.strip_prefix("s3://")?.split('/');
            parts.all(|part| is_name(part, "-_.")).then(|| url.to_owned())
        })
    } else {
        field.url()
    }
}

/// The one release of a program that `fields` name, or else `default`.
fn pinned<'a>(
    fields: impl Iterator<Item = Cursor<'a>>,
    oldest: [u32; 2],
    default: String,
) -> String {
    let mut chosen: Option<String> = None;
    for field in fields {
        let expected = format!("a release such as {default}");
        let parsed = field.parse(&expected, |text| numbers(text).filter(|it| it.len() == 3));
        let Some(parts) = parsed else { continue };
        let release = itertools::join(&*parts, ".");
        let first = chosen.get_or_insert_with(|| release.clone());
        if parts[..2] < oldest[..] {
            let hint = format!(
                "remove it to get {default}, or write {}.{} or later",
                oldest[0], oldest[1]
            );
            field.error(codes::REFUSED, format_args!("{release} is too old"), hint);
        } else if *first != release {
            let predicate = format_args!("is {release}, but elsewhere the manifest has {first}");
            field.error(codes::REFUSED, predicate, "a cluster runs one release of each program");
        }
    }
    chosen.unwrap_or(default)
}

fn numbers(release: &str) -> Option<Vec<u32>> {
    release.strip_prefix('v').unwrap_or(release).split('.').map(|part| part.parse().ok()).collect()
}
