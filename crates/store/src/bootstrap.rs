//! The records through which the CLI, the bootstrap machine and the members hand over the keys.

use kelson_protocol::bootstrap::{Authorisation, HeldKeys};

use crate::{Result, Store, to_json};

impl Store {
    /// Who may get the keys. At first that is nobody.
    pub async fn authorisation(&self) -> Result<Authorisation> {
        let key = self.location().bootstrap_authorisation();
        Ok(self.bucket().get_json(&key).await?.unwrap_or_default())
    }

    /// Replaces the authorisation. The caller holds the lease.
    pub async fn authorise(&self, authorisation: &Authorisation) -> Result<()> {
        self.bucket().put(&self.location().bootstrap_authorisation(), to_json(authorisation)).await
    }

    /// What the member that is the instance group `group` last found on its volume.
    pub async fn holding(&self, group: &str) -> Result<Option<HeldKeys>> {
        self.bucket().get_json(&self.location().bootstrap_holding(group)).await
    }

    /// Replaces a member's holding.
    pub async fn put_holding(&self, group: &str, holding: &HeldKeys) -> Result<()> {
        self.bucket().put(&self.location().bootstrap_holding(group), to_json(holding)).await
    }
}
