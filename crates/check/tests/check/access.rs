//! Roles, keys, buckets, the issuer and the operator.

use kelson_check::codes::*;
use kelson_iam::policy::{Grant, Statement};
use kelson_manifest::Severity;
use kelson_model::survey::{Bucket, KmsKey, Profile, PublicAccessBlock, Seen, UserOrRole};

use crate::account::{EVERYTHING, KEY, bucket, found, identity, key, policy, zone};
use crate::case::{Case, says};
use crate::reach::air_gapped;

const LINKED: &str = "role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling";
const BOUNDARY: &str = "arn:aws:iam::123456789012:policy/limits";

fn all_but(actions: &str) -> String {
    format!(r#"[{{"Effect":"Allow","NotAction":"{actions}","Resource":"*"}}]"#)
}

fn profiled(group: &str, profile: Seen<Option<UserOrRole>>) -> Case {
    let arn = "arn:aws:iam::123456789012:instance-profile/ours";
    let case = Case::existing().set(&format!("{group}:spec.iam.profile={arn}"));
    case.survey(|survey| {
        survey.profiles.insert("ours", profile.map(|role| Profile { arn: arn.into(), role }));
    })
}

fn with_role(group: &str, role: UserOrRole) -> Case {
    profiled(group, Seen::Found(Some(role)))
}

fn bounded(boundary: Seen<&str>) -> Case {
    let case = Case::existing().set(&format!("spec.iam.permissionsBoundary={BOUNDARY}"));
    case.survey(|survey| survey.policies.insert(BOUNDARY, boundary.map(policy)))
}

fn state(case: Case, bucket: Bucket) -> Case {
    case.survey(|survey| survey.buckets.insert("state", Seen::Found(bucket)))
}

fn state_denies(case: Case, action: &str, condition: &str) -> Case {
    let deny = format!(
        r#"[{{"Sid":"Lock","Effect":"Deny","Principal":"*","Action":"{action}","Resource":["arn:aws:s3:::state","arn:aws:s3:::state/*"],"Condition":{condition}}}]"#
    );
    state(case, bucket(Some(&deny)))
}

fn keyed(case: Case, key: Seen<KmsKey>) -> Case {
    case.survey(|survey| survey.keys.insert(KEY, key))
}

fn irsa(issuer: Seen<Bucket>) -> Case {
    let case = Case::existing().set("spec.serviceAccountIssuerDiscovery={discoveryStore: 's3://issuer/shop', enableAWSOIDCProvider: true}");
    case.survey(|survey| survey.buckets.insert("issuer", issuer))
}

fn public(name: &str) -> Bucket {
    bucket(Some(&format!(
        r#"[{{"Effect":"Allow","Principal":"*","Action":"s3:GetObject","Resource":"arn:aws:s3:::{name}/*"}}]"#
    )))
}

/// kOps PR 10529: with IRSA the control plane lost Route 53, and workers could not find it.
#[test]
fn boot_needs_no_dns_record_and_no_right_on_route_53() {
    let report = irsa(Seen::Found(public("issuer"))).report();
    assert!(
        report
            .needs
            .iter()
            .all(|need| !need.need.contains("route53") && !need.need.contains("example.com "))
    );
    assert!(report.needs.iter().all(|need| !need.need.starts_with("resolve api.")));
    with_role("control-plane", identity("role/ours", &all_but("route53:*"))).is_clean();
}

/// openshift/installer PR 697: machines without rights lost their kubelet.
#[test]
fn a_worker_needs_a_role_and_no_rights() {
    with_role("nodes", identity("role/ours", "[]")).is_clean();
    profiled("nodes", Seen::Found(None))
        .fails(PROFILE_WITHOUT_ROLE, &["nodes", "ours has no role"]);
}

/// kOps issue 11072: Terraform was about to create the profile.
#[test]
fn a_missing_profile_is_a_finding_that_terraform_may_set_aside() {
    let case = profiled("nodes", Seen::Absent);
    case.fails(NOT_FOUND, &["instance profile ours does not exist"]);
    assert!(
        case.report()
            .findings
            .iter()
            .filter(|it| it.is_error())
            .all(kelson_check::is_about_absence)
    );
}

/// kOps on GovCloud wrote `arn:aws:` into its own policies.
#[test]
fn other_partitions_are_clean_until_the_user_writes_a_commercial_arn() {
    for (region, partition) in [("us-gov-west-1", "aws-us-gov"), ("cn-north-1", "aws-cn")] {
        let case = Case::of(&include_str!("existing.yaml").replace("us-east-1", region))
            .set("spec.topology.dns.type=Private");
        let case = case.survey(|survey| {
            survey.zones = Seen::Found(vec![zone("Z2", "example.com", Some("vpc-0a"))]);
        });
        case.is_clean();
        assert!(!case.report().explain().contains("arn:aws:"));
        let written = r#"spec.additionalPolicies.node=[{"Effect":"Allow","Action":"route53:*","Resource":"arn:aws:route53:::hostedzone/Z2"}]"#;
        case.clone().set(written).fails(FOREIGN_ARN, &["arn:aws:route53", partition]);
        case.set("spec.externalPolicies.node=[arn:aws:iam::aws:policy/ReadOnlyAccess]")
            .fails(FOREIGN_ARN, &["ReadOnlyAccess", partition]);
    }
}

#[test]
fn a_role_has_to_trust_ec2() {
    let trust = policy(
        r#"[{"Effect":"Allow","Principal":{"Service":"eks.amazonaws.com"},"Action":"sts:AssumeRole"}]"#,
    );
    with_role("nodes", UserOrRole { trust: Some(trust), ..identity("role/ours", EVERYTHING) })
        .fails(TRUST, &["role ours", "ec2.amazonaws.com"]);
}

#[test]
fn one_finding_gives_all_the_statements_that_a_role_lacks() {
    let case = with_role("control-plane", identity("role/ours", &all_but("ec2:*")));
    case.fails(
        ACCESS_DENIED,
        &["role ours", r#""Action":"ec2:DescribeInstances""#, r#""Action":"ec2:AttachVolume""#],
    );
    assert_eq!(case.report().findings.iter().filter(|it| it.is_error()).count(), 1);
}

#[test]
fn rights_that_only_an_add_on_lacks_are_a_warning_unless_it_is_the_pod_network() {
    let lacking = |group, actions| with_role(group, identity("role/ours", &all_but(actions)));
    lacking("control-plane", "elasticloadbalancing:*")
        .warns(ACCESS_DENIED, &["elasticloadbalancing:"]);
    lacking("nodes", "ec2:Assign*")
        .set("spec.networking={amazonvpc: {}}")
        .fails(ACCESS_DENIED, &["ec2:AssignPrivateIpAddresses"]);
}

#[test]
fn a_policy_that_could_not_be_read_raises_no_alarm_and_is_no_pass() {
    let report =
        with_role("control-plane", UserOrRole { incomplete: true, ..identity("role/ours", "[]") })
            .report();
    assert!(!report.has(kelson_manifest::Severity::Error));
    assert!(report.needs.iter().any(
        |need| need.need.starts_with("ec2:") && need.verdict == kelson_check::Verdict::Unknown
    ));
}

#[test]
fn a_boundary_caps_kelsons_roles() {
    bounded(Seen::Found(&all_but("organizations:*"))).is_clean();
    bounded(Seen::Found(&all_but("s3:*")))
        .fails(ACCESS_DENIED, &["boundary", "limits", "s3:GetObject"]);
    bounded(Seen::Absent).fails(NOT_FOUND, &[BOUNDARY]);
    let regional = r#"[{"Effect":"Allow","Action":"*","Resource":"*","Condition":{"StringEquals":{"aws:RequestedRegion":"eu-west-1"}}}]"#;
    bounded(Seen::Found(regional)).fails(ACCESS_DENIED, &["limits"]);
}

#[test]
fn a_deny_among_the_additional_policies_is_named() {
    let deny = r#"spec.additionalPolicies.master=[{"Sid":"NoVolumes","Effect":"Deny","Action":"ec2:*Volume","Resource":"*"}]"#;
    Case::existing().set(deny).fails(ACCESS_DENIED, &["NoVolumes", "ec2:AttachVolume"]);
}

#[test]
fn the_state_buckets_policy_is_judged_with_the_requests_real_keys() {
    let denies = |action, condition| state_denies(Case::existing(), action, condition);
    denies("s3:*", r#"{"Bool":{"aws:SecureTransport":"false"}}"#).is_clean();
    denies("s3:*", r#"{"NotIpAddress":{"aws:SourceIp":"203.0.113.0/24"}}"#).is_clean();
}

#[test]
fn the_state_buckets_policy_can_lock_machines_out() {
    let denies = |action, condition| state_denies(Case::existing(), action, condition);
    denies(
        "s3:*",
        r#"{"ArnNotEquals":{"aws:PrincipalArn":"arn:aws:iam::123456789012:user/alice"}}"#,
    )
    .fails(ACCESS_DENIED, &["Lock", "state"]);
    denies("s3:*", r#"{"StringNotLike":{"aws:userId":["AIDAALICE","123456789012"]}}"#)
        .fails(ACCESS_DENIED, &["Lock"]);
    denies("s3:*", r#"{"NotIpAddress":{"aws:SourceIp":"198.51.100.0/24"}}"#)
        .fails(ACCESS_DENIED, &["Lock", "aws:SourceIp"]);
    denies("s3:PutObject", r#"{"Null":{"s3:x-amz-server-side-encryption":"true"}}"#)
        .fails(ACCESS_DENIED, &["s3:PutObject"]);
    denies("s3:*", r#"{"StringNotEquals":{"aws:PrincipalOrgID":"o-1"}}"#)
        .warns(ACCESS_UNKNOWN, &["aws:PrincipalOrgID"]);
    let only_endpoint = r#"{"StringNotEquals":{"aws:SourceVpce":"vpce-s3"}}"#;
    denies("s3:*", only_endpoint).fails(ACCESS_DENIED, &["Lock", "aws:SourceVpce"]);
    state_denies(air_gapped(), "s3:*", only_endpoint).is_clean();
}

#[test]
fn an_endpoints_policy_restricts_what_passes_it() {
    let other = policy(
        r#"[{"Effect":"Allow","Principal":"*","Action":"s3:*","Resource":"arn:aws:s3:::other/*"}]"#,
    );
    let case = air_gapped().vpc(|vpc| found(&mut vpc.endpoints)[0].policy = Some(other));
    case.fails(ACCESS_DENIED, &["vpce-s3", "arn:aws:s3:::state/"]);
    case.fails(ACCESS_DENIED, &["pull images", "starport-layer-bucket"]);
}

#[test]
fn iam_refuses_malformed_and_oversized_policies() {
    let with =
        |statement: &str| Case::fresh().set(&format!("spec.additionalPolicies.node=[{statement}]"));
    with(r#"{"Effect":"Allow","Action":"s3:*","Resource":"my-bucket"}"#)
        .fails(INVALID_POLICY, &["my-bucket"]);
    with(r#"{"Effect":"Allow","Action":"s3:*","Resource":"arn:aws:s3:us-east-1::b"}"#)
        .fails(INVALID_POLICY, &["region"]);
    with(r#"{"Effect":"Allow","Action":"s3:*","Resource":"*","Principal":"*"}"#)
        .fails(INVALID_POLICY, &["Principal"]);
    with(r#"{"Sid":"a b","Effect":"Allow","Action":"s3:*","Resource":"*"}"#)
        .fails(INVALID_POLICY, &["Sid"]);
    let buckets: Vec<_> =
        (0..400).map(|number| format!("arn:aws:s3:::company-data-{number}")).collect();
    with(&format!(r#"{{"Effect":"Allow","Action":"s3:*","Resource":{buckets:?}}}"#))
        .fails(LIMIT, &["nodes.ha.example.com", "10240"]);

    let arns: Vec<_> =
        (0..11).map(|number| format!("arn:aws:iam::123456789012:policy/p{number}")).collect();
    let many = Case::fresh().set(&format!("spec.externalPolicies.node={arns:?}"));
    many.warns(QUOTA, &["11 managed policies"]);
    many.survey(|survey| survey.compute.quotas.policies_per_role = Some(10))
        .fails(QUOTA, &["11 managed policies"]);
}

#[test]
fn a_root_volumes_key_has_to_be_usable_by_auto_scaling() {
    let root = |key| {
        keyed(Case::existing().set(&format!("nodes:spec.rootVolumeEncryptionKey={KEY}")), key)
    };
    let open = || key(&["root", LINKED]);
    root(Seen::Found(open())).is_clean();
    root(Seen::Found(key(&["root"])))
        .fails(KEY_UNUSABLE, &[KEY, "AWSServiceRoleForAutoScaling", "kms:CreateGrant"]);
    root(Seen::Found(KmsKey { grantees: vec![identity(LINKED, "[]").arn], ..key(&["root"]) }))
        .is_clean();
    root(Seen::Found(KmsKey { state: "Disabled".into(), ..open() }))
        .fails(KEY_UNUSABLE, &[KEY, "disabled"]);
    root(Seen::Found(KmsKey { spec: "RSA_2048".into(), ..open() }))
        .fails(KEY_UNUSABLE, &["asymmetric"]);
    root(Seen::Absent).fails(NOT_FOUND, &[KEY]);
    root(Seen::Absent).replace("kms:us-east-1", "kms:eu-west-1").fails(FOREIGN_ARN, &["eu-west-1"]);
}

#[test]
fn the_accounts_default_key_counts_too() {
    let case = irsa(Seen::Found(public("issuer")))
        .survey(|survey| survey.compute.default_volume_key = Seen::Found(KEY.into()));
    keyed(case.clone(), Seen::Found(key(&["root"]))).fails(KEY_UNUSABLE, &[KEY, "Auto Scaling"]);
    keyed(case, Seen::Found(key(&["root", LINKED]))).fails(KEY_UNUSABLE, &["etcd", "kmsKeyId"]);
}

#[test]
fn the_control_plane_needs_the_keys_of_etcd_and_of_the_state() {
    let etcd =
        || Case::existing().set(&format!("spec.etcdClusters[0].etcdMembers[0].kmsKeyId={KEY}"));
    let encrypted =
        || state(Case::existing(), Bucket { key: Seen::Found(KEY.into()), ..bucket(None) });
    for case in [etcd, encrypted] {
        keyed(case(), Seen::Found(key(&["root"]))).is_clean();
        keyed(case(), Seen::Found(key(&["user/alice"])))
            .fails(ACCESS_DENIED, &["masters.shop.example.com", "key policy", KEY]);
    }
}

#[test]
fn a_call_to_kms_through_a_service_is_not_taken_for_a_direct_one() {
    let guarded = policy(
        r#"[{"Effect":"Allow","Principal":{"AWS":"arn:aws:iam::123456789012:root"},"Action":"kms:*","Resource":"*"},
            {"Effect":"Deny","Principal":"*","Action":"kms:*","Resource":"*",
             "Condition":{"StringNotEquals":{"aws:CalledViaLast":"s3.amazonaws.com"}}}]"#,
    );
    let case = state(Case::existing(), Bucket { key: Seen::Found(KEY.into()), ..bucket(None) });
    keyed(case, Seen::Found(KmsKey { policy: Seen::Found(guarded), ..key(&["root"]) }))
        .warns(ACCESS_UNKNOWN, &["aws:CalledViaLast"]);
}

#[test]
fn the_issuers_documents_have_to_be_public() {
    let blocked = Seen::Found(PublicAccessBlock { acls: true, policies: true });
    irsa(Seen::Found(public("issuer"))).is_clean();
    irsa(Seen::Found(Bucket { acls_disabled: Seen::Absent, ..bucket(None) })).is_clean();
    irsa(Seen::Absent).fails(NOT_FOUND, &["issuer"]);
    irsa(Seen::Found(bucket(None))).fails(ISSUER, &["bucket issuer", "issuer/shop/openid/v1/jwks"]);
    irsa(Seen::Found(Bucket { public_access: blocked, ..public("issuer") }))
        .fails(ISSUER, &["bucket's S3 Block Public Access"]);
    irsa(Seen::Found(public("issuer")))
        .survey(|survey| survey.public_access = blocked)
        .fails(ISSUER, &["account's S3 Block Public Access"]);
}

#[test]
fn fips_endpoints_serve_no_bucket_with_a_dot() {
    let is_refused = |fips| {
        let mut model = Case::fresh().model();
        model.fips = fips;
        model.state.bucket = "state.example.com".into();
        let report = kelson_check::check_offline(&model);
        report.findings.iter().any(|it| it.is_error() && it.message.contains("FIPS"))
    };
    assert_eq!([true, false].map(is_refused), [true, false]);
}

#[test]
fn the_state_must_not_be_public() {
    state(irsa(Seen::Unseen).replace("s3://issuer", "s3://state"), public("state"))
        .fails(STATE_EXPOSED, &["bucket state", "private keys"]);
    let beside = |store| {
        state(
            irsa(Seen::Unseen).replace("s3://issuer/shop", store),
            Bucket { acls_disabled: Seen::Absent, ..bucket(None) },
        )
    };
    beside("s3://state/shop.example.com").fails(STATE_EXPOSED, &["holds the state"]);
    beside("s3://state/issuer").warns(STATE_EXPOSED, &["bucket state"]);
}

#[test]
fn another_teams_role_has_to_trust_the_service_account() {
    let arn = "arn:aws:iam::123456789012:role/reader";
    let trusting = |subject: &str| {
        let issuer = "issuer.s3.us-east-1.amazonaws.com/shop";
        let trust = format!(
            r#"[{{"Effect":"Allow","Principal":{{"Federated":"arn:aws:iam::123456789012:oidc-provider/{issuer}"}},
            "Action":"sts:AssumeRoleWithWebIdentity","Condition":{{"StringEquals":{{"{issuer}:sub":"system:serviceaccount:{subject}"}}}}}}]"#
        );
        irsa(Seen::Found(public("issuer")))
            .set("spec.iam.serviceAccountExternalPermissions=[{name: reader, namespace: shop, aws: {policyARNs: [arn:aws:iam::aws:policy/ReadOnlyAccess]}}]")
            .set(&format!("metadata.annotations={{kelson/service-account-roles: 'shop/reader={arn}'}}"))
            .survey(|survey| survey.roles.insert(arn, Seen::Found(UserOrRole { trust: Some(policy(&trust)), ..identity("role/reader", EVERYTHING) })))
    };
    trusting("shop:reader").is_clean();
    trusting("shop:*").fails(TRUST, &[arn, "system:serviceaccount:shop:reader"]);
}

#[test]
fn the_load_balancer_has_to_be_let_into_its_log_bucket() {
    let logging = |bucket| {
        Case::existing()
            .set("spec.api.loadBalancer.accessLog.bucket=logs")
            .survey(|it| it.buckets.insert("logs", Seen::Found(bucket)))
    };
    let allow = r#"[{"Effect":"Allow","Principal":{"Service":"delivery.logs.amazonaws.com"},"Action":"s3:*","Resource":"arn:aws:s3:::logs/*"}]"#;
    logging(bucket(Some(allow))).is_clean();
    logging(bucket(None)).fails(LOAD_BALANCER, &["bucket logs", "delivery.logs.amazonaws.com"]);
}

#[test]
fn the_operator_is_held_to_the_plan_and_warned_of_the_rest() {
    let grant = |actions: &[&str], resource: &str| {
        Grant::new("", Statement::allow(actions.iter().copied(), [resource]))
    };
    let with = |rights: &str| {
        let mut case = Case::existing().survey(|it| {
            found(&mut it.operator).identity = Seen::Found(identity("user/alice", rights));
        });
        case.plan = vec![
            grant(&["ec2:CreateVolume"], "*"),
            grant(&["iam:PassRole"], "arn:aws:iam::*:role/masters"),
        ];
        case.all = vec![grant(&["ec2:DeleteVolume", "ec2:DescribeVolumes"], "*")];
        case
    };
    with(EVERYTHING).is_clean();
    with(&all_but("iam:*")).fails(OPERATOR_DENIED, &["alice", "iam:PassRole", "role/masters"]);
    with(&all_but("ec2:Delete*")).warns(OPERATOR_DENIED, &["ec2:DeleteVolume", "delete cluster"]);
    let reader = with(r#"[{"Effect":"Allow","Action":"ec2:Describe*","Resource":"*"}]"#);
    reader.is_clean();
    says(&reader.report(), Severity::Note, OPERATOR_DENIED, &["may change nothing"]);
    let scoped = r#"[{"Effect":"Allow","Action":"iam:*","Resource":"*"},{"Effect":"Allow","Action":"ec2:*","Resource":"*",
        "Condition":{"StringEquals":{"aws:RequestTag/team":"shop"}}}]"#;
    with(scoped).warns(ACCESS_UNKNOWN, &["ec2:CreateVolume", "aws:RequestTag/team"]);
}

#[test]
fn a_mirror_in_ecr_needs_a_login() {
    air_gapped()
        .set("spec.iam.allowContainerRegistry=false")
        .fails(ACCESS_DENIED, &["ECR", "allowContainerRegistry"]);
}

#[test]
fn terraform_opens_no_document_by_an_acl() {
    let by_terraform = |bucket| {
        let mut case = irsa(Seen::Found(Bucket { acls_disabled: Seen::Absent, ..bucket }));
        case.terraform = true;
        case
    };
    by_terraform(bucket(None)).warns(ISSUER, &["Terraform writes them without an ACL"]);
    by_terraform(public("issuer")).is_clean();
}

#[test]
fn a_condition_that_cannot_be_judged_is_a_warning_wherever_it_stands() {
    let unless_ours = |fields: &str| {
        format!(
            r#"{{"Effect":"Deny",{fields},"Resource":"*","Condition":{{"StringNotEquals":{{"aws:PrincipalOrgID":"o-1"}}}}}}"#
        )
    };
    let deny = unless_ours(r#""Action":"elasticloadbalancing:*""#);
    Case::existing()
        .set(&format!("spec.additionalPolicies.master=[{deny}]"))
        .warns(ACCESS_UNKNOWN, &["elasticloadbalancing:", "aws:PrincipalOrgID"]);

    let deny = unless_ours(r#""Principal":"*","Action":"s3:*""#);
    let guarded =
        format!(r#"[{{"Effect":"Allow","Principal":"*","Action":"s3:*","Resource":"*"}},{deny}]"#);
    Case::existing()
        .set("spec.api.loadBalancer.accessLog.bucket=logs")
        .survey(|it| it.buckets.insert("logs", Seen::Found(bucket(Some(&guarded)))))
        .warns(ACCESS_UNKNOWN, &["access logs", "aws:PrincipalOrgID"]);
    air_gapped()
        .vpc(|vpc| found(&mut vpc.endpoints)[0].policy = Some(policy(&guarded)))
        .warns(ACCESS_UNKNOWN, &["starport-layer-bucket"]);
}

#[test]
fn the_way_to_a_file_repository_in_another_region_is_unknown() {
    let case = |region: &str| {
        let files = Bucket { region: region.into(), ..bucket(None) };
        Case::fresh()
            .set("spec.assets.fileRepository=s3://files/k8s")
            .survey(|survey| survey.buckets.insert("files", Seen::Found(files)))
    };
    case("us-east-1").is_clean();
    case("eu-west-1").warns(PATH_UNKNOWN, &["files", "eu-west-1"]);
}
