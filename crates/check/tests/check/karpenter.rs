//! Groups whose machines Karpenter launches.

use kelson_addons::codes::{ADDON_CONFLICT, ADDON_NEEDS, ADDON_SETTING};
use kelson_check::codes::*;
use kelson_manifest::codes::DUPLICATE;
use kelson_manifest::testing::WITH_KARPENTER;
use kelson_model::Attr;
use kelson_model::survey::Seen;

use crate::account::{self, ACCOUNT, KEY, bucket, policy};
use crate::case::Case;

fn sound() -> Case {
    let public = r#"[{"Effect":"Allow","Principal":"*","Action":"s3:GetObject","Resource":"arn:aws:s3:::issuer/*"}]"#;
    let case = WITH_KARPENTER.iter().fold(Case::existing(), |case, change| case.set(change));
    case.survey(|survey| survey.buckets.insert("issuer", Seen::Found(bucket(Some(public)))))
}

/// With a boundary on every role that allows all but this.
fn denied(action: &str, condition: &str) -> Case {
    let arn = format!("arn:aws:iam::{ACCOUNT}:policy/limits");
    let boundary = format!(
        r#"[{{"Effect":"Allow","Action":"*","Resource":"*"}},
            {{"Effect":"Deny","Action":"{action}","Resource":"*","Condition":{condition}}}]"#
    );
    let case = sound().set(&format!("spec.iam.permissionsBoundary={arn}"));
    case.survey(|survey| survey.policies.insert(&arn, Seen::Found(policy(&boundary))))
}

fn with_class(name: &str, subnets: &str) -> Case {
    let class = format!(
        "{{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {{name: {name}}}, spec: \
         {{subnetSelectorTerms: [{subnets}], securityGroupSelectorTerms: [{{tags: {{Name: 'nodes.*'}}}}]}}}}"
    );
    sound().with_document(&class)
}

#[test]
fn karpenters_own_policy_allows_each_of_its_calls() {
    sound().is_clean();
    let needs = sound().report().needs;
    let launching: Vec<_> =
        needs.iter().filter(|it| it.subject == "nodes" && it.step == "launch").collect();
    assert!(launching.len() > 20);
    assert!(
        launching.iter().all(|it| it.verdict == kelson_check::Verdict::Holds),
        "{launching:#?}"
    );
}

#[test]
fn the_boot_is_judged_in_each_subnet() {
    sound().routes("rtb-1b", &[]).fails(NO_ROUTE, &["nodes", "subnet-1b"]);
}

#[test]
fn a_boundary_can_keep_karpenter_from_launching_or_ending() {
    for action in
        ["ec2:CreateFleet", "iam:PassRole", "ec2:TerminateInstances", "sqs:ReceiveMessage"]
    {
        denied(action, "{}").fails(ACCESS_DENIED, &["Karpenter", action]);
    }
    let untagged = denied("ec2:CreateLaunchTemplate", r#"{"Null":{"aws:RequestTag/team":"true"}}"#);
    untagged.fails(ACCESS_DENIED, &["ec2:CreateLaunchTemplate"]);
    assert!(
        !untagged.set("spec.cloudLabels.team=a").report().has(kelson_manifest::Severity::Error)
    );
}

#[test]
fn a_volumes_key_has_to_admit_karpenter_and_not_auto_scaling() {
    let keyed = |who: &str| {
        let case = sound().set(&format!("nodes:spec.rootVolumeEncryptionKey={KEY}"));
        case.survey(|survey| survey.keys.insert(KEY, Seen::Found(account::key(&[who]))))
    };
    keyed("root").is_clean();
    keyed("role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling")
        .fails(KEY_UNUSABLE, &["Karpenter's role"]);
}

#[test]
fn the_selectors_of_the_users_class_have_to_find_something() {
    with_class("own", "{tags: {kubernetes.io/role/internal-elb: '*'}}").is_clean();
    with_class("own", "{tags: {karpenter.sh/discovery: shop}}, {id: subnet-1a}").is_clean();
    with_class("own", "{tags: {karpenter.sh/discovery: shop}}")
        .fails(KUBERNETES_TAG, &["subnetSelectorTerms"]);
    with_class("nodes", "{id: subnet-1a}").fails(DUPLICATE, &["EC2NodeClass nodes"]);
}

#[test]
fn the_settings_have_to_suit_the_controller() {
    sound().set("spec.serviceAccountIssuerDiscovery").fails(ADDON_NEEDS, &["role of its own"]);
    sound().set("spec.karpenter.featureGates=Drift=true").fails(ADDON_SETTING, &["Drift=true"]);
    let without = sound().set("spec.karpenter.featureGates=StaticCapacity=false");
    without.is_clean();
    without.set("nodes:spec.minSize=1").fails(ADDON_CONFLICT, &["nodes"]);
}

#[test]
fn a_pool_of_any_type_has_to_fit_its_image_and_ec2s_limits() {
    let arm = sound()
        .image(|image| _ = image.as_mut().unwrap().insert(Attr::Architecture, "arm64".into()));
    arm.fails(IMAGE_UNFIT, &["takes any type of amd64"]);
    let bounds = "nodes:spec.mixedInstancesPolicy.instanceRequirements.cpu={min: 8, max: 4}";
    sound().set(bounds).fails(INVALID_GROUP, &["min is greater"]);
    let part = format!("{{name: a.sh, type: text/x-shellscript, content: {}}}", "a".repeat(16_000));
    sound().set(&format!("nodes:spec.additionalUserData=[{part}]")).fails(LIMIT, &["user data"]);
}
