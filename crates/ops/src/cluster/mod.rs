//! Opening a cluster: its manifest, its state, its model and the way to its API.
//!
//! An [`Opener`] gives an [`OpenCluster`], or a [`StoredManifest`] for the commands that only show
//! or edit documents. Nothing here writes to the state or the account.

mod agents;
mod api;
mod certificate;
mod claim;
mod configs;
mod custody;
mod draft;
mod environment;
mod given;
mod install_config;
mod kubeconfig;
mod kubernetes;
mod login;
mod network;
mod open;
mod opener;
mod plugin;
mod sign_in;
mod stored;

pub use agents::AgentSources;
pub use api::KubeconfigOptions;
pub use certificate::Certificate;
pub use claim::Claim;
pub(crate) use claim::{Reach, lacks_id, region_change};
pub(crate) use configs::NodeConfigs;
pub(crate) use custody::{KeyCustody, has_readers_of_keys, lacking_keys};
pub use draft::{Draft, OfflineDraft, UNNAMED_BUCKET};
pub use environment::{Conditions, Environment, Pending, RealAws, variable};
pub use given::GivenDocuments;
pub use install_config::misplaced_install_flags;
pub(crate) use kubernetes::ApiEndpoint;
pub use kubernetes::Kubernetes;
pub use login::Login;
pub use network::{ChosenVpc, NetworkRequest};
pub use open::{ApiAccess, ManifestSource, OpenCluster};
pub use opener::Opener;
pub use stored::{StoredManifest, Tool, parse_documents, verify};
pub(crate) use stored::{cluster_among, group_among, is_kops, passing_over_damage, stored_sources};
