//! Clusters of kOps' are adopted, given back and committed, under clients.

mod recorded;

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::{Value, json};

use self::recorded::{RELEASE, Recorded};
use crate::harness::load::{Load, Writer};
use crate::harness::{CONTROL_PLANE, eventually};
use crate::rolling::{assert_rolled, call_web, ids, serve};

const PACE: &str = "--validation-timeout 6m --validate-count 1";
const NEWER: &str = "1.34.3";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask soak"]
async fn one_node_is_adopted_and_committed() {
    on_kops("minimal", async |it| {
        let unasked = it.rig.kelson(&format!("adopt {} --yes", it.name)).end().await;
        assert!(unasked.status == 1 && unasked.stderr.contains("--allow-api-pause"), "{unasked:?}");
        it.assert_as_before().await;

        it.adopt("").await;
        it.assert_stage("uncommitted").await;
        let refused = it.rig.kelson(&format!("apply {} --yes", it.name)).end().await;
        assert!(refused.stderr.contains("is being adopted"), "{refused:?}");
        it.adopt("--commit").await;
        it.assert_ordinary().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask soak"]
async fn one_node_in_a_zone_is_reverted_from_each_stage() {
    on_kops("dns", async |it| {
        for words in ["Fenced kOps out", "Took the snapshot", "Detached"] {
            it.kill("", words).await;
            it.revert().await;
        }
        it.adopt("").await;
        it.adopt("--commit").await;
        it.assert_no_plan().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask soak"]
async fn what_would_be_lost_stops_it_and_a_broken_cluster_goes_back() {
    on_kops("minimal", async |it| {
        let (rig, name) = (&it.rig, &it.name);
        let scaling = aws_sdk_autoscaling::Client::new(&rig.aws);
        let group = format!("control-plane-us-east-1a.masters.{name}");
        let nightly = scaling
            .put_scheduled_update_group_action()
            .recurrence("0 3 29 2 *")
            .desired_capacity(1);
        nightly
            .auto_scaling_group_name(&group)
            .scheduled_action_name("nightly")
            .send()
            .await
            .unwrap();
        it.assert_refused("", "the scheduled action nightly would be lost").await;
        let removal = scaling.delete_scheduled_action().auto_scaling_group_name(&group);
        removal.scheduled_action_name("nightly").send().await.unwrap();

        // The successor of a worker that is lost now has no kops-controller to join by.
        it.kill("", "Terminated").await;
        rig.terminate(&rig.instance("nodes").await).await;
        it.adopt("").await;

        let marker = format!("{name}/backups/etcd/main/control/etcd-cluster-created");
        it.bucket().delete(&marker).await.unwrap();
        it.assert_refused("--revert", "would throw away all data of etcd main").await;
        it.bucket().put(&marker, "{}").await.unwrap();

        rig.kelson(&format!("etcd backup {name}")).ok().await;
        it.assert_nothing_lost().await;
        rig.shell(&rig.instance(CONTROL_PLANE).await, "systemctl stop kelson-agent kube-apiserver")
            .ok()
            .await;
        // Without its name, the volume is lost to kelson.
        let volume = format!("a.etcd-events.{name}");
        it.rename_volume(&volume, "lost").await;
        it.adopt("--revert --cloudonly").await;
        it.rename_volume("lost", &volume).await;
        let kept = it.bucket().list(&format!("{name}/kelson/")).await.unwrap();
        assert!(kept.iter().any(|key| key.ends_with(".backup")), "{kept:?}");
        it.revert().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask soak"]
async fn three_nodes_are_committed_through_kills_and_a_lost_node() {
    on_kops("ha", async |it| {
        for words in ["Fenced kOps out", "Terminated", "Took the snapshot", "kelson runs control"] {
            it.kill("", words).await;
        }
        it.assert_stage("control-plane").await;
        it.lose("control-plane-us-east-1c").await;
        it.kill("", "Detached").await;
        it.assert_stage("workers").await;
        it.adopt("").await;
        for words in ["From here on", "Terminated"] {
            it.kill("--commit", words).await;
            it.assert_refused("--revert", "no way back").await;
        }
        let early = it.rig.kelson(&format!("etcd restore {} --yes", it.name)).end().await;
        assert!(early.stderr.contains("from before the adoption's commit"), "{early:?}");
        it.adopt("--commit").await;
        it.assert_ordinary().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "cargo xtask soak"]
async fn three_nodes_are_reverted_from_each_stage() {
    on_kops("ha", async |it| {
        it.kill("", "Took the snapshot").await;
        it.revert().await;
        it.kill("", "kelson runs control").await;
        it.lose("control-plane-us-east-1a").await;
        it.revert().await;
        it.adopt("").await;
        for words in ["Terminated", "kOps runs", "Detached"] {
            it.kill("--revert", words).await;
        }
        it.assert_stage("reverting").await;
        it.revert().await;
    })
    .await;
}

/// A cluster in use, and what its users had before kelson came.
struct InUse<'a> {
    recorded: &'a Recorded,
    account: BTreeSet<String>,
    token: String,
    clients: std::cell::Cell<Option<(Writer, Load)>>,
}

impl std::ops::Deref for InUse<'_> {
    type Target = Recorded;

    fn deref(&self) -> &Recorded {
        self.recorded
    }
}

/// Runs `scenario` while a client writes and another calls a Service.
async fn on_kops(recording: &str, scenario: impl AsyncFnOnce(&InUse<'_>)) {
    let Some(recorded) = Box::pin(Recorded::replay(recording)).await else { return };
    let rig = &recorded.rig;
    let under_clients = async {
        recorded.await_kops().await;
        serve(rig).await;
        rig.remember("before").await;
        let token = rig.kubectl("create token default --duration 24h").ok().await;
        let clients = Some((Writer::start(rig).await, call_web(rig).await)).into();
        let cluster =
            InUse { recorded: &recorded, account: recorded.account().await, token, clients };
        scenario(&cluster).await;
        cluster.assert_nothing_lost().await;
    };
    tokio::select! {
        () = Box::pin(under_clients) => {}
        never = recorded.nodeup() => match never {},
    }
}

impl InUse<'_> {
    fn command(&self, flags: &str) -> String {
        format!("adopt {} --yes --allow-api-pause {flags} {PACE}", self.name)
    }

    async fn adopt(&self, flags: &str) {
        let (began, ended) = (Instant::now(), self.rig.kelson(&self.command(flags)).end().await);
        eprintln!("{}`adopt {flags}` took {:.0?}", ended.stderr, began.elapsed());
        assert_eq!(ended.status, 0, "{}", ended.stdout);
    }

    async fn assert_refused(&self, flags: &str, words: &str) {
        let ended = self.rig.kelson(&self.command(flags)).end().await;
        let said = format!("{}{}", ended.stdout, ended.stderr);
        assert!(ended.status != 0 && said.contains(words), "{said}");
    }

    async fn kill(&self, flags: &str, words: &str) {
        self.rig.kill_at(&self.command(flags), words, &self.name).await;
    }

    /// Cuts the power of a group's machine, and waits until the sandbox has.
    async fn lose(&self, group: &str) {
        let lost = self.rig.instance(group).await;
        self.rig.terminate(&lost).await;
        let has_successor = async || {
            let now = ids(&self.rig, group).await;
            now.iter().any(|it| *it != lost).then_some(()).ok_or_else(String::new)
        };
        eventually("its group launches another", has_successor).await;
        self.rig.kelson(&format!("validate cluster {} --wait 6m", self.name)).ok().await;
    }

    async fn revert(&self) {
        self.adopt("--revert").await;
        self.await_kops().await;
        self.assert_as_before().await;
        for machine in ids(&self.rig, "").await {
            self.rig.shell(&machine, "test -e /opt/kops/nodeup.py").ok().await;
        }
    }

    async fn assert_as_before(&self) {
        let now = self.recorded.account().await;
        let lost: Vec<_> = self.account.difference(&now).collect();
        let added: Vec<_> = now.difference(&self.account).collect();
        assert!(lost.is_empty() && added.is_empty(), "lost {lost:#?}\nadded {added:#?}");
    }

    async fn assert_stage(&self, stage: &str) {
        let status = self.rig.kelson(&format!("status {} -o json", self.name)).end().await;
        let status: Value = serde_json::from_str(&status.stdout).unwrap();
        assert_eq!(status["adoption"]["stage"], stage, "{status:#}");
    }

    async fn assert_no_plan(&self) {
        self.rig.kelson(&format!("plan {} --detailed-exitcode", self.name)).ok().await;
        assert_rolled(&self.rig, &self.name, RELEASE).await;
    }

    /// Converts CoreDNS, upgrades and restores.
    async fn assert_ordinary(&self) {
        let Recorded { rig, name, .. } = self.recorded;
        self.assert_no_plan().await;
        self.adopt("--addon coredns").await;
        let upgrade =
            format!("upgrade cluster {name} --kubernetes-version {NEWER} --roll --yes {PACE}");
        rig.kelson(&upgrade).ok().await;
        assert_rolled(rig, name, NEWER).await;
        self.assert_nothing_lost().await;

        let node = rig.instance(CONTROL_PLANE).await;
        let stored =
            rig.etcdctl(&node, 4001, "etcdctl get /registry/secrets/default/before").ok().await;
        assert!(stored.contains("k8s:enc:secretbox"), "an old Secret is still in the clear");
        rig.kelson(&format!("etcd backup {name}")).ok().await;
        rig.kubectl("delete secret before").ok().await;
        rig.kelson(&format!("etcd restore {name} --yes --wait 6m")).ok().await;
    }

    /// Stops the clients, unless they have been.
    async fn assert_nothing_lost(&self) {
        let rig = &self.rig;
        if let Some((writer, caller)) = self.clients.take() {
            let ((calls, _), _) = (caller.finish().await, writer.finish(rig).await);
            eprintln!("calls: {calls:#?}");
            assert!(calls.errors.iter().all(|error| !error.contains("no endpoints available")));
        }
        let old = |args: &str| rig.kubectl(&format!("--kubeconfig old.kubeconfig {args}"));
        let word = old("get secret before -o go-template={{.data.word|base64decode}}").ok().await;
        assert_eq!(word, "before");
        let review = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenReview",
            "spec": {"token": self.token.trim()},
        });
        let user =
            old("create -f - -o jsonpath={.status.user.username}").stdin(&review.to_string());
        assert_eq!(user.ok().await, "system:serviceaccount:default:default");
    }
}
