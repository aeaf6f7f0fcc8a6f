//! What is said when little was seen, the explanation, and the reference of codes.

use itertools::Itertools;
use kelson_check::Verdict;
use kelson_check::codes::*;
use kelson_manifest::{Code, Severity};
use kelson_model::survey::{Gap, Seen, Survey};

use crate::case::{Case, says};

#[test]
fn offline_the_manifest_is_judged_and_the_account_is_unknown() {
    let offline = |case: Case| kelson_check::check_offline(&case.model());
    for case in [Case::existing(), Case::fresh()] {
        let report = offline(case);
        assert!(!report.has(Severity::Warning), "{}", report.findings.iter().join("\n"));
        says(&report, Severity::Note, OFFLINE, &[]);
        assert!(report.needs.iter().any(|need| need.verdict == Verdict::Unknown));
    }
    let broken =
        Case::of(kelson_manifest::testing::MINIMAL).set("nodes:spec.associatePublicIp=false");
    says(&offline(broken), Severity::Error, NO_PUBLIC_ADDRESS, &["nodes"]);
}

#[test]
fn a_denied_read_is_a_warning_and_never_an_error_or_a_pass() {
    let gap = Gap {
        action: "ec2:DescribeRouteTables",
        denied: true,
        reason: "UnauthorizedOperation".into(),
    };
    let case = Case::existing()
        .vpc(|vpc| vpc.route_tables = Seen::Unseen)
        .survey(|survey| survey.gaps.push(gap.clone()));
    case.warns(UNSEEN, &["ec2:DescribeRouteTables", "policy --read-only"]);
    let to_s3 = case
        .report()
        .needs
        .into_iter()
        .filter(|need| need.need == "TCP 443 to S3")
        .map(|need| need.verdict);
    assert_eq!(to_s3.dedup().collect_vec(), [Verdict::Unknown]);
    Case::existing()
        .survey(|survey| *survey = Survey { gaps: vec![gap], ..Survey::default() })
        .warns(UNSEEN, &[]);
}

#[test]
fn the_explanation_gives_each_steps_reasons() {
    let text = Case::existing().routes("rtb-1b", &[]).report().explain();
    let nodes = &text[text.find("nodes, in subnet private-b").unwrap()..];
    insta::assert_snapshot!(nodes.lines().take(5).join("\n"), @"
    nodes, in subnet private-b
      fetch-agent
        holds    TCP 3988 to the control plane: inside the VPC; security groups and ACLs pass it
        holds    resolve s3.us-east-1.amazonaws.com: Amazon's resolver answers in the VPC
        fails    TCP 443 to S3: route table rtb-1b of subnet private-b (subnet-1b) has no route to the internet
    ");
}

/// Run with `UPDATE_DOCS=1` to write the page.
#[test]
fn the_reference_of_findings_is_current() {
    let table = |title: &str, codes: &[Code]| {
        let rows = codes
            .iter()
            .map(|code| format!("| `{}` | {} |\n", code.name, code.doc.replace('|', "\\|")));
        format!("\n## {title}\n\n| Code | Meaning |\n|---|---|\n{}", rows.format(""))
    };
    let page = [
        "# Findings\n\n<!-- Generated from the codes' declarations: run the tests of kelson-check with UPDATE_DOCS=1. -->\n\n\
         Every finding has one of these codes. They are stable, and `--ignore` takes them. An error in\n\
         reading the manifest cannot be ignored. [The check](check.md) says how the others are reached.\n"
            .to_owned(),
        table("Reading the manifest", kelson_manifest::codes::ALL),
        table("Add-ons", kelson_addons::codes::ALL),
        table("The check", ALL),
    ]
    .concat();
    assert!(kelson_check::codes().iter().map(|code| code.name).all_unique());
    assert!(kelson_check::codes().iter().all(|code| page.contains(&format!("`{code}`"))));

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/findings.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "docs/reference/findings.md is stale: run this test with UPDATE_DOCS=1"
    );
}
