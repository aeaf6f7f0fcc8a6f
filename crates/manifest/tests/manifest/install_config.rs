//! OpenShift's install-config.yaml.

use itertools::Itertools;
use kelson_manifest::{
    AccountAnswers, Cluster, Dns, Documents, Finding, FoundSubnet, Kind, PoolIdentity, Sources,
    Span, SubnetKind, Supplement, Zone, account_query, read, testing,
};
use kelson_protocol::Role;

use crate::{content, findings};

const EXAMPLE: &str = include_str!("../../../../examples/install-config.yaml");
const EVERYTHING: &str = include_str!("install-config.yaml");
const SECRET: &str = "c2VjcmV0LXRva2Vu";

/// The least that OpenShift's installer takes, and `more` in flow style under `platform.aws`.
fn least(more: &str) -> String {
    format!(
        "apiVersion: v1\nbaseDomain: example.com\nmetadata: {{name: demo}}\n\
         platform: {{aws: {{region: us-east-1, {more}}}}}\n"
    )
}

fn sources(text: &str, supplement: Supplement) -> Sources {
    let mut sources = Sources::single("install-config.yaml", text);
    sources.supplement = supplement;
    sources
}

#[track_caller]
fn cluster(sources: &Sources) -> Cluster {
    let reading = read(sources);
    reading.cluster.unwrap_or_else(|| panic!("{}", reading.findings.iter().join("\n")))
}

/// An account with a private and a public subnet in each of two zones, and one role.
fn account() -> Supplement {
    let subnet = |(index, id): (usize, &str)| FoundSubnet {
        id: format!("subnet-{id}"),
        vpc: "vpc-1".into(),
        zone: format!("us-east-1{}", id.chars().last().unwrap()),
        range: format!("10.9.{index}.0/24").parse().ok(),
        is_public: id.starts_with("public"),
    };
    let ids = ["private-b", "private-d", "public-b", "public-d"];
    let profile = "arn:aws:iam::123456789012:instance-profile/team/workers".to_owned();
    let answers = AccountAnswers {
        zones: ["b", "d", "e", "f"].map(|letter| format!("us-east-1{letter}")).into(),
        subnets: ids.into_iter().enumerate().map(subnet).collect(),
        profiles: [(PoolIdentity::Role("worker".into()), profile)].into(),
    };
    Supplement { answers: Some(answers), ..Supplement::default() }
}

fn errors(text: &str) -> String {
    let sources = sources(text, account());
    let errors = read(&sources).findings.into_iter().filter(Finding::is_error);
    errors.map(|it| format!("{}: {}", sources.locate(it.span).unwrap().line, it.message)).join("\n")
}

#[test]
fn every_field_has_its_effect_or_its_finding() {
    let sources = sources(EVERYTHING, account());
    let converted = Documents::parse(&sources).unwrap().to_string();
    let line = |span| sources.locate(span).unwrap().line;
    let said =
        read(&sources).findings.iter().map(|it| format!("# {}: {it}", line(it.span))).join("\n");
    insta::assert_snapshot!(format!("{said}\n{converted}"));

    // What is stored is the same cluster, and draws no finding.
    assert_eq!(content(&testing::cluster(&converted)), content(&cluster(&sources)));
    assert_eq!(findings(&converted), "");
}

#[test]
fn what_kelson_does_not_build_is_refused_in_one_run() {
    let text = "\
apiVersion: v1
baseDomain: example.com
metadata: {name: demo}
fips: true
publish: Mixed
sshKey: not a key
additionalTrustBundle: not a certificate
proxy: {httpsProxy: 'http://me:pass@proxy:3128'}
arbiter: {replicas: 1}
controlPlane:
  replicas: 2
  hyperthreading: Disabled
  architecture: arm64
  platform: {aws: {type: m6i.large, zones: [us-west-2a], iamProfile: nobody}}
compute:
  - {name: edge, replicas: 1}
networking:
  machineNetwork: [{cidr: 10.0.0.0/27}]
  serviceNetwork: [172.30.0.0/16, 'fd02::/112']
platform:
  aws:
    region: us-east-1
    hostedZoneRole: arn:aws:iam::1:role/dns
    serviceEndpoints: [{name: ec2, url: 'https://ec2.example.com'}]
    ipFamily: DualStackIPv4Primary
    publicIpv4Pool: ipv4pool-ec2-1
";
    insta::assert_snapshot!(errors(text));
}

#[test]
fn the_defaults_are_the_installers() {
    let cluster = cluster(&sources(&least(""), account()));
    assert_eq!(*cluster.name, "demo.example.com");
    assert!(*cluster.temporary_bootstrap);
    assert!(cluster.etcd.iter().flat_map(|etcd| &etcd.members).all(|it| it.volume.encrypted));
    assert_eq!(cluster.groups_of(Role::ControlPlane).count(), 3);
    let workers = cluster.groups_of(Role::Node).map(|it| (it.name.as_str(), *it.min_size));
    let expected = [("nodes-us-east-1b", 1), ("nodes-us-east-1d", 1), ("nodes-us-east-1e", 1)];
    assert_eq!(workers.collect_vec(), expected);
    for machine in cluster.groups.iter().map(|group| &group.machine) {
        assert_eq!(
            (machine.instance_type.as_str(), *machine.root_volume.size),
            ("m6i.xlarge", 120)
        );
    }
    assert_eq!(cluster.network.pod_cidr.to_string(), "10.128.0.0/14");
    assert_eq!(cluster.network.service_cidr.to_string(), "172.30.0.0/16");
}

#[test]
fn a_private_zone_is_made_unless_one_is_given() {
    let zones = |text: String| {
        let cluster = cluster(&sources(&text, account()));
        let Dns::Zone { private, zone } = cluster.dns.value else { panic!("no DNS") };
        (private, zone.value, cluster.private_zone.map(|zone| zone.value))
    };
    let (base, given) = (Zone::Name("example.com".into()), Zone::Id("Z1".into()));
    assert_eq!(zones(least("")), (false, base.clone(), Some(Zone::Owned)));
    assert_eq!(zones(least("hostedZone: Z1")), (false, base, Some(given.clone())));
    assert_eq!(zones(least("") + "publish: Internal"), (true, Zone::Owned, None));
    assert_eq!(zones(least("hostedZone: Z1") + "publish: Internal"), (true, given, None));
}

#[test]
fn values_point_at_the_lines_that_asked_for_them() {
    let sources = Sources::single("install-config.yaml", EXAMPLE);
    let cluster = cluster(&sources);
    let text = |span: Span| &sources.files()[0].text[span.bytes()];
    assert_eq!(text(cluster.network.pod_cidr.span), "10.128.0.0/14");
    assert_eq!(text(cluster.network.vpc.cidr().unwrap().span), "10.0.0.0/16");
    assert_eq!(text(cluster.network.subnets[2].zone.span), "us-east-2b");
    assert_eq!(text(cluster.groups[0].machine.instance_type.span), "t3.medium");
    assert_eq!(text(cluster.tags["team"].span), "platform");
}

#[test]
fn what_flags_and_the_account_chose_is_kept() {
    let first = Supplement {
        kubernetes_version: Some("1.33.4".into()),
        discovery_store: Some("s3://issuers/".into()),
        ..account()
    };
    let mut stored = Documents::parse(&sources(&least(""), first)).unwrap();
    stored.0[0].set("spec.etcdClusters[0].version=3.6.1").unwrap();
    let later =
        Supplement { stored: stored.of(Kind::Cluster).next().cloned(), ..Supplement::default() };
    let again = cluster(&sources(&least(""), later));
    assert_eq!(content(&again), content(&testing::cluster(&stored.to_string())));
    assert_eq!(again.version.to_string(), "1.33.4");
    assert_eq!(again.iam.irsa().unwrap().prefix, "demo.example.com");
}

#[test]
fn a_new_zone_moves_no_subnet() {
    let ranges = |zones: &str| {
        let text = least(&format!("defaultMachinePlatform: {{zones: [{zones}]}}"));
        let subnets = cluster(&sources(&text, account())).network.subnets;
        subnets.iter().map(|it| format!("{} {:?}", it.name, it.cidr())).collect_vec()
    };
    let more = ranges("us-east-1c, us-east-1a, us-east-1f, us-east-1b");
    assert!(ranges("us-east-1c").iter().all(|subnet| more.contains(subnet)));
}

#[test]
fn existing_subnets_are_placed_by_the_account() {
    let text =
        least("subnets: [subnet-public-d, subnet-private-d, subnet-private-b, subnet-public-b]");
    let asked = account_query(&sources(&text, Supplement::default())).unwrap();
    assert_eq!((asked.subnets.len(), asked.lacks_zones), (4, false));
    let found = cluster(&sources(&text, account()));
    let subnet = found.subnet("utility-us-east-1d").unwrap();
    assert_eq!(
        (*subnet.kind, subnet.id().unwrap().as_str()),
        (SubnetKind::Utility, "subnet-public-d")
    );
    let subnets = found.groups_of(Role::ControlPlane).map(|it| it.subnets[0].as_str());
    assert_eq!(subnets.collect_vec(), ["us-east-1b", "us-east-1b", "us-east-1d"]);

    assert!(findings(&text).contains("warning[install-config-assumed]"));
    assert!(!findings(&text).contains("error"));
    for (fields, cause) in [
        ("subnets: [subnet-gone]", "subnet-gone, which the region does not have"),
        ("subnets: [subnet-private-b]", "no subnet has an internet gateway"),
        ("subnets: [subnet-public-b, subnet-public-b]", "a second subnet"),
        (
            "subnets: [subnet-public-b], defaultMachinePlatform: {zones: [us-east-1a]}",
            "is in us-east-1a",
        ),
    ] {
        assert!(errors(&least(fields)).contains(cause), "{fields}: {}", errors(&least(fields)));
    }
}

#[test]
fn a_credentials_request_beside_it_needs_the_discovery_store() {
    let request = "---
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata: {name: registry}
spec:
  secretRef: {name: cloud, namespace: registry}
  serviceAccountNames: [registry]
  providerSpec:
    statementEntries: [{effect: Allow, action: ['s3:GetObject'], resource: '*'}]
";
    let text = least("") + request;
    assert_eq!(errors(&text), "8: a CredentialsRequest needs an OIDC issuer, and none is named");
    let flagged = Supplement { discovery_store: Some("s3://issuers".into()), ..account() };
    assert_eq!(cluster(&sources(&text, flagged)).iam.credentials_requests.len(), 1);
}

#[test]
fn the_pull_secret_is_gone_before_anything_reads_it() {
    let json = format!(r#"{{"auths":{{"quay.io":{{"auth":"{SECRET}","email":"a@b.c"}}}}}}"#);
    let readable = [
        format!("pullSecret: '{json}'"),
        format!("pullSecret: {json}"),
        format!("pullSecret: {json:?}"),
        format!("pullSecret: \"{json}\""),
        format!("pullSecret: '{json}"),
        format!("pullSecret: |\n  {SECRET}\n\n  {SECRET}"),
        format!("pullSecret:\n{json}"),
        format!("pullSecret: '{{\n\"auths\": {{\n\"x\": \"{SECRET}\"\n}}}}'"),
        format!("# pullSecret: {SECRET}\npullSecret: {SECRET} # {SECRET}"),
        format!("pulSecret: '{json}'"),
        format!("x: &secret '{json}'\npullSecret: *secret"),
    ];
    let broken =
        [format!("\tpullSecret: {SECRET}"), format!("pullSecret: a\npullSecret: {SECRET}")];
    for form in readable.iter().chain(&broken) {
        let text = format!("{}{form}\npublish: Internal\n", least(""));
        let sources = sources(&text, account());
        let seen = &sources.files()[0].text;
        assert!(!format!("{sources:?}").contains(SECRET), "{seen}");
        assert_eq!(seen.lines().count(), text.lines().count(), "{seen}");
        assert!(seen.ends_with("\npublish: Internal\n"), "{seen}");
        assert_eq!(read(&sources).cluster.is_some(), readable.contains(form), "{seen}");
    }

    let as_json = serde_json::json!({
        "apiVersion": "v1", "baseDomain": "example.com", "metadata": {"name": "demo"},
        "pullSecret": SECRET, "sshKey": "",
        "platform": {"aws": {"region": "us-east-1", "userTags": {"kind": "demo"}}},
    });
    for text in [format!("{as_json}"), format!("{as_json:#}")] {
        let sources = sources(&text, account());
        assert!(!format!("{sources:?}{:?}", cluster(&sources)).contains(SECRET));
    }
    assert!(!Sources::single("pull-secret.json", json).files()[0].text.contains(SECRET));
}

#[test]
fn other_documents_keep_a_field_of_that_name() {
    for object in [
        "apiVersion: a/v1\nkind: App\nspec:\n  pullSecret: regcred\n",
        "- apiVersion: a/v1\n  kind: App\n  spec: {baseDomain: a.b, pullSecret: regcred}\n",
    ] {
        let text = format!("{}---\n{object}", testing::MINIMAL);
        assert_eq!(Sources::single("cluster.yaml", &text).files()[0].text, text);
    }
}
