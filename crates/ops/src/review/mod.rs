//! Reviewing a cluster: one look at the account, which gives the findings, the plan and one
//! verdict for `check`, `plan` and `apply` alike. Nothing here writes.

mod check;
mod cost;
mod damage;
mod explaining;
mod files;
mod images;
mod ownership;
mod policy;
mod prices;
mod reviewing;
mod scope;
mod selection;
mod skew;
mod verdict;
mod versions;

pub use check::Checked;
pub(crate) use check::check;
pub(crate) use cost::cost;
pub use explaining::Explain;
pub use files::Omission;
pub(crate) use files::keep_protection;
pub(crate) use ownership::{foreign_owner, made_by_kelson};
pub(crate) use policy::{bucket_key, documents as policy_documents, operator_policy};
pub use prices::{Cost, Effort};
pub use reviewing::{Review, ReviewOptions, Target};
pub use scope::{Override, Scope};
pub use selection::MachineSelection;
pub(crate) use skew::running_versions;
pub use verdict::{ReviewVerdict, Tolerance};
pub use versions::{EtcdVersion, UpgradeStep};
pub(crate) use versions::{etcd_steps, kubernetes_step, next_kubernetes};
