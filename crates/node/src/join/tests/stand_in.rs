//! One loopback server that plays STS, EC2, IAM, S3 and the Kubernetes API for the join service.
//!
//! Its STS verifies SigV4, with code that shares nothing with the signer. STS, EC2 and IAM throttle.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_lc_rs::hmac;
use axum::extract::{Form, Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use kelson_protocol::Sha256;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use url::Url;

use crate::join::limits::TokenBucket;

pub(super) const ACCOUNT: &str = "111122223333";
pub(super) const BUCKET: &str = "state";

/// An instance, as EC2 will describe it.
#[derive(Clone)]
pub(super) struct FakeInstance {
    pub(super) id: &'static str,
    pub(super) cluster: &'static str,
    pub(super) group: &'static str,
    pub(super) profile: &'static str,
    pub(super) address: &'static str,
    pub(super) state: &'static str,
}

#[derive(Default)]
pub(super) struct FakeAccount {
    pub(super) machines: Vec<FakeInstance>,
    /// The role in each instance profile.
    pub(super) profiles: BTreeMap<&'static str, &'static str>,
    /// The session's ARN for each access key.
    pub(super) sessions: BTreeMap<String, String>,
    /// Kubernetes objects by name.
    pub(super) objects: BTreeMap<String, Value>,
    /// The state's objects by key.
    pub(super) files: BTreeMap<String, String>,
    /// What every answer of AWS takes.
    pub(super) latency: Duration,
    /// Whether EC2 fails every search, as it may while a zone is disrupted.
    pub(super) disrupted: bool,
    pub(super) sts: Meter<600, 600>,
    pub(super) ec2: Meter<100, 20>,
    /// AWS publishes no figure for IAM.
    pub(super) iam: Meter<10, 10>,
}

/// Counts calls, and throttles those beyond a burst and a rate a second.
pub(super) struct Meter<const BURST: u32, const RATE: u32> {
    bucket: TokenBucket,
    pub(super) calls: usize,
    throttled: usize,
}

impl<const BURST: u32, const RATE: u32> Default for Meter<BURST, RATE> {
    fn default() -> Self {
        Self { bucket: TokenBucket::new(BURST, RATE), calls: 0, throttled: 0 }
    }
}

impl<const BURST: u32, const RATE: u32> fmt::Display for Meter<BURST, RATE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} throttled)", self.calls, self.throttled)
    }
}

impl<const BURST: u32, const RATE: u32> Meter<BURST, RATE> {
    fn throttles(&mut self) -> bool {
        let throttles = !self.bucket.try_take();
        self.calls += 1;
        self.throttled += usize::from(throttles);
        throttles
    }
}

type Shared = State<Arc<Mutex<FakeAccount>>>;
type Parameters = BTreeMap<String, String>;

pub(super) fn secret_of(access_key: &str) -> String {
    format!("secret-of-{access_key}")
}

/// Starts the server, and returns its URL.
pub(super) async fn serve(account: Arc<Mutex<FakeAccount>>) -> Url {
    let routes = Router::new()
        .route("/", get(sts).post(ec2_or_iam))
        .route(&format!("/{BUCKET}/{{*key}}"), get(get_object).put(put_object))
        .route(&format!("/{BUCKET}/"), get(list_objects))
        .route_layer(middleware::from_fn_with_state(account.clone(), delay))
        .route("/readyz", get("ok"))
        .route("/api/v1/nodes", post(create))
        .route("/api/v1/namespaces/kube-system/configmaps", post(create))
        .route("/api/v1/namespaces/kube-system/configmaps/{name}", get(read))
        .with_state(account);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url.parse().unwrap()
}

async fn delay(account: Shared, request: Request, next: Next) -> Response {
    let latency = account.lock().unwrap().latency;
    tokio::time::sleep(latency).await;
    next.run(request).await
}

fn error(status: StatusCode, code: &str) -> Response {
    (status, format!("<Error><Code>{code}</Code></Error>")).into_response()
}

fn sts_error(status: StatusCode, code: &str) -> Response {
    let error = format!("<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>");
    (status, error).into_response()
}

async fn sts(account: Shared, headers: HeaderMap, Query(query): Query<Parameters>) -> Response {
    let mut account = account.lock().unwrap();
    if account.sts.throttles() {
        return sts_error(StatusCode::BAD_REQUEST, "Throttling");
    }
    let (access_key, scope) = query["X-Amz-Credential"].split_once('/').unwrap();
    if query["X-Amz-Signature"] == signature(&query, &headers, &secret_of(access_key), scope) {
        format!(
            "<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>{}</Arn>\
             </GetCallerIdentityResult></GetCallerIdentityResponse>",
            account.sessions[access_key]
        )
        .into_response()
    } else {
        sts_error(StatusCode::FORBIDDEN, "SignatureDoesNotMatch")
    }
}

fn signature(query: &Parameters, headers: &HeaderMap, secret: &str, scope: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let parameters = query.iter().filter(|(name, _)| *name != "X-Amz-Signature");
    let parameters: Vec<_> = parameters
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)))
        .collect();
    let signed = &query["X-Amz-SignedHeaders"];
    let lines: Vec<_> = signed
        .split(';')
        .map(|name| format!("{name}:{}\n", headers[name].to_str().unwrap()))
        .collect();
    let request = format!(
        "GET\n/\n{}\n{}\n{signed}\n{}",
        parameters.join("&"),
        lines.concat(),
        Sha256::of("")
    );
    let text =
        format!("AWS4-HMAC-SHA256\n{}\n{scope}\n{}", query["X-Amz-Date"], Sha256::of(request));

    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    data_encoding::HEXLOWER
        .encode(&mac(scope.split('/').fold(format!("AWS4{secret}").into(), mac), &text))
}

async fn ec2_or_iam(account: Shared, Form(form): Form<Parameters>) -> Response {
    let mut account = account.lock().unwrap();
    if let Some(profile) = form.get("InstanceProfileName") {
        if account.iam.throttles() {
            return error(StatusCode::BAD_REQUEST, "Throttling");
        }
        return format!(
            "<GetInstanceProfileResponse><GetInstanceProfileResult><InstanceProfile><Roles><member>\
             <RoleName>{}</RoleName></member></Roles></InstanceProfile></GetInstanceProfileResult>\
             </GetInstanceProfileResponse>",
            account.profiles[profile.as_str()]
        )
        .into_response();
    }
    if account.ec2.throttles() {
        return error(StatusCode::SERVICE_UNAVAILABLE, "RequestLimitExceeded");
    }
    if form.get("InstanceType.1").is_some_and(|kind| kind == "t3.medium") {
        return "<DescribeInstanceTypesResponse><instanceTypeSet><item><networkInfo>\
                <maximumNetworkInterfaces>3</maximumNetworkInterfaces>\
                <ipv4AddressesPerInterface>6</ipv4AddressesPerInterface>\
                </networkInfo></item></instanceTypeSet></DescribeInstanceTypesResponse>"
            .into_response();
    }
    if account.disrupted && form.contains_key("Filter.1.Name") {
        return error(StatusCode::SERVICE_UNAVAILABLE, "Unavailable");
    }
    let is_id = |name: &str| name.starts_with("Filter.1.Value.") || name.starts_with("InstanceId.");
    let values = form.iter().filter(|(name, _)| is_id(name));
    let ids: BTreeSet<_> = values.map(|(_, id)| id.as_str()).collect();
    let found = account.machines.iter().filter(|machine| ids.contains(machine.id));
    let items = found.map(|FakeInstance { id, cluster, group, profile, address, state }| {
        format!(
            "<item><instancesSet><item><instanceId>{id}</instanceId><instanceType>t3.medium</instanceType>\
             <instanceState><name>{state}</name></instanceState><privateIpAddress>{address}</privateIpAddress>\
             <placement><availabilityZone>us-east-2a</availabilityZone></placement>\
             <iamInstanceProfile><arn>arn:aws:iam::{ACCOUNT}:instance-profile/path/{profile}</arn></iamInstanceProfile>\
             <tagSet><item><key>KubernetesCluster</key><value>{cluster}</value></item>\
             <item><key>kops.k8s.io/instancegroup</key><value>{group}</value></item></tagSet>\
             </item></instancesSet></item>"
        )
    });
    format!(
        "<DescribeInstancesResponse><reservationSet>{}</reservationSet></DescribeInstancesResponse>",
        items.collect::<Vec<_>>().concat()
    )
    .into_response()
}

async fn get_object(account: Shared, Path(key): Path<String>) -> Response {
    let file = account.lock().unwrap().files.get(&key).cloned();
    file.map_or_else(|| error(StatusCode::NOT_FOUND, "NoSuchKey"), IntoResponse::into_response)
}

/// The seals are looked for by their whole keys.
async fn list_objects(account: Shared, Query(query): Query<HashMap<String, String>>) -> String {
    let key = &query["prefix"];
    let is_there = account.lock().unwrap().files.contains_key(key);
    let contents =
        if is_there { format!("<Contents><Key>{key}</Key></Contents>") } else { String::new() };
    format!("<ListBucketResult>{contents}</ListBucketResult>")
}

async fn put_object(account: Shared, Path(key): Path<String>, body: String) {
    account.lock().unwrap().files.insert(key, body);
}

async fn create(account: Shared, Json(object): Json<Value>) -> (StatusCode, Json<Value>) {
    let (objects, name) =
        (&mut account.lock().unwrap().objects, object["metadata"]["name"].as_str().unwrap());
    if objects.contains_key(name) {
        return (
            StatusCode::CONFLICT,
            Json(json!({"status": "Failure", "reason": "AlreadyExists", "code": 409})),
        );
    }
    objects.insert(name.to_owned(), object.clone());
    (StatusCode::CREATED, Json(object))
}

async fn read(account: Shared, Path(name): Path<String>) -> Json<Value> {
    Json(account.lock().unwrap().objects[&name].clone())
}
