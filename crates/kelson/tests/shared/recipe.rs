//! Follows one of the manual's recipes, as its reader would.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

/// The scripts of `docs/recipes/PAGE.md`, or of `PAGE#Heading`, and `manifest` with what the page
/// has its reader write into it. A block after a comment needs more than a test has.
pub(crate) fn recipe(place: &str, manifest: &str, name: &str) -> (String, String) {
    let (page, heading) = place.split_once('#').unwrap_or((place, ""));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../docs/recipes/{page}.md"));
    let page = fs::read_to_string(path).unwrap().replace("NAME", name);
    let mut sections = page.split("\n## ");
    let text = if heading.is_empty() {
        &page
    } else {
        sections.find(|it| it.starts_with(heading)).unwrap()
    };

    let mut documents: Vec<Map<String, Value>> = serde_saphyr::from_multiple(manifest).unwrap();
    let (mut script, parts) = (String::new(), text.split("```").collect::<Vec<_>>());
    for [prose, block] in parts.as_chunks().0 {
        match block.split_once('\n').unwrap() {
            _ if prose.ends_with("-->\n") => {}
            ("sh", commands) => script += commands,
            ("yaml", yaml) => {
                let written: Map<_, _> = serde_saphyr::from_str(yaml).unwrap();
                if written.contains_key("kind") {
                    documents.push(written);
                } else {
                    kelson_text::json::merge(&mut documents[0], written);
                }
            }
            _ => {}
        }
    }
    assert!(!script.is_empty(), "{place} has no commands");
    (script, serde_saphyr::to_string_multiple(&documents).unwrap())
}
