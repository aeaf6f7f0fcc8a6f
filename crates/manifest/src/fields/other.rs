//! The fields of the smaller kinds of document.

use super::common::{HEAD, METADATA};
use super::table::{
    Field, Shape, bookkeeping, choice, field, object, objects, text, text_map, texts,
};

pub(crate) const SSH_CREDENTIAL: Shape =
    Shape::Object(&[HEAD, METADATA, object("spec", &[text("publicKey")])]);

pub(crate) const CREDENTIALS_REQUEST: Shape =
    Shape::Object(&[HEAD, METADATA, object("spec", REQUEST)]);

const REQUEST: &[Field] = &[
    object("secretRef", &[text("name namespace")]),
    texts("serviceAccountNames"),
    text("cloudTokenPath"),
    object(
        "providerSpec",
        &[
            bookkeeping("apiVersion kind"),
            text("stsIAMRoleARN"),
            objects!(
                "statementEntries",
                &[text("effect resource"), texts("action"), field("policyCondition", Shape::Any)]
            ),
        ],
    ),
];

/// The text of a `kelson/addon.NAME` annotation.
pub(crate) const USER_ADDON: Shape = Shape::Object(&[
    text("namespace repository chart version"),
    text_map("files"),
    field("values", Shape::Map(&Shape::Any)),
]);

/// The text of a `kelson/disruption` annotation, whose fields are a NodePool's.
pub(crate) const DISRUPTION: Shape = Shape::Object(&[
    choice("consolidationPolicy", &["WhenEmpty", "WhenEmptyOrUnderutilized"]),
    text("consolidateAfter expireAfter terminationGracePeriod"),
    objects!(
        "budgets",
        &[
            text("nodes schedule duration"),
            field("reasons", Shape::List(&Shape::Choice(&["Drifted", "Empty", "Underutilized"]))),
        ]
    ),
]);
