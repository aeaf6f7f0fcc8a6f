//! A cluster that stays on kOps is read with the printed policy, and is never written to.

mod account;
mod api;
#[path = "../../../../kops/tests/kops/written.rs"]
mod written;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kelson_protocol::pki::{Authority, Subject};
use serde_json::{Value, json};

use self::written::{BUCKET, NAME};
use crate::harness::{MINIMAL, REGION, Rig, Run};

fn kelson(rig: &Rig, args: &str) -> Run {
    rig.kelson(&args.replace("NAME", NAME)).env("KOPS_STATE_STORE", &format!("s3://{BUCKET}"))
}

/// How many calls the sandbox has seen, and how many of them were no reads.
async fn calls(rig: &Rig) -> (u64, u64) {
    let (mut all, mut writes) = (0, 0);
    for (call, count) in rig.sandbox.calls().await.unwrap() {
        let is_read = [":Describe", ":Get", ":List"].iter().any(|verb| call.action.contains(verb));
        (all, writes) = (all + count, writes + if is_read { 0 } else { count });
    }
    (all, writes)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_on_kops_is_read_with_the_printed_policy_and_never_written_to() {
    let rig = Rig::api_only(REGION).await;
    let (written, machines) = account::fill(&rig).await;
    let (_, writes) = calls(&rig).await;
    let policy = kelson(&rig, "policy --read-only NAME").ok().await;

    rig.kelson("sandbox restrict -").stdin(&policy).ok().await;
    readers_need_no_more(&rig, &machines).await;
    let keyset = &written.objects["pki/private/kubernetes-ca/keyset.yaml"];
    let authority = kelson_kops::signer(keyset.as_bytes()).unwrap();
    let api = api::serve(&authority, machines).await;
    rig.write("user.json", &kubeconfig(&api, &authority));
    let as_user =
        |args| kelson(&rig, args).env("KUBECONFIG", rig.path("user.json").to_str().unwrap());
    assert!(as_user("validate cluster NAME").ok().await.contains("is ready"));
    assert!(as_user("status NAME").ok().await.contains("Nothing needs attention"));
    assert_eq!(rig.denials().await, [""; 0]);

    // Without a kubeconfig, an API that answers is reached with the CA's key, by whoever may read it.
    let validate = format!("validate cluster NAME --api-server {api}");
    let refused = kelson(&rig, &validate).end().await;
    assert!(
        refused.stdout.contains(&format!("kops export kubeconfig {NAME} --admin")),
        "{refused:?}"
    );
    rig.kelson("sandbox restrict").ok().await;
    kelson(&rig, &validate).ok().await;

    writers_refuse(&rig).await;
    assert_eq!(calls(&rig).await.1, writes);

    rig.write("own.yaml", MINIMAL);
    kelson(&rig, "create -f own.yaml").ok().await;
    let listed = kelson(&rig, "get clusters").ok().await;
    let managers = listed.lines().map(|row| row.rsplit(' ').next().unwrap());
    assert_eq!(managers.collect::<Vec<_>>(), ["MANAGER", "kelson", "kOps"]);
    rig.kelson("sandbox restrict -").stdin(&policy).ok().await;
    let listed = kelson(&rig, "get clusters").end().await;
    assert!(listed.stdout.contains(NAME) && listed.stderr.contains("is left out"), "{listed:?}");
}

/// No API answers, so no key is asked for.
async fn readers_need_no_more(rig: &Rig, [control_plane, _]: &[String; 2]) {
    let before = calls(rig).await.0;
    let checked = kelson(rig, "check NAME --explain --graph boot.svg -o json").ok().await;
    assert!(calls(rig).await.0 - before <= 70);
    let checked: Value = serde_json::from_str(&checked).unwrap();
    let codes =
        checked["findings"].as_array().unwrap().iter().map(|it| it["code"].as_str().unwrap());
    assert_eq!(codes.collect::<Vec<_>>(), ["state-versioning", "managed-by-kops"]);
    let needs = checked["needs"].as_array().unwrap();
    assert!(needs.len() > 80 && needs.iter().all(|need| need["verdict"] == "holds"), "{checked:#}");
    assert!(std::fs::read_to_string(rig.path("boot.svg")).unwrap().contains("cp-a"));

    for (args, status, says) in [
        ("get clusters", 0, "kOps"),
        ("get cluster NAME -o yaml", 0, "kubenet"),
        ("get all NAME -o yaml", 0, "ssh-ed25519"),
        ("get ig --name NAME", 0, "cp-a"),
        ("get instances NAME", 0, control_plane),
        ("get keypairs --name NAME", 0, "2099-06-01"),
        ("check NAME --offline", 0, "not looked at"),
        ("cost NAME", 0, "Network Load Balancer"),
        ("status NAME", 1, "main has 1 of 1 volume attached"),
        ("diagnose NAME", 1, "cannot reach the API"),
        ("validate cluster NAME", 1, "attached"),
    ] {
        let ended = kelson(rig, args).end().await;
        assert!(ended.status == status && ended.stdout.contains(says), "{args}: {ended:?}");
    }
}

async fn writers_refuse(rig: &Rig) {
    rig.write("same.yaml", &MINIMAL.replace("minimal.k8s.local", NAME));
    for args in [
        "apply NAME --yes",
        "apply -f same.yaml --yes",
        "create -f same.yaml",
        "replace -f same.yaml --force",
        "update cluster NAME --yes",
        "update cluster NAME --target terraform --out tf",
        "rolling-update cluster NAME --yes",
        "upgrade cluster NAME --yes",
        "edit cluster NAME --set spec.kubernetesVersion=1.35.1",
        "delete ig nodes --name NAME --yes",
        "delete cluster NAME --yes",
        "delete cluster NAME --unregister --yes",
        "rotate ca NAME --yes",
        "pause NAME --yes",
        "etcd backup NAME",
        "etcd list NAME",
        "unlock NAME",
        "policy NAME",
    ] {
        let ended = kelson(rig, args).end().await;
        assert!(ended.status == 1 && ended.stderr.contains("kOps manages"), "{args}: {ended:?}");
    }
}

fn kubeconfig(server: &str, authority: &Authority) -> String {
    let user = authority.credential(&Subject::client("me"), Timestamp::now(), api::HOUR).unwrap();
    let (name, data) = (format!("{NAME}@sandbox"), |pem: &str| BASE64_STANDARD.encode(pem));
    let cluster =
        json!({"server": server, "certificate-authority-data": data(&authority.certificate)});
    let user = json!({
        "client-certificate-data": data(&user.certificate),
        "client-key-data": data(user.key.expose()),
    });
    let all = json!({
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    all.to_string()
}
