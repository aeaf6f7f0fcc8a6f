use super::table::{
    Field, Shape, bookkeeping, boolean, field, object, objects, refused, text, text_map,
};

/// What every kind of document has beside its `spec`.
pub(super) const HEAD: Field = bookkeeping("apiVersion kind status");

pub(super) const RECORDS: Field = bookkeeping(
    "creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName \
     generation managedFields namespace ownerReferences resourceVersion selfLink uid",
);

pub(super) const METADATA: Field =
    object("metadata", &[text("name"), bookkeeping("annotations labels"), RECORDS]);

/// The metadata of a document whose annotations may hold kelson's own settings.
pub(super) const ANNOTATED_METADATA: Field =
    object("metadata", &[text("name"), text_map("annotations"), bookkeeping("labels"), RECORDS]);

pub(super) const FEATURE_GATES: Field = field("featureGates", Shape::Map(&Shape::Boolean));

pub(super) const ENV: Field = objects!(
    "env",
    &[text("name value"), refused("valueFrom", "give a `value`: there is no pod to take one from")]
);

pub(super) const ROLLING_UPDATE: Field = object(
    "rollingUpdate",
    &[
        text("maxSurge").but("it is ignored in a control-plane group"),
        text("maxUnavailable"),
        boolean("drainAndTerminate"),
    ],
);

pub(super) const OTHER_CLOUD: &str = "it concerns another cloud";
pub(super) const NOT_READ_BY_KOPS: &str = "kOps no longer reads it either";
