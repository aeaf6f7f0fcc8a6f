//! IAM policies, from a manifest or from the account.

use kelson_check::iam::{Caller, NamedPolicy, Policies, Request, evaluate};
use kelson_iam::policy::Policy;

use crate::target;

const SEEDS: [&str; 2] = [
    include_str!("seeds/policy.json"),
    r#"{"Statement": {"Effect": "Allow", "Action": "*", "Resource": "arn:aws:s3:::${a}*"}}"#,
];

/// A policy that is read can be evaluated, and means the same when it is written and read again.
#[test]
fn policy() {
    let arn = "arn:aws:iam::111122223333:role/nodes".to_owned();
    let caller = Caller::Role { arn, session: "i-0123abcd".into() };
    let request = Request::new(caller, "s3:GetObject", "arn:aws:s3:::state/é/keys.json")
        .with("aws:SourceIp", ["10.0.0.1"])
        .with("aws:CurrentTime", ["2026-01-01T00:00:00Z"])
        .with("aws:TagKeys", ["team", "é"])
        .with("s3:max-keys", ["10"]);

    target(&SEEDS, 1000).run(|input| {
        let Ok(policy) = Policy::parse(&String::from_utf8_lossy(input)) else { return false };
        assert_eq!(Policy::parse(&policy.to_json()).as_ref(), Ok(&policy));
        let named = NamedPolicy { name: "fuzzed", policy: &policy };
        let policies =
            Policies { identity: vec![named], resource: Some(named), ..Policies::default() };
        evaluate(&request, &policies);
        true
    });
}
