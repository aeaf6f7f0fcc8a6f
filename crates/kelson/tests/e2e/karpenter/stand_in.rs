//! A stand-in for Karpenter, whose own image the sandbox cannot pull.
//!
//! Its chart places a pod as the values say, and the pod does nothing. For as long as that runs, a
//! loop here launches, registers and replaces machines, with the role that the pod was given.

use std::convert::Infallible;
use std::time::Duration;

use aws_sdk_ec2::config::Credentials;
use kelson_protocol::Sha256;
use kelson_sandbox::TEST_IMAGE;
use serde_json::{Value, json};

use super::NAME;
use super::launch::{items, launch, text};
use crate::harness::Rig;

const POOL: &str = "karpenter.sh/nodepool";
const POOL_HASH: &str = "karpenter.sh/nodepool-hash";

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: karpenter}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app.kubernetes.io/name: karpenter}}
  template:
    metadata: {labels: {app.kubernetes.io/name: karpenter}}
    spec:
      serviceAccountName: karpenter
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 1
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers: [{name: controller, image: IMAGE, command: [sleep, '86400']}]
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: karpenter}}
";

/// The text of the annotation `kelson/addon.karpenter`.
pub(super) fn chart() -> String {
    let definition = |group: &str, kind: &str, plural: &str| {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        let names = json!({"kind": kind, "plural": plural});
        let whole = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Cluster", "names": names, "versions": [version]},
        });
        whole.to_string()
    };
    let files = json!({
        "Chart.yaml": "apiVersion: v2\nname: karpenter\nversion: 0.0.1",
        "crds/classes.yaml": definition("karpenter.k8s.aws", "EC2NodeClass", "ec2nodeclasses"),
        "crds/pools.yaml": definition("karpenter.sh", "NodePool", "nodepools"),
        "crds/claims.yaml": definition("karpenter.sh", "NodeClaim", "nodeclaims"),
        "templates/deployment.yaml": DEPLOYMENT.replace("IMAGE", TEST_IMAGE),
    });
    json!({"files": files}).to_string()
}

pub(super) async fn run(rig: &Rig) -> Infallible {
    loop {
        // The API comes and goes.
        if let Ok(look) = Look::at(rig).await {
            look.reconcile().await.ok();
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

/// EC2 as the controller's `pod` sees it: with its token, for the role that its variables name.
pub(super) async fn ec2_of(rig: &Rig, pod: &Value) -> Result<aws_sdk_ec2::Client, String> {
    let mut variables = items(&pod["spec"]["containers"][0]["env"]);
    let role = variables.find(|it| it["name"] == "AWS_ROLE_ARN").ok_or("it has no role yet")?;
    let token = rig.kubectl("create token karpenter -n kube-system --audience amazonaws.com");
    let session = (aws_sdk_sts::Client::new(&rig.aws).assume_role_with_web_identity())
        .role_arn(text(&role["value"]))
        .role_session_name("karpenter")
        .web_identity_token(token.attempt().await?.trim());
    let keys = session.send().await.unwrap().credentials.unwrap();
    let keys = Credentials::new(
        keys.access_key_id,
        keys.secret_access_key,
        Some(keys.session_token),
        None,
        "pod",
    );
    let config = aws_sdk_ec2::config::Builder::from(&rig.aws).credentials_provider(keys);
    Ok(aws_sdk_ec2::Client::from_conf(config.build()))
}

/// One look at the cluster, while the controller's pod runs.
struct Look<'a> {
    rig: &'a Rig,
    objects: Value,
    controller: Value,
}

impl<'a> Look<'a> {
    async fn at(rig: &'a Rig) -> Result<Self, String> {
        let all =
            "get -A -o json --request-timeout 5s ec2nodeclasses,nodepools,nodeclaims,nodes,pods";
        let objects: Value = serde_json::from_str(&rig.kubectl(all).attempt().await?).unwrap();
        let controller = items(&objects["items"]).find(|it| {
            it["metadata"]["labels"]["app.kubernetes.io/name"] == "karpenter"
                && it["metadata"]["deletionTimestamp"].is_null()
                && it["status"]["phase"] == "Running"
        });
        Ok(Self { rig, controller: controller.ok_or("it does not run")?.clone(), objects })
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Value> + Clone {
        items(&self.objects["items"]).filter(move |object| object["kind"] == kind)
    }

    fn named(&self, kind: &str, wanted: &str) -> Option<&Value> {
        self.all(kind).find(|object| name(object) == wanted)
    }

    async fn reconcile(&self) -> Result<(), String> {
        let running = self.rig.machines("").await;
        for pool in self.all("NodePool") {
            let Some(class) = self.named("EC2NodeClass", name(pool)) else { continue };
            if !holds(pool, "Ready") {
                self.patch("nodepool", name(pool), &condition("Ready", "Ready")).await?;
            }
            let hash = Sha256::of(json!([class["spec"], pool["spec"]["template"]]).to_string())
                .to_string();
            let claims =
                self.all("NodeClaim").filter(|it| it["metadata"]["labels"][POOL] == name(pool));
            let (current, drifted): (Vec<_>, Vec<_>) =
                claims.clone().partition(|it| it["metadata"]["annotations"][POOL_HASH] == hash);
            for claim in claims {
                self.register(claim).await?;
                let has_joined = claim["status"]["nodeName"].is_string();
                if has_joined && running.iter().all(|machine| machine.instance != name(claim)) {
                    self.rig
                        .kubectl(&format!("delete nodeclaim {}", name(claim)))
                        .attempt()
                        .await?;
                }
            }
            let is_ready = |claim: &&Value| {
                self.named("Node", name(claim)).is_some_and(|it| holds(it, "Ready"))
            };
            if current.len() < self.wanted(pool) {
                self.launch(class, pool, &hash).await?;
            } else if let Some(old) = drifted.first().filter(|_| current.iter().all(is_ready)) {
                self.retire(name(old)).await?;
            }
        }
        Ok(())
    }

    /// A dynamic pool has one machine if any pod selects its group.
    fn wanted(&self, pool: &Value) -> usize {
        let selects =
            |pod: &Value| pod["spec"]["nodeSelector"]["kops.k8s.io/instancegroup"] == name(pool);
        let replicas = pool["spec"]["replicas"].as_u64().map(|it| it.try_into().unwrap());
        replicas.unwrap_or_else(|| self.all("Pod").any(selects).into())
    }

    /// A claim has the name of its instance, and so of its Node.
    async fn launch(&self, class: &Value, pool: &Value, hash: &str) -> Result<(), String> {
        let id = launch(&ec2_of(self.rig, &self.controller).await?, NAME, class, pool).await;
        let (api, metadata) = (&pool["apiVersion"], &pool["metadata"]);
        let owner = json!({"apiVersion": api, "kind": "NodePool", "name": name(pool), "uid": metadata["uid"]});
        let claim = json!({
            "apiVersion": api,
            "kind": "NodeClaim",
            "metadata": {
                "name": id,
                "labels": {POOL: name(pool)},
                "annotations": {POOL_HASH: hash},
                "ownerReferences": [owner],
            },
            "spec": {"nodeClassRef": pool["spec"]["template"]["spec"]["nodeClassRef"]},
            "status": {"providerID": format!("aws:///zone/{id}")},
        });
        self.rig.kubectl("create -f -").stdin(&claim.to_string()).attempt().await.map(drop)
    }

    /// Unlike Karpenter, this gives the Node none of the pool's labels and taints, so those that it
    /// has are kelson's.
    async fn register(&self, claim: &Value) -> Result<(), String> {
        let taints =
            self.named("Node", name(claim)).into_iter().flat_map(|it| items(&it["spec"]["taints"]));
        if taints.clone().any(|taint| taint["key"] == "karpenter.sh/unregistered") {
            let lift = format!("taint node {} karpenter.sh/unregistered:NoExecute-", name(claim));
            self.patch("nodeclaim", name(claim), &json!({"status": {"nodeName": name(claim)}}))
                .await?;
            self.rig.kubectl(&lift).attempt().await?;
            self.patch(
                "node",
                name(claim),
                &json!({"metadata": {"labels": claim["metadata"]["labels"]}}),
            )
            .await?;
        }
        Ok(())
    }

    async fn retire(&self, id: &str) -> Result<(), String> {
        self.patch("nodeclaim", id, &condition("Drifted", "NodePoolDrifted")).await?;
        self.rig.kubectl(&format!("drain {id} --ignore-daemonsets --timeout 1m")).attempt().await?;
        let ec2 = ec2_of(self.rig, &self.controller).await?;
        ec2.terminate_instances().instance_ids(id).send().await.unwrap();
        self.rig.kubectl(&format!("delete nodeclaim {id}")).attempt().await.map(drop)
    }

    async fn patch(&self, kind: &str, name: &str, patch: &Value) -> Result<(), String> {
        self.rig
            .kubectl(&format!("patch {kind} {name} --type merge -p '{patch}'"))
            .attempt()
            .await
            .map(drop)
    }
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn holds(object: &Value, condition: &str) -> bool {
    items(&object["status"]["conditions"])
        .any(|it| it["type"] == condition && it["status"] == "True")
}

fn condition(name: &str, reason: &str) -> Value {
    json!({"status": {"conditions": [{"type": name, "status": "True", "reason": reason}]}})
}
