//! Each test breaks one thing in a cluster that is ready.

use kelson_aws::ScalingGroup;
use kelson_manifest::testing;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

const READY: Goal = Goal::Ready { spare_workers: 0 };

struct Fixture {
    cluster: Cluster,
    fleet: Fleet,
    objects: ApiObjects,
}

fn object<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

fn node(name: &str, ready: &str) -> Node {
    let conditions = json!([{ "type": "Ready", "status": ready, "message": "no pod network" }]);
    object(json!({ "metadata": { "name": name }, "status": { "conditions": conditions } }))
}

fn addon(digest: Sha256, state: State) -> ConfigMap {
    let status =
        serde_json::to_string(&Status { digest: digest.to_string(), state, ..Status::default() })
            .unwrap();
    object(
        json!({ "metadata": { "labels": { STATUS_LABEL: "coredns" } }, "data": { STATUS_KEY: status } }),
    )
}

impl Fixture {
    /// A control-plane node `i-0` and a worker `i-1`.
    fn ready() -> Self {
        let cluster = testing::cluster(testing::MINIMAL);
        let (mut fleet, mut objects) = (Fleet::default(), ApiObjects::default());
        for (index, role) in [Role::ControlPlane, Role::Node].into_iter().enumerate() {
            let (id, group) =
                (format!("i-{index}"), cluster.groups_of(role).next().unwrap().name.to_string());
            objects.nodes.push(node(&id, "True"));
            fleet.groups.push(ScalingGroup {
                name: group.clone(),
                group: group.clone(),
                min: 1,
                max: 1,
                desired: 1,
            });
            let (state, lifecycle) = ("running".to_owned(), Some("InService".to_owned()));
            fleet.machines.push(Ec2Instance {
                id,
                group,
                state,
                lifecycle,
                ..Ec2Instance::default()
            });
        }
        objects.addons.push(addon(Sha256::of("published"), State::Installed));
        objects.deployments.push(object(json!({
            "metadata": { "namespace": "kube-system", "name": "coredns" },
            "spec": { "replicas": 2, "selector": {}, "template": {} },
            "status": { "replicas": 2 },
        })));
        Self { cluster, fleet, objects }
    }

    fn failures(&self, goal: Goal) -> Vec<String> {
        let addons = BTreeMap::from([("coredns".to_owned(), Sha256::of("published"))]);
        let health = Health::judge(&self.cluster, &self.fleet, &self.objects, &addons, goal);
        health.failures.into_iter().map(|problem| problem.message).collect()
    }
}

#[test]
fn a_machine_without_a_node_has_not_joined() {
    let mut fixture = Fixture::ready();
    assert_eq!(fixture.failures(READY), [""; 0]);
    fixture.objects.nodes.pop();
    assert_eq!(fixture.failures(Goal::Registered), [r#"machine "i-1" has not yet joined cluster"#]);
}

#[test]
fn a_machine_that_is_leaving_does_not_count() {
    let mut fixture = Fixture::ready();
    fixture.fleet.machines[1].state = "shutting-down".to_owned();
    assert_eq!(
        fixture.failures(READY),
        [r#"InstanceGroup "nodes" did not have enough nodes 0 vs 1"#]
    );
}

#[test]
fn only_workers_can_be_spared_and_registering_needs_no_network() {
    let mut fixture = Fixture::ready();
    fixture.objects.nodes = vec![node("i-0", "False"), node("i-1", "False")];
    assert_eq!(fixture.failures(READY).len(), 2);
    assert_eq!(
        fixture.failures(Goal::Ready { spare_workers: 2 }),
        [r#"node "i-0" of role "control-plane" is not ready: no pod network"#]
    );
    assert_eq!(fixture.failures(Goal::Registered), [""; 0]);
}

#[test]
fn an_add_on_is_named_until_its_latest_document_is_installed() {
    let mut fixture = Fixture::ready();
    fixture.objects.addons = vec![addon(Sha256::of("older"), State::Installed)];
    assert_eq!(fixture.failures(READY), ["add-on coredns is being installed"]);
    fixture.objects.addons =
        vec![addon(Sha256::of("published"), State::Failed("no such chart".to_owned()))];
    assert_eq!(fixture.failures(READY), ["add-on coredns failed: no such chart"]);
}

#[test]
fn a_critical_pod_says_what_it_waits_for() {
    let mut fixture = Fixture::ready();
    let container = json!({
        "name": "dns", "ready": false, "image": "", "imageID": "", "restartCount": 3,
        "state": { "waiting": { "reason": "CrashLoopBackOff" } },
    });
    fixture.objects.pods.push(object(json!({
        "metadata": { "name": "coredns-1" },
        "spec": { "containers": [], "priorityClassName": "system-cluster-critical" },
        "status": { "phase": "Running", "containerStatuses": [container] },
    })));
    assert_eq!(
        fixture.failures(READY),
        [r#"system-cluster-critical pod "coredns-1" is not ready (dns): CrashLoopBackOff"#]
    );
}

/// A replica of CoreDNS that runs on `node`, or waits for one.
fn dns(node: Option<&str>) -> Pod {
    let owner = json!({ "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "dns", "uid": "1" });
    let spread = json!({
        "maxSkew": 1, "minDomains": 2, "topologyKey": "host", "whenUnsatisfiable": "DoNotSchedule",
    });
    object(json!({
        "metadata": { "name": "dns", "ownerReferences": [owner] },
        "spec": {
            "containers": [], "priorityClassName": "system-cluster-critical",
            "nodeName": node, "topologySpreadConstraints": [spread],
        },
        "status": { "phase": if node.is_some() { "Running" } else { "Pending" } },
    }))
}

#[test]
fn a_replica_may_wait_for_a_host_that_is_cordoned_or_spared_while_another_runs() {
    const PENDING: &str = r#"system-cluster-critical pod "dns" is pending"#;
    let mut fixture = Fixture::ready();
    fixture.objects.pods = vec![dns(Some("i-0")), dns(None)];
    assert_eq!(fixture.failures(READY), [PENDING]);

    fixture.objects.nodes[1].spec = Some(object(json!({ "unschedulable": true })));
    assert_eq!(fixture.failures(READY), [""; 0]);
    fixture.objects.nodes[1] = node("i-1", "False");
    assert_eq!(fixture.failures(Goal::Ready { spare_workers: 1 }), [""; 0]);

    fixture.objects.pods.remove(0);
    assert_eq!(fixture.failures(Goal::Ready { spare_workers: 1 }), [PENDING]);
}

#[test]
fn a_replica_that_is_scaled_away_is_no_failure() {
    let mut fixture = Fixture::ready();
    fixture.objects.pods.push(dns(None));
    fixture.objects.pods[0].metadata.deletion_timestamp = object(json!("2026-01-01T00:00:00Z"));
    assert_eq!(fixture.failures(READY), [""; 0]);
}

#[test]
fn a_replica_on_a_machine_that_is_gone_serves_nobody() {
    let mut fixture = Fixture::ready();
    fixture.objects.nodes.push(node("i-2", "True"));
    fixture.objects.pods = vec![dns(Some("i-1")), dns(Some("i-2"))];
    assert_eq!(
        fixture.failures(READY),
        [r#"system-cluster-critical pod "dns" is on i-2, which is gone"#]
    );

    let stranded = &mut fixture.objects.pods[1];
    stranded.owner_references_mut()[0].kind = "DaemonSet".to_owned();
    stranded.status = object(json!({ "phase": "Pending" }));
    assert_eq!(fixture.failures(READY), [""; 0]);
}

#[test]
fn a_cluster_without_its_dns_is_not_ready() {
    let no_dns =
        |fault| format!(r#"deployment "kube-system/coredns" {fault}, so the cluster has no DNS"#);
    let mut fixture = Fixture::ready();
    fixture.objects.deployments[0].spec.as_mut().unwrap().replicas = Some(0);
    assert_eq!(fixture.failures(READY), [no_dns("is scaled to zero")]);
    fixture.objects.deployments.clear();
    assert_eq!(fixture.failures(READY), [no_dns("is missing")]);

    let (cluster, unpublished) = (&fixture.cluster, &BTreeMap::new());
    assert!(
        Health::judge(cluster, &fixture.fleet, &fixture.objects, unpublished, READY).is_ready()
    );
}

#[test]
fn a_successor_of_karpenters_that_cannot_join_yet_holds_up_no_rotation() {
    let mut fixture = Fixture::ready();
    let (id, karpenter) = ("i-2".to_owned(), Some(kelson_model::karpenter::Launched::default()));
    let worker = fixture.fleet.machines[1].clone();
    fixture.fleet.machines.push(Ec2Instance { id, karpenter, lifecycle: None, ..worker });
    assert_eq!(fixture.failures(READY).len(), 1);
    assert_eq!(fixture.failures(Goal::ReadyToRotate { spare_workers: 0 }), [""; 0]);
}
