//! The JSON Schema of a manifest's documents, for editors.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::cluster::CLUSTER;
use super::group::GROUP;
use super::other::SSH_CREDENTIAL;
use super::table::{Field, Shape, Status};
use super::{annotations, help};

const KINDS: [(&str, Shape); 3] =
    [("Cluster", CLUSTER), ("InstanceGroup", GROUP), ("SSHCredential", SSH_CREDENTIAL)];

/// A draft-07 schema for any one document. It leaves documents of other kinds alone.
///
/// Ignored fields are marked deprecated, and refused ones do not validate.
pub fn schema() -> Value {
    let cases = KINDS.map(|(kind, _)| {
        json!({
            "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
            "then": {"$ref": format!("#/definitions/{kind}")},
        })
    });
    let mut definitions: Value =
        KINDS.into_iter().map(|(kind, shape)| (kind, of_shape(shape, kind, ""))).collect();
    describe_annotations(
        &mut definitions["Cluster"]["properties"]["metadata"]["properties"]["annotations"],
    );
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A document of a kelson or kOps manifest",
        "type": ["object", "null"],
        "required": ["apiVersion", "kind"],
        "allOf": cases,
        "definitions": definitions,
    })
}

/// Adds kelson's annotations to the schema of a map, in which no other key may have their prefix.
fn describe_annotations(map: &mut Value) {
    for (name, help) in annotations::ALL {
        let name = format!("{}{name}", annotations::PREFIX);
        let mut schema = map["additionalProperties"].clone();
        schema["description"] = without_links(help).into();
        match name.strip_suffix(".NAME") {
            Some(start) => map["patternProperties"][format!("^{start}\\.")] = schema,
            None => map["properties"][name] = schema,
        }
    }
    let known = annotations::ALL.map(|(name, _)| name.replace(".NAME", "\\..+")).join("|");
    let prefix = annotations::PREFIX;
    map["propertyNames"] = json!({"pattern": format!("^(?!{prefix})|^{prefix}({known})$")});
}

/// An editor has no page of the manual to link to.
fn without_links(markdown: &str) -> String {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[([^\]]+)\]\([^)]+\)").expect("the pattern is valid"));
    LINK.replace_all(markdown, "$1").into_owned()
}

/// The schema of the field at `path` of a `kind`, such as `.spec.subnets[].cidr`.
fn of_shape(shape: Shape, kind: &str, path: &str) -> Value {
    match shape {
        Shape::Text => json!({"type": ["string", "number", "boolean"]}),
        Shape::Choice(words) => json!({"enum": words}),
        // kOps has feature gates in quotes.
        Shape::Boolean => json!({"enum": [true, false, "true", "false"]}),
        Shape::Integer => json!({"type": "integer"}),
        Shape::Number | Shape::Quantity | Shape::Duration => json!({"type": ["string", "number"]}),
        Shape::Commas | Shape::Pairs(_) => json!({"type": "string"}),
        Shape::Any => json!({}),
        Shape::List(item) => {
            json!({"type": ["array", "null"], "items": of_shape(*item, kind, &format!("{path}[]"))})
        }
        Shape::Map(value) => {
            let values = of_shape(*value, kind, path);
            json!({"type": ["object", "null"], "additionalProperties": values})
        }
        Shape::Object(fields) => {
            let properties: Map<_, _> = fields
                .iter()
                .flat_map(|field| field.names().map(move |name| (name, field)))
                .map(|(name, field)| {
                    (name.to_owned(), of_field(field, kind, &format!("{path}.{name}")))
                })
                .collect();
            json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
        }
    }
}

fn of_field(field: &Field, kind: &str, path: &str) -> Value {
    let mut schema = of_shape(field.shape, kind, path);
    let help = path.strip_prefix(".spec.").and_then(|path| help::of(kind, path));
    let fate = field.explain().map(|text| without_links(&text));
    let description = help.into_iter().chain(fate.as_deref()).join(" ");
    if !description.is_empty() {
        schema["description"] = description.into();
    }
    match field.status {
        Status::Ignored(_) if field.accepted.is_empty() => schema["deprecated"] = true.into(),
        Status::Refused(_) => {
            let typed = |text: &&str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
            schema["enum"] = field.accepted.iter().map(typed).chain([Value::Null]).collect();
        }
        _ => {}
    }
    schema
}
