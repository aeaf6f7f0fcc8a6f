//! Operations on a cluster, as functions that emit [`Event`]s and print nothing.
//!
//! Each folder uses only those before it:
//!
//! 1. [`cluster`] opens a cluster: its manifest, its state, its model and the way to its API.
//! 2. [`review`] checks it against the account and plans, for `check`, `plan` and `apply` alike.
//! 3. [`inspect`] looks at its machines, its Nodes and etcd.
//! 4. `kops` does as those three do for a cluster that stays on kOps.
//! 5. [`view`] gives the commands that only read a cluster of either kind.
//! 6. [`change`] holds every [`Operation`](change::Operation) that writes.
#![expect(
    clippy::large_futures,
    reason = "an operation joins the SDK's calls, and its caller boxes it"
)]

pub mod change;
pub mod cluster;
pub mod inspect;
pub mod review;
pub mod view;

mod error;
mod event;
mod files;
mod health;
mod kops;
mod session;

pub use error::{Error, InvalidManifest, Result, WrongState};
pub use event::Event;
pub use health::{Diagnosis, Health, NodeHealth, Problem, Trouble};
pub use session::Session;
