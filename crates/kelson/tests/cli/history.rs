//! `history`.

use serde_json::json;

use crate::project::{APPLY, Project};

#[tokio::test]
async fn every_manifest_is_kept_and_can_be_applied_again() {
    let project = Project::new("annals");
    assert!(project.fails(1, "history NAME").contains("cluster not found"));
    project.ok(APPLY);
    project.ok(APPLY);
    project.ok("edit ig workers --name NAME --set spec.maxSize=5");
    let store = project.store().await;
    store.bucket().put(&store.location().manifest(), "kind: [").await.unwrap();

    let listed = project.run("history NAME -o json").json()["revisions"].take();
    let column =
        |key: &str| json!(listed.as_array().unwrap().iter().map(|it| &it[key]).collect::<Vec<_>>());
    assert_eq!(column("command"), json!(["apply", "edit instancegroup", null]));
    assert_eq!(column("changes"), json!([[], ["maxSize of workers"], []]));
    assert_eq!(column("applied"), json!([true, false, false]));
    assert!(listed[1]["principal"].as_str().unwrap().starts_with("arn:aws:"));
    assert_eq!(project.ok("history NAME --revision 1"), project.read("cluster.yaml"));
    assert!(project.fails(1, "history NAME --revision 9").contains("has no revision 9"));

    let back =
        "kelson history annals.k8s.local -r 2 | kelson apply -f - --yes --wait 0 --skip-check";
    let ran = project.script(back);
    assert!(ran.status == 0 && ran.stdout.contains("maxSize: 2 -> 5"), "{ran}");
    let table = project.ok("history NAME");
    assert!(table.lines().last().unwrap().starts_with("4 (applied)"), "{table}");
    assert_eq!(project.ok("history NAME -r 3"), "kind: [\n");
}
