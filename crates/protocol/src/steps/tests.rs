use kelson_iam::policy::Policy;
use serde_json::json;

use super::needs::control_plane;
use super::*;
use crate::assets::Versions;
use crate::{KubernetesVersion, Proxy, ports};

fn config(role: Role) -> NodeConfig {
    let network = json!({
        "services": "100.64.0.0/13", "non_masquerade": "100.64.0.0/10",
        "dns_domain": "cluster.local", "dns_address": "100.64.0.10", "bridge": true,
    });
    let config = json!({
        "cluster": "c.example.com", "group": "g", "role": role, "network": network,
        "versions": Versions::defaults(KubernetesVersion::NEWEST), "host": {}, "kubelet": {}, "ecr": false,
    });
    serde_json::from_value(config).unwrap()
}

fn within<T>(region: &str, config: &NodeConfig, look: impl Fn(Context<'_>) -> T) -> T {
    let state = Location {
        bucket: "b".into(),
        region: region.into(),
        prefix: String::new(),
        cluster: config.cluster.clone(),
    };
    look(Context {
        config,
        region,
        state: &state,
        fips: false,
        foreign_profiles: false,
        volume_keys: &[],
        has_readers_of_keys: false,
    })
}

fn needs(context: Context<'_>) -> Vec<Need> {
    steps(&context).into_iter().flat_map(|step| step.needs).collect()
}

#[test]
fn workers_and_bastions_need_no_permission() {
    for role in [Role::Node, Role::Bastion] {
        assert!(within("us-east-2", &config(role), |context| grants([context]).is_empty()));
    }
}

#[test]
fn the_control_plane_writes_only_assets_reports_records_and_backups() {
    let needs = within("us-east-2", &config(Role::ControlPlane), needs);
    let written = needs.iter().filter_map(|need| match need {
        Need::Allowed(Permission { action: "s3:PutObject", resource, .. }) => {
            resource.split("/kelson/").nth(1)
        }
        _ => None,
    });
    let expected = ["reports/*", "assets/*", "etcd/records/*", "backups/etcd/*"];
    assert_eq!(written.collect::<Vec<_>>(), expected);
}

#[test]
fn the_control_plane_describes_instance_types_only_where_pods_take_addresses_of_the_vpc() {
    let describes = |pods: Option<&str>| {
        let mut config = config(Role::ControlPlane);
        config.network.pods = pods.map(|range| range.parse().unwrap());
        within("us-east-2", &config, needs).iter().any(|need| {
            matches!(need, Need::Allowed(Permission { action: "ec2:DescribeInstanceTypes", .. }))
        })
    };
    assert!(describes(None) && !describes(Some("100.96.0.0/11")));
}

#[test]
fn a_control_plane_in_govcloud_names_no_other_partition() {
    let grants = within("us-gov-west-1", &config(Role::ControlPlane), |context| grants([context]));
    let policy = grants.into_iter().map(|grant| grant.statement).collect::<Policy>().to_json();
    assert!(policy.contains("arn:aws-us-gov:iam::*:instance-profile/*"), "{policy}");
    assert!(!policy.contains("arn:aws:"), "{policy}");
}

#[test]
fn a_proxy_stands_in_for_all_but_the_control_plane() {
    let mut config = config(Role::Node);
    config.host.proxy = Some(Proxy { host: "10.0.0.5".into(), port: 3128, excludes: vec![] });
    let needs = within("us-east-2", &config, needs);
    let proxy = Need::Reach { to: Target::Proxy("10.0.0.5".into()), port: 3128 };
    let expected = [proxy, control_plane(ports::JOIN), control_plane(ports::API)];
    assert!(needs.iter().all(|need| expected.contains(need)), "{needs:?}");
    assert!(expected.iter().all(|need| needs.contains(need)), "{needs:?}");
}

#[test]
fn a_step_has_one_name_in_reports_and_on_the_console() {
    for step in StepId::all() {
        assert_eq!(json!(step), step.name());
        assert_eq!(serde_json::from_value::<StepId>(step.name().into()).unwrap(), step);
        assert_eq!(StepId::named(step.name()), Some(step));
    }
}

/// The agent relies on `read-config` being its first step.
#[test]
fn each_role_has_its_own_steps() {
    let names = |role| StepId::of(&config(role)).map(StepId::name).collect::<Vec<_>>().join(" ");
    assert_eq!(names(Role::Bastion), "");
    assert_eq!(names(Role::Bootstrap), "fetch-agent read-config deliver-keys");
    assert_eq!(
        names(Role::Node),
        "fetch-agent read-config prepare-host install-assets join start-kubelet"
    );
    assert_eq!(
        names(Role::ControlPlane),
        "fetch-agent read-config serve-joins prepare-host install-assets attach-volumes \
         start-etcd start-control-plane join start-kubelet"
    );
}
