//! `rotate`: replaces a cluster's certificate authorities, its service-account key, or the key that
//! encrypts its Secrets.
//!
//! A stage of a rotation is stored first, then published in the launch templates, and then rolled
//! out. The next begins only when no machine is left at the one before, so after a kill the same
//! stage is simply taken again.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kelson_aws::Ec2Instance;
use kelson_model::kinds::Object;
use kelson_model::{Action, Change, Difference, Key, Manager, karpenter};
use kelson_protocol::Role;
use kelson_protocol::pki::{Rotated, Rotation, Stage};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::bootstrap::remove_bootstrap_machine;
use super::converge::{ConvergeOptions, converge};
use super::operation::{Leased, Operation};
use super::roll::{RollOptions, roll};
use crate::cluster::{Claim, KubeconfigOptions, Kubernetes, OpenCluster};
use crate::inspect::FleetStatus;
use crate::review::Review;
use crate::{Error, Event, Result, Session};

/// The control plane has just been seen to be ready, so this only covers a hiccup.
const LAST_LOOK: Duration = Duration::from_mins(2);
const REWRITES_AT_ONCE: usize = 8;
/// The stages that change what the control plane gives to a pod: its CAs, and its token.
const FOR_PODS: [Rotation; 2] = [
    Rotation { of: Rotated::Ca, stage: Stage::Trust },
    Rotation { of: Rotated::ServiceAccount, stage: Stage::Promote },
];

#[derive(Debug, thiserror::Error)]
enum RotationError {
    #[error("a rotation of the {0} key is under way")]
    Busy(Rotated),
    #[error("the plan has changes to {0}, which a rotation would apply unseen")]
    Pending(Key),
    #[error("this stage of the rotation is stored, and Terraform has to publish it")]
    NeedsTerraform,
    #[error("the control plane's agent knows only one key for Secrets")]
    OldAgent,
    #[error("{0} is still out of date, so the rotation cannot move on")]
    LeftBehind(String),
}

impl From<RotationError> for Error {
    fn from(error: RotationError) -> Self {
        let hint = match &error {
            RotationError::Busy(rotated) => {
                format!("finish it with `kelson rotate {rotated} --yes`")
            }
            RotationError::Pending(_) => "run `kelson apply --yes` first".to_owned(),
            RotationError::NeedsTerraform => {
                "render again, apply that, and run this command again".into()
            }
            RotationError::OldAgent => "run `kelson upgrade cluster --roll --yes` first".to_owned(),
            RotationError::LeftBehind(_) => "replace it, and run this command again".to_owned(),
        };
        Self::hinted(error, hint)
    }
}

pub struct Rotate {
    pub cluster: OpenCluster,
    pub key: Rotated,
    /// Whether to stop after one stage, so that kubeconfigs can be handed out before the next.
    pub one_stage: bool,
    pub roll: RollOptions,
    /// What goes into the kubeconfig at each stage of the authorities' rotation.
    pub kubeconfig: KubeconfigOptions,
}

impl Operation for Rotate {
    /// The stages that are left.
    type Preview = Vec<Rotation>;
    /// Whether the rotation is over.
    type Outcome = bool;
    const NAME: &'static str = "rotate";

    fn claim(&self) -> Option<Claim<'_>> {
        Some(self.cluster.claim())
    }

    async fn prepare(&self, _: &Session) -> Result<Vec<Rotation>> {
        self.cluster.unless_paused()?;
        if self.key == Rotated::Encryption
            && self.cluster.agents().are_of_format_1(&self.cluster.spec)
        {
            return Err(RotationError::OldAgent.into());
        }
        let reached = match self.cluster.keys().await?.rotation {
            Some(other) if other.of != self.key => return Err(RotationError::Busy(other.of).into()),
            rotation => rotation.map(|rotation| rotation.stage),
        };
        let left = Stage::ALL.into_iter().filter(|stage| Some(*stage) >= reached);
        Ok(left.map(|stage| Rotation { of: self.key, stage }).collect())
    }

    async fn carry_out(&mut self, leased: &Leased, _: Vec<Rotation>) -> Result<bool> {
        let cluster = &mut self.cluster;
        // A run may have ended between the two writes of a stage.
        record_public_keys(leased, cluster).await?;
        // An API that cannot be found should stop the rotation before it has begun.
        cluster.connect().await?;
        if cluster.public_keys()?.rotation.is_none() {
            begin(leased, cluster, self.key).await?;
        }
        while let Some(rotation) = cluster.public_keys()?.rotation {
            leased.emit(Event::Happened(&describe_stage(rotation)));
            if self.key == Rotated::Ca {
                cluster.export(leased, &self.kubeconfig).await?;
            }
            let kubernetes = cluster.connect().await?;
            let has_replaced = Box::pin(roll_out(leased, cluster, &kubernetes, &self.roll)).await?;
            // A stored stage takes effect on any control-plane node that boots, so the pause comes
            // before that.
            if self.one_stage && has_replaced && rotation.stage != Stage::Distrust {
                return Ok(false);
            }
            move_on(leased, cluster, &kubernetes).await?;
        }
        Ok(true)
    }
}

/// Such as `Stage 1 of 3: ..., and replace every machine`.
pub fn describe_stage(rotation: Rotation) -> String {
    let number = Stage::ALL.iter().take_while(|stage| **stage <= rotation.stage).count();
    let machines = if rotation.replaces_workers() { "every machine" } else { "the control plane" };
    let stage = format!("Stage {number} of {}: {}", Stage::ALL.len(), rotation.purpose());
    if rotation.rewrites_secrets() { stage } else { format!("{stage}, and replace {machines}") }
}

async fn begin(leased: &Leased, cluster: &mut OpenCluster, of: Rotated) -> Result<()> {
    let review = cluster.review_unchecked(leased).await?;
    if !is_terraform(&review) {
        review.refusal.map_or(Ok(()), Err)?;
        if let Some(change) = review.plan.changes.into_iter().next() {
            return Err(RotationError::Pending(change.key).into());
        }
    }
    advance(leased, cluster, of).await
}

/// Brings every machine to the stage that is stored, and says whether any had to be replaced.
///
/// `kubernetes` has to be made from the stored keys, which the stage before trusts too.
async fn roll_out(
    leased: &Leased,
    cluster: &mut OpenCluster,
    kubernetes: &Kubernetes,
    options: &RollOptions,
) -> Result<bool> {
    let review = cluster.review_unchecked(leased).await?;
    if !is_terraform(&review) {
        if let Some(change) = review.plan.changes.iter().find(|it| !is_of_stage(it, &review)) {
            return Err(RotationError::Pending(change.key.clone()).into());
        }
        Box::pin(converge(leased, cluster, review, None, &ConvergeOptions::default())).await?;
    } else if !is_published(&review) {
        return Err(RotationError::NeedsTerraform.into());
    }
    let mut replaced = 0;
    if cluster.public_keys()?.rotation.is_some_and(|rotation| FOR_PODS.contains(&rotation)) {
        replaced += Box::pin(renew_pods(leased, cluster, kubernetes, options)).await?;
    }
    replaced += roll(leased, cluster, Some(kubernetes), options).await?;

    // The options, or a group's own settings, may have spared some.
    let fleet = FleetStatus::of(cluster, None).await?;
    match fleet.machines().find(|machine| machine.is_stale()) {
        Some(machine) => Err(RotationError::LeftBehind(machine.id.clone()).into()),
        None => Ok(replaced > 0),
    }
}

/// Replaces the API servers, and then every worker that has run beside an old one. Such a worker may
/// have the latest launch template, and its pods what the old control plane gave them all the same.
async fn renew_pods(
    leased: &Leased,
    cluster: &OpenCluster,
    kubernetes: &Kubernetes,
    options: &RollOptions,
) -> Result<usize> {
    let mut of_servers = options.clone();
    of_servers.selection.roles = vec![Role::ControlPlane, Role::ApiServer];
    let servers = roll(leased, cluster, Some(kubernetes), &of_servers).await?;

    let machines = cluster.fleet().await?.machines;
    let role = |machine: &Ec2Instance| cluster.spec.group(&machine.group).map(|group| group.role);
    // If an earlier run replaced them, the last launch says when that was.
    let serving = machines.iter().filter(|it| role(it).is_some_and(Role::serves_api));
    let switched = serving.filter_map(|it| it.launched).max();
    let workers = machines.iter().filter(|it| role(it) == Some(Role::Node));
    let early = workers.filter(|it| servers > 0 || it.launched <= switched);

    let mut of_workers = RollOptions { force: true, ..options.clone() };
    of_workers.selection.instances = early.map(|it| it.id.clone()).collect();
    if of_workers.selection.instances.is_empty() {
        return Ok(servers);
    }
    Ok(servers + roll(leased, cluster, Some(kubernetes), &of_workers).await?)
}

/// Stores the next stage, or after the last ends the rotation. The stored one must be rolled out.
async fn move_on(
    leased: &Leased,
    cluster: &mut OpenCluster,
    kubernetes: &Kubernetes,
) -> Result<()> {
    let Some(Rotation { of, stage }) = cluster.public_keys()?.rotation else { return Ok(()) };
    // These come first, since the same command would begin another rotation once this has ended.
    if stage == Stage::Distrust {
        match of {
            Rotated::Ca => kubernetes.forget_old_authorities().await?,
            Rotated::Encryption => leased.interruptible(kubernetes.rewrite_secrets()).await??,
            Rotated::ServiceAccount => {}
        }
        remove_bootstrap_machine(leased, cluster, kubernetes, LAST_LOOK).await?;
    }
    advance(leased, cluster, of).await
}

impl Kubernetes {
    /// An API server stores a Secret anew if it read it with an old key, even where nothing
    /// changes.
    pub(super) async fn rewrite_secrets(&self) -> Result<()> {
        let secrets =
            self.list::<PartialObjectMeta<Secret>>(ListParams::default(), |_| true).await?;
        let rewrite = async |secret: &PartialObjectMeta<Secret>| {
            let api =
                Api::<Secret>::namespaced(self.client(), &secret.namespace().unwrap_or_default());
            match api
                .patch_metadata(
                    &secret.name_any(),
                    &PatchParams::default(),
                    &Patch::Merge(json!({})),
                )
                .await
            {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
                patched => patched
                    .map(drop)
                    .map_err(self.failed(format!("rewrite the Secret {}", secret.name_any()))),
            }
        };
        stream::iter(&secrets).map(rewrite).buffer_unordered(REWRITES_AT_ONCE).try_collect().await
    }

    /// Aggregated APIs and the controllers trust every CA in this ConfigMap. API servers only ever
    /// add to it, and make it anew when it is gone.
    async fn forget_old_authorities(&self) -> Result<()> {
        const NAME: &str = "extension-apiserver-authentication";
        let maps = Api::<ConfigMap>::namespaced(self.client(), "kube-system");
        let deleted = maps.delete_opt(NAME, &DeleteParams::default()).await;
        deleted.map(drop).map_err(self.failed(format!("delete the ConfigMap {NAME}")))
    }
}

async fn advance(leased: &Leased, cluster: &mut OpenCluster, of: Rotated) -> Result<()> {
    let present = cluster.keys().await?;
    let next = present.next(of, Timestamp::now())?;
    leased.state()?.rotate(present, &next).await?;
    cluster.set_keys(next);
    record_public_keys(leased, cluster).await
}

async fn record_public_keys(leased: &Leased, cluster: &mut OpenCluster) -> Result<()> {
    let keys = cluster.keys().await?.public();
    Ok(leased.state()?.record(&mut cluster.state, |header| header.keys = Some(keys)).await?)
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
            && change.differences.iter().all(carries_keys)
            && (change.before().zip(change.after())).is_none_or(|(before, after)| {
                !karpenter::changes_more_than_user_data(before, after)
            }))
}

/// Whether the account has the user data and the documents of this stage, the JWKS among them, and
/// the bootstrap machine's if that is needed.
fn is_published(review: &Review) -> bool {
    let mut differences = review.plan.changes.iter().flat_map(|change| &change.differences);
    review.plan.blockers.is_empty() && !differences.any(carries_keys)
}
