//! Observes an AWS account and executes plans, with one driver per resource kind.
//!
//! AWS is the only record of what exists. Everything is tagged as it is made, so a run that was
//! killed is finished by observing and executing again.
//!
//! The futures here are not `Send`: they get their concurrency from being joined, not spawned.

#[macro_use]
mod call;
mod adoption;
mod balancer;
mod cloud;
mod deployed;
mod driver;
mod drivers;
mod error;
mod execute;
mod fleet;
mod inquiry;
mod lookups;
mod observe;
mod permissions;
mod prices;
mod region;
mod survey;
mod vacancy;

pub use self::balancer::AddressGroup;
pub use self::cloud::Cloud;
pub use self::deployed::Observer;
pub use self::error::Error;
pub use self::execute::{Event, Failure, Options, Progress, Stopped};
pub use self::fleet::{Ec2Instance, Fleet, ScalingGroup, TemplateVersion};
pub use self::observe::Caller;
pub use self::permissions::{calls, observer_policy, policy};
pub use self::prices::price_grant;
pub use self::vacancy::FixedInterface;
