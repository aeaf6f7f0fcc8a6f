//! `check`: a review for its verdict alone, of as much of a cluster as can be reached.

use kelson_check::{Report, codes};
use kelson_manifest::Finding;
use kelson_model::Model;

use super::reviewing::{Review, ReviewOptions};
use super::verdict::ReviewVerdict;
use crate::cluster::{ManifestSource, OfflineDraft, Opener};
use crate::{Error, Result, Session};

pub struct Checked {
    pub verdict: ReviewVerdict,
    /// What was judged, and each need behind the findings, unless the manifest has errors.
    pub evidence: Option<(Model, Report)>,
}

/// Checks a cluster. With `offline`, it checks only what needs no account.
pub(crate) async fn check(
    session: &Session,
    opener: &Opener,
    source: ManifestSource,
    options: &ReviewOptions,
    offline: bool,
) -> Result<Checked> {
    if offline {
        return check_offline(opener, source, options, None).await;
    }
    let cluster = match (opener.open(source.clone()).await, source) {
        // The account is read on behalf of a state, so without one only the files are checked.
        (
            Err(Error::Store(missing @ kelson_store::Error::NoBucket(_))),
            files @ ManifestSource::Files(..),
        ) => {
            let finding = Finding::error(codes::NOT_FOUND, missing.to_string());
            let finding = Finding { hint: missing.hint(), ..finding };
            return check_offline(opener, files, options, Some(finding)).await;
        }
        (cluster, _) => cluster?,
    };
    let Review { verdict, report, draft, .. } = cluster.review(session, options).await?;
    Ok(Checked { verdict, evidence: Some((draft.model, report)) })
}

async fn check_offline(
    opener: &Opener,
    source: ManifestSource,
    options: &ReviewOptions,
    also: Option<Finding>,
) -> Result<Checked> {
    let OfflineDraft { draft, sources, findings } =
        opener.draft_offline(source, &options.agents).await?;
    let mut report = kelson_check::check_offline(&draft.model);
    report.findings.extend(draft.agents.missing.into_values().chain(also));
    let verdict = options.tolerance.judge(sources, &findings, &report.findings);
    Ok(Checked { verdict, evidence: Some((draft.model, report)) })
}
