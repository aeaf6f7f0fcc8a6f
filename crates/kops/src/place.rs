use kelson_iam::Partition;

/// An object or a folder in S3.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("s3://{bucket}/{key}")]
pub struct Place {
    pub bucket: String,
    /// It has no `/` at either end.
    pub key: String,
}

impl Place {
    pub fn new(bucket: &str, key: &str) -> Self {
        Self { bucket: bucket.to_owned(), key: key.trim_matches('/').to_owned() }
    }

    pub fn parse(url: &str) -> Option<Self> {
        let path = url.strip_prefix("s3://")?;
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        Some(Self::new(bucket, key))
    }

    pub fn join(&self, path: &str) -> Self {
        Self::new(&self.bucket, &format!("{}{path}", self.prefix()))
    }

    /// What the keys in this folder start with.
    pub fn prefix(&self) -> String {
        if self.key.is_empty() { String::new() } else { format!("{}/", self.key) }
    }

    /// The path of this place in `folder`, if it is in there.
    pub(crate) fn within(&self, folder: &Self) -> Option<&str> {
        self.key.strip_prefix(&folder.prefix()).filter(|_| self.bucket == folder.bucket)
    }

    pub fn arn(&self, partition: Partition) -> String {
        partition.arn("s3", "", "", &format!("{}/{}", self.bucket, self.key))
    }

    pub fn bucket_arn(&self, partition: Partition) -> String {
        partition.arn("s3", "", "", &self.bucket)
    }
}
