//! Reads policies as strictly as IAM does, and says where one is wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kelson_text::late::{self, ReservedCharacter};
use kelson_text::spelling::nearest;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Effect, Operator, Policy, Principal, PrincipalKind, Selection, Statement};

pub(super) const VERSION: &str = "2012-10-17";
/// The default version, in which `${…}` is plain text.
const OLD_VERSION: &str = "2008-10-17";

const ELEMENTS: [&str; 9] = [
    "Sid",
    "Effect",
    "Principal",
    "NotPrincipal",
    "Action",
    "NotAction",
    "Resource",
    "NotResource",
    "Condition",
];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    /// The text is not JSON, or repeats a key.
    #[error("not valid JSON: {reason}")]
    Json {
        reason: String,
        /// The line within the text, from 1.
        line: usize,
    },
    /// The JSON is neither a document nor a list of statements.
    #[error("not a policy: {0}")]
    Document(String),
    #[error("statement {number} is malformed: {reason}")]
    Statement {
        /// Counted from 1.
        number: usize,
        reason: String,
    },
    #[error("{0}, even as an escape")]
    Reserved(#[from] ReservedCharacter),
}

impl Policy {
    /// Reads a document, or a bare list of statements as kOps manifests hold them.
    ///
    /// The text may hold no late value. kelson's own policies, which do, are built from statements
    /// and pass through [`Deserialize`] alone.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        let json = serde_json::from_str(text)
            .map_err(|error| PolicyError::Json { reason: error.to_string(), line: error.line() })?;
        let policy = policy(json)?;
        late::refuse(&policy.to_json())?;
        Ok(policy)
    }
}

impl<'de> Deserialize<'de> for Policy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        policy(Json::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Statement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        statement(Json::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

fn policy(json: Json) -> Result<Policy, PolicyError> {
    let (statements, has_variables) = document(json).map_err(PolicyError::Document)?;
    (1..)
        .zip(statements)
        .map(|(number, json)| match statement(json) {
            Ok(statement) if has_variables => Ok(statement),
            Ok(statement) => Ok(without_variables(statement)),
            Err(reason) => Err(PolicyError::Statement { number, reason }),
        })
        .collect()
}

fn document(json: Json) -> Result<(Vec<Json>, bool), String> {
    let mut fields = match json {
        Json::List(statements) => return Ok((statements, true)),
        Json::Object(fields) if fields.contains_key("Effect") => {
            return Err("this is a single statement; put it in a list, between [ and ]".into());
        }
        Json::Object(fields) => fields,
        _ => return Err("expected a list of statements, or an object with \"Statement\"".into()),
    };
    only_keys(&fields, &["Version", "Id", "Statement"])?;
    let has_variables = match fields.remove("Version") {
        Some(Json::Text(version)) if version == VERSION => true,
        Some(Json::Text(version)) if version == OLD_VERSION => false,
        None => false,
        Some(_) => return Err(format!("\"Version\" must be \"{VERSION}\"")),
    };
    match fields.remove("Statement") {
        Some(Json::List(statements)) => Ok((statements, has_variables)),
        Some(only) => Ok((vec![only], has_variables)),
        None => Err("it has no \"Statement\"".into()),
    }
}

fn statement(json: Json) -> Result<Statement, String> {
    let mut fields = object("a statement", json)?;
    only_keys(&fields, &ELEMENTS)?;
    let effect = match fields.remove("Effect") {
        Some(Json::Text(effect)) if effect == "Allow" => Effect::Allow,
        Some(Json::Text(effect)) if effect == "Deny" => Effect::Deny,
        Some(Json::Text(other)) => {
            return Err(format!("\"Effect\" must be \"Allow\" or \"Deny\", not {other:?}"));
        }
        _ => return Err("it needs an \"Effect\" of \"Allow\" or \"Deny\"".into()),
    };
    let sid = match fields.remove("Sid") {
        Some(Json::Text(sid)) => Some(sid).filter(|sid| !sid.is_empty()),
        Some(_) => return Err("\"Sid\" must be a string".into()),
        None => None,
    };
    let actions = selection(&mut fields, "Action", texts)?.ok_or("it has no \"Action\"")?;
    if let Some(action) = actions.items.iter().find(|a| *a != "*" && !a.contains(':')) {
        return Err(format!("the action {action:?} lacks its service, as in \"s3:GetObject\""));
    }
    let resources = selection(&mut fields, "Resource", texts)?;
    let principals = selection(&mut fields, "Principal", principals)?;
    if resources.is_none() && principals.is_none() {
        return Err("it has no \"Resource\"; \"*\" stands for all".into());
    }
    let conditions = fields.remove("Condition").map(conditions).transpose()?.unwrap_or_default();
    Ok(Statement { effect, actions, resources, principals, conditions, sid })
}

fn selection<T>(
    fields: &mut Fields,
    element: &str,
    read: fn(&str, Json) -> Result<BTreeSet<T>, String>,
) -> Result<Option<Selection<T>>, String> {
    let negation = format!("Not{element}");
    let (name, json, negated) = match (fields.remove(element), fields.remove(&negation)) {
        (None, None) => return Ok(None),
        (Some(json), None) => (element, json, false),
        (None, Some(json)) => (negation.as_str(), json, true),
        (Some(_), Some(_)) => return Err(format!("it has both {element:?} and {negation:?}")),
    };
    match read(name, json)? {
        items if items.is_empty() => Err(format!("{name:?} is empty")),
        items => Ok(Some(Selection { negated, items })),
    }
}

fn principals(element: &str, json: Json) -> Result<BTreeSet<Principal>, String> {
    use PrincipalKind::{Anyone, Aws, CanonicalUser, Federated, Service};

    if matches!(&json, Json::Text(text) if text == "*") {
        return Ok([Principal { kind: Anyone, id: "*".into() }].into());
    }
    let kinds = [Aws, Service, Federated, CanonicalUser];
    let mut fields = object(&format!("{element:?}, unless it is \"*\","), json)?;
    only_keys(&fields, &kinds.map(PrincipalKind::key))?;
    let mut principals = BTreeSet::new();
    for kind in kinds {
        if let Some(ids) = fields.remove(kind.key()) {
            principals.extend(texts(kind.key(), ids)?.into_iter().map(|id| Principal { kind, id }));
        }
    }
    Ok(principals)
}

type Keys = BTreeMap<String, BTreeSet<String>>;

fn conditions(json: Json) -> Result<BTreeMap<Operator, Keys>, String> {
    let mut conditions = BTreeMap::new();
    for (name, keys) in object("\"Condition\"", json)? {
        let operator = Operator::named(&name).ok_or_else(|| {
            format!("{name:?} is not a condition operator{}", suggestion(&name, Operator::names()))
        })?;
        let keys = object(&format!("{name:?}"), keys)?
            .into_iter()
            .map(|(key, values)| texts(&key, values).map(|values| (key, values)))
            .collect::<Result<Keys, _>>()?;
        if !keys.is_empty() {
            conditions.insert(operator, keys);
        }
    }
    Ok(conditions)
}

/// Keeps the meaning of an old document under the version that kelson writes.
fn without_variables(mut statement: Statement) -> Statement {
    let resources = statement.resources.iter_mut().map(|selection| &mut selection.items);
    for texts in resources.chain(statement.conditions.values_mut().flat_map(Keys::values_mut)) {
        *texts = texts.iter().map(|text| text.replace("${", "${$}{")).collect();
    }
    statement
}

fn texts(element: &str, json: Json) -> Result<BTreeSet<String>, String> {
    let text = |json| match json {
        Json::Text(text) => Ok(text),
        _ => Err(format!("{element:?} must be a string or a list of strings")),
    };
    match json {
        Json::List(items) => items.into_iter().map(text).collect(),
        only => Ok([text(only)?].into()),
    }
}

fn object(what: &str, json: Json) -> Result<Fields, String> {
    match json {
        Json::Object(fields) => Ok(fields),
        _ => Err(format!("{what} must be an object")),
    }
}

fn only_keys(fields: &Fields, known: &[&'static str]) -> Result<(), String> {
    match fields.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(format!("{key:?} is unknown{}", suggestion(key, known.iter().copied()))),
        None => Ok(()),
    }
}

fn suggestion(word: &str, known: impl Iterator<Item = &'static str>) -> String {
    nearest(word, known).map_or_else(String::new, |name| format!("; did you mean {name:?}?"))
}

type Fields = BTreeMap<String, Json>;

/// JSON as IAM sees it: numbers and booleans are text, and a repeated key is an error, where
/// `serde_json::Value` would silently keep the last.
enum Json {
    Null,
    Text(String),
    List(Vec<Json>),
    Object(Fields),
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Json, E> {
            Ok(Json::Text(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_as_text!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Json, A::Error> {
        let items = std::iter::from_fn(|| seq.next_element().transpose());
        items.collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let mut fields = Fields::new();
        while let Some(key) = map.next_key::<String>()? {
            if fields.contains_key(&key) {
                return Err(de::Error::custom(format!("the key {key:?} is repeated")));
            }
            fields.insert(key, map.next_value()?);
        }
        Ok(Json::Object(fields))
    }
}
