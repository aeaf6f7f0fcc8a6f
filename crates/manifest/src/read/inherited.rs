//! What every group takes from the cluster.

use std::collections::BTreeSet;

use kelson_iam::Partition;
use kelson_protocol::Proxy;

use super::cursor::Cursor;
use crate::{Components, ImageMirror, Subnet, Tags};

pub(super) struct Inherited<'a> {
    pub spec: Cursor<'a>,
    pub subnets: &'a [Subnet],
    pub partition: Partition,
    pub tags: Tags,
    pub proxy: Option<Proxy>,
    pub images: Option<&'a ImageMirror>,
    pub ignition_images: &'a BTreeSet<String>,
    pub components: Components,
}
