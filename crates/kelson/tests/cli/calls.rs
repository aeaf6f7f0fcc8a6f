//! Credentials, clocks, services that throttle or are down, and the number of calls.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use kelson_model::names::{instance_role, service_account_role};
use kelson_protocol::{Role, Sha256};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

use crate::project::{APPLY, ISSUER, Project, Ran};

const LIST: &str = "get clusters --state s3://state";

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

pub(crate) async fn serve(router: Router) -> String {
    let (listener, url) = listen().await;
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

/// An AWS that refuses every call, in S3's form and in the others', by a clock so far ahead.
async fn refusing(status: u16, code: &str, minutes: i64) -> String {
    let error = format!("<Error><Code>{code}</Code><Message>no</Message></Error>");
    serve(Router::new().fallback(async move |headers: HeaderMap| {
        let scope = headers["authorization"].to_str().unwrap();
        let body = match scope.split('/').nth(3) {
            Some("s3") => error,
            Some("ec2") => format!("<Response><Errors>{error}</Errors></Response>"),
            _ => format!("<ErrorResponse>{error}</ErrorResponse>"),
        };
        let date = Timestamp::now() + SignedDuration::from_mins(minutes);
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&date).unwrap();
        (StatusCode::from_u16(status).unwrap(), [("date", date)], body)
    }))
    .await
}

/// A way to `near` that leads to `far` instead, for the connections for which `is_diverted`.
async fn junction(
    near: &str,
    far: &str,
    is_diverted: impl Fn() -> bool + Send + 'static,
) -> String {
    let ((listener, url), ends) = (listen().await, [near, far].map(|it| it.replace("http://", "")));
    tokio::spawn(async move {
        loop {
            let mut client = listener.accept().await.unwrap().0;
            let mut server = TcpStream::connect(&ends[usize::from(is_diverted())]).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    url
}

/// An endpoint that closes each connection.
async fn down() -> String {
    let (listener, url) = listen().await;
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    url
}

fn ran(command: &mut Command) -> Ran {
    command.spawn().unwrap().into()
}

/// A command of a project with no account, whose every call goes to `endpoint`.
fn with_keys(project: &Project, args: &str, endpoint: &str) -> Command {
    let mut command = project.command(args);
    command.envs([("AWS_ACCESS_KEY_ID", "key"), ("AWS_SECRET_ACCESS_KEY", "secret")]);
    command.env("AWS_ENDPOINT_URL", endpoint);
    command
}

#[tokio::test(flavor = "multi_thread")]
async fn expired_credentials_and_a_wrong_clock_are_named_with_their_fix() {
    let project = Project::offline("refused");
    let (expired, early) = ("the credentials have expired", "clock is 20 minutes behind AWS's");
    let create = "create cluster NAME --zones us-east-2a --network-id vpc-1 --dry-run";
    for (args, (status, code, minutes), words, fix) in [
        (LIST, (400, "ExpiredToken", 0), expired, "hint: sign in again"),
        ("plan NAME --state s3://state", (400, "ExpiredToken", 0), expired, "hint: sign in again"),
        (LIST, (403, "RequestTimeTooSkewed", 20), early, "hint: set the clock"),
        (create, (400, "RequestExpired", 20), early, "hint: set the clock"),
    ] {
        let said = ran(&mut with_keys(&project, args, &refusing(status, code, minutes).await));
        assert!(said.stderr.contains(words) && said.stderr.contains(fix), "{args}: {said}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_credentials_of_aws_login_sign_the_calls() {
    const SESSION: &str = "arn:aws:iam::111122223333:user/operator";
    let (project, heard) = (Project::offline("login"), Arc::new(Mutex::new(HeaderMap::new())));
    let record = heard.clone();
    let s3 = serve(Router::new().fallback(async move |headers: HeaderMap| {
        *record.lock().unwrap() = headers;
        "<ListBucketResult/>"
    }))
    .await;
    let list = || ran(project.command(LIST).env("AWS_ENDPOINT_URL", &s3));
    project.write(".aws/config", format!("[default]\nlogin_session = {SESSION}\n"));
    let said = list();
    assert!(said.stderr.contains("hint: sign in with `aws login`"), "{said}");

    let token = json!({
        "accessToken": {
            "accessKeyId": "ASIALOGIN",
            "secretAccessKey": "secret",
            "sessionToken": "session",
            "accountId": "111122223333",
            "expiresAt": format!("{:.0}", Timestamp::now() + SignedDuration::from_hours(1)),
        },
        "tokenType": "aws_sigv4",
        "refreshToken": "unused",
        "clientId": "arn:aws:signin:::devtools/same-device",
        "dpopKey": "unused",
    });
    project.write(&format!(".aws/login/cache/{}.json", Sha256::of(SESSION)), token.to_string());
    let (said, headers) = (list(), heard.lock().unwrap());
    assert!(headers["authorization"].to_str().unwrap().contains("Credential=ASIALOGIN/"), "{said}");
    assert_eq!(headers["x-amz-security-token"], "session");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_profile_that_needs_a_code_is_told_how_to_give_one() {
    let (project, aws) = (Project::offline("mfa"), refusing(403, "AccessDenied", 0).await);
    project.write(
        ".aws/config",
        "[default]\nrole_arn = arn:aws:iam::111122223333:role/admin\nsource_profile = me\n\
         mfa_serial = arn:aws:iam::111122223333:mfa/me\n\
         [profile me]\naws_access_key_id = key\naws_secret_access_key = secret\n",
    );
    let endpoints = [("AWS_ENDPOINT_URL", &aws), ("AWS_ENDPOINT_URL_STS", &aws)];
    let said = ran(project.command(LIST).envs(endpoints));
    assert!(said.stderr.contains("aws configure export-credentials"), "{said}");
    // What that exports comes before the profile.
    let said = ran(with_keys(&project, LIST, &aws).envs(endpoints));
    assert!(said.stderr.contains("s3:ListBucket") && !said.stderr.contains("mfa_serial"), "{said}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_ca_bundle_is_trusted() {
    let project = Project::offline("bundle");
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    project.write("ca.pem", own.cert.pem());
    let tls = ServerConfig::builder_with_provider(Arc::new(default_provider()));
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = tls.with_single_cert(vec![own.cert.der().clone()], own.signing_key.into()).unwrap();
    let ((listener, url), tls) = (listen().await, TlsAcceptor::from(Arc::new(tls)));
    tokio::spawn(async move {
        loop {
            if let Ok(mut stream) = tls.accept(listener.accept().await.unwrap().0).await {
                let mut request = Vec::with_capacity(4096);
                stream.read_buf(&mut request).await.ok();
                stream.write_all(b"HTTP/1.1 404 \r\nconnection: close\r\n\r\n").await.ok();
                stream.shutdown().await.ok();
            }
        }
    });
    let list = || with_keys(&project, LIST, &url.replace("http", "https"));
    let is_answered = |said: &Ran| said.stderr.contains("the state bucket state does not exist");

    let said = ran(&mut list());
    assert!(!is_answered(&said) && said.stderr.contains("certificate"), "{said}");
    let said = ran(list().env("AWS_CA_BUNDLE", "ca.pem"));
    assert!(is_answered(&said), "{said}");
    project.write(".aws/config", "[default]\nca_bundle = ca.pem\n");
    let said = ran(&mut list());
    assert!(is_answered(&said), "{said}");

    project.write("bad.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    for file in ["bad.pem", "cluster.yaml", "absent.pem"] {
        let said = ran(list().env("AWS_CA_BUNDLE", file));
        assert!(said.status == 1 && said.stderr.contains(&format!("CA bundle {file}")), "{said}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_that_is_waited_out_is_logged() {
    let (project, count) = (Project::new("logged"), AtomicUsize::new(0));
    let throttling = serve(Router::new().fallback(async || {
        let headers = [("connection", "close")];
        (StatusCode::SERVICE_UNAVAILABLE, headers, "<Error><Code>SlowDown</Code></Error>")
    }))
    .await;
    // More than the SDK tries by itself.
    let is_throttled = move || count.fetch_add(1, Relaxed) < 6;
    let s3 = junction(project.account().url(), &throttling, is_throttled).await;
    let said = ran(project.command("get clusters -v 4").env("AWS_ENDPOINT_URL_S3", s3));
    assert_eq!(said.stderr.matches("kelson_calls::log: S3 HeadBucket: 503").count(), 6, "{said}");
    assert!(!said.stderr.contains("failed"), "{said}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_that_the_cluster_does_not_use_may_be_down_or_silent() {
    let project = Project::new("unused");
    let (closing, (_unheard, silent)) = (down().await, listen().await);
    for (args, endpoint) in [
        ("apply -f cluster.yaml --yes --wait 0", &closing),
        ("plan NAME --detailed-exitcode", &silent),
        ("delete cluster NAME --yes --delete-backups", &closing),
    ] {
        let said = ran(project.command(args).env("AWS_ENDPOINT_URL_ROUTE_53", endpoint));
        assert_eq!(said.status, 0, "{said}");
        assert_eq!(said.stderr.matches("Record resources could not be read").count(), 1, "{said}");
    }
    assert_eq!(project.state().await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_that_an_earlier_manifest_used_may_not_be_down() {
    let (project, closing) = (Project::new("former"), down().await);
    let handler = |is_on| format!("  nodeTerminationHandler: {{enabled: {is_on}}}\n");
    project.add_to_spec(&handler(true));
    project.ok(APPLY);
    project.edit(&handler(true), &handler(false));
    project.ok("replace -f cluster.yaml");

    let without_sqs = |args| ran(project.command(args).env("AWS_ENDPOINT_URL_SQS", &closing));
    let said = without_sqs("delete cluster NAME --yes");
    assert!(said.status == 1 && said.stderr.contains("the account's Queue resources"), "{said}");
    project.ok(APPLY);
    assert_eq!(without_sqs("plan NAME --detailed-exitcode").status, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn other_clusters_roles_cost_no_calls_and_its_own_are_found() {
    let (project, long) = (Project::new("roles"), "x".repeat(60));
    let calls = Arc::new(AtomicUsize::new(0));
    let (url, counter) = (project.account().url(), calls.clone());
    // The emulator closes each connection after one answer.
    let iam = junction(url, url, move || counter.fetch_add(1, Relaxed) > 0).await;
    let calls_of = |args: &str| {
        let said = ran(project.command(args).env("AWS_ENDPOINT_URL_IAM", &iam));
        assert_eq!(said.status, 0, "{said}");
        calls.swap(0, Relaxed)
    };
    let client = aws_sdk_iam::Client::new(&project.aws().await);
    let add_neighbour = async |label: &str| {
        let cluster = format!("{label}.{}", project.name);
        for name in
            [instance_role(&cluster, Role::Node), service_account_role(&cluster, "a", &long)]
        {
            let request = client.create_role().role_name(name);
            request.assume_role_policy_document("{}").send().await.unwrap();
        }
    };

    project.issuers_bucket().await;
    let account = format!(
        "  iam: {{serviceAccountExternalPermissions: [{{name: {long}, namespace: a, aws: {{\
         inlinePolicy: '[{{\"Effect\": \"Allow\", \"Action\": \"s3:*\", \"Resource\": \"*\"}}]'}}}}]}}\n"
    );
    project.add_to_spec(&[ISSUER, &account].concat());
    let first = calls_of("plan -f cluster.yaml");
    add_neighbour("one").await;
    assert_eq!(calls_of("plan -f cluster.yaml"), first);

    project.ok(APPLY);
    let commands = ["plan NAME", "delete cluster NAME"];
    let before = commands.map(calls_of);
    add_neighbour("two").await;
    assert_eq!(commands.map(calls_of), before);

    project.edit(&account, "");
    project.ok(APPLY);
    let roles = client.list_roles().send().await.unwrap().roles;
    let has = |cluster: &str| {
        roles.iter().any(|role| role.role_name == service_account_role(cluster, "a", &long))
    };
    assert!(!has(&project.name) && has(&format!("one.{}", project.name)));
}
