//! The records through which the CLI, the bootstrap machine and the control-plane nodes hand over
//! the keys.

use kelson_protocol::bootstrap::{Authorisation, HeldKeys};

use crate::{Result, Store, to_json};

impl Store {
    /// The control-plane nodes that may get the keys. At first there are none.
    pub async fn authorisation(&self) -> Result<Authorisation> {
        let key = self.location().bootstrap_authorisation();
        Ok(self.bucket().get_json(&key).await?.unwrap_or_default())
    }

    /// What the control-plane node of the instance group `group` last found on its volume.
    pub async fn holding(&self, group: &str) -> Result<Option<HeldKeys>> {
        self.bucket().get_json(&self.location().bootstrap_holding(group)).await
    }

    pub async fn put_holding(&self, group: &str, holding: &HeldKeys) -> Result<()> {
        self.bucket().put(&self.location().bootstrap_holding(group), to_json(holding)).await
    }
}
