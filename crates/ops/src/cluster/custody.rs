//! Which control-plane nodes hold the keys on their volumes.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use kelson_manifest::Cluster;
use kelson_protocol::Role;
use kelson_protocol::bootstrap::Authorisation;
use kelson_store::Header;

use super::open::OpenCluster;
use crate::Result;

/// What a bootstrap machine has to do. Without the annotation, that is nothing.
pub(crate) struct KeyCustody {
    /// The nodes that may get the keys.
    pub(crate) authorisation: Authorisation,
    /// The instance groups of the nodes that lack them.
    pub(crate) lacking: BTreeSet<String>,
}

impl KeyCustody {
    /// The custody of a cluster that was never applied.
    pub(super) fn of_new(cluster: &Cluster) -> Self {
        let nodes = cluster.groups_of(Role::ControlPlane).map(|group| group.name.to_string());
        let lacking = nodes.filter(|_| *cluster.temporary_bootstrap).collect();
        Self { authorisation: Authorisation::default(), lacking }
    }

    pub(crate) async fn of(cluster: &OpenCluster) -> Result<Self> {
        if !*cluster.spec.temporary_bootstrap || !cluster.state.is_applied() {
            return Ok(Self::of_new(&cluster.spec));
        }
        let (authorisation, lacking) =
            tokio::join!(cluster.store.authorisation(), lacking_keys(cluster));
        Ok(Self { authorisation: authorisation?, lacking: lacking? })
    }

    /// The machine stays beyond the last delivery, until the control plane has been seen to be healthy.
    pub(crate) fn needs_machine(&self) -> bool {
        !self.lacking.is_empty() || !self.authorisation.groups.is_empty()
    }

    /// A new round for the nodes that lack the keys. The last may have been spent on a machine that
    /// ended before it had stored them.
    pub(super) fn authorise(self) -> Option<Authorisation> {
        let round = self.authorisation.round + 1;
        (!self.lacking.is_empty()).then_some(Authorisation { round, groups: self.lacking })
    }
}

/// The groups of the control-plane nodes that have not declared the present keys on their volumes.
pub(crate) async fn lacking_keys(cluster: &OpenCluster) -> Result<BTreeSet<String>> {
    let (store, revision) = (&cluster.store, cluster.public_keys()?.revision);
    let groups = cluster.spec.groups_of(Role::ControlPlane).map(|group| group.name.to_string());
    let groups: Vec<_> = groups.collect();
    let holdings = groups
        .iter()
        .map(async |group| kelson_store::Error::unless_damaged(store.holding(group).await));
    let roster = async { kelson_store::Error::unless_damaged(store.roster().await) };
    let (roster, holdings) = tokio::try_join!(roster, try_join_all(holdings))?;
    let nodes = roster.map(|roster| roster.control_plane).unwrap_or_default();
    let lacking = groups.into_iter().zip(holdings).filter(|(group, holding)| {
        let node = nodes.iter().find(|node| node.group == *group);
        !node.zip(holding.as_ref()).is_some_and(|(node, holding)| holding.covers(node, revision))
    });
    Ok(lacking.map(|(group, _)| group).collect())
}

/// Whether a control-plane node has run etcd without ever declaring what its volume holds. It then
/// took the keys from the state.
pub(crate) async fn has_readers_of_keys(cluster: &OpenCluster) -> Result<bool> {
    let Header { role_reads_keys, identity, .. } = &cluster.state.header;
    let is_of_format_1 = cluster.state.is_applied() && identity.is_none();
    if !role_reads_keys && !is_of_format_1 {
        return Ok(false);
    }
    let (bucket, location) = (cluster.store.bucket(), cluster.store.location());
    let (holdings, records) = (location.bootstrap_holdings(), location.etcd_records());
    let (declared, recorded) = tokio::try_join!(bucket.list(&holdings), bucket.list(&records))?;
    Ok(cluster.spec.groups_of(Role::ControlPlane).any(|group| {
        recorded.contains(&location.etcd_status(&group.name))
            && !declared.contains(&location.bootstrap_holding(&group.name))
    }))
}

impl OpenCluster {
    pub async fn has_bootstrap_machine(&self) -> Result<bool> {
        Ok(KeyCustody::of(self).await?.needs_machine())
    }
}
