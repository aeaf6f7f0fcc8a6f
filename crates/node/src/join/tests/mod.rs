//! The real client against the real service, over TLS. Each test changes one thing about a worker
//! that would be admitted.

mod crowd;
mod limits;
mod stand_in;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use jiff::Timestamp;
use kelson_protocol::Sha256;
use kelson_protocol::join::{Admission, Refusal, Request, node_user, route};
use kelson_protocol::pki::{Keys, PrivateKey};
use kelson_protocol::state::Location;
use serde_json::json;
use url::Url;

use self::stand_in::{ACCOUNT, FakeAccount, FakeInstance};
use super::client::{self, Requester};
use super::standalone::{self, StandaloneService};
use crate::aws::Aws;

const CLUSTER: &str = "one.example.com";
const REGION: &str = "us-east-2";
const WORKER: FakeInstance = FakeInstance {
    id: "i-0123456789abcdef0",
    cluster: CLUSTER,
    group: "nodes",
    profile: "nodes-profile",
    address: "127.0.0.1",
    state: "running",
};
const ROLE: &str = "nodes-role";

static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys::generate(Timestamp::now()).unwrap());

/// A join service, and an account in which `machine` is the only instance.
struct Cluster {
    account: Arc<Mutex<FakeAccount>>,
    endpoint: Url,
    service: SocketAddr,
    key: PrivateKey,
}

impl Cluster {
    async fn with(machine: FakeInstance) -> Self {
        let profiles = [("own-profile", "own-role")].into();
        let account = Arc::new(Mutex::new(FakeAccount {
            machines: vec![machine],
            profiles,
            ..FakeAccount::default()
        }));
        let endpoint = stand_in::serve(account.clone()).await;
        Self {
            account,
            service: serve(&endpoint).await,
            endpoint,
            key: PrivateKey::generate().unwrap(),
        }
    }

    fn session(&self, role: &str) -> Aws {
        session(&self.account, &self.endpoint, role, WORKER.id)
    }

    fn requester<'a>(&'a self, aws: &'a Aws) -> Requester<'a> {
        Requester {
            aws,
            cluster: CLUSTER,
            instance: WORKER.id,
            key: &self.key,
            config: Sha256::of(""),
            keys: 0,
        }
    }

    async fn request_as(&self, role: &str) -> Request {
        self.requester(&self.session(role)).request(SystemTime::now()).await.unwrap()
    }

    async fn join(&self, request: &Request) -> anyhow::Result<Admission> {
        Ok(client::send(&KEYS.cluster.certificate, &[self.service], route::JOIN, Some(request))
            .await?
            .json()
            .await?)
    }

    /// Why `request` is refused. A refusal must leave nothing behind.
    async fn refusal(&self, request: &Request) -> Refusal {
        let before = self.account.lock().unwrap().objects.clone();
        let refusal = self.join(request).await.unwrap_err().downcast().unwrap();
        assert_eq!(self.account.lock().unwrap().objects, before);
        refusal
    }
}

/// The address of a new join service, for which `endpoint` is AWS and the API server.
async fn serve(endpoint: &Url) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, service(endpoint).serve().await.unwrap()).into()
}

fn service(endpoint: &Url) -> StandaloneService {
    let taints = json!([{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]);
    let group = |kind, profile, role: Option<&str>| json!({"role": kind, "identity": {"profile": profile, "role": role}, "labels": {"team": "a"}, "taints": taints});
    let groups = json!({
        "nodes": group("node", WORKER.profile, Some(ROLE)),
        "own": group("node", "own-profile", None),
        "control-plane": group("control-plane", WORKER.profile, Some(ROLE)),
    });
    let roster = serde_json::from_value(
        json!({"kubernetes": "1.34.3", "groups": groups, "members": [], "api_names": []}),
    )
    .unwrap();
    let (endpoint, account) = (endpoint.clone(), ACCOUNT.into());
    StandaloneService {
        endpoint,
        account,
        state: location(),
        keys: KEYS.clone(),
        roster,
        vpc_addresses: false,
    }
}

fn location() -> Location {
    let (bucket, cluster) = (stand_in::BUCKET.into(), CLUSTER.into());
    Location { bucket, region: REGION.into(), prefix: String::new(), cluster }
}

/// AWS as a session of `role` that is named after `instance`.
fn session(account: &Mutex<FakeAccount>, endpoint: &Url, role: &str, instance: &str) -> Aws {
    let access_key = format!("{role}-{instance}");
    let arn = format!("arn:aws:sts::{ACCOUNT}:assumed-role/{role}/{instance}");
    account.lock().unwrap().sessions.insert(access_key.clone(), arn);
    let secret = stand_in::secret_of(&access_key);
    let credentials = Credentials::new(access_key, secret, Some("a/b+c=".into()), None, "test");
    standalone::aws(endpoint, REGION, credentials)
}

async fn refusal_of(machine: FakeInstance, role: &str) -> Refusal {
    let cluster = Cluster::with(machine).await;
    cluster.refusal(&cluster.request_as(role).await).await
}

#[tokio::test]
async fn a_worker_joins_while_another_zone_is_disrupted() {
    let cluster = Cluster::with(WORKER).await;
    cluster.account.lock().unwrap().disrupted = true;
    cluster.join(&cluster.request_as(ROLE).await).await.unwrap();
    assert!(cluster.account.lock().unwrap().objects.contains_key(WORKER.id));
}

#[tokio::test]
async fn a_worker_gets_its_certificates_and_its_node_and_may_renew() {
    let cluster = Cluster::with(WORKER).await;
    let admission = cluster.join(&cluster.request_as(ROLE).await).await.unwrap();

    let (_, pem) = x509_parser::pem::parse_x509_pem(admission.kubelet_client.as_bytes()).unwrap();
    let certificate = pem.parse_x509().unwrap();
    assert_eq!(
        certificate.subject().to_string(),
        format!("O=system:nodes, CN=system:node:{}", WORKER.id)
    );
    assert_eq!(
        Sha256::of(certificate.public_key().raw),
        cluster.key.public().unwrap().fingerprint()
    );

    let node = cluster.account.lock().unwrap().objects[WORKER.id].clone();
    assert_eq!(node["spec"]["providerID"], format!("aws:///us-east-2a/{}", WORKER.id));
    assert_eq!(node["spec"]["taints"][0]["key"], "dedicated");
    assert_eq!(node["metadata"]["labels"]["team"], "a");

    let renewed = cluster.join(&cluster.request_as(ROLE).await).await.unwrap();
    assert_ne!(renewed.kubelet_client, admission.kubelet_client);
}

#[tokio::test]
async fn a_worker_is_told_how_many_pods_have_addresses_if_they_take_the_vpcs() {
    let mut cluster = Cluster::with(WORKER).await;
    let request = cluster.request_as(ROLE).await;
    assert_eq!(cluster.join(&request).await.unwrap().max_pods, None);

    let service = StandaloneService { vpc_addresses: true, ..service(&cluster.endpoint) };
    cluster.service.set_port(service.serve().await.unwrap());
    assert_eq!(cluster.join(&request).await.unwrap().max_pods, Some(16));
}

#[tokio::test]
async fn a_profile_that_kelson_did_not_make_is_resolved_when_its_node_asks() {
    let cluster =
        Cluster::with(FakeInstance { group: "own", profile: "own-profile", ..WORKER }).await;
    assert!(matches!(
        cluster.refusal(&cluster.request_as(ROLE).await).await,
        Refusal::WrongRole { .. }
    ));
    cluster.join(&cluster.request_as("own-role").await).await.unwrap();
}

#[tokio::test]
async fn another_clusters_instance_is_refused() {
    let refusal = refusal_of(FakeInstance { cluster: "two.example.com", ..WORKER }, ROLE).await;
    assert_eq!(refusal, Refusal::OtherCluster { instance: WORKER.id.into() });
}

#[tokio::test]
async fn a_proof_made_for_another_cluster_is_refused() {
    let cluster = Cluster::with(WORKER).await;
    let aws = cluster.session(ROLE);
    let requester = Requester { cluster: "two.example.com", ..cluster.requester(&aws) };
    let refusal = cluster.refusal(&requester.request(SystemTime::now()).await.unwrap()).await;
    assert_eq!(refusal, Refusal::Unproven { code: "SignatureDoesNotMatch".into() });
}

#[tokio::test]
async fn a_wrong_role_is_refused() {
    let refusal = refusal_of(WORKER, "developers").await;
    assert_eq!(
        refusal,
        Refusal::WrongRole { role: "developers".into(), profile: WORKER.profile.into() }
    );
}

#[tokio::test]
async fn a_wrong_source_address_is_refused() {
    let refusal = refusal_of(FakeInstance { address: "172.20.0.9", ..WORKER }, ROLE).await;
    assert_eq!(
        refusal,
        Refusal::WrongAddress { from: [127, 0, 0, 1].into(), instance: WORKER.id.into() }
    );
}

#[tokio::test]
async fn an_instance_that_is_stopped_or_no_worker_is_refused() {
    assert!(matches!(
        refusal_of(FakeInstance { state: "stopped", ..WORKER }, ROLE).await,
        Refusal::NotRunning { .. }
    ));
    for group in ["control-plane", "unheard-of"] {
        assert_eq!(
            refusal_of(FakeInstance { group, ..WORKER }, ROLE).await,
            Refusal::UnknownGroup { group: group.into() }
        );
    }
}

#[tokio::test]
async fn an_expired_proof_is_refused_though_sts_would_honour_it() {
    let cluster = Cluster::with(WORKER).await;
    let then = SystemTime::now() - Duration::from_mins(6);
    let request = cluster.requester(&cluster.session(ROLE)).request(then).await.unwrap();
    assert!(matches!(cluster.refusal(&request).await, Refusal::Expired { .. }));
}

#[tokio::test]
async fn a_proof_that_comes_again_with_another_key_is_refused() {
    let cluster = Cluster::with(WORKER).await;
    let mut request = cluster.request_as(ROLE).await;
    cluster.join(&request).await.unwrap();
    request.signing_request =
        PrivateKey::generate().unwrap().request(&node_user(WORKER.id)).unwrap();
    assert_eq!(
        cluster.refusal(&request).await,
        Refusal::Unproven { code: "SignatureDoesNotMatch".into() }
    );
}

#[tokio::test]
async fn an_instance_that_comes_again_with_another_key_is_refused() {
    let mut cluster = Cluster::with(WORKER).await;
    cluster.join(&cluster.request_as(ROLE).await).await.unwrap();
    cluster.key = PrivateKey::generate().unwrap();
    let refusal = cluster.refusal(&cluster.request_as(ROLE).await).await;
    assert_eq!(refusal, Refusal::OtherKey { instance: WORKER.id.into() });
}

#[tokio::test]
async fn an_sts_url_on_a_foreign_host_is_refused_and_never_called() {
    let (cluster, foreign) = (Cluster::with(WORKER).await, Cluster::with(WORKER).await);
    let refusal = cluster.refusal(&foreign.request_as(ROLE).await).await;
    assert!(matches!(refusal, Refusal::ForeignHost { .. }));
    assert_eq!(foreign.account.lock().unwrap().sts.calls, 0);
}

#[tokio::test]
async fn a_request_for_another_nodes_name_is_refused() {
    let cluster = Cluster::with(WORKER).await;
    let name = node_user("i-0fedcba9876543210");
    let request = Request {
        signing_request: cluster.key.request(&name).unwrap(),
        ..cluster.request_as(ROLE).await
    };
    assert_eq!(
        cluster.refusal(&request).await,
        Refusal::WrongName { name, instance: WORKER.id.into() }
    );
}
