//! One look at the account, which gives both the findings and the plan. It writes nothing.

use kelson_check::{Report, Rights};
use kelson_manifest::{Cluster, Finding, Severity, Sources};
use kelson_model::{Account, Inventory, Manager, Owner, Plan};
use kelson_protocol::state::ENCRYPTION_CONFIG;
use kelson_store::{State, Versioned};

use crate::{AgentSources, Draft, Error, Event, Result, Scope, Session, Subject, codes, policy};

/// Who makes the resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// kelson.
    #[default]
    Direct,
    /// Terraform, from kelson's output.
    Terraform,
}

/// How a cluster is reviewed.
#[derive(Clone, Debug, Default)]
pub struct Checking {
    /// Whether to leave the check out.
    pub skip: bool,
    /// Who will make the resources.
    pub target: Target,
    /// What this run may change.
    pub scope: Scope,
}

/// What a cluster's check and diff came to.
pub struct Review {
    /// The findings, and the verdicts behind them.
    pub report: Report,
    /// The changes. With [`Target::Terraform`], working them out is left to Terraform.
    pub plan: Plan,
    /// Why none of the changes may be made, whatever the findings.
    pub refusal: Option<Error>,
    /// The model that all this is about.
    pub draft: Draft,
    pub(crate) inventory: Inventory,
}

impl Draft {
    /// The findings that need no account.
    pub fn check_offline(&self) -> Report {
        let mut report = kelson_check::check(&self.model, None, Rights::default());
        report.findings.extend(self.agents.missing.values().cloned());
        report
    }
}

impl Subject {
    /// Observes the account, checks the cluster against it, and works out the changes.
    pub async fn review(
        &self,
        session: &Session,
        draft: Draft,
        checking: &Checking,
    ) -> Result<Review> {
        session.emit(Event::Began("Reading the account"));
        let reading = async {
            tokio::join!(
                self.observe(&draft, checking),
                self.missing_secret(),
                self.ensure_current(session)
            )
        };
        let (account, missing_secret, current) = session.interruptible(reading).await?;
        current?;

        let mut plan = match checking.target {
            Target::Direct => kelson_model::diff(&draft.model, &account.inventory),
            Target::Terraform => Plan::default(),
        };
        let narrowed = checking.scope.narrow(&mut plan);
        narrowed.iter().flatten().for_each(|warning| session.emit(Event::Warning(warning)));

        let mut report = Report::default();
        if !checking.skip {
            let (calls, all) =
                (kelson_aws::calls(&draft.model, &plan), policy::grants(&draft.model, false));
            let check = match checking.target {
                Target::Direct => kelson_check::check,
                Target::Terraform => kelson_check::check_for_terraform,
            };
            report = check(&draft.model, Some(&account), Rights { plan: &calls, all: &all });
            report.findings.extend(missing_secret?);
        }
        if checking.target == Target::Terraform {
            // The user's own Terraform may be about to make what the account lacks.
            let absences =
                report.findings.iter_mut().filter(|each| kelson_check::is_about_absence(each));
            absences.for_each(|finding| finding.severity = finding.severity.max(Severity::Warning));
        }
        report.findings.extend(draft.agents.missing.values().cloned());

        let inventory = account.inventory;
        let refusal = self.refusal(&inventory, checking.target).or_else(|| {
            (!plan.blockers.is_empty())
                .then(|| Error::Blocked(plan.blockers.clone()))
                .or(narrowed.err())
        });
        // The check answers for a cluster that another tool manages, and reports blockers itself.
        if let Some(error @ (Error::WrongState { .. } | Error::RegionChanged { .. })) = &refusal {
            let finding =
                Finding::error(codes::WRONG_STATE, error.to_string()).at(self.cluster.name.span);
            report.findings.push(Finding { hint: error.hint(), ..finding });
        }
        Ok(Review { report, plan, refusal, draft, inventory })
    }

    /// The review that another operation makes on its way: with the pinned agent, and no check.
    pub(crate) async fn review_unchecked(&self, session: &Session) -> Result<Review> {
        let draft = self.draft(&AgentSources::default()).await?;
        self.review(session, draft, &Checking { skip: true, ..Checking::default() }).await
    }

    async fn observe(&self, draft: &Draft, checking: &Checking) -> Account {
        if checking.skip {
            Account { inventory: self.cloud.inventory(&draft.model).await, ..Account::default() }
        } else {
            self.cloud.observe(&draft.model).await
        }
    }

    /// The state was read before the lease was taken, and another run may have ended in between.
    async fn ensure_current(&self, session: &Session) -> Result<()> {
        let version =
            |manifest: Option<&Versioned<String>>| manifest.map(|stored| stored.etag.clone());
        if session.is_writing()
            && version(self.store.manifest().await?.as_ref())
                != version(self.state.manifest.as_ref())
        {
            return Err(kelson_store::Error::Changed(self.store.location().to_string()).into());
        }
        Ok(())
    }

    async fn missing_secret(&self) -> Result<Option<Finding>> {
        let wanted = self.cluster.own_encryption_config;
        let missing = *wanted
            && !self
                .store
                .bucket()
                .exists(&self.store.location().secret(ENCRYPTION_CONFIG))
                .await?;
        Ok(missing.then(|| {
            let hint = format!(
                "store it with `kelson create secret {ENCRYPTION_CONFIG} {} -f FILE`",
                self.cluster.name
            );
            let message =
                format!("the API server cannot start without the secret {ENCRYPTION_CONFIG}");
            Finding::error(codes::SECRET_MISSING, message).at(wanted.span).hint(hint)
        }))
    }

    /// Whether what is in the account is somebody else's to change.
    fn refusal(&self, inventory: &Inventory, target: Target) -> Option<Error> {
        let name = self.cluster.name.to_string();
        match (inventory.manager(), target) {
            (Some(Manager::Kops), _) => Some(Error::ManagedByKops(name)),
            (Some(Manager::Terraform), Target::Direct) => Some(Error::ManagedByTerraform(name)),
            _ if self.state.keys.is_some() => region_change(&self.state, &self.cluster),
            // Keys are stored before anything is made. New ones would lock out a live cluster.
            _ => made_by_kelson(inventory)
                .map(|key| Error::WrongState { key, state: self.store.location().to_string() }),
        }
    }
}

/// Refuses to move a live cluster: in another region, a second would grow on the first one's state.
pub(crate) fn region_change(state: &State, wanted: &Cluster) -> Option<Error> {
    // Only the stored manifest says where a live cluster is.
    let manifest = state.manifest.as_ref().filter(|_| state.keys.is_some())?;
    let stored = kelson_manifest::read(&Sources::single("stored", &manifest.value)).cluster?;
    let (stored, wanted) = (stored.region.value, wanted.region.to_string());
    (stored != wanted).then_some(Error::RegionChanged { stored, wanted })
}

/// One of the resources in the account that kelson made.
pub(crate) fn made_by_kelson(inventory: &Inventory) -> Option<kelson_model::Key> {
    inventory.found.iter().find(|found| found.owner == Owner::Kelson).map(kelson_model::Found::key)
}
