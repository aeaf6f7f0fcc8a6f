//! Both ends of the join: the worker's client, and the service that control-plane nodes run.

pub(crate) mod client;
mod instances;
mod limits;
pub(crate) mod service;
mod skew;
pub(crate) mod standalone;
#[cfg(test)]
mod tests;
mod tls;
pub(crate) mod verifier;
