//! The objects through which the CLI gives control-plane nodes the keys, once.

use kelson_protocol::pki::Keys;

use crate::{Error, Listed, Result, StateWriter, Store, to_json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HandOver {
    /// The instance group of the node that it is for.
    pub group: String,
    /// The [revision](kelson_protocol::pki::Revision::control_plane) of the keys.
    pub revision: u32,
    pub is_blank: bool,
}

impl Store {
    pub async fn hand_overs(&self) -> Result<Vec<HandOver>> {
        let folder = self.location().hand_overs();
        let parse = |Listed { key, size, .. }| {
            let (group, name) = key.strip_prefix(&folder)?.split_once('/')?;
            let revision = name.strip_suffix(".json")?.parse().ok()?;
            Some(HandOver { group: group.to_owned(), revision, is_blank: size == 0 })
        };
        Ok(self.bucket().list_objects(&folder).await?.into_iter().filter_map(parse).collect())
    }

    /// The keys in a hand-over, unless it holds none. Any control-plane node's role can write
    /// there.
    pub async fn handed_keys(
        &self,
        HandOver { group, revision, .. }: &HandOver,
    ) -> Result<Option<Keys>> {
        let read = self.bucket().get_json(&self.location().hand_over(group, *revision)).await;
        Error::unless_damaged(read)
    }

    pub async fn blank(&self, HandOver { group, revision, .. }: &HandOver) -> Result<()> {
        self.bucket().put(&self.location().hand_over(group, *revision), "").await
    }
}

impl StateWriter {
    /// Writes the hand-over of one revision to `group`: with `keys`, or else blank.
    pub async fn hand_over(&self, group: &str, revision: u32, keys: Option<&Keys>) -> Result<()> {
        let body = keys.map(to_json).unwrap_or_default();
        self.bucket.put(&self.location.hand_over(group, revision), body).await
    }

    pub async fn withdraw(&self, HandOver { group, revision, .. }: &HandOver) -> Result<()> {
        self.bucket.delete(&self.location.hand_over(group, *revision)).await
    }
}
