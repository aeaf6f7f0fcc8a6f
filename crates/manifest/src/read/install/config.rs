//! The fields of an install-config that all its parts depend on.

use serde_json::Value;

use crate::read::cursor::Cursor;
use crate::read::forms::is_dns_name;
use crate::read::network::region_of;
use crate::{Finding, Spanned, Supplement, codes};

pub(super) struct InstallConfig<'a> {
    pub root: Cursor<'a>,
    pub aws: Cursor<'a>,
    /// `<metadata.name>.<baseDomain>`
    pub name: Spanned<String>,
    pub base_domain: Spanned<String>,
    pub region: Spanned<String>,
    pub supplement: &'a Supplement,
    /// The `spec` of the stored Cluster, or null.
    pub stored: Value,
}

impl<'a> InstallConfig<'a> {
    pub(super) fn new(root: Cursor<'a>, supplement: &'a Supplement) -> Self {
        root.at("apiVersion");
        let name = root.require("metadata.name", "name the cluster, such as `prod`");
        let name = name.checked("a DNS name in lower case, such as prod", is_dns_name);
        let domain = root.require("baseDomain", "write the domain above the cluster's name");
        let base_domain = domain.dns_name().unwrap_or_default();
        let is_region = |text: &str| region_of(&format!("{text}a")) == Some(text);
        let region = root.require("platform.aws.region", "write it, such as us-east-1");
        Self {
            root,
            aws: root.at("platform.aws"),
            name: name.unwrap_or_default().map(|name| format!("{name}.{base_domain}")),
            base_domain,
            region: region.checked("a region, such as us-east-1", is_region).unwrap_or_default(),
            supplement,
            stored: supplement
                .stored
                .as_ref()
                .map_or(Value::Null, |it| it.to_json()["spec"].take()),
        }
    }

    pub(super) fn is_external(&self) -> Spanned<bool> {
        let publish = self.root.at("publish");
        publish.place(publish.str() != Some("Internal"))
    }

    /// Warns that the account was not asked about `field`, and what is taken instead.
    pub(super) fn assume(field: Cursor<'_>, assumption: &str, hint: &str) {
        let message = format!("the account was not asked, so {assumption}");
        field.report().add(Finding::warning(codes::ASSUMED, message).at(field.span()).hint(hint));
    }
}
