//! Late values on their way out: each is filled in, named for what it is, or refused.

use kelson_iam::policy::{Grant, Statement};
use kelson_manifest::testing::{MINIMAL, cluster};
use kelson_model::kinds::{Object, OidcProvider, Queue, Vpc};
use kelson_model::late::Late;
use kelson_model::terraform::{MAIN, render, roles};
use kelson_model::{Attr, Declared, Inputs, Key, KindId, Known, Model, Resource, build, names};
use kelson_text::LATE_MARKS;

use crate::{IRSA, model};

const NAME: &str = "minimal.example.com";

fn first(model: &mut Model, kind: KindId) -> &mut Declared {
    model.resources.values_mut().find(|it| it.resource.kind() == kind).expect("the cluster has one")
}

fn broken_tokens() -> [String; 3] {
    let [open, close] = LATE_MARKS;
    [open.into(), close.into(), format!("{open}Nothing id x{close}")]
}

#[test]
fn a_token_in_a_tag_or_a_map_gives_order_and_an_expression() {
    let (mut model, vpc) = (model(MINIMAL, &[]), Key::of::<Vpc>(NAME));
    let role = first(&mut model, KindId::Role);
    role.tags.insert("vpc".into(), vpc.late(Attr::Id));
    assert!(role.dependencies().contains(&vpc));

    let mut known = Known::default();
    known.insert(vpc.clone(), [(Attr::Id, "vpc-1".to_owned())].into());
    assert_eq!(role.filled(&known).tags["vpc"], "vpc-1");

    let template = first(&mut model, KindId::LaunchTemplate);
    let Resource::LaunchTemplate(settings) = &mut template.resource else { unreachable!() };
    settings.machine_tags.insert("range".into(), vpc.late(Attr::CidrBlock));
    assert!(template.late_values().contains(&Late { key: vpc, attr: Attr::CidrBlock }));

    let main = &render(&model, &Known::default()).unwrap()[MAIN];
    let values = |key| main.lines().filter(move |line| line.trim_start().starts_with(key));
    let count = |key, end| values(key).filter(|line| line.ends_with(end)).count();
    assert_eq!(count(r#""vpc""#, "= aws_vpc.minimal-example-com.id"), 1);
    assert_eq!(
        count(r#""range""#, "= aws_vpc.minimal-example-com.cidr_block"),
        ["instance", "volume"].len()
    );
}

#[test]
fn terraform_refuses_a_mark_in_any_file() {
    let sound = model(MINIMAL, &[]);
    let refusal = |model: &Model| render(model, &Known::default()).unwrap_err().to_string();
    for broken in broken_tokens() {
        let mut tagged = sound.clone();
        first(&mut tagged, KindId::Vpc).tags.insert("team".into(), broken.clone());
        assert!(refusal(&tagged).starts_with("Terraform's kubernetes.tf holds"));

        let mut published = sound.clone();
        let roster = published.resources.get_mut(&Key::of::<Object>("roster")).unwrap();
        let Resource::Object(roster) = &mut roster.resource else { unreachable!() };
        roster.content += &broken;
        assert!(
            refusal(&published).starts_with("Terraform's data/aws_s3_object_roster_content holds")
        );

        let mut named = sound.clone();
        named.roles[0].managed_policies.push(broken);
        assert!(roles(&named).unwrap_err().to_string().starts_with("the module of roles holds"));
    }

    let mut keyed = sound;
    first(&mut keyed, KindId::Role).tags.insert(Key::of::<Vpc>(NAME).late(Attr::Id), "x".into());
    assert!(refusal(&keyed).contains("needs <id of Vpc minimal.example.com>"));
}

#[test]
fn a_node_configuration_holds_no_late_value() {
    for text in broken_tokens().into_iter().chain([Key::of::<Vpc>(NAME).late(Attr::Id)]) {
        let mut cluster = cluster(MINIMAL);
        let nodes = cluster.groups.iter_mut().find(|group| *group.name == "nodes").unwrap();
        nodes.components.kubelet.flags.insert("node-ip".into(), vec![text]);
        let error = build(&cluster, &Inputs::bare(&cluster, "state")).unwrap_err().to_string();
        assert!(error.starts_with("the node configuration of nodes "), "{error}");
    }
}

#[test]
fn only_a_zones_id_is_taken_for_one() {
    let mut model = model(MINIMAL, &[IRSA, "spec.topology.dns.type=Public"]);
    let zone = model.lookups.keys().find(|key| key.kind == KindId::HostedZone).unwrap().clone();
    let queue = Key::of::<Queue>(names::queue(NAME));
    let placeholder = |key: &Key, attr| {
        model.placeholder(&Late { key: key.clone(), attr }, "<account-id>", "<zone-id>")
    };
    assert_eq!(placeholder(&zone, Attr::ZoneId), "<zone-id>");
    assert!(
        placeholder(&Key::of::<OidcProvider>(NAME), Attr::Arn)
            .starts_with("arn:aws:iam::<account-id>:oidc-provider/issuer.")
    );
    assert_eq!(placeholder(&queue, Attr::Arn), "<arn of Queue minimal-example-com-nth>");

    let on = [queue.late(Attr::Arn), zone.late(Attr::ZoneId)];
    model.roles[0].grants.push(Grant::new("test", Statement::allow(["sqs:ReceiveMessage"], on)));
    let module = roles(&model).unwrap();
    hcl::parse(&module).unwrap();
    for name in ["Queue_minimal-example-com-nth_arn", "zone_id"] {
        assert_eq!(module.matches(&format!(r#"variable "{name}""#)).count(), 1, "{module}");
        assert!(module.contains(&format!("${{var.{name}}}")), "{module}");
    }
}
