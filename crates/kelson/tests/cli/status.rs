//! `status` and `diagnose`, where the test speaks for the machines and for the API.

use std::sync::{Arc, Mutex};

use aws_sdk_ec2::types::Filter;
use axum::http::Uri;
use axum::{Json, Router};
use insta::assert_snapshot;
use jiff::Timestamp;
use kelson_protocol::Sha256;
use kelson_protocol::addon::{self, STATUS_KEY, STATUS_LABEL};
use kelson_protocol::etcd::{MemberState, MemberStatus, Peer, Room, Status};
use kelson_store::{Holder, Store};
use regex::Regex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::project::{APPLY, Project};
use crate::rolling::silent_api;

const STATUS: &str = "status NAME --kubeconfig api";
const DIAGNOSE: &str = "diagnose NAME --kubeconfig api";
/// What changes with time, or with a release.
const VOLATILE: [(&str, &str); 3] = [
    (r"etcd [\d.]+(, agent \S+)?", "VERSIONS"),
    (r"in \d+d\b", "in DAYS"),
    (r"list \w+ at https://127.*", "list OBJECTS at URL: REFUSED"),
];

/// A cluster in which all is well, until the test says otherwise.
struct Staged {
    project: Project,
    store: Store,
    /// The control-plane node, and then the workers.
    machines: Vec<String>,
    /// The API's objects, by the plural of their kind.
    objects: Arc<Mutex<Value>>,
}

impl Staged {
    async fn ready(project: Project) -> Self {
        let (store, listed) = (project.store().await, project.run("get instances NAME -o json"));
        let id = |machine: &Value| machine["id"].as_str().unwrap().to_owned();
        let machines: Vec<_> = listed.json().as_array().unwrap().iter().map(id).collect();
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = |id| json!({"metadata": {"name": id}, "status": ready});
        let pod = json!({"containers": [], "priorityClassName": "system-cluster-critical"});
        let objects = Arc::new(Mutex::new(json!({
            "nodes": machines.iter().map(node).collect::<Vec<_>>(),
            "configmaps": installed_addons(&store).await,
            "deployments": [{
                "metadata": {"namespace": "kube-system", "name": "coredns"},
                "spec": {"selector": {}, "template": {"spec": pod}},
                "status": {"replicas": 1},
            }],
        })));
        let server = serve(objects.clone()).await;
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": {"server": server}}],
            "users": [{"name": "it", "user": {}}],
            "contexts": [{"name": project.name, "context": {"cluster": "it", "user": "it"}}],
        });
        project.write("api", kubeconfig.to_string());
        let staged = Self { project, store, machines, objects };
        staged.etcd_says(|_| {}).await;
        staged
    }

    /// Writes the control-plane node's status, with `change` made to its member of `main`.
    async fn etcd_says(&self, change: impl FnOnce(&mut MemberStatus)) {
        let node = self.store.roster().await.unwrap().unwrap().control_plane.remove(0);
        let leader = |name: &String| MemberStatus {
            state: MemberState::Leader,
            since: Timestamp::now(),
            peers: vec![Peer { name: name.clone(), votes: true }],
            ..MemberStatus::default()
        };
        let mut status = Status {
            instance: self.machines[0].clone(),
            written: Timestamp::now(),
            answers: Timestamp::now(),
            etcd: node.etcd.iter().map(|(etcd, it)| (etcd.clone(), leader(&it.name))).collect(),
            certificates: [(
                "node".into(),
                Timestamp::now() + jiff::SignedDuration::from_hours(720),
            )]
            .into(),
        };
        change(status.etcd.get_mut("main").unwrap());
        self.store.put_etcd_status(&node.group, &status).await.unwrap();
    }

    fn change(&self, change: impl FnOnce(&mut Value)) {
        change(&mut self.objects.lock().unwrap());
    }
}

async fn installed_addons(store: &Store) -> Vec<Value> {
    let (folder, mut records) = (store.location().addons(), Vec::new());
    for key in store.bucket().list(&folder).await.unwrap() {
        let digest = Sha256::of(store.bucket().get(&key).await.unwrap().unwrap().value).to_string();
        let status = addon::Status { digest, state: addon::State::Installed, ..<_>::default() };
        let name = key[folder.len()..].trim_end_matches(".json");
        let data = json!({STATUS_KEY: json!(status).to_string()});
        records.push(json!({"metadata": {"labels": {STATUS_LABEL: name}}, "data": data}));
    }
    records
}

async fn serve(objects: Arc<Mutex<Value>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let list = move |uri: Uri| {
        let objects = objects.lock().unwrap();
        let items = objects[uri.path().rsplit('/').next().unwrap()].as_array().cloned();
        std::future::ready(Json(json!({"metadata": {}, "items": items.unwrap_or_default()})))
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(list)).into_future());
    url
}

fn screen(project: &Project, args: &str) -> String {
    VOLATILE.iter().fold(project.run(args).to_string(), |text, (pattern, stand_in)| {
        Regex::new(pattern).unwrap().replace_all(&text, *stand_in).into_owned()
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn the_status_names_what_needs_a_person() {
    let project = Project::new("glance");
    project.ok("create -f cluster.yaml");
    assert_snapshot!("never_applied", screen(&project, "status NAME"));
    assert!(project.ok("get clusters").ends_with("us-east-2a  1.34.3   never    kelson\n"));
    project.ok(APPLY);
    assert!(project.ok("get clusters").ends_with("1.34.3   yes      kelson\n"));

    let staged = Staged::ready(project).await;
    let project = &staged.project;
    assert_snapshot!("well", screen(project, STATUS));
    etcd_is_down(&staged).await;
    dns_is_gone(&staged);
    a_rule_was_revoked(project).await;
    an_upgrade_is_half_done(&staged).await;
}

async fn etcd_is_down(staged: &Staged) {
    let full = Room { quota: 4 << 30, volume_size: 20 << 30, volume_free: 3 << 20 };
    let exit = "etcd-main keeps exiting: no space left on device".to_owned();
    let fail = |it: &mut MemberStatus| {
        (it.state, it.room, it.exit) = (MemberState::Down, Some(full), Some(exit));
    };
    staged.etcd_says(fail).await;
    let (project, silent) = (&staged.project, silent_api());
    assert_snapshot!("etcd_is_down", screen(project, &format!("status NAME {silent}")));
    let document = project.run(&format!("status NAME -o json {silent}")).json();
    assert_eq!(
        [&document["addons"], &document["drift"]["changes"], &document["concerns"][0]["topic"]],
        [&json!("unknown"), &json!([]), &json!("etcd")]
    );
    let said = project.run(&format!("validate cluster NAME {silent}")).stderr;
    assert!(said.lines().last().unwrap().contains("not yet healthy: "), "{said}");
    staged.etcd_says(|_| {}).await;
}

fn dns_is_gone(staged: &Staged) {
    let mut deployments = Value::Null;
    staged.change(|objects| deployments = objects["deployments"].take());
    assert_snapshot!("dns_is_gone", screen(&staged.project, STATUS));
    staged.change(|objects| objects["deployments"] = deployments);
}

async fn a_rule_was_revoked(project: &Project) {
    let (ec2, name) = (project.ec2().await, format!("nodes.{}", project.name));
    let named = Filter::builder().name("group-name").values(name).build();
    let groups = ec2.describe_security_groups().filters(named).send().await.unwrap();
    let group = &groups.security_groups()[0];
    let revoke = ec2.revoke_security_group_egress().set_group_id(group.group_id.clone());
    revoke.set_ip_permissions(group.ip_permissions_egress.clone()).send().await.unwrap();
    let open = ec2.authorize_security_group_ingress().set_group_id(group.group_id.clone());
    let open = open.ip_protocol("tcp").from_port(8080).to_port(8080).cidr_ip("0.0.0.0/0");
    open.send().await.unwrap();

    assert_snapshot!("a_rule_was_revoked", screen(project, STATUS));
    let said = project.fails(1, DIAGNOSE);
    assert!(
        said.contains("add-on is ready.\n") && said.contains("create SecurityGroupRule"),
        "{said}"
    );
}

async fn an_upgrade_is_half_done(staged: &Staged) {
    let project = &staged.project;
    project.edit("1.34.3", "1.35.7");
    project.ok(APPLY);
    let addons = installed_addons(&staged.store).await;
    staged.change(|objects| {
        objects["configmaps"] = addons.into();
        objects["nodes"][1]["metadata"]["annotations"] = json!({"kelson/cordoned": "{}"});
    });
    let holder =
        Holder { who: "ci@runner".into(), operation: "upgrade cluster".into(), ..<_>::default() };
    let lease =
        staged.store.lock(holder, |_| {}, &CancellationToken::new()).await.unwrap().unwrap();
    lease.writer().begin_upgrade("1.35.7".parse().unwrap()).await.unwrap();
    assert_snapshot!("an_upgrade_is_half_done", screen(project, STATUS));
}
