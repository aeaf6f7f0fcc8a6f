//! Reads kOps manifests into one typed, defaulted [`Cluster`] with source spans.
//!
//! [`read`] touches no file, clock or network, and gives every finding in one run. Each field of
//! kOps is honoured, ignored with a warning, or refused with the way forward; [`fields`] says
//! which.
//! [`Documents`] holds a manifest as it was written, for the commands that store and change one.
//! OpenShift's install-config.yaml is read as the kOps documents that it stands for.

mod blueprint;
mod cluster;
pub mod codes;
pub mod compare;
mod conceal;
mod document;
mod edit;
pub mod fields;
mod finding;
mod instance_types;
mod limits;
mod ranges;
mod read;
mod secret;
mod sources;
mod span;
mod supplement;
pub mod template;
pub mod testing;
mod yaml;

pub use blueprint::{
    Blueprint, BlueprintError, ExistingSubnet, complete_group, new_group, new_ssh_credential,
};
pub use cluster::*;
pub use document::{Document, Documents, Kind};
pub use edit::EditError;
pub use finding::{Code, Finding, Severity};
pub use instance_types::{architecture, has_nvidia_gpu};
pub use limits::{MAX_BYTES, MAX_TAGS};
pub use read::{Reading, account_query, read, read_despite_errors, region_of};
pub use secret::{HIDDEN, before_secret};
pub use sources::{Source, SourceLocation, Sources};
pub use span::{Span, Spanned};
pub use supplement::{AccountAnswers, AccountQuery, FoundSubnet, PoolIdentity, Supplement};
