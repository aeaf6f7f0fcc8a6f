//! Every component has its own credentials, and add-ons follow the manifest.

use std::collections::BTreeSet;

use kelson_sandbox::{STATE_BUCKET, TEST_IMAGE};
use serde_json::{Value, json};

use crate::harness::{HA, Rig, eventually};

const CLUSTER: &str = "ha.k8s.local";
const BUCKET: &str = "application-data";

const PERMISSIONS: &str = r#"
    serviceAccountExternalPermissions:
      - name: reader
        namespace: apps
        aws:
          inlinePolicy: |
            [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::application-data/reports/*"}]
"#;

const REQUEST: &str = "
---
apiVersion: cloudcredential.openshift.io/v1
kind: CredentialsRequest
metadata: {name: registry, namespace: openshift-cloud-credential-operator}
spec:
  secretRef: {name: cloud-credentials, namespace: apps}
  serviceAccountNames: [registry]
  providerSpec:
    apiVersion: cloudcredential.openshift.io/v1
    kind: AWSProviderSpec
    statementEntries:
      - {effect: Allow, action: [s3:GetObject], resource: 'arn:aws:s3:::application-data/images/*'}
";

const ACCOUNTS: &str = "
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: reader, namespace: apps}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: registry, namespace: apps}}
";

const NOTE: &str = "
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: apps}}
";

/// Exchanges the pod's token for the role `$1`, or for the Secret's, and prints the status of
/// reading each of two objects and of writing one. curl is the machine's, for its signatures.
const CALL_AWS: &str = r#"
    role=${1:-$(sed -n 's/^role_arn = //p' /aws/credentials)}
    token=$(cat "$(sed -n 's/^web_identity_token_file = //p' /aws/credentials)")
    answer=$(chroot /host curl -sS "$STS" -d Action=AssumeRoleWithWebIdentity -d Version=2011-06-15 \
        -d RoleSessionName=pod --data-urlencode "RoleArn=$role" -d "WebIdentityToken=$token$2")
    field() { echo "$answer" | sed -n "s|.*<$1>\(.*\)</$1>.*|\1|p"; }
    [ -n "$(field AccessKeyId)" ] || { field Code; exit; }
    for call in "GET reports/a" "GET images/a" "PUT reports/b"; do
        chroot /host curl -sS -o /dev/null -w '%{http_code} ' --aws-sigv4 aws:amz:us-east-2:s3 \
            --user "$(field AccessKeyId):$(field SecretAccessKey)" -H "x-amz-security-token: $(field SessionToken)" \
            -X "${call% *}" "$S3/application-data/${call#* }"
    done"#;

#[tokio::test]
#[ignore = "cargo xtask soak"]
async fn pods_have_their_own_roles_and_charts_follow_the_manifest() {
    let Some(rig) = Rig::with_machines("us-east-2").await else { return };
    let everything = format!("{ACCOUNTS}{REQUEST}{NOTE}");
    rig.apply(&manifest(Some(chart(1)), &everything)).await;
    assert_eq!(greeting(&rig).await.unwrap(), "1 v1");

    machines_have_only_what_boot_needs(&rig).await;
    pods_get_what_was_asked_for(&rig).await;
    a_patch_comes_and_goes(&rig).await;
    an_upgrade_outlives_its_leader(&rig, &manifest(Some(chart(2)), &everything)).await;

    let mut broken = chart(2);
    broken["files"]["templates/broken.yaml"] = r#"{{ fail "out of cheese" }}"#.into();
    publish(&rig, &manifest(Some(broken), &everything)).await;
    eventually("validate names the failing add-on", async || {
        let ended = rig.kelson(&format!("validate cluster {CLUSTER}")).end().await;
        let said = ended.stdout + &ended.stderr;
        let named = said.contains("add-on greeter failed") && said.contains("out of cheese");
        if named && ended.status == 1 { Ok(()) } else { Err(said) }
    })
    .await;

    let ecr = "\n  iam:\n    allowContainerRegistry: true\n";
    publish(&rig, &manifest(None, ACCOUNTS).replacen("\n  iam:\n", ecr, 1)).await;
    eventually("what left the manifest has left the cluster", async || {
        let names = "secret/cloud-credentials configmap/note configmap/greeting";
        let objects = rig.kubectl(&format!("get -n apps --ignore-not-found -o name {names}"));
        let revisions = rig.kubectl("get secrets -n apps -l owner=helm -o name");
        let left = objects.attempt().await? + &revisions.attempt().await?;
        if left.is_empty() { Ok(()) } else { Err(left) }
    })
    .await;
    rig.kubectl("get -n apps serviceaccount/reader").ok().await;
    let iam = aws_sdk_iam::Client::new(&rig.aws);
    let role =
        iam.get_role().role_name(format!("cloud-credentials.apps.sa.{CLUSTER}")).send().await;
    assert!(role.unwrap_err().into_service_error().is_no_such_entity_exception());
    a_new_worker_has_registry_logins(&rig).await;
}

async fn a_new_worker_has_registry_logins(rig: &Rig) {
    let login = r#"{"auths": {"registry.example.com": {"auth": "dXNlcjpwYXNz"}}}"#;
    rig.write("config.json", login);
    rig.kelson(&format!("create secret dockerconfig --name {CLUSTER} -f config.json")).ok().await;
    let old = rig.instance("workers").await;
    rig.terminate(&old).await;

    let worker = eventually("the new worker's kubelet runs", async || {
        let mut workers = rig.machines("workers").await.into_iter().map(|machine| machine.instance);
        let new = workers.find(|worker| *worker != old).ok_or("no new worker")?;
        rig.kubectl(&format!("wait --for=condition=Ready node/{new}")).attempt().await.map(|_| new)
    })
    .await;
    assert_eq!(rig.shell(&worker, "cat /var/lib/kubelet/config.json").ok().await, login);
    let ask = r#"
        grep -aq image-credential-provider-config "/proc/$(pidof kubelet)/cmdline"
        echo '{"image": "123456789012.dkr.ecr.us-east-2.amazonaws.com/app"}' |
            systemd-run --quiet --pipe /opt/kelson/bin/kelson-agent credential-provider"#;
    assert!(rig.shell(&worker, ask).ok().await.contains(r#""username":"AWS""#));
}

/// The example with one worker, a service account's role, the chart and further `documents`.
fn manifest(chart: Option<Value>, documents: &str) -> String {
    let annotations: Value =
        chart.map(|chart| ("kelson/addon.greeter", chart.to_string())).into_iter().collect();
    let cluster = HA
        .replacen("metadata:\n", &format!("metadata:\n  annotations: {annotations}\n"), 1)
        .replacen("\n  iam:\n", &format!("\n  iam:{PERMISSIONS}"), 1)
        .replacen("minSize: 3", "minSize: 1", 1);
    cluster + documents
}

/// A chart whose values and CRD change with its `version`. While the ConfigMap `hold` exists,
/// an upgrade renders a hook that never ends.
fn chart(version: u32) -> Value {
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "greeters.example.com", "labels": {"edition": format!("v{version}")}},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Greeter", "plural": "greeters"},
            "versions": [
                {
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": {"type": "object"}},
                },
            ],
        },
    });
    let hook = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "hold", "annotations": {"helm.sh/hook": "pre-upgrade"}},
        "spec": {
            "suspend": true,
            "template": {
                "spec": {
                    "restartPolicy": "Never",
                    "containers": [{"name": "none", "image": TEST_IMAGE}],
                },
            },
        },
    });
    json!({
        "namespace": "apps",
        "values": {"text": version.to_string()},
        "files": {
            "Chart.yaml": format!("apiVersion: v2\nname: greeter\nversion: {version}.0.0"),
            "crds/greeters.yaml": definition.to_string(),
            "templates/greeter.yaml": "apiVersion: example.com/v1\nkind: Greeter\nmetadata: {name: first}",
            "templates/greeting.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: greeting}\ndata:\n  text: {{ quote .Values.text }}",
            "templates/hook.yaml": format!("{{{{ if lookup \"v1\" \"ConfigMap\" \"apps\" \"hold\" }}}}\n{hook}\n{{{{ end }}}}"),
        },
    })
}

/// The chart's value and its CRD's edition, as the cluster has them.
async fn greeting(rig: &Rig) -> Result<String, String> {
    let text =
        rig.kubectl("get -n apps configmap/greeting -o jsonpath={.data.text}").attempt().await?;
    let edition =
        rig.kubectl("get crd/greeters.example.com -o jsonpath={.metadata.labels.edition}");
    Ok(format!("{text} {}", edition.attempt().await?))
}

/// Applies `manifest` without waiting for the cluster to follow.
async fn publish(rig: &Rig, manifest: &str) {
    rig.write("cluster.yaml", manifest);
    assert!(rig.kelson("plan -f cluster.yaml").ok().await.contains("addon-greeter"));
    rig.kelson("apply -f cluster.yaml --yes --wait 0").ok().await;
}

async fn machines_have_only_what_boot_needs(rig: &Rig) {
    assert_eq!(rig.denials().await, [""; 0]);
    let iam = aws_sdk_iam::Client::new(&rig.aws);
    for (role, inline) in [("nodes", 0), ("masters", 1)] {
        let role = format!("{role}.{CLUSTER}");
        assert_eq!(
            iam.list_role_policies().role_name(&role).send().await.unwrap().policy_names.len(),
            inline
        );
        assert_eq!(
            iam.list_attached_role_policies()
                .role_name(&role)
                .send()
                .await
                .unwrap()
                .attached_policies(),
            []
        );
    }
    assert_eq!(
        iam.list_users()
            .send()
            .await
            .unwrap()
            .users
            .iter()
            .filter(|user| user.user_name != "operator")
            .count(),
        0
    );

    let roles: Value =
        serde_json::from_str(&rig.kelson(&format!("get permissions {CLUSTER} -o json")).ok().await)
            .unwrap();
    let control_plane = roles["roles"]
        .as_array()
        .unwrap()
        .iter()
        .find(|role| role["name"] == format!("masters.{CLUSTER}"));
    let policy =
        kelson_iam::policy::Policy::parse(&control_plane.unwrap()["policy"].to_string()).unwrap();
    let actions: BTreeSet<_> =
        policy.statements.iter().flat_map(|statement| &statement.actions.items).collect();
    assert!(actions.len() <= 8, "{actions:?}");
    assert!(
        actions.iter().all(|action| !action.starts_with("route53") && !action.contains('*')),
        "{actions:?}"
    );
}

async fn pods_get_what_was_asked_for(rig: &Rig) {
    let s3 = aws_sdk_s3::Client::new(&rig.aws);
    let region = aws_sdk_s3::types::CreateBucketConfiguration::builder()
        .location_constraint("us-east-2".into());
    s3.create_bucket()
        .bucket(BUCKET)
        .create_bucket_configuration(region.build())
        .send()
        .await
        .unwrap();
    for key in ["reports/a", "images/a"] {
        s3.put_object().bucket(BUCKET).key(key).body(b"text".to_vec().into()).send().await.unwrap();
    }
    let worker = rig.instance("workers").await;
    let machine = rig.shell(&worker, "systemctl show-environment").ok().await;
    for (account, audience) in
        [("reader", "amazonaws.com"), ("registry", "openshift"), ("default", "amazonaws.com")]
    {
        rig.kubectl("apply -n apps -f -")
            .stdin(&pod(account, audience, &machine).to_string())
            .ok()
            .await;
    }
    rig.kubectl("wait -n apps --for=condition=Ready pod --all --timeout=3m").ok().await;

    let reader = format!("arn:aws:iam::123456789012:role/reader.apps.sa.{CLUSTER}");
    let call = async |pod: &str, role: &str, tampering: &str| {
        let exec = format!("exec -i -n apps {pod} -- sh -s '{role}' '{tampering}'");
        let run = async || rig.kubectl(&exec).stdin(CALL_AWS).attempt().await;
        eventually("the pod runs the script", run).await.trim().to_owned()
    };
    assert_eq!(call("reader", &reader, "").await, "200 403 403");
    assert_eq!(call("registry", "", "").await, "403 200 403");
    assert_eq!(call("default", &reader, "").await, "AccessDenied");
    assert_eq!(call("default", "", "").await, "AccessDenied");
    assert_eq!(call("reader", "", "").await, "AccessDenied");
    assert_eq!(call("reader", &reader, "AAAA").await, "InvalidIdentityToken");
}

/// A pod of `account` with its token and the request's Secret, and the endpoints of `machine`.
fn pod(account: &str, audience: &str, machine: &str) -> Value {
    let endpoint = |name: &str| machine.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let token = json!({"serviceAccountToken": {"audience": audience, "path": "token"}});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": account},
        "spec": {
            "serviceAccountName": account,
            "containers": [{
                "name": "main",
                "image": TEST_IMAGE,
                "command": ["sleep", "3600"],
                "env": [
                    {"name": "STS", "value": endpoint("AWS_ENDPOINT_URL=")},
                    {"name": "S3", "value": endpoint("AWS_ENDPOINT_URL_S3=")},
                ],
                "volumeMounts": [
                    {"name": "token", "mountPath": "/var/run/secrets/openshift/serviceaccount"},
                    {"name": "secret", "mountPath": "/aws"},
                    {"name": "host", "mountPath": "/host", "readOnly": true},
                ],
            }],
            "volumes": [
                {"name": "token", "projected": {"sources": [token]}},
                {"name": "secret", "secret": {"secretName": "cloud-credentials"}},
                {"name": "host", "hostPath": {"path": "/"}},
            ],
        },
    })
}

/// The add-ons that call AWS all need images, so this publishes a document like theirs by hand.
async fn a_patch_comes_and_goes(rig: &Rig) {
    let workload = |spec: Value| {
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "caller"},
            "spec": spec,
        })
    };
    let labels = json!({"app": "caller"});
    let container = json!({"name": "main", "image": TEST_IMAGE, "env": [{"name": "CHARTS"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let deployment = workload(json!({
        "replicas": 0,
        "selector": {"matchLabels": labels},
        "template": template,
    }));
    let files = json!({
        "Chart.yaml": "{apiVersion: v2, name: caller, version: 1.0.0}",
        "templates/caller.yaml": deployment.to_string(),
    });
    let patch = workload(json!({
        "template": {"spec": {"containers": [{"name": "main", "env": [{"name": "KELSONS"}]}]}},
    }));

    let (s3, key) =
        (aws_sdk_s3::Client::new(&rig.aws), format!("{CLUSTER}/kelson/addons/caller.json"));
    for (patches, expected) in [(json!([patch]), "CHARTS KELSONS"), (json!([]), "CHARTS")] {
        let release = json!({"chart": {"files": files}, "values": {}, "patches": patches});
        let document =
            json!({"name": "caller", "namespace": "default", "release": release}).to_string();
        s3.put_object()
            .bucket(STATE_BUCKET)
            .key(&key)
            .body(document.into_bytes().into())
            .send()
            .await
            .unwrap();
        eventually("the container has the variables of chart and patch", async || {
            let names =
                rig.kubectl("get deployment/caller -o jsonpath={..env[*].name}").attempt().await?;
            if names == expected { Ok(()) } else { Err(names) }
        })
        .await;
    }
    s3.delete_object().bucket(STATE_BUCKET).key(&key).send().await.unwrap();
}

async fn an_upgrade_outlives_its_leader(rig: &Rig, upgraded: &str) {
    let leader = || {
        rig.kubectl("get lease -n kube-system kelson-leader -o jsonpath={.spec.holderIdentity}")
            .ok()
    };
    let revisions = || {
        rig.kubectl("get secrets -n apps -l owner=helm -o jsonpath={..metadata.labels.status}").ok()
    };
    rig.kubectl("create -n apps configmap hold").ok().await;
    publish(rig, upgraded).await;
    eventually("Helm waits for the hook", async || {
        rig.kubectl("get -n apps job/hold").attempt().await
    })
    .await;
    assert_eq!(revisions().await, "deployed pending-upgrade");
    rig.kubectl("delete -n apps configmap/hold").ok().await;

    let first = leader().await;
    rig.shell(&first, "systemctl kill --signal=KILL kelson-agent; systemctl stop kelson-agent")
        .ok()
        .await;
    eventually("the next leader finishes the upgrade", async || match revisions().await {
        done if done == "superseded deployed" => Ok(()),
        other => Err(other),
    })
    .await;
    assert_eq!(greeting(rig).await.unwrap(), "2 v2");
    assert_ne!(leader().await, first);
    rig.shell(&first, "systemctl start --no-block kelson-agent").ok().await;
}
