//! The JSON Schema of a manifest's documents, for editors.

use serde_json::{Map, Value, json};

use super::cluster::CLUSTER;
use super::group::GROUP;
use super::other::SSH_CREDENTIAL;
use super::table::{Field, Shape, Status};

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
    let definitions: Value =
        KINDS.into_iter().map(|(kind, shape)| (kind, of_shape(shape))).collect();
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A document of a kelson or kOps manifest",
        "type": ["object", "null"],
        "required": ["apiVersion", "kind"],
        "allOf": cases,
        "definitions": definitions,
    })
}

fn of_shape(shape: Shape) -> Value {
    match shape {
        Shape::Text => json!({"type": ["string", "number", "boolean"]}),
        Shape::Choice(words) => json!({"enum": words}),
        // kOps has feature gates in quotes.
        Shape::Boolean => json!({"enum": [true, false, "true", "false"]}),
        Shape::Integer => json!({"type": "integer"}),
        Shape::Number | Shape::Quantity | Shape::Duration => json!({"type": ["string", "number"]}),
        Shape::Commas | Shape::Pairs(_) => json!({"type": "string"}),
        Shape::Any => json!({}),
        Shape::List(item) => json!({"type": ["array", "null"], "items": of_shape(*item)}),
        Shape::Map(value) => {
            json!({"type": ["object", "null"], "additionalProperties": of_shape(*value)})
        }
        Shape::Object(fields) => {
            let properties: Map<_, _> = fields
                .iter()
                .flat_map(|field| field.names().map(|name| (name.to_owned(), of_field(field))))
                .collect();
            json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
        }
    }
}

fn of_field(field: &Field) -> Value {
    let mut schema = of_shape(field.shape);
    if let Some(description) = field.explain() {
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
