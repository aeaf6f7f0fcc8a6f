//! Reads what it takes to put a plan into words: the manifest that was last applied, the former
//! node configurations, and the machines. A plan with no change takes none of them.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use kelson_aws::TemplateVersion;
use kelson_manifest::compare::changed_settings;
use kelson_manifest::{Documents, Sources};
use kelson_model::cost::{Sizes, Usage};
use kelson_model::explain::{Comparison, Explanation, Launch, Machine};
use kelson_model::kinds::AutoscalingGroup;
use kelson_model::{Inputs, Inventory, Model, Owner, Plan};

use super::files::parse;
use super::prices::{Cost, Effort};
use crate::cluster::{Draft, NodeConfigs, OpenCluster};
use crate::{Event, Result, Session};

const READS_AT_ONCE: usize = 8;

/// How much of an [`Explanation`] a review gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Explain {
    #[default]
    Nothing,
    /// The machines are looked at only if the plan changes a group.
    Changes,
    /// The machines are always looked at, so that a roll which is owed from earlier shows too.
    Machines,
}

/// The manifest that a plan's settings are compared with.
#[derive(Default)]
struct Baseline {
    documents: Option<Documents>,
    /// Whether the state has no record of the last apply, so that another manifest stands in.
    is_guess: bool,
}

impl OpenCluster {
    /// The plan in words, and what it adds to a month's cost if it changes that.
    pub(crate) async fn explain(
        &self,
        session: &Session,
        Draft { model, inputs, .. }: &Draft,
        inventory: &Inventory,
        plan: &Plan,
        extent: Explain,
    ) -> Result<(Explanation, Option<Cost>)> {
        let mut comparison = Comparison { plan, model, former: Some(model) };
        let is_first =
            !inventory.all::<AutoscalingGroup>().any(|(it, _)| it.owner == Owner::Kelson);
        let counts = !is_first && (extent == Explain::Machines || comparison.touches_machines());
        let (baseline, machines) = tokio::join!(
            async { if is_first { Ok(Baseline::default()) } else { self.baseline(plan).await } },
            async { if counts { self.launched_machines().await } else { Ok(Vec::new()) } }
        );
        let machines = machines.unwrap_or_else(|error| {
            let why = error.in_short();
            session.emit(Event::Warning(&format!("the machines could not be counted: {why}")));
            Vec::new()
        });

        let Baseline { documents: before, is_guess } = baseline?;
        let after = self.documents_to_store()?.or_else(|| self.stored_documents());
        let changed = before.zip(after).filter(|(old, new)| !changed_settings(old, new).is_empty());
        let build = |documents: &Documents| self.model_of(documents, inputs);
        let former = changed.as_ref().map(|(before, _)| build(before));
        if let Some(former) = &former {
            comparison.former = former.as_ref();
        }
        let (configs, cost) = tokio::join!(
            NodeConfigs::read(self, comparison.configs_to_read()),
            self.cost_of_plan(inventory, plan, &machines)
        );
        let configs = configs?;
        let settings = changed.map(|(before, after)| comparison.settings(&before, &after, build));
        let explanation = Explanation {
            cluster: self.spec.name.to_string(),
            is_first,
            is_uncertain: is_guess,
            settings: settings.unwrap_or_default(),
            causes: comparison.causes(&inputs.agents, &configs.0),
            changes: comparison.changes(),
            outlook: comparison.outlook(inventory, &machines),
        };
        Ok((explanation, cost))
    }

    async fn cost_of_plan(
        &self,
        inventory: &Inventory,
        plan: &Plan,
        machines: &[Machine],
    ) -> Option<Cost> {
        let mut sizes = Sizes::new();
        for machine in machines.iter().filter(|machine| machine.is_serving) {
            *sizes.entry(machine.group.clone()).or_default() += 1;
        }
        // A static pool has as many machines as each side of the plan says.
        let pools = self.spec.groups.iter().filter(|it| it.karpenter.is_some() && *it.min_size > 0);
        pools.for_each(|group| _ = sizes.remove(&*group.name));
        let usage = Usage::of_plan(&self.spec, inventory, plan, &sizes);
        usage.products().next()?;
        Some(self.opener.cost_of(&usage, &self.spec.region, Effort::InPassing).await)
    }

    /// Where no resource changes, the account is as the stored manifest has it, or as good as.
    async fn baseline(&self, plan: &Plan) -> Result<Baseline> {
        if plan.changes.is_empty() {
            return Ok(Baseline { documents: self.stored_documents(), is_guess: false });
        }
        if let Some(applied) = self.store.applied_manifest().await?.and_then(|text| parse(&text)) {
            return Ok(Baseline { documents: Some(applied), is_guess: false });
        }
        let unedited = self.store.unedited_manifest().await?.and_then(|text| parse(&text));
        Ok(Baseline { documents: unedited.or_else(|| self.stored_documents()), is_guess: true })
    }

    /// The model of another manifest of this cluster, unless that has errors.
    fn model_of(&self, documents: &Documents, inputs: &Inputs) -> Option<Model> {
        let sources = Sources::single("compared", documents.to_string());
        let mut spec = kelson_manifest::read(&sources).cluster?;
        self.opener.environment.substitute(&mut spec);
        kelson_model::build(&spec, inputs).ok()
    }

    /// The machines that a roll would look at, each with what it was launched from.
    async fn launched_machines(&self) -> Result<Vec<Machine>> {
        let mut machines = self.fleet().await?.machines;
        machines.retain(|it| !it.is_ending() && (it.is_in_service() || it.detached || it.warm));

        let outdated = machines.iter().filter(|machine| machine.outdated);
        let versions: BTreeSet<_> = outdated.filter_map(|it| it.source.clone()).collect();
        let read = async |version: TemplateVersion| {
            self.cloud.template(&version).await.map(|template| (version, template))
        };
        let reads = stream::iter(versions).map(read).buffer_unordered(READS_AT_ONCE);
        let templates: BTreeMap<_, _> = reads.try_collect().await?;

        let launched = machines.into_iter().map(|machine| {
            let earlier = machine.source.as_ref().and_then(|it| templates.get(it)?.clone());
            let launch = match earlier {
                _ if let Some(launched) = &machine.karpenter => Launch::Karpenter(launched.clone()),
                _ if machine.detached => Launch::Obsolete,
                _ if !machine.outdated => Launch::Latest,
                Some(template) => Launch::Earlier(template.into()),
                None => Launch::Obsolete,
            };
            Machine { is_serving: machine.is_in_service(), group: machine.group, launch }
        });
        Ok(launched.collect())
    }
}
