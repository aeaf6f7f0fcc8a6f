//! What anyone may send to the join service, as far as it is read before AWS is asked.

use jiff::Timestamp;
use kelson_protocol::Report;
use kelson_protocol::join::{self, Request};
use kelson_protocol::pki::SigningRequest;
use kelson_protocol::report::Progress;
use url::Url;

use crate::target;

const REQUEST: &str = include_str!("seeds/request.json");
const REPORT: &str = r#"{"instance": "i-0123abcd", "group": "nodes", "updated": "2026-01-01T00:00:00Z",
  "steps": [{"step": "fetch-agent", "state": "done"},
            {"step": "join", "state": "failing", "cause": "refused: é", "permanent": true}]}"#;

/// No damage makes the service call anything else, or believe in another name or key.
#[test]
fn request() {
    let sts: Url = "https://sts.us-east-2.amazonaws.com/".parse().unwrap();
    let now: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
    let sound: Request = serde_json::from_str(REQUEST).unwrap();
    let signed = SigningRequest::from_pem(&sound.signing_request).unwrap();

    target(&[REQUEST], 1000).run(|input| {
        let Ok(request) = serde_json::from_slice::<Request>(input) else { return false };
        let asked = SigningRequest::from_pem(&request.signing_request)
            .inspect(|asked| assert_eq!(*asked, signed));
        let call = join::vet_proof(request.proof.expose(), &sts, now).inspect(|call| {
            assert_eq!((call.origin(), call.path(), call.username()), (sts.origin(), "/", ""));
            let actions =
                call.query_pairs().filter(|(name, _)| name.eq_ignore_ascii_case("action"));
            assert!(actions.map(|(_, action)| action).eq(["GetCallerIdentity"]));
        });
        asked.is_ok() && call.is_ok()
    });
}

/// A report that is read can be stored and read again, as `diagnose` does.
#[test]
fn report() {
    target(&[REPORT], 1000).run(|input| {
        let Ok(report) = serde_json::from_slice::<Report>(input) else { return false };
        let stored = serde_json::to_vec(&report).unwrap();
        assert_eq!(serde_json::from_slice::<Report>(&stored).unwrap(), report);
        report.steps.iter().for_each(|step| drop(Progress::from_console(&step.to_string())));
        true
    });
}
