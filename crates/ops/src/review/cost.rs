//! `cost`: what a cluster costs in a month.

use kelson_aws::Fleet;
use kelson_model::cost::{Sizes, Usage};

use super::prices::{Cost, Effort};
use crate::cluster::{AgentSources, ManifestSource, OpenCluster, Opener};
use crate::{Event, Result, Session};

/// The groups of a cluster in files have their minimum sizes, and those of a stored one the sizes
/// that they have now.
pub(crate) async fn cost(
    session: &Session,
    opener: &Opener,
    source: ManifestSource,
    effort: Effort,
) -> Result<Cost> {
    let (usage, region) = if let ManifestSource::Files(..) = source {
        let model = opener.draft_offline(source, &AgentSources::default()).await?.draft.model;
        (Usage::of(&model, &Sizes::new()), model.cluster.region.value)
    } else {
        let cluster = opener.open(source).await?;
        (cluster.usage(session).await?, cluster.spec.region.value)
    };
    session.emit(Event::Began("Looking up the prices"));
    Ok(opener.cost_of(&usage, &region, effort).await)
}

impl OpenCluster {
    async fn usage(&self, session: &Session) -> Result<Usage> {
        let (model, fleet) = tokio::join!(self.model(), self.fleet());
        let mut model = model?;
        if self.is_paused() {
            session.emit(Event::Happened(
                "The cluster is paused, so this is what it costs meanwhile.",
            ));
            model = model.paused(&self.cloud.inventory(&model).await);
        }
        let fleet = fleet.unwrap_or_else(|error| {
            let warning = format!("each group is taken to have its minSize: {error}");
            session.emit(Event::Warning(&warning));
            Fleet::default()
        });
        Ok(fleet.usage(&model))
    }
}
