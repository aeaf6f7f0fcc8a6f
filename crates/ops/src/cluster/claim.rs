//! Whether the cluster that a command would reach is the one that its state is of.
//!
//! A name says nothing of that. Any store may hold a manifest with it, and any account or region a
//! cluster.

use kelson_aws::Cloud;
use kelson_manifest::{Cluster, Sources};
use kelson_model::kinds::LaunchTemplate;
use kelson_model::{Found, Inventory, Owner};
use kelson_protocol::{Role, tags};
use kelson_store::{Identity, State, Store};

use super::Opener;
use crate::{Result, WrongState};

/// A state, and how far an operation on it reaches.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub(crate) opener: &'a Opener,
    pub(crate) store: &'a Store,
    pub(crate) state: &'a State,
    pub(crate) reach: Reach<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    /// The state is given up, wherever its cluster is. That account may be closed.
    Nowhere,
    /// The state alone is changed.
    State,
    /// So are the resources with the cluster's name in this region.
    Account(&'a str),
}

impl Claim<'_> {
    /// The guard of every operation. It takes two calls.
    pub(crate) async fn verify(self) -> Result<()> {
        match (self.reach, &self.state.header.identity) {
            (Reach::Account(region), _) => {
                let cloud = Cloud::new(&self.opener.aws(Some(region)).await?);
                let (account, volumes) =
                    tokio::join!(self.opener.account_id(region), cloud.etcd_volumes(self.name()));
                account?;
                self.verify_among(region, &volumes?).await
            }
            (Reach::State, Some(identity)) => self.verify_place(identity, &identity.region).await,
            (Reach::State, None) | (Reach::Nowhere, _) => Ok(()),
        }
    }

    /// The same verdict, by what was `found` under the cluster's name from `region`.
    pub(crate) async fn verify_among(self, region: &str, found: &[Found]) -> Result<()> {
        let mut made = found.iter().filter(|found| is_tagged(found));
        let foreign = match &self.state.header.identity {
            Some(identity) => {
                self.verify_place(identity, region).await?;
                // One that has lost its tag among others that have it gets it back.
                let takes_unmarked = identity.is_adopted || made.clone().any(|it| !lacks_id(it));
                made.find(|it| {
                    it.tags.get(tags::CLUSTER_ID).map_or(!takes_unmarked, |id| *id != identity.id)
                })
            }
            None if self.state.is_applied() => {
                return Box::pin(self.verify_by_content(region)).await;
            }
            // Keys are stored before anything is made, so a state without them owns nothing.
            None => made.next(),
        };
        foreign.map_or(Ok(()), |found| Err(self.namesake(found).into()))
    }

    async fn verify_place(self, identity: &Identity, region: &str) -> Result<()> {
        if identity.region != region {
            let (stored, wanted) = (identity.region.clone(), region.to_owned());
            return Err(WrongState::Region { stored, wanted }.into());
        }
        match self.opener.account_id(region).await? {
            found if found == identity.account => Ok(()),
            found => Err(WrongState::Account { stored: identity.account.clone(), found }.into()),
        }
    }

    /// A state of format 1 has no identity. It is that of the cluster whose volumes its roster
    /// names, or whose machines are told to read it.
    async fn verify_by_content(self, region: &str) -> Result<()> {
        let cloud = Cloud::new(&self.opener.aws(Some(region)).await?);
        let (inventory, roster) = tokio::join!(cloud.made_for(self.name()), self.store.roster());
        let roster = kelson_store::Error::unless_damaged(roster)?;
        let nodes = roster.iter().flat_map(|roster| &roster.control_plane);
        let mut volumes = nodes.flat_map(|node| node.etcd.values()).map(|member| &member.volume);
        let location = serde_json::json!(self.store.location().bucket).to_string();
        let folder = self.store.location().agents();
        let names_state =
            |text: &String| text.contains(&location) && text.contains(&format!("'{folder}'"));
        let user_data = control_plane_user_data(&inventory);
        if volumes.any(|id| inventory.found.iter().any(|found| found.id() == id))
            || user_data.iter().any(names_state)
        {
            return Ok(());
        }
        match inventory.found.iter().find(|found| is_tagged(found)) {
            // The first apply did not get far.
            _ if roster.is_none() && user_data.is_empty() => Ok(()),
            Some(found) => Err(self.namesake(found).into()),
            None => Err(WrongState::Absent(self.opener.account_id(region).await?).into()),
        }
    }

    /// The identity to record for a cluster that has been verified, and has the ID `id`.
    pub(crate) async fn identity(
        self,
        id: &str,
        region: &str,
        is_adopted: bool,
    ) -> Result<Identity> {
        if let Some(identity) = &self.state.header.identity {
            return Ok(identity.clone());
        }
        let account = self.opener.account_id(region).await?;
        Ok(Identity { id: id.to_owned(), account, region: region.to_owned(), is_adopted })
    }

    fn name(&self) -> &str {
        &self.store.location().cluster
    }

    fn namesake(self, found: &Found) -> WrongState {
        WrongState::Namesake { key: found.key(), state: self.store.location().to_string() }
    }
}

fn is_tagged(found: &Found) -> bool {
    found.owner == Owner::Kelson && found.tags.contains_key(tags::RESOURCE)
}

pub(crate) fn lacks_id(found: &Found) -> bool {
    is_tagged(found) && !found.tags.contains_key(tags::CLUSTER_ID)
}

fn control_plane_user_data(inventory: &Inventory) -> Vec<String> {
    let templates = inventory.all::<LaunchTemplate>().map(|(_, template)| template);
    let of_nodes =
        templates.filter(|it| it.machine_tags.contains_key(&tags::role(Role::ControlPlane)));
    of_nodes.filter_map(|template| Some(template.user_data.as_ref()?.text.clone())).collect()
}

/// Refuses to move a live cluster: in another region, a second would grow on the first one's state.
pub(crate) fn region_change(state: &State, wanted: &Cluster) -> Option<WrongState> {
    let of_manifest = || {
        let manifest = state.manifest.as_ref().filter(|_| state.is_applied())?;
        Some(
            kelson_manifest::read(&Sources::single("stored", &manifest.value))
                .cluster?
                .region
                .value,
        )
    };
    let stored = state.header.identity.as_ref().map(|it| it.region.clone()).or_else(of_manifest)?;
    let wanted = wanted.region.to_string();
    (stored != wanted).then_some(WrongState::Region { stored, wanted })
}
