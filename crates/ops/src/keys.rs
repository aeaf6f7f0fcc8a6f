//! A cluster's long-lived keys, and their rotation.
//!
//! A stage of a rotation is stored first, then published in the launch templates, and then rolled
//! out. The next begins only when no machine is left at the one before, so after a kill the same
//! stage is simply taken again. What writes here expects the lease.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kelson_aws::Machine;
use kelson_model::kinds::Object;
use kelson_model::{Action, Change, Difference, Key, Manager};
use kelson_protocol::pki::{self, Authority, Keys, Rotated, Rotation, Stage, TokenKey};
use kelson_protocol::{Role, Sha256};
use kube::Api;
use kube::api::DeleteParams;
use serde::Serialize;

use crate::{Consent, Kubernetes, Result, Review, Session, Subject, apply, bootstrap, roll};

/// The control plane has just been seen to be ready, so this only covers a hiccup.
const LAST_LOOK: Duration = Duration::from_mins(2);
/// The stages that change what the control plane gives to a pod: its CAs, and its token.
const FOR_PODS: [Rotation; 2] = [
    Rotation { of: Rotated::Ca, stage: Stage::Trust },
    Rotation { of: Rotated::ServiceAccount, stage: Stage::Promote },
];

/// Why a rotation cannot begin or go on.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("a rotation of the {0} key is under way")]
    Busy(Rotated),
    #[error("the plan has changes to {0}, which a rotation would apply unseen")]
    Pending(Key),
    #[error("this stage of the rotation is stored, and Terraform has to publish it")]
    NeedsTerraform,
    #[error("{0} is still out of date, so the rotation cannot move on")]
    LeftBehind(String),
}

impl Error {
    pub(crate) fn hint(&self) -> String {
        match self {
            Self::Busy(rotated) => format!("finish it with `kelson rotate {rotated} --yes`"),
            Self::Pending(_) => "run `kelson apply --yes` first".to_owned(),
            Self::NeedsTerraform => "render again, apply that, and run this command again".into(),
            Self::LeftBehind(_) => "replace it, and run this command again".to_owned(),
        }
    }
}

/// One long-lived key, as far as anyone may know it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Keypair {
    /// What it is for, in kOps' words where kOps has the same.
    pub name: &'static str,
    /// The start of the hash of its public part.
    pub id: String,
    /// When its certificate expires, if it has one.
    pub not_after: Option<Timestamp>,
    /// Whether it signs. During a rotation there is also one that is only trusted.
    pub is_primary: bool,
}

/// Every key that the cluster trusts.
pub fn keypairs(keys: &Keys) -> Vec<Keypair> {
    let authorities = keys.authorities().map(|(name, authority)| {
        let Authority { certificate, standby, .. } = authority;
        (name, certificate, standby.as_ref().map(|standby| &standby.certificate))
    });
    let TokenKey { public, standby, .. } = &keys.service_account;
    let tokens = ("service-account", public, standby.as_ref().map(|standby| &standby.public));
    let pairs = authorities.chain([tokens]).flat_map(|(name, primary, standby)| {
        [primary].into_iter().chain(standby).map(move |pem| Keypair {
            name,
            id: format!("{:.12}", Sha256::of(pem)),
            not_after: pki::expiry(pem),
            is_primary: pem == primary,
        })
    });
    pairs.collect()
}

/// The stored stage of the rotation `of` this key, if it has begun. Another's is an error.
pub fn reached(subject: &Subject, of: Rotated) -> Result<Option<Stage>> {
    match subject.keys()?.rotation {
        Some(other) if other.of != of => Err(Error::Busy(other.of).into()),
        rotation => Ok(rotation.map(|rotation| rotation.stage)),
    }
}

/// Stores the first stage of a rotation, unless that rotation is under way.
pub async fn begin(session: &Session, subject: &mut Subject, of: Rotated) -> Result<()> {
    if reached(subject, of)?.is_some() {
        return Ok(());
    }
    let review = subject.review_unchecked(session).await?;
    if !is_terraform(&review) {
        review.refusal.map_or(Ok(()), Err)?;
        if let Some(change) = review.plan.changes.into_iter().next() {
            return Err(Error::Pending(change.key).into());
        }
    }
    advance(session, subject, of).await
}

/// Brings every machine to the stage that is stored, and says whether any had to be replaced.
///
/// `kubernetes` has to be made from the stored keys, which the stage before trusts too.
pub async fn roll_out(
    session: &Session,
    subject: &mut Subject,
    kubernetes: &Kubernetes,
    options: &roll::Options,
) -> Result<bool> {
    let review = subject.review_unchecked(session).await?;
    if !is_terraform(&review) {
        if let Some(change) = review.plan.changes.iter().find(|it| !is_of_stage(it, &review)) {
            return Err(Error::Pending(change.key.clone()).into());
        }
        apply(session, subject, review, None, Consent::default(), false).await?;
    } else if !is_published(&review) {
        return Err(Error::NeedsTerraform.into());
    }
    let mut replaced = 0;
    if subject.keys()?.rotation.is_some_and(|rotation| FOR_PODS.contains(&rotation)) {
        replaced += Box::pin(renew_pods(session, subject, kubernetes, options)).await?;
    }
    replaced += roll::roll(session, subject, kubernetes, options).await?;

    // The options, or a group's own settings, may have spared some.
    let survey = roll::Survey::of(subject, None).await?;
    match survey.machines().find(|machine| machine.is_stale()) {
        Some(machine) => Err(Error::LeftBehind(machine.id.clone()).into()),
        None => Ok(replaced > 0),
    }
}

/// Replaces the API servers, and then every worker that has run beside an old one. Such a worker may
/// have the latest launch template, and its pods what the old control plane gave them all the same.
async fn renew_pods(
    session: &Session,
    subject: &Subject,
    kubernetes: &Kubernetes,
    options: &roll::Options,
) -> Result<usize> {
    let mut of_servers = options.clone();
    of_servers.selection.roles = vec![Role::ControlPlane, Role::ApiServer];
    let servers = roll::roll(session, subject, kubernetes, &of_servers).await?;

    let machines = subject.cloud.fleet(&subject.cluster.name).await?.machines;
    let role = |machine: &Machine| subject.cluster.group(&machine.group).map(|group| group.role);
    // If an earlier run replaced them, the last launch says when that was.
    let serving = machines.iter().filter(|it| role(it).is_some_and(Role::serves_api));
    let switched = serving.filter_map(|it| it.launched).max();
    let workers = machines.iter().filter(|it| role(it) == Some(Role::Node));
    let early = workers.filter(|it| servers > 0 || it.launched <= switched);

    let mut of_workers = roll::Options { force: true, ..options.clone() };
    of_workers.selection.instances = early.map(|it| it.id.clone()).collect();
    if of_workers.selection.instances.is_empty() {
        return Ok(servers);
    }
    Ok(servers + roll::roll(session, subject, kubernetes, &of_workers).await?)
}

/// Stores the next stage, or after the last ends the rotation. The stored one must be rolled out.
pub async fn move_on(
    session: &Session,
    subject: &mut Subject,
    kubernetes: &Kubernetes,
) -> Result<()> {
    let Some(Rotation { of, stage }) = subject.keys()?.rotation else { return Ok(()) };
    // These come first, since the same command would begin another rotation once this has ended.
    if stage == Stage::Distrust {
        if of == Rotated::Ca {
            kubernetes.forget_old_authorities().await?;
        }
        bootstrap::finish(session, subject, kubernetes, LAST_LOOK).await?;
    }
    advance(session, subject, of).await
}

impl Kubernetes {
    /// Aggregated APIs and the controllers trust every CA in this ConfigMap. API servers only ever
    /// add to it, and make it anew when it is gone.
    async fn forget_old_authorities(&self) -> Result<()> {
        const NAME: &str = "extension-apiserver-authentication";
        let maps = Api::<ConfigMap>::namespaced(self.client(), "kube-system");
        let deleted = maps.delete_opt(NAME, &DeleteParams::default()).await;
        deleted.map(drop).map_err(self.failed(format!("delete the ConfigMap {NAME}")))
    }
}

async fn advance(session: &Session, subject: &mut Subject, of: Rotated) -> Result<()> {
    session.proceed()?;
    let next = subject.keys()?.next(of, Timestamp::now())?;
    subject.store.rotate(subject.keys()?, &next).await?;
    subject.state.keys = Some(next);
    Ok(())
}

fn is_terraform(review: &Review) -> bool {
    review.inventory.manager() == Some(Manager::Terraform)
}

fn carries_keys(difference: &Difference) -> bool {
    difference.field.starts_with("user_data") || difference.field == "content"
}

/// Whether a change is the stage's own, rather than an edit of the manifest. That would show in the
/// roster, in a template's tags or in some other resource.
fn is_of_stage(change: &Change, review: &Review) -> bool {
    let bootstrap = review.draft.model.bootstrap.as_ref();
    bootstrap.is_some_and(|bootstrap| bootstrap.resources.contains_key(&change.key))
        || (change.action == Action::Update
            && change.key != Key::of::<Object>("roster")
            && change.differences.iter().all(carries_keys))
}

/// Whether the account has the user data and the documents of this stage, the JWKS among them, and
/// the bootstrap machine's if that is needed.
fn is_published(review: &Review) -> bool {
    let mut differences = review.plan.changes.iter().flat_map(|change| &change.differences);
    review.plan.blockers.is_empty() && !differences.any(carries_keys)
}
