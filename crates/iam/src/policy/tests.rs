use super::*;

#[test]
fn documents_that_mean_the_same_have_the_same_text() {
    let sent = r#"[
        {"Effect":"Allow","Action":["s3:B","s3:A"],"Resource":["*"],"Principal":{"AWS":"123456789012"}},
        {"Effect":"Deny","NotAction":"s3:C","Resource":"*","Condition":{"Bool":{"k":false}}}]"#;
    let returned = r#"{"Version":"2012-10-17","Id":"x","Statement":[
        {"Sid":"","Effect":"Deny","NotAction":["s3:C"],"Resource":"*","Condition":{"Bool":{"k":["false"]}}},
        {"Effect":"Allow","Action":["s3:A","s3:B"],"Resource":"*",
         "Principal":{"AWS":["arn:aws-cn:iam::123456789012:root"]}}]}"#;
    let (sent, returned) = (Policy::parse(sent).unwrap(), Policy::parse(returned).unwrap());
    assert_eq!(sent.to_json(), returned.to_json());
    assert_eq!(Policy::parse(&sent.to_json()).unwrap(), returned);
}

#[test]
fn built_statements_are_written_as_iam_spells_them() {
    let trust = Statement::trust(
        PrincipalKind::Federated,
        ["idp"],
        "sts:AssumeRoleWithWebIdentity",
    )
    .when(Operator::named("ForAnyValue:StringLike").unwrap().if_exists(), "idp:sub", ["a\"b"]);
    assert_eq!(
        trust.to_string(),
        r#"{"Effect":"Allow","Principal":{"Federated":"idp"},"Action":"sts:AssumeRoleWithWebIdentity","Condition":{"ForAnyValue:StringLikeIfExists":{"idp:sub":"a\"b"}}}"#
    );
}

#[test]
fn every_operator_keeps_its_name() {
    for name in Operator::names() {
        assert_eq!(Operator::named(name).unwrap().to_string(), name);
    }
    assert_eq!(Operator::named("NullIfExists"), None);
}

#[test]
fn an_old_document_has_no_variables() {
    let old = r#"{"Statement":{"Effect":"Allow","Action":"*","Resource":"arn:aws:s3:::${a}"}}"#;
    assert!(Policy::parse(old).unwrap().to_json().contains(":::${$}{a}"));
}

#[test]
fn mistakes_are_named() {
    let deep = "[".repeat(10_000);
    for (text, expected) in [
        ("[{},]", "not valid JSON: trailing comma at line 1"),
        (&deep, "recursion limit"),
        (r#"[{"Effect":"Allow","Effect":"Deny"}]"#, r#"the key "Effect" is repeated"#),
        (r#"{"Effect":"Allow"}"#, "put it in a list"),
        (r#"{"Version":"2024-01-01","Statement":[]}"#, "must be \"2012-10-17\""),
        (r#"[{"Effect":"allow"}]"#, r#"not "allow""#),
        (r#"[{"Effect":"Allow","Actions":"*"}]"#, r#"did you mean "Action"?"#),
        (
            r#"[{"Effect":"Allow","Action":"*"}]"#,
            "statement 1 is malformed: it has no \"Resource\"",
        ),
        (r#"[{"Effect":"Allow","Action":[],"Resource":"*"}]"#, "\"Action\" is empty"),
        (r#"[{"Effect":"Allow","Action":"Get","Resource":"*"}]"#, "lacks its service"),
        (r#"[{"Effect":"Allow","Action":"*","NotAction":"*"}]"#, "both"),
        (
            r#"[{"Effect":"Allow","Action":"*","Resource":"*","Condition":{"StringEqual":{}}}]"#,
            r#"did you mean "StringEquals"?"#,
        ),
    ] {
        let error = Policy::parse(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_late_value_is_refused_in_text_and_survives_in_a_built_policy() {
    for statement in [
        r#""Action":"*","Resource":"\uFDD0Vpc id a\uFDD1""#,
        "\"Action\":\"*\",\"Resource\":\"\u{FDD0}\"",
        r#""Action":"s3:\ufdd1","Resource":"*""#,
        r#""Action":"*","Resource":"*","Sid":"\uFDD0""#,
        r#""Action":"*","Principal":{"AWS":"\uFDD0"}"#,
        r#""Action":"*","Resource":"*","Condition":{"Bool":{"\uFDD0":true}}"#,
        r#""Action":"*","Resource":"*","Condition":{"Bool":{"k":"\uFDD0"}}"#,
    ] {
        let parsed = Policy::parse(&format!(r#"[{{"Effect":"Allow",{statement}}}]"#));
        assert!(matches!(parsed, Err(PolicyError::Reserved(_))), "{statement}: {parsed:?}");
    }
    let built = Policy::from_iter([Statement::allow(["*"], ["\u{FDD0}Vpc id a\u{FDD1}"])]);
    assert_eq!(serde_json::from_str::<Policy>(&built.to_json()).unwrap(), built);
}

#[test]
fn a_late_value_counts_as_the_longest_that_it_can_become() {
    let size = |provider: &str, zone: &str| {
        let records = Statement::allow(["*"], [format!("arn:aws:route53:::hostedzone/{zone}")]);
        Policy::from_iter([records.to(PrincipalKind::Federated, [provider])]).size()
    };
    let token = "\u{FDD0}Kind id a\u{FDD1}";
    let provider = format!("arn:aws-us-gov:iam::123456789012:oidc-provider/{}", "u".repeat(255));
    assert_eq!(size(token, token), size(&provider, &"Z".repeat(32)));
    assert_eq!(size("a b", "Z"), size("ab", "Z"));
}
