//! Compares the IAM evaluator with an independent one, on generated policies and requests.
//!
//! The other evaluator is the npm package `@cloud-copilot/iam-simulate`. It is under the AGPL, and
//! is only ever run from here.

use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use itertools::Itertools;
use kelson_check::iam::{Caller, Decision, Denial, NamedPolicy, Policies, Request, evaluate};
use kelson_iam::policy::{Operator, Policy};
use serde_json::{Map, Value, json};

const PACKAGE: &str = "@cloud-copilot/iam-simulate@0.1.173";
const PAIRS: u64 = 6000;

const HOME: &str = "111111111111";
const AWAY: &str = "222222222222";
const ROLE: &str = "arn:aws:iam::111111111111:role/app";
const SESSION: &str = "arn:aws:sts::111111111111:assumed-role/app/i-1";
const USER: &str = "arn:aws:iam::111111111111:user/alice";

/// An action, its resource with `OWNER` for the account, and patterns that may or may not match it.
const CALLS: [(&str, &str, &[&str]); 5] = [
    (
        "s3:GetObject",
        "arn:aws:s3:::data/blue/a.txt",
        &[
            "arn:aws:s3:::data/*",
            "arn:aws:s3:::d?ta/*.txt",
            "arn:aws:s3:::data/${aws:PrincipalTag/team}/*",
            "arn:aws:s3:::data/${aws:PrincipalTag/team, 'blue'}/*",
            "arn:aws:s3:::Data/*",
            "arn:aws:s3:::data",
            "arn:aws:s3:::data/${*}",
            "arn:aws-cn:s3:::data/*",
        ],
    ),
    (
        "s3:ListBucket",
        "arn:aws:s3:::data",
        &["arn:aws:s3:::data", "arn:aws:s3:::data/*", "arn:aws:s3:::*"],
    ),
    (
        "sqs:SendMessage",
        "arn:aws:sqs:us-east-1:OWNER:jobs",
        &["arn:aws:sqs:*:*:jobs", "arn:aws:sqs:eu-*:*:*", "arn:aws:sqs:us-east-1:111111111111:j*"],
    ),
    (
        "kms:Decrypt",
        "arn:aws:kms:us-east-1:OWNER:key/1234",
        &["arn:aws:kms:*:*:key/*", "arn:aws:kms:*:*:alias/*"],
    ),
    (
        "sts:AssumeRole",
        "arn:aws:iam::OWNER:role/target",
        &["arn:aws:iam::*:role/t*", "arn:aws:iam::*:role/other"],
    ),
];

const ACTIONS: [&str; 10] = [
    "*",
    "s3:*",
    "S3:get*",
    "s3:List?ucket",
    "sqs:Send*",
    "kms:*",
    "kms:Encrypt",
    "sts:AssumeRole",
    "sts:*",
    "ec2:*",
];
const PRINCIPALS: [&str; 8] = [
    "*",
    ROLE,
    SESSION,
    USER,
    HOME,
    "arn:aws:iam::111111111111:root",
    AWAY,
    "arn:aws:iam::111111111111:role/other",
];

/// A condition key: what its operators' names hold, whether it has several values, the values that
/// requests give it, and those that policies ask for.
struct Key(&'static str, &'static str, bool, &'static [&'static str], &'static [&'static str]);

const KEYS: [Key; 9] = [
    Key(
        "aws:PrincipalTag/team",
        "String",
        false,
        &["blue", "red", "Blue"],
        &["blue", "BLUE", "b*", "r?d", "green"],
    ),
    Key(
        "aws:UserAgent",
        "String",
        false,
        &["blue", "cli"],
        &["${aws:PrincipalTag/team, 'cli'}", "cli", "*"],
    ),
    Key(
        "aws:CalledVia",
        "String",
        true,
        &["a.test", "b.test", "c.test"],
        &["a.test", "b.test", "*.test", "A.TEST"],
    ),
    Key("aws:MultiFactorAuthAge", "Numeric", false, &["5", "300", "3600"], &["5", "300", "1000.5"]),
    Key(
        "aws:CurrentTime",
        "Date",
        false,
        &["2025-06-01T00:00:00Z", "2026-01-01T00:00:00Z"],
        &["2025-06-01T00:00:00Z", "2025-09-01T12:00:00Z"],
    ),
    Key("aws:SecureTransport", "Bool", false, &["true", "false"], &["true", "false"]),
    Key(
        "aws:SourceIp",
        "IpAddress",
        false,
        &["192.0.2.7", "203.0.113.9", "2001:db8::1"],
        &["192.0.2.0/24", "203.0.113.9/32", "128.0.0.0/1", "2001:db8::/32"],
    ),
    Key(
        "aws:SourceArn",
        "Arn",
        false,
        &["arn:aws:sns:us-east-1:111111111111:a:b", "arn:aws:s3:::data"],
        &["arn:aws:sns:*:*:*", "arn:aws:sns:*:*:a", "arn:aws:s3:::d?ta"],
    ),
    Key("aws:Referer", "Binary", false, &["YQ==", "Yg=="], &["YQ==", "Yw=="]),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Identity,
    Resource,
    Trust,
    Endpoint,
}

struct Generator {
    random: Rng,
    call: (&'static str, &'static str, &'static [&'static str]),
}

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn one<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn some(&mut self, items: &[&'static str]) -> Vec<&'static str> {
        (0..self.random.usize(1..=2)).map(|_| self.one(items)).unique().collect()
    }

    fn element(&mut self, name: &str, negatable: bool) -> String {
        format!("{}{name}", if negatable && self.chance(15) { "Not" } else { "" })
    }

    fn condition(&mut self) -> (String, Value) {
        let Key(key, family, several, _, wanted) = KEYS[self.random.usize(..KEYS.len())];
        if self.chance(10) {
            return ("Null".into(), json!({key: self.one(&["true", "false"])}));
        }
        let operator =
            self.one(&Operator::names().filter(|name| name.contains(family)).collect_vec());
        let prefix = if several { self.one(&["ForAllValues:", "ForAnyValue:"]) } else { "" };
        let suffix = if !several && self.chance(20) { "IfExists" } else { "" };
        (format!("{prefix}{operator}{suffix}"), json!({key: self.some(wanted)}))
    }

    fn statement(&mut self, kind: Kind) -> Value {
        let (action, _, patterns) = self.call;
        let mut statement = Map::new();
        statement.insert("Effect".into(), json!(if self.chance(80) { "Allow" } else { "Deny" }));
        let actions = if self.chance(60) { vec![action] } else { self.some(&ACTIONS) };
        statement.insert(self.element("Action", true), json!(actions));
        if kind != Kind::Trust {
            let resources = if self.chance(50) { vec!["*"] } else { self.some(patterns) };
            let may_be_unset = resources.iter().any(|pattern| pattern.contains("team}"));
            statement.insert(self.element("Resource", !may_be_unset), json!(resources));
        }
        if kind == Kind::Endpoint {
            statement.insert("Principal".into(), json!("*"));
        } else if kind != Kind::Identity {
            let principal = match self.random.u32(..10) {
                0 => json!("*"),
                1 => json!({"Service": "sns.amazonaws.com"}),
                _ => json!({"AWS": self.some(&PRINCIPALS)}),
            };
            statement.insert(self.element("Principal", kind == Kind::Resource), principal);
        }
        let conditions: Map<_, _> =
            (0..self.one(&[0, 0, 1, 1, 1, 2])).map(|_| self.condition()).collect();
        if !conditions.is_empty() {
            statement.insert("Condition".into(), conditions.into());
        }
        statement.into()
    }

    fn policy(&mut self, percent: u32, kind: Kind) -> Option<Value> {
        let statements = (0..self.random.usize(1..=3)).map(|_| self.statement(kind)).collect_vec();
        self.chance(percent).then(|| json!({"Version": "2012-10-17", "Statement": statements}))
    }
}

/// One pair, in the form that the other evaluator takes.
fn simulation(seed: u64) -> Value {
    let mut random = Rng::with_seed(seed);
    let call = CALLS[random.usize(..CALLS.len())];
    let mut make = Generator { random, call };
    let (action, resource, _) = call;
    let owner = if make.chance(80) { HOME } else { AWAY };
    let principal = make.one(&[SESSION, SESSION, SESSION, USER, USER, "sns.amazonaws.com"]);
    let in_account = principal.starts_with("arn:");

    let mut context = Map::new();
    for Key(key, _, several, given, _) in KEYS {
        if make.chance(75) {
            context.insert(
                key.into(),
                if several { json!(make.some(given)) } else { json!(make.one(given)) },
            );
        }
    }
    // Every role and every key has a policy.
    let (percent, kind) = match action {
        "sts:AssumeRole" => (100, Kind::Trust),
        "kms:Decrypt" => (100, Kind::Resource),
        _ => (70, Kind::Resource),
    };
    let named = |policy: Option<Value>| {
        policy.map(|policy| json!({"name": "p", "policy": policy})).into_iter().collect_vec()
    };
    let of_caller = |percent| if in_account { percent } else { 0 };
    json!({
        "request": {
            "principal": principal,
            "action": action,
            "resource": {"resource": resource.replace("OWNER", owner), "accountId": owner},
            "contextVariables": context,
        },
        "identityPolicies": named(make.policy(of_caller(90), Kind::Identity)),
        "permissionBoundaryPolicies": named(make.policy(of_caller(25), Kind::Identity)),
        "vpcEndpointPolicies": named(make.policy(of_caller(15), Kind::Endpoint)),
        "resourcePolicy": make.policy(percent, kind),
        "serviceControlPolicies": [],
        "resourceControlPolicies": [],
    })
}

fn ours(simulation: &Value) -> &'static str {
    let text = |value: &Value| value.as_str().expect("a string").to_owned();
    let asked = &simulation["request"];
    let caller = match text(&asked["principal"]) {
        session if session == SESSION => Caller::Role { arn: ROLE.into(), session: "i-1".into() },
        user if user == USER => Caller::User(user),
        service => Caller::Service(service),
    };
    let mut request =
        Request::new(caller, text(&asked["action"]), text(&asked["resource"]["resource"]));
    request.owner = Some(text(&asked["resource"]["accountId"]));
    for (key, value) in asked["contextVariables"].as_object().expect("an object") {
        request.context.set(
            key,
            value
                .as_array()
                .map_or_else(|| vec![text(value)], |all| all.iter().map(text).collect()),
        );
    }

    let documents = [
        "/identityPolicies/0/policy",
        "/permissionBoundaryPolicies/0/policy",
        "/resourcePolicy",
        "/vpcEndpointPolicies/0/policy",
    ];
    let parsed = documents.map(|path| {
        let document = simulation.pointer(path).filter(|document| !document.is_null())?;
        Some(Policy::parse(&document.to_string()).expect("a policy"))
    });
    let [identity, boundary, resource, endpoint] =
        parsed.each_ref().map(|it| it.as_ref().map(|policy| NamedPolicy { name: "p", policy }));
    match evaluate(
        &request,
        &Policies { identity: identity.into_iter().collect(), boundary, resource, endpoint },
    ) {
        Decision::Allowed(_) => "Allowed",
        Decision::Denied(Denial::Explicit(_)) => "ExplicitlyDenied",
        Decision::Denied(Denial::Implicit { .. }) => "ImplicitlyDenied",
        Decision::Unknown { .. } => "Unknown",
    }
}

/// The other evaluator's answers, or why there are none.
fn theirs(simulations: &[Value]) -> Result<Vec<String>, String> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PACKAGE.replace(['@', '/'], "-"));
    let run = |command: &mut Command| {
        let output = command
            .current_dir(&folder)
            .output()
            .map_err(|error| format!("{command:?}: {error}"))?;
        let printed =
            output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned());
        printed.ok_or_else(|| format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)))
    };
    let write = |name, text: &str| {
        std::fs::write(folder.join(name), text).map_err(|error| error.to_string())
    };
    std::fs::create_dir_all(&folder).map_err(|error| error.to_string())?;
    if !folder.join("package-lock.json").exists() {
        run(Command::new("npm").args([
            "install",
            "--prefix",
            ".",
            "--ignore-scripts",
            "--no-audit",
            PACKAGE,
        ]))?;
    }
    write("simulator.cjs", include_str!("simulator.cjs"))?;
    write("simulations.json", &json!(simulations).to_string())?;
    Ok(run(Command::new("node").args(["simulator.cjs", "simulations.json"]))?
        .lines()
        .map(str::to_owned)
        .collect())
}

/// The statements on which the two differ, each with the request's keys. AWS's guide says that
/// every one applies; `docs/reference/check.md` has the passages. The generator leaves them out.
fn differences() -> [Value; 5] {
    let when = |condition| json!({"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": condition});
    [
        (when(json!({"IpAddress": {"aws:SourceIp": "0.0.0.0/0"}})), json!({"aws:SourceIp": "192.0.2.7"})),
        (when(json!({"DateEquals": {"aws:CurrentTime": "1767225600"}})), json!({"aws:CurrentTime": "2026-01-01T00:00:00Z"})),
        (when(json!({"StringNotEquals": {"aws:UserAgent": "${aws:PrincipalTag/team}"}})), json!({"aws:UserAgent": "cli"})),
        (when(json!({"ForAnyValue:StringLikeIfExists": {"aws:CalledVia": "a.test"}})), json!({})),
        (json!({"Effect": "Allow", "Action": "*", "NotResource": "arn:aws:s3:::${aws:PrincipalTag/team}"}), json!({})),
    ]
    .map(|(statement, context)| {
        let resource = json!({"resource": "arn:aws:s3:::data", "accountId": HOME});
        json!({
            "request": {"principal": USER, "action": "s3:ListBucket", "resource": resource, "contextVariables": context},
            "identityPolicies": [{"name": "p", "policy": {"Version": "2012-10-17", "Statement": [statement]}}],
            "serviceControlPolicies": [],
            "resourceControlPolicies": [],
        })
    })
}

#[test]
fn the_evaluator_agrees_with_an_independent_one() {
    let known = differences();
    let simulations = known.iter().cloned().chain((0..PAIRS).map(simulation)).collect_vec();
    let theirs = match theirs(&simulations) {
        Ok(theirs) => theirs,
        Err(why) => {
            assert!(std::env::var_os("CI").is_none(), "this test must run in CI: {why}");
            return eprintln!("skipped, for want of Node.js and npm: {why}");
        }
    };
    let mut answers = simulations
        .iter()
        .zip_eq(&theirs)
        .map(|(pair, theirs)| (pair, ours(pair), theirs.as_str()));
    for (pair, ours, theirs) in answers.by_ref().take(known.len()) {
        assert_eq!((ours, theirs), ("Allowed", "ImplicitlyDenied"), "{pair}");
    }

    let answers = answers.collect_vec();
    let counts = answers.iter().map(|(_, ours, _)| *ours).counts();
    println!("{counts:?}");
    let differing = answers.iter().filter(|(_, ours, theirs)| ours != theirs && *ours != "Unknown");
    let differing =
        differing.map(|(pair, ours, theirs)| format!("DIFF {ours} {theirs} {pair}")).join("\n");
    assert!(differing.is_empty(), "\n{differing}");
    assert!(
        ["Allowed", "ExplicitlyDenied", "ImplicitlyDenied"]
            .iter()
            .all(|answer| counts[answer] > 500)
    );
    assert!(counts.get("Unknown").is_none_or(|unknown| *unknown < 30));
}
