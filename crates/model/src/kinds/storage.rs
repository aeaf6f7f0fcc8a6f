//! Disks and published documents.

use kelson_protocol::footprint::ObjectAddress;
use serde::{Deserialize, Serialize};

use super::KindId;
use crate::field::{Encoding, Field, Value};
use crate::kind::{Kind, Tagging, Tags};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Disk {
    /// The size in GiB.
    pub size: i32,
    /// The EBS type, such as `gp3`.
    pub volume_type: String,
    pub iops: Option<i32>,
    /// The MiB/s, for types that take them.
    pub throughput: Option<i32>,
    pub encrypted: bool,
    /// The KMS key, where it is not the account's default.
    pub key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    pub zone: String,
    pub disk: Disk,
}

impl Kind for Volume {
    const TERRAFORM_TYPE: &'static str = "aws_ebs_volume";
    const TAKES_USERS_ALONG: bool = true;
    const OUTLIVES: &'static [KindId] = &[KindId::AutoscalingGroup];
    const HOLDS_DATA: bool = true;
    const OMITTED_IF_FALSE: &'static [&'static str] = &["encrypted"];

    fn fields(&self) -> Vec<Field> {
        let Self { zone, disk: Disk { size, volume_type, iops, throughput, encrypted, key } } =
            self;
        vec![
            Field::fixed("availability_zone", zone),
            Field::mutable("size", size),
            Field::mutable("type", volume_type),
            Field::mutable("iops", iops),
            Field::mutable("throughput", throughput),
            Field::fixed("encrypted", encrypted),
            Field::fixed("kms_key_id", key.clone().map(Value::KmsKey)),
        ]
    }

    /// An account can encrypt every volume, and reports any key by its ARN. Neither may look like
    /// a reason to replace a volume that holds etcd's data.
    fn accept(&mut self, found: &Self) {
        let (wanted, found) = (&mut self.disk, &found.disk);
        wanted.encrypted |= found.encrypted;
        let same_key = match (&wanted.key, &found.key) {
            (Some(key), Some(arn)) => key.contains("alias/") || arn.ends_with(key.as_str()),
            (wanted, _) => wanted.is_none(),
        };
        if same_key {
            wanted.key.clone_from(&found.key);
        }
        if wanted.volume_type == found.volume_type {
            wanted.iops = wanted.iops.or(found.iops);
            wanted.throughput = wanted.throughput.or(found.throughput);
        }
    }
}

/// A snapshot that Kubernetes took of a volume. kelson makes none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot;

impl Kind for Snapshot {
    const TERRAFORM_TYPE: &'static str = "aws_ebs_snapshot";
    const HOLDS_DATA: bool = true;

    fn fields(&self) -> Vec<Field> {
        Vec::new()
    }
}

/// A JSON document in S3 that a running cluster, or AWS, reads. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub bucket: String,
    pub region: String,
    pub key: String,
    pub content: String,
    /// Whether anybody may read the object. Where the bucket takes no ACLs, its policy decides.
    pub public: bool,
    /// The cluster that the object is marked with.
    pub cluster_id: String,
}

impl Object {
    pub const CONTENT_TYPE: &str = "application/json";
    /// The key of the metadata that names a document's writer.
    pub const MARK: &str = "written-by";
    /// The value of [`Self::MARK`] by which kelson knows its own documents outside the state.
    pub const WRITER: &str = "kelson";
    /// The key of the metadata that holds [`Self::cluster_id`].
    pub const CLUSTER_ID: &str = "kelson-cluster-id";

    pub fn address(&self) -> ObjectAddress {
        let Self { bucket, region, key, .. } = self;
        ObjectAddress { bucket: bucket.clone(), region: region.clone(), key: key.clone() }
    }

    pub fn metadata(&self) -> Tags {
        let marks = [(Self::MARK, Self::WRITER), (Self::CLUSTER_ID, &self.cluster_id)];
        marks.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
    }
}

impl Kind for Object {
    const TERRAFORM_TYPE: &'static str = "aws_s3_object";
    const TAGGING: Tagging = Tagging::None;

    fn fields(&self) -> Vec<Field> {
        // In Terraform the region is a provider's, and only a bucket's policy opens it.
        let Self { bucket, region: _, key, content, public: _, cluster_id: _ } = self;
        vec![
            Field::identity("bucket", bucket),
            Field::identity("key", key),
            Field::unread("content_type", Self::CONTENT_TYPE),
            Field::mutable("metadata", self.metadata()),
            Field::mutable("content", Value::Document(content.clone(), Encoding::Plain)),
        ]
    }
}
