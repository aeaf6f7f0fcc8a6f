//! Turns a cluster into AWS resources, and those into a plan or Terraform.
//!
//! ```text
//! Cluster ──build──> Model ──┬─ diff(Model, Inventory) ──> Plan ──explain──> Explanation
//!                            └─ terraform::render(Model) ──> files
//! ```
//!
//! Nothing here reads a clock, a file or the network: equal inputs give equal results.

mod account;
mod build;
pub mod cost;
pub mod explain;
mod field;
pub mod karpenter;
mod kind;
pub mod kinds;
pub mod late;
mod model;
pub mod names;
mod pause;
mod placeholders;
mod plan;
mod policies;
pub mod survey;
pub mod terraform;

pub use self::account::{Account, Found, Inventory, Manager, Owner};
pub use self::build::{BuildError, api_port, api_target_type, bootstrap_group, build};
pub use self::field::{Encoding, Field, OnChange, ToValue, Value};
pub use self::kind::{Key, Kind, Listed, Ref, Tagging, Tags};
pub use self::kinds::{KindId, Lookup, Phase, Resource, Variant};
pub use self::late::{Attr, Attrs, Known, Unresolved};
pub use self::model::{Bootstrap, Declared, DeclaredLookup, GroupModel, Inputs, Model, RoleModel};
pub use self::plan::{Action, Blocker, Change, Difference, Operation, Plan, Step, diff, teardown};
