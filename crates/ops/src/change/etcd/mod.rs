//! Asking things of etcd's members: to speak, to back up, and to leave.
//!
//! All of it goes through the state, as [`kelson_protocol::etcd`] describes, so it works while the
//! API is down and whoever made the resources.

mod backup;
mod error;
mod orders;
mod retire;

pub use backup::backup;
pub(super) use backup::{backup_as, last_backup};
pub(super) use error::EtcdError;
pub(super) use orders::{await_spare_member, has_quorum, inquire, unless};
pub use retire::{Departures, RetireMembers};
