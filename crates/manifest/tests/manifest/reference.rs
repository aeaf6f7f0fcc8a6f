//! The reference page and the schema.

use std::path::Path;

use kelson_manifest::fields;

#[test]
fn the_reference_is_current() {
    const MARK: &str =
        "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p kelson-manifest -->\n";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/manifest.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (written, generated) = page.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, [written, MARK, &fields::reference()].concat()).unwrap();
    } else {
        assert!(
            generated == fields::reference(),
            "docs/reference/manifest.md is stale: run this with UPDATE_DOCS=1"
        );
    }
}

#[test]
fn the_schema_says_what_a_field_does_and_knows_the_annotations() {
    let schema = fields::schema();
    let at = |kind: &str, path: &str| {
        let field =
            path.split(' ').fold(&schema["definitions"][kind], |it, name| &it["properties"][name]);
        field["description"].as_str().unwrap_or_default().to_owned()
    };
    assert!(at("Cluster", "spec networkCIDR").contains("172.20.0.0/16"));
    assert!(at("Cluster", "metadata annotations kelson/protect").contains("delete cluster"));
    assert_eq!(
        at("InstanceGroup", "spec kubelet maxPods"),
        at("Cluster", "spec masterKubelet maxPods")
    );
    for kind in ["Cluster", "InstanceGroup"] {
        let fields = schema["definitions"][kind]["properties"]["spec"]["properties"].as_object();
        for name in fields.unwrap().keys() {
            assert_ne!(at(kind, &format!("spec {name}")), "", "{kind} {name}");
        }
    }
}
