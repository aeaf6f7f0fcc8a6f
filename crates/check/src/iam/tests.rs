use super::*;

const ROLE: &str = "arn:aws:iam::111111111111:role/team/app";
const SESSION: &str = "arn:aws:sts::111111111111:assumed-role/app/i-1";
const OBJECT: &str = "arn:aws:s3:::bucket/key";
const KEY: &str = "arn:aws:kms:us-east-1:111111111111:key/k";
const ALL: &str = r#"[{"Effect":"Allow","Action":"*","Resource":"*"}]"#;

fn request(action: &str, resource: &str) -> Request {
    Request::new(Caller::Role { arn: ROLE.into(), session: "i-1".into() }, action, resource)
}

/// Identity, boundary, resource and endpoint policy; an empty text is no policy.
fn decide(request: &Request, texts: [&str; 4]) -> String {
    let parsed = texts.map(|text| (!text.is_empty()).then(|| Policy::parse(text).unwrap()));
    let [identity, boundary, resource, endpoint] = parsed
        .each_ref()
        .map(|policy| policy.as_ref().map(|policy| NamedPolicy { name: "p", policy }));
    let identity = identity.into_iter().collect();
    evaluate(request, &Policies { identity, boundary, resource, endpoint }).to_string()
}

fn naming(principal: &str) -> String {
    format!(
        r#"[{{"Effect":"Allow","Principal":{{"AWS":"{principal}"}},"Action":"*","Resource":"*"}}]"#
    )
}

#[test]
fn a_resource_policy_grants_according_to_whom_it_names() {
    let get = request("s3:GetObject", OBJECT);
    let bounded = |principal| decide(&get, ["", "[]", &naming(principal), ""]);
    assert_eq!(bounded(SESSION), "statement 1 of the bucket policy of p allows it");
    assert_eq!(bounded(ROLE), "the permissions boundary p does not allow it");
    assert_eq!(bounded("111111111111"), "no identity policy allows it");
}

#[test]
fn a_key_policy_must_admit_the_account() {
    let decrypt = request("kms:Decrypt", KEY);
    assert_eq!(decide(&decrypt, [ALL, "", "[]", ""]), "the key policy of p does not allow it");
    let root = naming("arn:aws:iam::111111111111:root");
    assert_eq!(decide(&decrypt, [ALL, "", &root, ""]), "statement 1 of policy p allows it");
}

#[test]
fn across_accounts_both_sides_must_allow() {
    let get = Request { owner: Some("222222222222".into()), ..request("s3:GetObject", OBJECT) };
    assert_eq!(decide(&get, [ALL, "", "[]", ""]), "the bucket policy of p does not allow it");
    assert_eq!(decide(&get, ["", "", &naming(ROLE), ""]), "no identity policy allows it");
    assert!(decide(&get, [ALL, "", &naming(ROLE), ""]).ends_with("allows it"));
}

#[test]
fn an_endpoint_policy_restricts_and_grants_nothing() {
    let get = request("s3:GetObject", OBJECT);
    assert_eq!(decide(&get, [ALL, "", "", "[]"]), "the policy of VPC endpoint p does not allow it");
    assert_eq!(decide(&get, ["", "", "", &naming("*")]), "no identity policy allows it");
}

#[test]
fn an_unknown_key_matters_only_where_it_would_decide() {
    let deny = r#"[{"Sid":"Org","Effect":"Deny","Principal":"*","Action":"s3:*","Resource":"*",
        "Condition":{"StringNotEquals":{"aws:PrincipalOrgID":"o-1"}}}]"#;
    let mut get = request("s3:GetObject", OBJECT);
    let cited = r#"statement "Org" of the bucket policy of p"#;
    assert_eq!(
        decide(&get, [ALL, "", deny, ""]),
        format!("{cited} denies it by its condition on aws:PrincipalOrgID")
    );
    get.context.unknown("aws:PrincipalOrg*");
    assert_eq!(decide(&get, [ALL, "", deny, ""]), format!("{cited} depends on aws:PrincipalOrgID"));
    assert_eq!(decide(&get, ["", "", deny, ""]), "no identity policy allows it");
}

#[test]
fn a_variable_never_supplies_a_wildcard() {
    let home = r#"[{"Effect":"Allow","Action":"*","Resource":"arn:aws:s3:::bucket/${aws:PrincipalTag/a}"}]"#;
    let tagged = |value| request("s3:GetObject", OBJECT).with("aws:PrincipalTag/a", [value]);
    assert!(decide(&tagged("key"), [home, "", "", ""]).ends_with("p allows it"));
    assert_eq!(decide(&tagged("*"), [home, "", "", ""]), "no identity policy allows it");
}

#[test]
fn many_stars_take_no_exponential_time() {
    assert!(!glob(&"*a".repeat(200), &format!("{}b", "a".repeat(400))));
    assert!(glob("a*?c*", "abbc"));
}
