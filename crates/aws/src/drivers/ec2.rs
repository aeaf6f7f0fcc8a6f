//! What the drivers of EC2's resources share: tags, filters, and finding what blocks a delete.

use aws_sdk_ec2::types::{Filter, ResourceType, Tag, TagSpecification};
use futures::future::try_join_all;
use kelson_model::{Found, Kind, Tags};
use kelson_protocol::tags::{OWNED, ownership};

use super::id;
use crate::call::Cx;
use crate::error::Result;
use crate::observe::Scan;

/// EC2 answers a filter with what it has, where it would refuse a list of IDs for one it lacks.
pub(crate) fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder().name(name).set_values(super::list(values)).build()
}

pub(crate) fn owned_by(cluster: &str) -> Filter {
    filter(&format!("tag:{}", ownership(cluster)), [OWNED])
}

pub(crate) fn tags(tags: &[Tag]) -> Tags {
    let pair = |tag: &Tag| Some((tag.key.clone()?, tag.value.clone().unwrap_or_default()));
    tags.iter().filter_map(pair).collect()
}

pub(crate) fn tag_list(tags: &Tags) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
}

/// Tags a resource in the call that makes it.
pub(crate) fn tagging(kind: ResourceType, tags: &Tags) -> TagSpecification {
    TagSpecification::builder().resource_type(kind).set_tags(Some(tag_list(tags))).build()
}

pub(crate) async fn tag(cx: &Cx<'_>, id: &str, tags: &Tags) -> Result<()> {
    call!(cx, cx.ec2.create_tags().resources(id).set_tags(Some(tag_list(tags)))).map(drop)
}

pub(crate) async fn untag(cx: &Cx<'_>, id: &str, keys: Vec<String>) -> Result<()> {
    let tags = keys.into_iter().map(|key| Tag::builder().key(key).build());
    call!(cx, cx.ec2.delete_tags().resources(id).set_tags(Some(tags.collect()))).map(drop)
}

impl Scan<'_> {
    pub(crate) fn owned(&self) -> Filter {
        owned_by(self.cluster)
    }

    /// What `list` gives of the cluster's own, and in a sweep of what an add-on marks with `tag`.
    pub(super) async fn owned_or_marked<T>(
        &self,
        tag: &str,
        list: impl AsyncFn(Filter) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let marked = self.sweep.then(|| filter(&format!("tag:{tag}"), [self.cluster]));
        let listings = [self.owned()].into_iter().chain(marked).map(|which| list(which));
        Ok(try_join_all(listings).await?.into_iter().flatten().collect())
    }

    pub(crate) fn ec2_found<K: Kind>(
        &self,
        resource_id: &str,
        resource: K,
        raw_tags: &[Tag],
    ) -> Found<K> {
        self.tagged(resource_id, resource, id(resource_id), tags(raw_tags))
    }
}

/// The network interfaces that `which` selects, each with what it belongs to.
pub(super) async fn interfaces(cx: &Cx<'_>, which: Filter) -> Result<Vec<String>> {
    let interfaces = items!(cx, cx.ec2.describe_network_interfaces().filters(which))?;
    let described = interfaces.iter().filter_map(|interface| {
        let instance = interface.attachment().and_then(|attachment| attachment.instance_id());
        let user = instance.or(interface.description()).filter(|user| !user.is_empty());
        Some(format!(
            "network interface {} ({})",
            interface.network_interface_id()?,
            user.unwrap_or("unused")
        ))
    });
    Ok(described.collect())
}
