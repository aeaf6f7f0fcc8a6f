//! Changing a cluster. Each change is an [`Operation`], which can be killed at any point and run
//! again.

mod account;
mod adopt;
mod apply;
mod bootstrap;
mod converge;
mod copy_assets;
mod delete;
mod delete_documents;
mod edit;
mod etcd;
mod hand_over;
mod operation;
mod pause;
mod publish;
mod restore;
mod roll;
mod rolling_update;
mod rotate;
mod secrets;
mod terraform;
mod terraform_targets;
mod upgrade;
mod volumes;
mod waiting;

pub use adopt::{
    Adopt, AdoptOptions, AdoptionPlan, CommitAdoption, Conversion, ConvertAddon, RevertAdoption,
};
pub use apply::{Applied, AppliedCluster, Apply, ApplyOptions};
pub use bootstrap::DestroyBootstrap;
pub use converge::ConvergeOptions;
pub use copy_assets::CopyAssets;
pub use delete::{DeleteCluster, DeleteOptions, Doomed, Extent, Kept};
pub use delete_documents::DeleteDocuments;
pub use edit::Edit;
pub use etcd::{Departures, RetireMembers, backup};
pub use kelson_kops::adoption::FlagChange;
pub use operation::{Leased, Operation};
pub use pause::{Pause, Resizing, Resume, Shift};
pub use restore::{Restore, RestorePlan};
pub use roll::{DrainOptions, RollOptions};
pub use rolling_update::{DeleteInstance, RollPlan, Rolled, RollingUpdate};
pub use rotate::{Rotate, describe_stage};
pub use secrets::CreateSecret;
pub use upgrade::{Upgrade, Upgraded};
