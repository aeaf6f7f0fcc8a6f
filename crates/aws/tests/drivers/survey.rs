//! The survey, which reads for the check.

use aws_sdk_ec2::types::{PortRange, RuleAction};
use kelson_aws::Cloud;
use kelson_manifest::testing::MINIMAL;
use kelson_model::survey::{Seen, Traffic};

use crate::TestCluster;

const TRUST: &str = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow",
    "Principal":{"Service":"ec2.amazonaws.com"},"Action":"sts:AssumeRole"}]}"#;
const RIGHTS: &str =
    r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:*","Resource":"*"}]}"#;

#[tokio::test]
async fn what_the_user_brings_is_read_and_what_is_missing_is_absent() {
    let cluster = TestCluster::new("survey", MINIMAL).await;
    let (ec2, iam) = (cluster.ec2(), aws_sdk_iam::Client::new(&cluster.config));
    let vpc = ec2
        .create_vpc()
        .cidr_block("172.20.0.0/16")
        .send()
        .await
        .unwrap()
        .vpc
        .unwrap()
        .vpc_id
        .unwrap();
    let acl = ec2
        .create_network_acl()
        .vpc_id(&vpc)
        .send()
        .await
        .unwrap()
        .network_acl
        .unwrap()
        .network_acl_id
        .unwrap();
    let entry = ec2
        .create_network_acl_entry()
        .network_acl_id(&acl)
        .egress(false)
        .rule_number(90)
        .rule_action(RuleAction::Deny);
    let ports = PortRange::builder().from(443).to(443).build();
    entry.protocol("6").port_range(ports).cidr_block("10.0.0.0/8").send().await.unwrap();
    iam.create_role()
        .role_name("surveyed")
        .assume_role_policy_document(TRUST)
        .send()
        .await
        .unwrap();
    iam.put_role_policy()
        .role_name("surveyed")
        .policy_name("rights")
        .policy_document(RIGHTS)
        .send()
        .await
        .unwrap();
    let profile =
        iam.create_instance_profile().instance_profile_name("surveyed").send().await.unwrap();
    iam.add_role_to_instance_profile()
        .instance_profile_name("surveyed")
        .role_name("surveyed")
        .send()
        .await
        .unwrap();

    let model = cluster.model(&[
        &format!("spec.networkID={vpc}"),
        "spec.sshKeyName=missing",
        &format!("nodes:spec.iam.profile={}", profile.instance_profile.unwrap().arn),
        "nodes:spec.additionalSecurityGroups=[sg-0123456789abcdef0]",
        "nodes:spec.rootVolumeEncryptionKey=alias/missing",
    ]);
    let survey = cluster.cloud.observe(&model).await.survey;

    let found = survey.vpc.found().unwrap();
    assert!(found.internet_gateway.is_absent());
    let rules = &found.acls.found().unwrap().iter().find(|it| it.id == acl).unwrap().inbound;
    assert_eq!(
        rules.iter().map(|it| (it.number, it.allow, &it.traffic)).collect::<Vec<_>>(),
        [(90, false, &Traffic::tcp(443))]
    );
    let role = survey.profiles.get("surveyed").found().and_then(|it| it.role.as_ref()).unwrap();
    assert!(
        !role.incomplete && role.trust.is_some() && role.policies[0].1.to_json().contains("s3:*")
    );
    assert_eq!(survey.compute.types.get("t3.medium").map(|it| it.memory), Seen::Found(4096));
    assert!(survey.operator.found().unwrap().identity.found().is_some());
    assert!(survey.compute.key_pair.is_absent() && survey.keys.get("alias/missing").is_absent());
    assert!(survey.named.strays.get("sg-0123456789abcdef0").is_absent());
}

#[tokio::test]
async fn reads_that_fail_are_gaps_whose_actions_the_read_only_policy_has() {
    let cluster = TestCluster::new("gaps", MINIMAL).await;
    // The port is this test's own, and nothing answers on it.
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let config = cluster
        .config
        .to_builder()
        .endpoint_url(format!("http://{}", unheard.local_addr().unwrap()))
        .build();

    let model = cluster.model(&["spec.topology.dns.type=Public", "spec.sshKeyName=ops"]);
    let survey = Cloud::new(&config).survey(&model).await;
    assert!(
        survey.vpc.is_unseen() && survey.zones.is_unseen() && survey.compute.key_pair.is_unseen()
    );
    assert!(survey.gaps.len() > 10);
    let policy = kelson_aws::policy(&model, true);
    // Anyone may do the first, and the second is among the rights on the state.
    let elsewhere = ["sts:GetCallerIdentity", "s3:ListBucket"];
    for gap in survey.gaps.iter().filter(|gap| !elsewhere.contains(&gap.action)) {
        assert!(
            policy.iter().any(|grant| grant.statement.actions.items.contains(gap.action)),
            "{gap:?}"
        );
    }
}

#[tokio::test]
async fn a_look_up_that_holds_a_late_value_is_not_made() {
    use kelson_model::kinds::Parameter;
    use kelson_model::{Attr, Key, KindId, Variant};

    let cluster = TestCluster::new("unasked", MINIMAL).await;
    let mut model = cluster.model(&["nodes:spec.image=ssm:/no/such/parameter"]);
    let image = model.groups["nodes"].image.clone();
    let inventory = cluster.cloud.inventory(&model).await;
    assert!(inventory.unanswered[&image].starts_with("there is no image <"), "{inventory:?}");

    let asked = model.lookups.get_mut(&Key::of::<Parameter>(image.name.as_str())).unwrap();
    asked.lookup = Parameter { name: image.late(Attr::Id) }.wrap();
    let why = &cluster.cloud.inventory(&model).await.unseen[&KindId::Parameter];
    assert!(why.starts_with("the look-up of a Parameter needs <id of Image"), "{why}");
}
