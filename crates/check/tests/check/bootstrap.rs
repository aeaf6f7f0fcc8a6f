//! The bootstrap machine's steps are checked as any machine's are.

use kelson_check::Verdict;
use kelson_check::codes::{SECURITY_GROUP_BLOCKS, UNENCRYPTED_KEYS};
use kelson_model::survey::Traffic;

use crate::account::{found, security_group};
use crate::case::Case;

const ANNOTATION: &str = "metadata.annotations={kelson/bootstrap: temporary}";

#[test]
fn a_sound_cluster_shows_that_the_keys_arrive() {
    let case = Case::fresh().set(ANNOTATION);
    case.is_clean();
    let needs = case.report().needs;
    for step in ["deliver-keys", "receive-keys"] {
        let mut own = needs.iter().filter(|need| need.step == step).peekable();
        assert!(own.peek().is_some() && own.all(|need| need.verdict == Verdict::Holds), "{step}");
    }
    let of_machine = needs.iter().filter(|need| need.subject == "kelson-bootstrap");
    let mut steps: Vec<_> = of_machine.map(|need| need.step).collect();
    steps.dedup();
    assert_eq!(steps, ["fetch-agent", "read-config", "deliver-keys"]);
}

#[test]
fn the_keys_are_not_kept_in_the_clear() {
    let case =
        Case::fresh().set(ANNOTATION).replace("encryptedVolume: true", "encryptedVolume: false");
    case.fails(UNENCRYPTED_KEYS, &["not encrypted", "encryptedVolume: true"]);
}

#[test]
fn the_control_planes_own_security_group_has_to_admit_it() {
    let case =
        Case::existing().set(ANNOTATION).set("control-plane:spec.securityGroupOverride=sg-0a");
    let open = [Traffic::tcp(443), Traffic::tcp(3988), Traffic::udp(8472)];
    case.vpc(|vpc| found(&mut vpc.security_groups).push(security_group("sg-0a", &open)))
        .fails(SECURITY_GROUP_BLOCKS, &["kelson-bootstrap", "sg-0a", "TCP 3987"]);
}
