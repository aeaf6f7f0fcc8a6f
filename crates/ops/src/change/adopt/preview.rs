//! What an adoption would do, and every reason not to.

use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use kelson_check::codes;
use kelson_kops::Layout;
use kelson_kops::adoption::{FlagChange, harm, import_keys, refusal, secret};
use kelson_manifest::{Finding, Severity, Sources, Span};
use kelson_model::explain::Explanation;
use kelson_model::{Action, Change, GroupModel, Key, KindId, Owner};
use kelson_protocol::Role;
use kelson_protocol::state::ENCRYPTION_CONFIG;
use kelson_store::{AdoptionGoal, State};

use super::estate::claim_rules;
use super::fence::Beginning;
use super::originals::{Original, Originals, group_of};
use super::{AdoptOptions, Subject};
use crate::cluster::{ManifestSource, OpenCluster};
use crate::inspect::{AdoptionStatus, first_of};
use crate::kops::{self, KopsCluster};
use crate::review::{Explain, Review, ReviewOptions, ReviewVerdict, Tolerance};
use crate::{Error, Event, Result, Session};

pub struct AdoptionPlan {
    pub verdict: ReviewVerdict,
    /// All that has changed once the adoption is committed, unless no model can be built.
    pub explanation: Option<Explanation>,
    /// The resources that stay as they are, but for kelson's tags.
    pub kept: Vec<Key>,
    pub flags: Vec<FlagChange>,
    /// How far the adoption has come, if it has begun.
    pub status: Option<AdoptionStatus>,
    /// Whether a lone control-plane node has yet to be replaced.
    pub(super) pauses_api: bool,
    pub(super) work: Option<(OpenCluster, Option<Box<Beginning>>)>,
}

impl AdoptionPlan {
    /// The plan of an adoption that has begun.
    pub(super) async fn of_rest(
        session: &Session,
        cluster: OpenCluster,
        options: &AdoptOptions,
    ) -> Result<Self> {
        let status = AdoptionStatus::of(&cluster, &cluster.fleet().await?);
        let (plan, _) =
            Self::of(session, &cluster, &options.tolerance, &options.agents, &[]).await?;
        // The consent was given when it began.
        Ok(Self { status, pauses_api: false, work: Some((cluster, None)), ..plan })
    }

    pub(super) async fn of_whole(
        session: &Session,
        subject: &Subject,
        options: &AdoptOptions,
    ) -> Result<Self> {
        let Subject { opener, store, access, .. } = subject;
        let layout = Layout::around(store.location());
        let config = kops::object(store, &layout.config()).await?;
        session.emit(Event::Began("Checking kOps' cluster"));
        let theirs = KopsCluster::open(opener, subject.name(), access.clone()).await?;
        let stored = &theirs.stored;
        let (review, (documents, _), keysets) = tokio::try_join!(
            Box::pin(theirs.review()),
            kops::documents(store),
            try_join_all(
                stored
                    .keysets()
                    .into_iter()
                    .map(async |(name, place)| { Ok((name, kops::object(store, &place).await?)) })
            ),
        )?;
        let (deployed, mut findings) = (review.deployed, as_refusals(review.report.findings));
        findings.extend(stored.refusals(&deployed));
        findings.extend(Box::pin(unfitness(&theirs)).await?);
        let mut secrets = std::collections::BTreeMap::new();
        for (name, place) in stored.secrets() {
            let content = secret(&kops::object(store, &place).await?);
            secrets
                .insert(name, content.ok_or_else(|| Error::other(format!("{place} is damaged")))?);
        }

        let manifest = stored.adopted(documents, &deployed).map_err(Error::other)?;
        let sources = Sources::single("the adopted manifest", manifest.to_string());
        let mut cluster = match opener.open(ManifestSource::Files(sources.into(), None)).await {
            Err(Error::InvalidManifest(it)) => {
                return Ok(Self::bare(options.tolerance.judge(
                    it.sources,
                    &it.findings,
                    &findings,
                )));
            }
            opened => opened?.reached_by(access.clone()),
        };
        cluster.state = State::default();
        let etcd = match import_keys(&keysets.into_iter().collect(), Timestamp::now()) {
            Ok((keys, etcd)) => {
                cluster.set_keys(keys);
                etcd
            }
            Err(refusal) => {
                findings.push(refusal);
                <_>::default()
            }
        };
        let model = cluster.draft(&options.agents).await?.model;
        cluster.state.header.adoption = Some(AdoptionGoal::Adopt);
        cluster.state.header.footprint.inherited = stored.estate(&model, &deployed);
        let flags = stored.flag_changes(model.configs(), options.settings_of);
        findings.extend(flags.iter().filter_map(FlagChange::refusal));

        let mut tolerance = options.tolerance.clone();
        tolerance.ignore.extend(secrets.get(ENCRYPTION_CONFIG).map(|_| codes::SECRET_MISSING.name));
        let (mut plan, review) =
            Self::of(session, &cluster, &tolerance, &options.agents, &findings).await?;
        plan.verdict.add(&tolerance, harm(&review.plan).chain(effects(&cluster, &review)));
        plan.verdict.add(&tolerance, users_additions(&cluster, &review).await?);
        let originals = Originals {
            release: String::from_utf8_lossy(&kops::object(store, &layout.version()).await?).into(),
            templates: cluster.cloud.template_versions(subject.name()).await?,
            resources: Original::all(&review.inventory, &model),
            etcd,
            api_annotations: stored.api_annotations(),
        };
        let pauses_api = cluster.spec.groups_of(Role::ControlPlane).count() == 1;
        let beginning = Beginning { review, originals, config, secrets };
        Ok(Self { flags, pauses_api, work: Some((cluster, Some(beginning.into()))), ..plan })
    }

    /// kelson's own check of the cluster as the commit leaves it, with `further` findings.
    pub(super) async fn of(
        session: &Session,
        cluster: &OpenCluster,
        tolerance: &Tolerance,
        agents: &crate::cluster::AgentSources,
        further: &[Finding],
    ) -> Result<(Self, Review)> {
        let mut options = ReviewOptions {
            tolerance: tolerance.clone(),
            agents: agents.clone(),
            ..<_>::default()
        };
        // The commit sees to these itself.
        options.tolerance.ignore.extend([codes::FOREIGN_RULE.name, codes::KEYS_IN_ROLE.name]);
        let mut review = Box::pin(cluster.review(session, &options)).await?;
        let mut verdict =
            tolerance.judge(review.verdict.sources.clone(), &review.verdict.findings, further);
        let refused = review.refusal.take().map(|error| match error {
            Error::ManagedByKops(_) => refusal(
                "the account has an Auto Scaling group or a launch template of a group that the store lacks",
                "delete it, or store its InstanceGroup again with `kops create -f`",
            ),
            error => refusal(error.to_string(), error.hint().unwrap_or_default()),
        });
        verdict.add(tolerance, refused);

        let Review { draft, inventory, plan, .. } = &mut review;
        claim_rules(inventory, &draft.model, &plan.known);
        *plan = kelson_model::diff(&draft.model, inventory);
        plan.changes.retain(|change| !only_marks(change));
        let is_changed =
            |key: &Key| plan.changes.iter().flat_map(|it| &it.found).any(|it| it.key() == *key);
        let own = inventory.found.iter().filter(|found| found.owner == Owner::Kelson);
        let kept =
            own.map(kelson_model::Found::key).filter(|key| !is_changed(key)).sorted().collect();
        let explaining = cluster.explain(session, draft, inventory, plan, Explain::Changes);
        // No setting is changed, so none can be missing.
        let explanation =
            Some(Explanation { is_uncertain: false, ..Box::pin(explaining).await?.0 });
        Ok((Self { explanation, kept, ..Self::bare(verdict) }, review))
    }

    fn bare(verdict: ReviewVerdict) -> Self {
        let (explanation, kept, flags, status, pauses_api, work) = Default::default();
        Self { verdict, explanation, kept, flags, status, pauses_api, work }
    }
}

fn only_marks(change: &Change) -> bool {
    change.action == Action::Update
        && change.differences.iter().all(|it| it.field.starts_with("tags.kelson/"))
}

/// The findings of kOps' own boot, to which a revert returns. What may wait in a cluster that stays
/// may not in one that moves.
fn as_refusals(mut findings: Vec<Finding>) -> Vec<Finding> {
    let of_kelsons_check = [codes::MANAGED_BY_KOPS, codes::STATE_VERSIONING, codes::UNSUPPORTED];
    findings.retain(|it| !of_kelsons_check.contains(&it.code));
    for finding in &mut findings {
        finding.span = Span::default();
        if [codes::UNAPPLIED, codes::BACKUP_STALE, codes::RESTORE_QUEUED].contains(&finding.code) {
            finding.severity = Severity::Error;
        }
    }
    findings
}

/// What the running cluster has against its move.
async fn unfitness(theirs: &KopsCluster) -> Result<Vec<Finding>> {
    let ((fleet, health), name) = (theirs.examine().await?, theirs.stored.name());
    let cloud = &theirs.cloud;
    let unready = first_of(health.failures.iter().map(|it| &it.message)).map(|why| {
        refusal(
            format!("the cluster is not ready: {why}"),
            format!("`kelson diagnose {name}` says more"),
        )
    });
    let mut stale = fleet.machines.iter().filter(|it| !it.is_ending()).collect_vec();
    // A revert gives a template's old content a new number.
    let mut unchanged = Vec::new();
    let sources = stale.iter().filter(|it| it.outdated).filter_map(|it| it.source.as_ref());
    for source in sources.sorted().dedup() {
        let (then, now) = (cloud.template(source).await?, cloud.template(&source.latest()).await?);
        unchanged.extend((then.is_some() && then == now).then(|| Some(source.clone())));
    }
    stale.retain(|it| it.detached || it.outdated && !unchanged.contains(&it.source));
    let stale = first_of(stale.iter().map(|it| &it.id)).map(|id| {
        let message = format!("{id} is out of date, so a revert would launch what has never run");
        refusal(message, format!("run `{}`", theirs.stored.roll_command()))
    });
    let mut findings: Vec<_> = unready.into_iter().chain(stale).collect();
    if health.is_ready() {
        findings.extend(theirs.connect().await?.dns_controllers_users().await?);
    }
    Ok(findings)
}

/// The refusal of all that the user has put on the control plane's groups, which are made anew.
async fn users_additions(cluster: &OpenCluster, review: &Review) -> Result<Vec<Finding>> {
    let Review { draft, inventory, .. } = review;
    let groups = cluster.spec.groups_of(Role::ControlPlane);
    let mut findings = Vec::new();
    for GroupModel { launcher, .. } in groups.filter_map(|it| draft.model.groups.get(&*it.name)) {
        let hooks = inventory.found.iter().filter(|it| {
            it.owner != Owner::Kelson && group_of(&it.resource).as_ref() == Some(launcher)
        });
        let others = cluster.cloud.scaling_rules(&launcher.name).await?;
        findings.extend(hooks.map(|it| it.key().to_string()).chain(others).map(|addition| {
            let message = format!("{addition} would be lost, since {launcher} is made anew");
            refusal(message, "remove it, and add it again after the commit")
        }));
    }
    Ok(findings)
}

fn effects(cluster: &OpenCluster, review: &Review) -> impl Iterator<Item = Finding> + use<> {
    let is_alone = cluster.spec.groups_of(Role::ControlPlane).count() == 1;
    let has_endpoint = review.plan.changes.iter().any(|it| it.key.kind == KindId::VpcEndpoint);
    let effects = [
        (
            is_alone,
            "the API is down while the only control-plane node is replaced, and pods run on",
            "to agree, pass --allow-api-pause",
        ),
        (
            has_endpoint,
            "from the commit on, S3 sees the cluster's calls come from a VPC endpoint",
            "where a bucket's policy asks for the cluster's aws:SourceIp, allow its aws:SourceVpc too",
        ),
    ];
    let holding = effects.into_iter().filter(|(holds, ..)| *holds);
    holding.map(|(_, message, hint)| Finding::warning(codes::ADOPTION_EFFECT, message).hint(hint))
}
