//! Where add-ons' pods can run.

use std::collections::BTreeMap;

use kelson_manifest::Cluster;
use kelson_manifest::testing::{MINIMAL, edited};
use kelson_protocol::addon::marks;
use serde_json::{Value, json};

use crate::{EVERYTHING, WITHOUT_IRSA, documents};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const CORDON: [&str; 3] = ["node.kubernetes.io/unschedulable", "", "NoSchedule"];
const DEDICATED: [&str; 3] = ["dedicated", "master", "NoExecute"];
const DEDICATE: &str = "control-plane:spec.taints=['dedicated=master:NoExecute']";

/// Each part of the add-ons but Karpenter that places a pod, by the add-on's name and its path.
fn pods(cluster: &Cluster) -> BTreeMap<String, Value> {
    fn collect(path: &str, value: &Value, found: &mut BTreeMap<String, Value>) {
        if value.get("tolerations").is_some() || value.get("nodeSelector").is_some() {
            found.insert(path.to_owned(), value.clone());
        }
        let items = value.as_array().into_iter().flatten().map(|item| ("[]", item));
        let fields = value.as_object().into_iter().flatten().map(|(key, it)| (key.as_str(), it));
        for (key, inner) in items.chain(fields) {
            collect(&format!("{path}.{key}"), inner, found);
        }
    }
    let mut found = BTreeMap::new();
    for (name, document) in documents(cluster).into_iter().filter(|(name, _)| name != "karpenter") {
        collect(&name, &json!(document), &mut found);
    }
    found
}

/// The first of the `pod`'s tolerations that matches a taint, which is the one that counts.
fn toleration<'a>(pod: &'a Value, [key, value, effect]: [&str; 3]) -> Option<&'a Value> {
    pod["tolerations"].as_array()?.iter().find(|it| {
        let fits = |field: &str, wanted: &str| it.get(field).is_none_or(|has| has == wanted);
        fits("key", key) && fits("value", value) && fits("effect", effect)
    })
}

#[test]
fn what_is_held_to_the_control_plane_bears_any_taint_there_but_leaves_a_dead_node() {
    let mut held = pods(&edited(EVERYTHING, &WITHOUT_IRSA));
    held.retain(|_, pod| pod["nodeSelector"].get(CONTROL_PLANE).is_some());
    // Cilium's operator, cert-manager, external-dns, the autoscaler, and the controllers of
    // volumes, load balancers and terminations.
    assert_eq!(held.len(), 7, "{:?}", held.keys());
    for (name, pod) in &held {
        for taint in [[CONTROL_PLANE, "", "NoSchedule"], CORDON, DEDICATED] {
            assert!(toleration(pod, taint).is_some(), "{name}: {taint:?}");
        }
        let dead = toleration(pod, ["node.kubernetes.io/unreachable", "", "NoExecute"]);
        assert_eq!(dead.unwrap()["tolerationSeconds"], 300, "{name}");
    }
}

#[test]
fn where_no_worker_takes_them_all_pods_bear_the_control_planes_taints_and_a_cordon() {
    let without_workers = ["nodes:spec.minSize=0", "nodes:spec.maxSize=0"];
    for workers in [&without_workers[..], &["nodes:spec.taints=['team=a:NoSchedule']"]] {
        let pods = pods(&edited(EVERYTHING, &[workers, &[DEDICATE]].concat()));
        assert!(pods.len() > 12);
        for (name, pod) in &pods {
            for taint in [[CONTROL_PLANE, "", "NoSchedule"], CORDON, DEDICATED] {
                assert!(toleration(pod, taint).is_some(), "{name}: {taint:?}");
            }
        }
    }
}

#[test]
fn a_controller_that_can_run_on_workers_stays_off_a_drained_one() {
    let pods = pods(&edited(EVERYTHING, &[DEDICATE, "spec.containerd"]));
    let controller = &pods["aws-ebs-csi-driver.release.values.controller"];
    assert!(toleration(controller, DEDICATED).is_some());
    assert_eq!(toleration(controller, CORDON), None);
}

#[test]
fn karpenter_keeps_to_the_control_plane_and_off_a_cordoned_one() {
    let document = json!(documents(&edited(EVERYTHING, &[DEDICATE]))["karpenter"]);
    let pod = &document["release"]["values"];
    assert_eq!(pod["nodeSelector"], json!({CONTROL_PLANE: ""}));
    assert!(toleration(pod, [CONTROL_PLANE, "", "NoSchedule"]).is_some());
    assert!(toleration(pod, DEDICATED).is_some());
    assert_eq!(toleration(pod, CORDON), None);
}

fn dns(changes: &[&str], kind: &str) -> Value {
    let mut objects = documents(&edited(MINIMAL, changes)).remove("coredns").unwrap().objects;
    objects.swap_remove(objects.iter().position(|object| object["kind"] == kind).unwrap())
}

#[test]
fn dns_takes_two_hosts_where_there_are_two_and_its_budget_needs_one_to_spare() {
    let with_workers = |count: u32, further: &[&str]| {
        let sizes = [format!("nodes:spec.minSize={count}"), "nodes:spec.maxSize=9".to_owned()];
        let changes = [&[sizes[0].as_str(), sizes[1].as_str()], further].concat();
        let pod = &dns(&changes, "Deployment")["spec"]["template"]["spec"];
        let hosts = &pod["topologySpreadConstraints"][1];
        assert_eq!(hosts["whenUnsatisfiable"], "DoNotSchedule");
        assert_eq!(hosts["nodeTaintsPolicy"], "Honor");
        json!({
            "hosts": hosts["minDomains"],
            "controlPlane": toleration(pod, [CONTROL_PLANE, "", "NoSchedule"]).is_some(),
            "mayLeave": dns(&changes, "PodDisruptionBudget")["spec"]["maxUnavailable"],
        })
    };
    let placed = |hosts: Option<u32>, control_plane, may_leave| {
        json!({
            "hosts": hosts, "controlPlane": control_plane, "mayLeave": may_leave,
        })
    };
    assert_eq!(with_workers(2, &[]), placed(Some(2), false, "50%"));
    assert_eq!(with_workers(1, &[]), placed(Some(2), true, "100%"));
    assert_eq!(with_workers(0, &[]), placed(None, true, "100%"));
    let tainted = ["nodes:spec.taints=['team=a:NoSchedule']"];
    assert_eq!(with_workers(5, &tainted), placed(None, true, "100%"));
    let own = ["spec.kubeDNS.tolerations=[{key: dns, operator: Exists}]"];
    assert_eq!(with_workers(2, &own), placed(None, false, "50%"));
}

#[test]
fn the_identity_webhook_is_spread_as_dns_is() {
    let pods = pods(&edited(EVERYTHING, &["spec.containerd"]));
    let spread = |name: &str| {
        let pod = &pods[&format!("{name}.objects.[].spec.template.spec")];
        let mut hosts = pod["topologySpreadConstraints"][1].clone();
        hosts["labelSelector"].take();
        hosts
    };
    assert_eq!(spread("pod-identity-webhook"), spread("coredns"));
    assert_eq!(spread("coredns")["minDomains"], 2);
}

#[test]
fn dns_grows_with_the_workers_unless_its_replicas_are_written() {
    let grows = |changes: &[&str]| {
        dns(changes, "Deployment")["metadata"]["annotations"][marks::WORKERS_PER_REPLICA].clone()
    };
    assert_eq!(grows(&[]), "16");
    assert_eq!(grows(&["spec.kubeDNS.replicas=4"]), Value::Null);
}
