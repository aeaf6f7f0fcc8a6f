//! The KMS keys of volumes and of the state. EC2 accepts a bad key, and fails the machine later.

use std::borrow::Cow;

use kelson_iam::policy::{Operator, PrincipalKind, Statement};
use kelson_manifest::{Span, Volume};
use kelson_model::survey::{KmsKey, Seen, UserOrRole, names};

use super::documents::is_foreign;
use super::principal::{Principal, ResourcePolicy};
use crate::codes::{KEY_UNUSABLE, NOT_FOUND};
use crate::iam::{Decision, Denial, PolicyType};
use crate::network::Origin;
use crate::outcome::{Outcome, Outcomes, Requirer};
use crate::world::World;

/// What EBS does with a key in the name of whoever makes or attaches a volume.
const EBS_ACTIONS: [&str; 3] =
    ["kms:CreateGrant", "kms:GenerateDataKeyWithoutPlaintext", "kms:Decrypt"];

pub(super) fn check(world: &World<'_>, out: &mut Outcomes) {
    let survey = world.survey;
    if let Some(name) =
        survey.buckets.get(&world.model.state.bucket).found().and_then(|bucket| bucket.key.found())
    {
        usable(
            world,
            &format!("the state bucket {}", world.model.state.bucket),
            name,
            Span::default(),
            out,
        );
    }
    let path = "role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling";
    let linked = UserOrRole {
        arn: world.partition().arn("iam", "", world.account(), path),
        ..UserOrRole::default()
    };
    let auto_scaling = Principal::new(world, Cow::Owned(linked), "AutoScaling");
    let karpenter = super::karpenter::controller(world);
    let operator = survey
        .operator
        .found()
        .and_then(|it| it.identity.found())
        .map(|it| Principal::new(world, Cow::Borrowed(it), ""));

    for (group, placed) in world.groups() {
        let subject = |purpose, span| Requirer { purpose, span, ..Requirer::launch(group) };
        for volume in names::volumes_of(group) {
            if let Some((key, span)) =
                key_of(world, &format!("instance group {}", group.name), volume, out)
            {
                let outcome = match (&group.karpenter, &karpenter) {
                    (None, _) => {
                        may_use(world, &auto_scaling, "the Auto Scaling service-linked role", key)
                    }
                    (_, Some(role)) => may_use(world, role, "Karpenter's role", key),
                    (_, None) => Outcome::unseen("Karpenter's role"),
                };
                out.need(
                    subject("launch machines", span),
                    format!("encrypt volumes with KMS key {}", key.arn),
                    outcome,
                );
            }
        }
        for (etcd, member) in world.cluster.etcd_on(group) {
            let Some((key, span)) = key_of(
                world,
                &format!("etcd member {} of {}", member.name, etcd.name),
                &member.volume,
                out,
            ) else {
                continue;
            };
            if let Some(operator) = operator
                .as_ref()
                .filter(|_| placed.volumes.iter().any(|volume| world.creates(volume)))
            {
                let outcome = may_use(world, operator, "the operator", key);
                out.need(
                    subject("get its etcd volumes", span),
                    format!("encrypt them with KMS key {}", key.arn),
                    outcome,
                );
            }
            // A key that the manifest names is among the boot steps' needs. The account's default is not.
            if let Some(role) = placed
                .role
                .as_ref()
                .filter(|_| member.volume.key.is_none())
                .and_then(|role| Principal::planned(world, role))
            {
                let mut outcome = may_use(world, &role, "the control plane's role", key);
                outcome.blame.iter_mut().for_each(|blame| {
                    blame.hint =
                        format!("it is the account's default for EBS; set kmsKeyId: {}", key.arn);
                });
                out.need(
                    subject("attach its etcd volumes", span),
                    format!("use KMS key {}", key.arn),
                    outcome,
                );
            }
        }
    }
}

/// The customer's key that encrypts `volume`, if it can encrypt at all.
fn key_of<'a>(
    world: &World<'a>,
    owner: &str,
    volume: &Volume,
    out: &mut Outcomes,
) -> Option<(&'a KmsKey, Span)> {
    let default = world.survey.compute.default_volume_key.found().filter(|_| volume.encrypted);
    let (name, span) = match &volume.key {
        Some(name) if is_foreign(world, name).is_some() => return None,
        Some(name) => (&name.value, name.span),
        None => (default?, volume.size.span),
    };
    usable(world, owner, name, span, out).filter(|key| !key.aws_managed).map(|key| (key, span))
}

fn usable<'a>(
    world: &World<'a>,
    owner: &str,
    name: &str,
    span: Span,
    out: &mut Outcomes,
) -> Option<&'a KmsKey> {
    let key = match world.survey.keys.get(name) {
        Seen::Found(key) => key,
        // AWS makes its own keys when they are first used.
        Seen::Absent if !name.contains("alias/aws/") => {
            out.error(
                NOT_FOUND,
                span,
                format!("KMS key {name} of {owner} does not exist"),
                "create it, or correct its name",
            );
            return None;
        }
        _ => return None,
    };
    let arn = &key.arn;
    let (problem, hint) = match &*key.state {
        "Disabled" => {
            ("is disabled".to_owned(), format!("run `aws kms enable-key --key-id {arn}`"))
        }
        "PendingDeletion" => (
            "is pending deletion".to_owned(),
            "cancel its deletion and enable it, or use another key".to_owned(),
        ),
        "Enabled" | "Updating" if key.spec == "SYMMETRIC_DEFAULT" || key.spec.is_empty() => {
            return Some(key);
        }
        "Enabled" | "Updating" => (
            format!("is an asymmetric or HMAC key ({})", key.spec),
            "use a symmetric encryption key".to_owned(),
        ),
        state => (format!("is in the state {state}"), "use a key that is enabled".to_owned()),
    };
    let alias = if arn.ends_with(name) { String::new() } else { format!(" ({name})") };
    out.error(KEY_UNUSABLE, span, format!("KMS key {arn}{alias} of {owner} {problem}"), hint);
    None
}

fn may_use(world: &World<'_>, principal: &Principal<'_>, title: &str, key: &KmsKey) -> Outcome {
    let who = format!("{title} ({})", principal.name());
    if key.grantees.contains(&principal.identity.arn) {
        return Outcome::holds(format!("{who} holds a grant on it"));
    }
    let outcomes = EBS_ACTIONS.map(|action| {
        let mut request = principal
            .request(action, &key.arn, &Origin::Unknown)
            .with("aws:ViaAWSService", ["true"])
            .with("kms:GrantIsForAWSResource", ["true"])
            .with("kms:ViaService", [world.partition().via_service("ec2", &world.cluster.region)]);
        request.context.unknown("aws:CalledVia*");
        match principal.rule(
            &request,
            ResourcePolicy { name: &key.arn, policy: key.policy.as_ref() },
            &Origin::Unknown,
        ) {
            Err(what) => Outcome::unseen(what),
            Ok(decision @ Decision::Allowed(_)) => Outcome::holds(decision.to_string()),
            Ok(decision) => {
                let why = match decision {
                    Decision::Denied(Denial::Implicit { layer: PolicyType::Identity, .. }) => {
                        format!("the key policy does not allow {action} to {who}, and neither do its own policies")
                    }
                    _ => format!("{who} needs {action}, and {decision}"),
                };
                let outcome = if matches!(decision, Decision::Denied(_)) {
                    Outcome::fails(why)
                } else {
                    Outcome::unknown(why)
                };
                outcome.blame(
                    KEY_UNUSABLE,
                    format!("{} {who}", key.arn),
                    remedy(&principal.identity.arn),
                )
            }
        }
    });
    Outcome::worst(outcomes).unwrap_or_else(|| Outcome::unseen("the key"))
}

/// The statements that Auto Scaling's guide gives for a customer's key.
fn remedy(arn: &str) -> String {
    let to = |actions: &[&str]| {
        Statement::allow(actions.iter().copied(), ["*"]).to(PrincipalKind::Aws, [arn])
    };
    let using = to(&[
        "kms:Decrypt",
        "kms:DescribeKey",
        "kms:Encrypt",
        "kms:GenerateDataKey*",
        "kms:ReEncrypt*",
    ]);
    let granting =
        to(&["kms:CreateGrant"]).when(Operator::BOOL, "kms:GrantIsForAWSResource", ["true"]);
    format!("add to the key policy: {using}, {granting}")
}
