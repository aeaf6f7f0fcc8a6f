//! Reads kelson's own settings from the Cluster's annotations.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::cursor::{Cursor, Tree};
use super::forms::{is_arn, is_dns_label, is_name, is_relative_path};
use super::log::FindingLog;
use super::units;
use crate::fields::USER_ADDON;
use crate::fields::annotations::{ALL, OF_GROUP, PREFIX};
use crate::yaml::{self, Budget, Node, nearest};
use crate::{Document, Finding, Kind, Spanned, UserAddon, Zone, codes};

#[derive(Default)]
pub(super) struct Annotations {
    pub protected: bool,
    pub temporary_bootstrap: Spanned<bool>,
    pub certificate_lifetime: Option<Duration>,
    pub ignition_images: BTreeSet<String>,
    pub private_zone: Option<Spanned<Zone>>,
    pub trust_bundle: Option<String>,
    pub session_manager: Spanned<bool>,
    pub mirror: Option<Spanned<String>>,
    pub oidc_provider: Option<Spanned<String>>,
    pub existing_roles: BTreeMap<String, Spanned<String>>,
    pub disabled_addons: BTreeSet<String>,
    pub unmanaged_addons: BTreeSet<String>,
    pub addons: Vec<Spanned<UserAddon>>,
}

impl Annotations {
    pub(super) fn read(annotations: Cursor<'_>) -> Self {
        let mut read = Self::default();
        let mut budget = Budget::default();
        for item in annotations.items() {
            let Some(name) = item.key().strip_prefix(PREFIX) else { continue };
            match (name, name.strip_prefix("addon.")) {
                // Whoever writes the annotation with no value means to protect.
                ("protect", _) => {
                    read.protected =
                        item.parse("\"true\" or \"false\"", yaml::boolean).is_none_or(|it| *it);
                }
                ("bootstrap", _) => {
                    let written = item.checked("`temporary`", |text| text == "temporary");
                    read.temporary_bootstrap = item.place(written.is_some());
                }
                ("certificate-lifetime", _) => read.certificate_lifetime = lifetime(item),
                ("ignition-images", _) => read.ignition_images = set(item),
                ("private-zone", _) => read.private_zone = private_zone(item),
                ("trust-bundle", _) => read.trust_bundle = trust_bundle(item).map(|it| it.value),
                ("session-manager", _) => {
                    let written = item.parse("\"true\" or \"false\"", yaml::boolean);
                    read.session_manager = written.unwrap_or_default();
                }
                ("mirror", _) => read.mirror = registry(item),
                ("oidc-provider", _) => read.oidc_provider = item.arn(),
                ("service-account-roles", _) => read.existing_roles = roles(item),
                ("disable-addons", _) => read.disabled_addons = set(item),
                ("unmanaged-addons", _) => read.unmanaged_addons = set(item),
                (_, Some(name)) => read.addons.extend(addon(name, item, &mut budget)),
                _ if item.key() == OF_GROUP => {
                    item.error(codes::REFUSED, "is a group's", "move it to the InstanceGroup");
                }
                // It would be unsafe to pass over a misspelt `kelson/protect`.
                _ => {
                    let names = ALL.map(|(name, _)| name);
                    let all = || format!("kelson's annotations are {}", names.join(", "));
                    let hint = nearest(name, names.into_iter()).unwrap_or_else(all);
                    item.error(codes::REFUSED, "is not an annotation that kelson knows", hint);
                }
            }
        }
        read
    }
}

/// Warns of kelson's settings among labels, or on a group, where they would do nothing.
pub(super) fn warn_of_misplaced(document: &Document, report: &FindingLog) {
    let places: &[&str] = match document.kind() {
        Kind::Cluster => &["labels"],
        Kind::InstanceGroup => &["annotations", "labels"],
        _ => &[],
    };
    for place in places {
        let map = document.root.get("metadata").and_then(|metadata| metadata.get(place));
        let own = map.iter().flat_map(|map| map.entries()).filter(|it| it.key.starts_with(PREFIX));
        for entry in own.filter(|it| (*place, it.key.as_str()) != ("annotations", OF_GROUP)) {
            let why = "kelson's settings are annotations of the Cluster, but for a group's \
                       kelson/disruption";
            report.ignored(&entry.key.escape_debug().to_string(), why, entry.key.span);
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}

fn set(item: Cursor<'_>) -> BTreeSet<String> {
    words(item.str().unwrap_or_default()).map(Into::into).collect()
}

pub(super) fn registry(item: Cursor<'_>) -> Option<Spanned<String>> {
    item.parse("a registry without a scheme, such as registry.example.com/mirror", |text| {
        let base = text.trim_end_matches('/');
        (is_name(base, "-_.:/") && !base.contains("//")).then(|| base.to_owned())
    })
}

fn lifetime(item: Cursor<'_>) -> Option<Duration> {
    let within = Duration::from_mins(10)..=Duration::from_hours(365 * 24);
    Some(item.parse("a duration from 10m to 8760h", |text| units::duration(text, within))?.value)
}

fn private_zone(item: Cursor<'_>) -> Option<Spanned<Zone>> {
    item.parse("`create`, or the ID of a private hosted zone", |text| match text {
        "create" => Some(Zone::Owned),
        id => is_name(id, "").then(|| Zone::Id(id.to_owned())),
    })
}

/// The certificates alone, since user data is short of room. An error quotes none of the text,
/// which may be a key.
pub(super) fn trust_bundle(item: Cursor<'_>) -> Option<Spanned<String>> {
    let text = item.str().filter(|text| !text.trim().is_empty())?;
    let mut blocks = pem::parse_many(text).unwrap_or_default();
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    if blocks.is_empty() || blocks.len() != text.matches("-----BEGIN").count() {
        let hint = "put `|` after the key, and below it whole certificates in PEM, and no key";
        item.error(codes::INVALID, "is not a bundle of certificates", hint);
        return None;
    }
    let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    Some(item.place(blocks.iter().map(|block| pem::encode_config(block, layout)).collect()))
}

fn roles(item: Cursor<'_>) -> BTreeMap<String, Spanned<String>> {
    let role = |pair: &str| {
        let (account, arn) = pair.split_once('=')?;
        (account.contains('/') && is_arn(arn))
            .then(|| (account.to_owned(), item.place(arn.to_owned())))
    };
    let expected = "`namespace/name=ARN` for each service account, with commas or lines between";
    item.parse(expected, |text| words(text).map(role).collect()).unwrap_or_default().value
}

/// The YAML that an annotation's text is.
pub(super) fn embedded(item: Cursor<'_>, budget: &mut Budget) -> Option<Node> {
    let report = |cause: Finding| {
        item.report().add(Finding { message: format!("{item}: {}", cause.message), ..cause });
    };
    yaml::parse(item.str().unwrap_or_default(), &|_| item.span(), budget).map_err(report).ok()
}

fn addon(name: &str, item: Cursor<'_>, budget: &mut Budget) -> Option<Spanned<UserAddon>> {
    // Helm allows no longer name for a release.
    if !is_dns_label(name) || name.len() > 53 {
        let hint = "use at most 53 lower-case letters, digits and `-` after `addon.`";
        item.error(codes::INVALID, "does not end in a release's name", hint);
    }
    let root = embedded(item, budget)?;
    let tree =
        Tree::new(&root, item.span(), USER_ADDON, format!(" of the add-on {name}"), item.report());
    let files = tree.at("files");
    for file in files.items().filter(|file| file.key().is_empty() || !is_relative_path(file.key()))
    {
        file.error(
            codes::INVALID,
            "is not inside the chart",
            "write a path such as templates/app.yaml",
        );
    }
    let word = |field| tree.at(field).word().map(|word| word.value);
    Some(item.place(UserAddon {
        name: name.to_owned(),
        namespace: tree.at("namespace").object_name().map(|name| name.value),
        repository: word("repository"),
        chart: word("chart"),
        version: word("version"),
        files: files.string_map(),
        values: match tree.at("values").json() {
            Some(Value::Object(values)) => values,
            _ => serde_json::Map::new(),
        },
    }))
}
