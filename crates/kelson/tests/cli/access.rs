//! The credentials that `export kubeconfig` writes.

use serde_json::{Value, json};

use crate::project::{APPLY, Project};

fn user(project: &Project, file: &str) -> Value {
    serde_saphyr::from_str::<Value>(&project.read(file)).unwrap()["users"][0]["user"].take()
}

#[tokio::test]
async fn oidc_and_iam_entries_take_no_private_key() {
    let project = Project::applied("federated");
    assert!(project.fails(1, "export kubeconfig NAME --oidc").contains("has no OIDC provider"));
    assert!(project.fails(1, "export kubeconfig NAME --iam").contains("has no IAM authenticator"));
    project.follow("oidc", &[]);
    project.follow("access#For CI", &[]);
    let login = [
        "oidc-login",
        "get-token",
        "--oidc-issuer-url=https://login.example.com",
        "--oidc-client-id=kubernetes",
        "--oidc-extra-scope=email",
        "--oidc-extra-scope=groups",
    ];
    assert_eq!(user(&project, "team.kubeconfig")["exec"]["args"], json!(login));
    assert_eq!(
        user(&project, "ci.kubeconfig")["exec"]["args"][2],
        "--cluster-name=federated.k8s.local"
    );

    let store = project.store().await;
    store.bucket().put(&store.location().keys(), "unreadable").await.unwrap();
    project.ok("export kubeconfig NAME --oidc");
    project.ok("export kubeconfig NAME --iam --role-arn arn:aws:iam::123456789012:role/x");
    project.fails(1, "export kubeconfig NAME --for ana");
}

#[test]
fn the_plugin_works_from_any_shell_and_outlasts_an_apply() {
    let project = Project::applied("plugged");
    project.ok("export kubeconfig NAME --auth-plugin");
    project.ok(APPLY);
    let exec = user(&project, ".kube/config");
    assert_eq!(exec.as_object().unwrap().keys().collect::<Vec<_>>(), ["exec"]);

    let words = exec["exec"]["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let plugin = format!("{} {}", exec["exec"]["command"], shlex::try_join(words).unwrap());
    let first = project.script(&format!("unset KOPS_STATE_STORE; {plugin}")).json();
    assert!(first["status"]["clientKeyData"].as_str().unwrap().contains("PRIVATE KEY"));
    // The second call needs no AWS, unless the kubeconfig has other authorities by then.
    let cut_off = format!("AWS_ENDPOINT_URL=http://127.0.0.1:1 {plugin}");
    assert_eq!(project.script(&cut_off).json(), first);
    let rotated =
        r#"KUBERNETES_EXEC_INFO='{"spec": {"cluster": {"certificate-authority-data": "bmV3"}}}'"#;
    assert_ne!(project.script(&format!("{rotated} {plugin}")).json(), first);
    assert_eq!(project.script("stat -c %a .kube/cache/kelson/* | uniq").stdout, "600\n");

    for wrong in
        ["--group dev", "--lifetime 1h", "--for ana --admin", "--for=", "--oidc --auth-plugin"]
    {
        assert!(project.fails(1, &format!("export kubeconfig NAME {wrong}")).contains("--help"));
    }
}
