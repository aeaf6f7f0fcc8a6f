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
    /// Something is amiss, and the operation goes on.
    Warning(&'a str),
    /// A manifest that is being stored or converted has these findings.
    Findings(&'a Sources, &'a [Finding]),
    /// Another run has the lease, which is being watched for a sign of life.
    Locked(&'a Holder),
    /// A plan of this many steps is about to be carried out.
    Executing(usize),
    /// One step of the plan has moved on.
    Step(&'a kelson_aws::Event),
    /// The cluster has been looked at.
    Examined(&'a Health),
    /// The machines that are not ready have come this far.
    Booting(&'a [Trouble]),
    /// The operation is about to fail, since the cluster is not ready for these reasons.
    Diagnosed(&'a Diagnosis),
}
