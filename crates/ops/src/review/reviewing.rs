//! Observes the account, checks the cluster against it, and works out the changes.

use itertools::Itertools;
use kelson_check::{Report, Rights, codes};
use kelson_manifest::{Finding, Severity};
use kelson_model::explain::{Explanation, ForeignRule, foreign_rules};
use kelson_model::{Account, Inventory, Model, Plan};
use kelson_protocol::state::ENCRYPTION_CONFIG;

use super::Omission;
use super::damage::Repairs;
use super::explaining::Explain;
use super::images::images_in_use;
use super::ownership::foreign_owner;
use super::policy::grants;
use super::prices::Cost;
use super::scope::Scope;
use super::skew::skew;
use super::verdict::{ReviewVerdict, Tolerance};
use crate::cluster::{AgentSources, Draft, OpenCluster};
use crate::{Error, Event, Result, Session};

/// Who makes the resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    #[default]
    Direct,
    Terraform,
}

#[derive(Clone, Debug, Default)]
pub struct ReviewOptions {
    pub skip_check: bool,
    pub tolerance: Tolerance,
    pub target: Target,
    pub scope: Scope,
    pub agents: AgentSources,
    pub explain: Explain,
}

pub struct Review {
    pub verdict: ReviewVerdict,
    /// The approved plan in words, if there is one and [`ReviewOptions::explain`] asks for it.
    pub explanation: Option<Explanation>,
    /// What the explained plan adds to a month's cost, if it changes that.
    pub cost: Option<Cost>,
    /// Drift that no plan repairs. The verdict has one warning for all of these.
    pub foreign_rules: Vec<ForeignRule>,
    /// The changes, less those that are out of scope where kelson is to make them.
    pub(crate) plan: Plan,
    /// Why kelson may make none of the changes, whatever the verdict, unless a finding says so.
    pub(crate) refusal: Option<Error>,
    pub(crate) draft: Draft,
    pub(crate) inventory: Inventory,
    pub(crate) repairs: Repairs,
    /// Whether the scope has left no change out of the plan.
    pub(crate) is_whole: bool,
    /// Whether the scope has left no phase or group for a later run.
    pub(crate) is_last_part: bool,
    omissions: Vec<Omission>,
    pub(super) report: Report,
    target: Target,
}

impl Review {
    /// The plan, if it is kelson's to carry out and nothing stands in its way.
    pub fn approved_plan(&self) -> Option<&Plan> {
        let is_approved = self.verdict.passed && self.refusal.is_none();
        Some(&self.plan).filter(|_| is_approved && self.target == Target::Direct)
    }

    /// The groups that the plan may delete only if they are named, but for those that are.
    pub fn omissions_but<'a>(&'a self, named: &'a [String]) -> impl Iterator<Item = &'a Omission> {
        self.omissions.iter().filter(|omission| !named.contains(&omission.group))
    }

    /// Whether the cluster has passed. That it is not kelson's to change is an error.
    pub fn passed(&mut self) -> Result<bool> {
        self.refusal.take().map_or(Ok(self.verdict.passed), Err)
    }
}

impl OpenCluster {
    pub async fn review(&self, session: &Session, options: &ReviewOptions) -> Result<Review> {
        let mut review = Box::pin(self.examine(session, options)).await?;
        if let Some(plan) = review.approved_plan().filter(|_| options.explain != Explain::Nothing) {
            let Review { draft, inventory, .. } = &review;
            let explaining =
                Box::pin(self.explain(session, draft, inventory, plan, options.explain));
            let (explanation, cost) = session.interruptible(explaining).await??;
            (review.explanation, review.cost) = (Some(explanation), cost);
        }
        Ok(review)
    }

    async fn examine(&self, session: &Session, options: &ReviewOptions) -> Result<Review> {
        let ReviewOptions { skip_check, ref tolerance, target, ref scope, ref agents, .. } =
            *options;
        scope.groups.vet(&self.spec)?;
        let mut draft = self.draft(agents).await?;
        let has_machines = self.state.is_applied() || self.state.is_being_adopted();
        if has_machines && self.state.header.images.is_none() {
            let pins = Box::pin(images_in_use(self, &draft.model)).await?;
            draft.model.pin_images(&pins);
        }
        session.emit(Event::Began("Reading the account"));
        let reading = async {
            tokio::join!(
                self.observe(&draft.model, skip_check),
                self.missing_secret(),
                Box::pin(Repairs::of(self, &draft, agents)),
                self.undone_edits(),
                // The opener keeps the answer, so the comparison below need not wait for it.
                self.opener.account_id(&self.spec.region),
            )
        };
        let (mut account, missing_secret, repairs, undone_edits, _) =
            session.interruptible(reading).await?;
        if let Some(omission) = account.inventory.omission() {
            session.emit(Event::Warning(&omission));
        }

        let whole = kelson_model::diff(&draft.model, &account.inventory);
        let paused = self.plan_while_paused(&draft.model, &account.inventory);
        let mut plan = paused.unwrap_or_else(|| whole.clone());
        let unscoped = plan.changes.len();
        let mut refusal =
            foreign_owner(self, &account.inventory, target == Target::Terraform).await?;
        if target == Target::Direct {
            let narrowed = scope.narrow(&mut plan);
            narrowed.iter().flatten().for_each(|warning| session.emit(Event::Warning(warning)));
            let blocked =
                (!plan.blockers.is_empty()).then(|| Error::Blocked(plan.blockers.clone()));
            refusal = refusal.or(blocked).or(narrowed.err());
        }

        let is_whole = plan.changes.len() == unscoped;
        let mut report = Report::default();
        if !skip_check {
            session.interruptible(self.cloud.follow_up(&draft.model, &whole, &mut account)).await?;
            report = run_check(&draft.model, &account, &whole, &plan, target);
            report.findings.extend(missing_secret?);
            let has_skew = report.findings.iter().any(|it| it.code == codes::VERSION_SKEW);
            if !has_skew && matches!(refusal, None | Some(Error::ManagedByTerraform(_))) {
                report.findings.extend(session.interruptible(skew(self, &plan)).await??);
            }
        }
        let (repairs, omissions) = (repairs?, self.omissions(&whole).await?);
        let restored = if self.state.is_applied() {
            repairs.changes(&draft.model, &account.inventory)
        } else {
            Vec::new()
        };
        report.findings.extend(repairs.findings(self, &restored).into_iter().chain(undone_edits?));
        plan.changes.extend(restored);
        report.findings.extend(draft.agents.missing.values().cloned());
        report.findings.extend(draft.agents.too_old_for(&self.spec));
        let foreign_rules = foreign_rules(&draft.model, &account.inventory, &whole.known);
        report.findings.extend(warning_of(&foreign_rules));
        // The check answers for a cluster that another tool manages, and reports blockers itself.
        if let Some(error @ Error::WrongState(_)) = &refusal {
            let finding = Finding::error(codes::WRONG_STATE, error.to_string());
            report.findings.push(Finding { hint: error.hint(), ..finding.at(self.spec.name.span) });
        }

        let verdict = tolerance.judge(self.sources.clone(), &self.findings, &report.findings);
        let has_finding = matches!(refusal, Some(Error::Blocked(_) | Error::WrongState(_)));
        let refusal = refusal.filter(|_| verdict.passed || !has_finding);
        let inventory = account.inventory;
        Ok(Review {
            verdict,
            explanation: None,
            cost: None,
            foreign_rules,
            plan,
            refusal,
            draft,
            inventory,
            repairs,
            is_whole,
            is_last_part: is_whole || (scope.phase.is_none() && scope.groups.is_whole()),
            omissions,
            report,
            target,
        })
    }

    /// The review that another operation makes on its way: with the pinned agent and no check, so
    /// that only a refusal stands in the way of its plan.
    pub(crate) async fn review_unchecked(&self, session: &Session) -> Result<Review> {
        let ignore = vec![codes::WRONG_STATE.name, codes::STATE_DAMAGED.name];
        let tolerance = Tolerance { ignore, ..Tolerance::default() };
        let options = ReviewOptions { skip_check: true, tolerance, ..ReviewOptions::default() };
        Box::pin(self.review(session, &options)).await
    }

    async fn observe(&self, model: &Model, only_inventory: bool) -> Account {
        if only_inventory {
            Account { inventory: self.cloud.inventory(model).await, ..Account::default() }
        } else {
            self.cloud.observe(model).await
        }
    }

    async fn missing_secret(&self) -> Result<Option<Finding>> {
        let wanted = self.spec.own_encryption_config;
        let missing = *wanted
            && !self.store.bucket().lists(&self.store.location().secret(ENCRYPTION_CONFIG)).await?;
        Ok(missing.then(|| {
            let hint = format!(
                "store it with `kelson create secret {ENCRYPTION_CONFIG} {} -f FILE`",
                self.spec.name
            );
            let message =
                format!("the API server cannot start without the secret {ENCRYPTION_CONFIG}");
            Finding::error(codes::SECRET_MISSING, message).at(wanted.span).hint(hint)
        }))
    }
}

fn warning_of(rules: &[ForeignRule]) -> Option<Finding> {
    let lines = Some(rules).filter(|rules| !rules.is_empty())?.iter().join("\n");
    let message = format!("kelson's security groups have rules that it did not make:\n{lines}");
    Some(Finding::warning(codes::FOREIGN_RULE, message).hint(
        "`apply` leaves them; revoke them, or move them to sshAccess, kubernetesApiAccess, \
         nodePortAccess or a group of your own in additionalSecurityGroups",
    ))
}

/// The cluster is judged as the `whole` diff leaves it, and the operator by the `plan` of this run.
fn run_check(
    model: &Model,
    account: &Account,
    whole: &Plan,
    plan: &Plan,
    target: Target,
) -> Report {
    let all = &grants(model, false);
    if target == Target::Direct {
        let plan = &kelson_aws::calls(model, plan);
        return kelson_check::check(model, account, whole, Rights { plan, all });
    }
    // Terraform makes the plan's calls, and may be about to make what the account lacks.
    let plan = &kelson_aws::calls(model, &Plan::default());
    let mut report = kelson_check::check_for_terraform(model, account, whole, Rights { plan, all });
    for absence in report.findings.iter_mut().filter(|each| kelson_check::is_about_absence(each)) {
        absence.severity = absence.severity.max(Severity::Warning);
    }
    report
}
