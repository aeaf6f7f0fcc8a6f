//! Which control-plane nodes hold the keys, where a bootstrap machine hands those out.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use kelson_manifest::Cluster;
use kelson_protocol::Role;
use kelson_protocol::bootstrap::Authorisation;

use super::open::OpenCluster;
use crate::Result;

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
        let Self { mut lacking, authorisation } = Self::of_new(&cluster.spec);
        let Some(keys) = cluster.state.keys.as_ref().filter(|_| !lacking.is_empty()) else {
            return Ok(Self { authorisation, lacking });
        };
        let store = &cluster.store;
        let holdings = lacking.iter().map(async |group| {
            let holding = store.holding(group).await?;
            Ok(holding.map(|holding| (group.clone(), holding)))
        });
        let (authorisation, roster, holdings) =
            tokio::try_join!(store.authorisation(), store.roster(), try_join_all(holdings))?;
        let nodes = roster.map(|roster| roster.control_plane).unwrap_or_default();
        for (group, holding) in holdings.into_iter().flatten() {
            if nodes.iter().any(|node| node.group == group && holding.covers(node, keys)) {
                lacking.remove(&group);
            }
        }
        Ok(Self { authorisation, lacking })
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

impl OpenCluster {
    pub async fn has_bootstrap_machine(&self) -> Result<bool> {
        Ok(KeyCustody::of(self).await?.needs_machine())
    }
}
