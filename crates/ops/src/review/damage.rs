//! Finds what machines need of the state and it has lost, before a machine does.

use std::collections::BTreeSet;
use std::path::PathBuf;

use futures::future::try_join_all;
use kelson_check::codes::STATE_DAMAGED;
use kelson_manifest::Finding;
use kelson_model::kinds::Object;
use kelson_model::{Action, Change, Inventory, Key, Model};
use kelson_protocol::etcd::Generation;
use kelson_protocol::{Sha256, tags};

use crate::Result;
use crate::cluster::{AgentSources, Draft, OpenCluster};

/// What an apply has to write that the state lacks.
#[derive(Default)]
pub(crate) struct Repairs {
    /// The groups whose configurations are not there, whether they are lost or new.
    pub(crate) configs: BTreeSet<String>,
    pub(crate) agents: Vec<(PathBuf, Sha256)>,
    pub(crate) generation: Option<Generation>,
    /// The keys of the lost objects that these bring back.
    restored: Vec<String>,
    /// The keys of those that nothing here brings back, each with what does.
    lost: Vec<(String, String)>,
}

impl Repairs {
    pub(super) async fn of(
        cluster: &OpenCluster,
        draft: &Draft,
        sources: &AgentSources,
    ) -> Result<Self> {
        if !cluster.state.is_applied() {
            let configs = draft.model.configs().map(|config| config.group.clone()).collect();
            return Ok(Self { configs, ..Self::default() });
        }
        let (store, location) = (&cluster.store, cluster.store.location());
        let arches: BTreeSet<_> = cluster.spec.groups.iter().map(|it| it.machine.arch).collect();
        let pins = cluster.state.header.agents.iter();
        let in_use = pins.filter(|(arch, hash)| {
            arches.contains(arch) && draft.agents.pins.get(arch) == Some(hash)
        });
        let agents = try_join_all(in_use.map(async |(&arch, &hash)| {
            let is_whole = store.bucket().holds(&location.agent(hash), hash).await;
            is_whole.map(|is_whole| (!is_whole).then_some((arch, hash)))
        }));
        let (configs, agents, generation) = tokio::join!(
            store.lacking_configs(draft.model.configs()),
            agents,
            store.lost_generation()
        );
        let configs = configs?.into_iter().map(|config| config.group.clone()).collect();
        let mut repairs = Self { configs, generation: generation?, ..Self::default() };
        repairs.restored.extend(repairs.generation.is_some().then(|| location.etcd_generation()));
        for (arch, hash) in agents?.into_iter().flatten() {
            if let Some(file) = sources.find(arch, hash) {
                repairs.agents.push((file, hash));
                repairs.restored.push(location.agent(hash));
            } else {
                let hint = format!(
                    "pass --agent {arch}=PATH: that agent's file mends it, and another's moves \
                     the cluster to that one"
                );
                repairs.lost.push((location.agent(hash), hint));
            }
        }
        if !cluster.state.has_keys {
            let hint = kelson_store::Error::Missing(location.keys()).hint();
            repairs.lost.push((location.keys(), hint.unwrap_or_default()));
        }
        Ok(repairs)
    }

    /// The repairs as changes of a plan, which take no step of the executor. A configuration counts
    /// only if a launch template names it already.
    pub(super) fn changes(&self, model: &Model, inventory: &Inventory) -> Vec<Change> {
        let templates = inventory.found.iter().filter_map(|it| it.resource.launch_template());
        let named: BTreeSet<_> =
            templates.filter_map(|mut it| it.machine_tags.remove(tags::CONFIG)).collect();
        let lacking = model.configs().filter(|config| self.configs.contains(&config.group));
        let lost = lacking.filter(|config| named.contains(&config.hash().to_string()));
        let configs = lost.map(|config| model.state.node_config(&config.group, config.hash()));
        let change = |key: String| Change {
            key: Key::of::<Object>(key.replacen(&model.state.root(), "", 1)),
            action: Action::Create,
            wanted: None,
            found: None,
            differences: Vec::new(),
        };
        self.restored.iter().cloned().chain(configs).map(change).collect()
    }

    pub(super) fn findings(&self, cluster: &OpenCluster, changes: &[Change]) -> Vec<Finding> {
        let state = cluster.store.location();
        let restored = changes.iter().map(|Change { key, .. }| {
            let message = format!("{state}{} is missing or damaged", key.name);
            Finding::warning(STATE_DAMAGED, message).hint("`kelson apply --yes` writes it again")
        });
        let lost = self.lost.iter().map(|(key, hint)| {
            let message = format!("{} is missing or damaged", cluster.store.bucket().url(key));
            Finding::error(STATE_DAMAGED, message).hint(hint)
        });
        restored.chain(lost).collect()
    }
}
