//! What operations say while they run.

use kelson_manifest::{Finding, Sources};
use kelson_store::Holder;

use crate::{Diagnosis, Health, Trouble};

/// One piece of news. Listeners decide how much of it to show.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Something has begun that may take a while, such as `Reading the account`.
    Began(&'a str),
    /// Something that a log should show has happened.
    Happened(&'a str),
    Warning(&'a str),
    Findings(&'a Sources, &'a [Finding]),
    /// Another run has the lease, which is being watched for a sign of life.
    Locked(&'a Holder),
    Executing(usize),
    Step(&'a kelson_aws::Event),
    Examined(&'a Health),
    /// The machines that are not ready have come this far.
    Booting(&'a [Trouble]),
    /// The operation is about to fail, since the cluster is not ready for these reasons.
    Diagnosed(&'a Diagnosis),
}
