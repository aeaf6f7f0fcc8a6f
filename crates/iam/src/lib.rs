//! IAM's policy language, and the partitions whose ARNs and host names it speaks of.

pub mod partition;
pub mod policy;

pub use partition::Partition;
