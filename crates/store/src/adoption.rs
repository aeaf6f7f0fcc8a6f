//! The writes of an adoption, which alone reaches into kOps' part of the cluster's folder.

use bytes::Bytes;
use jiff::Timestamp;
use kelson_protocol::etcd::{FirstStart, Founders, Generation};
use serde::Serialize;

use crate::{Result, StateWriter, to_json};

impl StateWriter {
    pub async fn keep_originals(&self, originals: &impl Serialize) -> Result<()> {
        self.bucket.put(&self.location.originals(), to_json(originals)).await
    }

    /// Records that the etcd cluster `etcd` has data already, so that nobody may found it.
    /// `members` has each one's name and volume.
    pub async fn inherit_etcd(
        &self,
        etcd: &str,
        members: impl IntoIterator<Item = (String, String)>,
    ) -> Result<()> {
        let (Self { bucket, location }, number) = (self, Generation::FIRST.number);
        let nobody = Founders { members: Vec::new() };
        bucket.put(&location.etcd_founders(number, etcd), to_json(&nobody)).await?;
        for (member, volume) in members {
            let record = FirstStart { volume, at: Timestamp::now() };
            bucket.put(&location.etcd_first_start(number, etcd, &member), to_json(&record)).await?;
        }
        Ok(())
    }

    /// Writes any object of the state's bucket, or without a `body` deletes it.
    pub async fn set_object(&self, key: &str, body: Option<Bytes>) -> Result<()> {
        match body {
            Some(body) => self.bucket.put(key, body).await,
            None => self.bucket.delete(key).await,
        }
    }
}
